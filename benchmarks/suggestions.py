"""Macro-F1 from 1,000 suggested labels, against that from 1,000 random ones.

    python -m benchmarks.suggestions FOLDER... [--seeds 5] [--tuning]

A folder holds train.parquet and test.parquet, with the columns text and label. The suggested labels
come in five batches of 200, with a model fitted after each. With --tuning, the models are scored on
a slice of the training rows, and the test file is not read.
"""

import time
import warnings
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import dcq

N_ROUNDS, BATCH = 5, 200
MAX_TUNING_ROWS = 4_000


def from_suggestions(pool, seed):
    """Give the last model, and the longest time that a batch took to choose."""
    model, labelled, seconds = None, pd.DataFrame({"text": []}), 0.0
    for _ in range(N_ROUNDS):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):  # A small corpus runs out of texts.
            batch = dcq.suggest(
                pool["text"], model, BATCH, exclude=labelled["text"], random_state=seed
            )
        seconds = max(seconds, time.perf_counter() - start)
        batch["label"] = pool["label"].to_numpy()[batch.index]
        labelled = pd.concat([labelled, batch]) if len(labelled) else batch
        model = dcq.DCQClassifier().fit(
            labelled["text"], labelled["label"], representative=labelled["representative"]
        )
    return model, seconds


def from_random_rows(pool, seed):
    rows = pool.sample(min(len(pool), N_ROUNDS * BATCH), random_state=seed)
    return dcq.DCQClassifier().fit(rows["text"], rows["label"])


def macro_f1(model, test):
    truth, predicted = test["label"].tolist(), model.predict(test["text"]).tolist()
    if np.ndim(truth[0]):
        binarizer = MultiLabelBinarizer(sparse_output=True).fit([*truth, *predicted])
        truth, predicted = binarizer.transform(truth), binarizer.transform(predicted)
    with warnings.catch_warnings(action="ignore"):  # It takes very many classes for a mistake.
        return 100 * f1_score(truth, predicted, average="macro", zero_division=0)


def compared(folder, n_seeds, is_tuning):
    pool = pd.read_parquet(folder / "train.parquet")
    if is_tuning:
        test = pool.sample(min(MAX_TUNING_ROWS, len(pool) // 4), random_state=0)
        pool = pool.drop(test.index)
    else:
        test = pd.read_parquet(folder / "test.parquet")
    found = []
    for seed in range(n_seeds):
        model, seconds = from_suggestions(pool, seed)
        found.append((macro_f1(from_random_rows(pool, seed), test), macro_f1(model, test), seconds))
    random, suggested, seconds = np.transpose(found)
    gains = pd.Series(suggested - random)
    return (
        f"{folder.name:16} random {random.mean():4.1f}  suggested {suggested.mean():4.1f}  gain "
        f"{gains.mean():+.1f} (standard error {gains.sem():.1f})  {np.median(seconds):.1f} s/batch"
    )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()
    for folder in options.folders:
        print(compared(folder, options.seeds, options.tuning), flush=True)
