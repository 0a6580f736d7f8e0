"""How the shared model's settings follow from the preset and the size of the corpus."""

from dataclasses import dataclass

import numpy as np

from dcq.conquer.ngrams import FORM, PAIR, PIECE, PLACE, SKIP, TRIPLE, WORD, Ngrams
from dcq.corpus.shards import MIN_SHARDS, Corpus

PRESETS = ("fast", "default", "accurate")
_MOST_BITS = {"fast": 24, "default": 25, "accurate": 26}  # Fewer buckets stay in the cache.
_MOST_WEIGHTS = 24_000_000
_BYTES_OF_A_LONG_TEXT = 300
_ENOUGH_HELD_OUT_ROWS = 3_000


@dataclass(frozen=True)
class Plan:
    ngrams: Ngrams
    most_columns: int
    most_columns_if_rare: int  # The same, for keeping even the n-grams that were seen once.
    least_texts: int  # A feature in fewer training texts gets no weight.
    passes: int
    has_networks: bool
    costs: tuple[float, float]  # For easy rows and for hard ones.
    folds: list[list[int]]  # The shards that are held out, a fold at a time.
    priors: np.ndarray  # The share of rows in which each output is positive.
    offsets: np.ndarray  # The scores of a text with no known feature.

    def cost(self, difficulty: float) -> float:
        """The SVM's C. Labels that are hard to predict are mostly noisy, and not to be trusted."""
        return float(np.interp(difficulty, (0.37, 0.46), self.costs))


def make_plan(corpus: Corpus, preset: str) -> Plan:
    n_rows, n_shards = corpus.n_rows, len(corpus.shards)
    labels = corpus.labels
    large = n_rows >= 500_000 or n_shards > MIN_SHARDS
    passes = 1 if large else 2 if n_rows >= 100_000 or preset == "fast" else 4

    if not large and corpus.n_bytes < 1 << 20:
        passes += 2  # They cost next to nothing here.

    if large:
        folds = [[n_shards - 1]]
    else:
        n_folds = min(6, -(-6 * _ENOUGH_HELD_OUT_ROWS // n_rows))
        folds = [list(range(fold, n_shards, 6)) for fold in range(n_folds)]
    most_columns = max(48_000, min(6_000_000, _MOST_WEIGHTS // labels.n_outputs))
    few = n_rows < 20_000
    priors = (labels.counts + 0.5) / (n_rows + 1)
    priors = priors[-labels.n_outputs :]
    return Plan(
        ngrams=_ngrams(corpus, preset, large),
        most_columns=most_columns,
        most_columns_if_rare=most_columns if few else 0,
        least_texts=1 if few else 2,
        passes=passes,
        has_networks=preset == "accurate" and len(folds) == 1,  # They skip just one fold.
        costs=_costs(n_rows, len(labels.classes)),
        folds=folds,
        priors=priors,
        offsets=(2 * priors - 1).astype(np.float32),
    )


def _costs(n_rows: int, n_classes: int) -> tuple[float, float]:
    highest = 1.2
    # With few rows to a class, even clean labels are hard.
    lowest = min(highest, max(0.23, 30 * n_classes / n_rows))
    caution = min(1, (1_000_000 / n_rows) ** 0.5)  # Many rows need only small steps.
    return caution * highest, caution * lowest


def _ngrams(corpus: Corpus, preset: str, large: bool) -> Ngrams:
    # A long text says the same in many ways, so a few kinds of n-gram are enough.
    lean = preset != "accurate" and corpus.n_bytes > _BYTES_OF_A_LONG_TEXT * corpus.n_rows
    families: tuple[int, ...] = (WORD, PAIR, FORM)
    if preset != "fast" and not lean:
        families += (TRIPLE, SKIP, PLACE)
    if preset != "fast" and corpus.n_rows < 250_000 and not large:
        families += (PIECE,)  # With more rows than that, whole words say as much.
    bits = int(np.clip((2 * corpus.n_bytes).bit_length(), 22, _MOST_BITS[preset]))
    return Ngrams(families, bits, *((4, 4) if lean else (2, 5)))
