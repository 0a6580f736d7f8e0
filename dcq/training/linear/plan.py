"""How the linear scorer's settings follow from the preset and the size of the corpus."""

from dataclasses import dataclass

import numpy as np

from dcq.conquer.linear.ngrams import FORM, PAIR, PIECE, PLACE, SKIP, TRIPLE, WORD, Ngrams
from dcq.corpus.shards import Corpus
from dcq.training.held_out import is_large

_MAX_BITS = {"fast": 24, "default": 25, "accurate": 26}  # Fewer buckets stay in the cache.
_MAX_WEIGHTS = 24_000_000
_BYTES_OF_A_LONG_TEXT = 300


@dataclass(frozen=True)
class Plan:
    ngrams: Ngrams
    max_columns: int
    max_columns_if_rare: int  # The same, for keeping even the n-grams that were seen once.
    min_document_frequency: int  # A feature in fewer training texts gets no weight.
    passes: int
    costs: tuple[float, float]  # For easy rows and for hard ones.
    priors: np.ndarray  # The share of rows in which each output is positive.
    offsets: np.ndarray  # The scores of a text with no known feature.

    def cost(self, difficulty: float) -> float:
        """The SVM's C. Labels that are hard to predict are mostly noisy, and not to be trusted."""
        return float(np.interp(difficulty, (0.37, 0.46), self.costs))


def make_plan(corpus: Corpus, preset: str) -> Plan:
    n_rows, labels, large, priors = corpus.n_rows, corpus.labels, is_large(corpus), corpus.priors
    passes = 1 if large else 2 if n_rows >= 100_000 or preset == "fast" else 4

    if not large and corpus.n_bytes < 1 << 20:
        passes += 2  # They cost next to nothing here.

    max_columns = max(48_000, min(6_000_000, _MAX_WEIGHTS // labels.n_outputs))
    few = n_rows < 20_000
    return Plan(
        ngrams=_ngrams(corpus, preset, large),
        max_columns=max_columns,
        max_columns_if_rare=max_columns if few else 0,
        min_document_frequency=1 if few else 2,
        passes=passes,
        costs=_costs(n_rows, len(labels.classes)),
        priors=priors,
        offsets=offsets_for(priors),
    )


def offsets_for(priors: np.ndarray) -> np.ndarray:
    return (2 * priors - 1).astype(np.float32)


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
    bits = int(np.clip((2 * corpus.n_bytes).bit_length(), 22, _MAX_BITS[preset]))
    return Ngrams(families, bits, *((4, 4) if lean else (2, 5)))
