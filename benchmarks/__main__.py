"""Run the benchmarks, and write their results as JSON and as a page.

With the path of Sentiment140 they run at full size. Without, they run quickly on generated texts,
which checks the results but says nothing about speed.
"""

import json
import platform
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import pandas as pd
import psutil
from bokeh.io import save
from bokeh.layouts import column
from bokeh.models import Div
from bokeh.plotting import figure

from benchmarks import kernels, peers, serving, whole_runs
from benchmarks.data import prepare
from benchmarks.measuring import alternate

SECTIONS = whole_runs.SECTIONS | serving.SECTIONS | kernels.SECTIONS


def hardware():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "")
    memory = psutil.virtual_memory().total / 2**30
    processor = f"{name or platform.processor()}, {psutil.cpu_count()} cores"
    return f"{processor}, {memory:.0f} GiB, {platform.system()}"


def plot(title, rows):
    names = rows["contestant"].tolist()
    bars = figure(
        title=title,
        y_range=names[::-1],
        x_axis_label="seconds",
        width=800,
        height=90 + 24 * len(rows),
        toolbar_location=None,
    )
    bars.hbar(names, 0.7, rows["seconds"].tolist())
    bars.segment(rows["fastest"].tolist(), names, rows["slowest"].tolist(), names, color="black")
    bars.x_range.start = 0
    return bars


def main():
    parser = ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sentiment140", nargs="?", help="the archive or its CSV")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--skip", nargs="+", default=[], metavar="CONTESTANT")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        data = prepare(options.sentiment140, Path(folder))
        for section in options.only:
            for contest, contestants in SECTIONS[section](data):
                entered = {
                    name: each for name, each in contestants.items() if name not in options.skip
                }
                results = alternate(entered, options.rounds)
                table = pd.DataFrame(results).round(4).to_string(index=False, na_rep="")
                print(f"\n{contest}\n{table}", flush=True)
                rows += [{"section": section, "contest": contest, **result} for result in results]
    options.out.mkdir(parents=True, exist_ok=True)
    corpus = "Sentiment140" if data.is_real else "generated texts"
    left_out = sorted({*peers.left_out, *options.skip})
    document = {
        "hardware": hardware(),
        "corpus": corpus,
        "rounds": options.rounds,
        "left_out": left_out,
        "results": rows,
    }
    (options.out / "results.json").write_text(json.dumps(document, indent=1))
    plots = [plot(title, own) for title, own in pd.DataFrame(rows).groupby("contest", sort=False)]
    absent = f"Left out: {', '.join(left_out) or 'no peer'}."
    print(f"\n{absent}")
    title = f"{corpus} on {hardware()}; medians and ranges. {absent}"
    heading = Div(text=title, render_as_text=True)
    save(column(heading, *plots), options.out / "results.html", "inline", "dcq benchmarks")


if __name__ == "__main__":
    main()
