"""The files that contestants read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import dcq


@dataclass
class Data:
    folder: Path
    archive: str | None  # Of Sentiment140; None for generated texts.
    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def is_real(self):
        return self.archive is not None

    def files(self, n_training=None, n_test=None):
        """Paths of so many training and test rows, by default all, and the test's true labels."""
        truth = np.resize(self.test["label"].to_numpy(), n_test or len(self.test))
        return (
            self._file("train", self.train, n_training),
            self._file("test", self.test.assign(label=0), n_test),
            truth,
        )

    def _file(self, name, rows, n_rows):
        path = self.folder / f"{name}-{n_rows}.csv"
        if not path.exists():
            if name == "train" and n_rows:
                rows = rows.sample(frac=1, random_state=0)
            for copy, start in enumerate(range(0, n_rows or len(rows), len(rows))):
                part = rows[: (n_rows or len(rows)) - start]
                varied = part.assign(text=_varied(part["text"], copy))
                varied.to_csv(path, index=False, header=not copy, mode="a")
        return path


def _varied(texts, copy):
    """Past the corpus's own size, texts come again with new names and the end of another text."""
    if not copy:
        return texts
    others = texts.take(np.roll(np.arange(len(texts)), copy)).set_axis(texts.index)
    return texts.str.replace("@", f"@v{copy}") + " " + others.str.slice(-8)


def prepare(sentiment140, folder):
    if sentiment140 is None:
        rows = dcq.generate_corpus(12_000)
        rows["label"] = (rows["label"] == "positive") * 4
        return Data(folder, None, rows[:10_000], rows[10_000:])
    train, test = (
        part.compute().astype({"label": int}) for part in dcq.read_sentiment140(sentiment140)[:2]
    )
    return Data(folder, sentiment140, train, test.sample(frac=1, random_state=0))
