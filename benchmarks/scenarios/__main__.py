"""Draw scenarios from real corpora, and compare dcq with a plain reference in each.

A folder holds train.parquet, with the columns text and label. No test file is read.
"""

import zlib
from argparse import ArgumentParser
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.scenarios.checks import CHECKS, fitted
from benchmarks.scenarios.drawing import draw


@cache
def read(folder):
    return pd.read_parquet(folder / "train.parquet", columns=["text", "label"])


def measure(corpus, seed, names, **sizes):
    """A row of figures for each check. A seed always gives the same scenario."""
    scenario = draw(corpus, np.random.default_rng(seed), **sizes)
    model = fitted(scenario)
    for name in names:
        random = np.random.default_rng([seed, zlib.crc32(name.encode())])
        about = {"check": name, "seed": seed, "scenario": scenario.description}
        yield about | CHECKS[name](scenario, model, random)


def main():
    parser = ArgumentParser("python -m benchmarks.scenarios", description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--scenarios", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a CSV file, for the figures of every scenario")
    options, rows = parser.parse_args(), []
    for seed in range(options.first_seed, options.first_seed + options.scenarios):
        folder = options.folders[seed % len(options.folders)]
        rows += [row | {"corpus": folder.name} for row in measure(read(folder), seed, options.only)]
    table = pd.DataFrame(rows)
    if options.out:
        table.to_csv(options.out, index=False)
    for name, own in table.groupby("check", sort=False):
        figures = own.drop(columns="seed").select_dtypes("number").dropna(axis=1, how="all")
        if "noise" in figures:
            figures["beyond noise"] = figures["behind"] - figures.pop("noise")
        print(f"\n{name}\n{figures.describe([0.05, 0.95]).drop('std').T.round(2).to_string()}")


if __name__ == "__main__":
    main()
