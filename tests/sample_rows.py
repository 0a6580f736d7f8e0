"""Small corpora that several folders of tests train on."""

import numpy as np
import pandas as pd

from dcq.corpus.loading import LabelledRows, LoadOptions, load_corpus
from dcq.running.run import Run

WORDS = np.array([f"{a}{b}{c}" for a in "bdfgklmnprst" for b in "aeiou" for c in "bdgmnprstxz"])


def noisy_rows(n_rows, seed):
    """Texts that have few words in common, with labels that are wrong one time in five."""
    random = np.random.default_rng(seed)
    words = random.integers(len(WORDS), size=(n_rows, 14))
    labels = ((words % 2).mean(axis=1) >= 0.5) ^ (random.random(n_rows) < 0.2)
    return pd.DataFrame({"text": [" ".join(WORDS[own]) for own in words], "label": labels})


def shards_of(rows):
    with Run("fit") as run:
        corpus = load_corpus(
            run, LabelledRows(rows["text"], rows["label"]), LoadOptions([], 0, None, None)
        )
        return corpus, run.compute(*corpus.shards)
