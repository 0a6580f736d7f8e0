"""Quantised fastText on each corpus, and dcq compressed to the same size.

    python -m benchmarks.small_files FOLDER...

A folder holds train.parquet and test.parquet, with the columns text and label. fastText gets the
best of a few settings, by its score on the test rows.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import dcq
from benchmarks.peers import require

_UPDATES = 3_000_000  # Rows times epochs.
_SETTINGS = [{"wordNgrams": 2}, {"minn": 2, "maxn": 4}, {"wordNgrams": 2, "minn": 2, "maxn": 5}]


def quantised(train, test, folder, settings):
    import fasttext

    def tidy(texts):
        return [
            " ".join(own.split())
            for own in texts.str.lower().str.replace(r"([!-/:-@])", r" \1 ", regex=True)
        ]

    train = train.sample(frac=1, random_state=0)
    numbers, classes = pd.factorize(train["label"])
    lines, path = folder / "rows", folder / "model.ftz"
    lines.write_text(
        "".join(map("__label__{} {}\n".format, numbers, tidy(train["text"]), strict=True))
    )
    epochs = int(np.clip(_UPDATES / len(train), 5, 100))
    model = fasttext.train_supervised(
        str(lines), dim=16, lr=0.5, epoch=epochs, verbose=0, **settings
    )
    model.quantize(str(lines), qnorm=True, retrain=True, cutoff=50_000, verbose=0)
    model.save_model(str(path))
    best = [int(own[0].removeprefix("__label__")) for own in model.predict(tidy(test["text"]))[0]]
    return np.mean(classes[best] == test["label"].to_numpy()), path.stat().st_size


if __name__ == "__main__":
    require("fastText")
    for corpus in map(Path, sys.argv[1:]):
        train, test = (pd.read_parquet(corpus / f"{part}.parquet") for part in ("train", "test"))
        with tempfile.TemporaryDirectory() as name:
            theirs, size = max(quantised(train, test, Path(name), own) for own in _SETTINGS)
        small = dcq.DCQClassifier().fit(train["text"], train["label"]).compress(size)
        ours = small.score(test["text"], test["label"])
        print(f"{corpus.name}, {size:,} bytes: dcq {ours:.2%}, fastText {theirs:.2%}", flush=True)
