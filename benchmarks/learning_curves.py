"""Accuracy against rows, doubling from 1,000 to the whole of each corpus.

    python -m benchmarks.learning_curves FOLDER...

A folder holds train.parquet and test.parquet, with the columns text and label. The score is how
often the likeliest class is true. A step is marked if it falls by over two standard errors.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import dcq


def curve(train, test):
    """Yield the rows, the score, and whether that fell."""
    train, earlier = train.sample(frac=1, random_state=0), None
    for n_rows in [*(1_000 << n for n in range((len(train) // 1_100).bit_length())), len(train)]:
        model = dcq.DCQClassifier().fit(train["text"][:n_rows], train["label"][:n_rows])
        best = model.predict_top(test["text"], 1)["label_1"]
        right = np.array(
            [one in np.atleast_1d(own) for one, own in zip(best, test["label"], strict=True)], float
        )
        gains = right - (0 if earlier is None else earlier)
        yield n_rows, right.mean(), gains.mean() < -2 * gains.std() / len(gains) ** 0.5
        earlier = right


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        parts = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
        steps = (f"{n:,}: {score:.1%}{' FELL' * bool(fell)}" for n, score, fell in curve(*parts))
        print(folder.name, *steps, sep="  ", flush=True)
