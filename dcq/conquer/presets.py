"""How the shared model's settings follow from the preset and the size of the corpus."""

from dataclasses import dataclass

import numpy as np

from dcq.conquer.ngrams import FORM, PAIR, PIECE, PLACE, SKIP, TRIPLE, WORD
from dcq.corpus.shards import MIN_SHARDS, Corpus

PRESETS = ("fast", "default", "accurate")
_MOST_WEIGHTS = 32_000_000
_ENOUGH_HELD_OUT_ROWS = 3_000


@dataclass(frozen=True)
class Plan:
    families: tuple[int, ...]
    bits: int  # There are 2 ** bits buckets.
    n_counted: int  # The shards that the vocabulary and the scales are drawn from.
    most_columns: int
    most_columns_if_rare: int  # The same, for keeping even the n-grams that were seen once.
    least_texts: int  # A feature in fewer training texts gets no weight.
    passes: int
    cost: float
    folds: list[list[int]]  # The shards that are held out, a fold at a time.
    priors: np.ndarray  # The share of rows in which each output is positive.

    @property
    def offsets(self) -> np.ndarray:
        """The score of a text with no known feature."""
        return (2 * self.priors - 1).astype(np.float32)


def make_plan(corpus: Corpus, preset: str) -> Plan:
    n_rows, n_bytes, n_shards = corpus.n_rows, corpus.n_bytes, len(corpus.shards)
    labels = corpus.labels
    large = n_rows >= 500_000 or n_shards > MIN_SHARDS
    families: tuple[int, ...] = (WORD, PAIR, TRIPLE, SKIP, FORM, PLACE)
    if preset == "fast":
        families = (WORD, PAIR, FORM)
    elif (n_rows < 250_000 and not large) or preset == "accurate":
        families += (PIECE,)  # With more rows than this, words alone say as much.
    passes = 1 if large else 2 if n_rows >= 100_000 or preset == "fast" else 4

    if large:
        folds = [[n_shards - 1]]
    else:
        n_folds = min(6, -(-6 * _ENOUGH_HELD_OUT_ROWS // n_rows))
        folds = [list(range(fold, n_shards, 6)) for fold in range(n_folds)]
    most_columns = max(48_000, min(8_000_000, _MOST_WEIGHTS // labels.n_outputs))
    few = n_rows < 20_000
    priors = (labels.counts + 0.5) / (n_rows + 1)
    return Plan(
        families=families,
        bits=int(np.clip((2 * n_bytes).bit_length(), 20, 26)),
        n_counted=2 * MIN_SHARDS,
        most_columns=most_columns,
        most_columns_if_rare=most_columns if few else 0,
        least_texts=1 if few else 2,
        passes=passes,
        cost=0.5 if large else 0.8,
        folds=folds,
        priors=priors[-labels.n_outputs :],
    )
