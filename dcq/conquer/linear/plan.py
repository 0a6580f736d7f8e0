"""How a linear model is to be trained. The corpus's size sets its budgets, and a trial the rest."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcq.conquer.held_out import is_large
from dcq.conquer.linear.ngrams import WORD, Ngrams
from dcq.conquer.scorer import offsets_for
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard

MAX_WEIGHTS = 24_000_000
MAX_COLUMNS = 6_000_000
_MAX_COLUMNS_IF_RARE = 1_000_000
_MAX_BITS = {"fast": 24, "default": 25, "accurate": 26}  # Fewer buckets stay in the cache.
_MAX_INCREMENT = 16


@dataclass(frozen=True)
class Plan:
    ngrams: Ngrams
    max_columns: int
    max_columns_if_rare: int  # The same, for keeping even the n-grams that were seen once.
    passes: int
    costs: tuple[float, float]  # For easy rows and for hard ones.
    priors: np.ndarray  # The share of rows in which each output is positive.
    increments: np.ndarray | None = None  # What an n-gram of each class counts for in selection.
    mixes_shards: bool = False  # Shards are no uniform samples if they hold the user's groups.
    choices: dict[str, tuple[Any, str]] = field(default_factory=dict)

    @property
    def offsets(self) -> np.ndarray:
        return offsets_for(self.priors)

    def cost(self, difficulty: float) -> float:
        return cost_for(difficulty, self.costs)


def cost_for(difficulty: float, costs: tuple[float, float]) -> float:
    """The SVM's C. Labels that are hard to predict are mostly noisy, and not to be trusted."""
    return float(np.interp(difficulty, (0.37, 0.46), costs))


def priors_of(shards: list[Shard], n_outputs: int) -> np.ndarray:
    positives, n_rows = np.zeros(n_outputs), 0.0
    for shard in shards:
        outputs = shard.targets.positive_outputs(n_outputs)
        amounts = shard.repeats.shares * shard.emphasis
        positives += np.bincount(outputs.values, amounts.repeat(outputs.lengths), n_outputs)
        n_rows += amounts.sum(dtype=float)
    return (positives + 0.5) / (n_rows + 1)


def significant(cost: float) -> float:
    """C as it is shown, to three significant digits."""
    return float(f"{cost:.3g}")


def draft_plan(corpus: Corpus, preset: str) -> Plan:
    """With words for its only n-grams."""
    n_rows, labels = corpus.n_rows, corpus.labels
    passes = 1 if is_large(corpus) else 2 if n_rows >= 100_000 or preset == "fast" else 4
    if passes > 1 and corpus.n_bytes < 1 << 20:
        passes += 2  # They cost next to nothing here.
    max_bits = _MAX_BITS[preset] + min(2, (len(corpus.shards) // COUNTED_SHARDS // 2).bit_length())
    bits = int(np.clip((2 * corpus.n_bytes).bit_length(), 22, max_bits))
    max_columns = max(48_000, min(MAX_COLUMNS, MAX_WEIGHTS // labels.n_outputs))
    rarity = np.sqrt(labels.counts.mean() / np.maximum(labels.counts, 1))
    return Plan(
        ngrams=Ngrams((WORD,), bits, 2, 5),
        max_columns=max_columns,
        max_columns_if_rare=min(max_columns, _MAX_COLUMNS_IF_RARE) if passes > 1 else 0,
        passes=passes,
        costs=usual_costs(n_rows, len(labels.classes)),
        priors=corpus.priors,
        increments=rarity.clip(1, _MAX_INCREMENT).astype(np.uint8),
        mixes_shards=corpus.n_groups is not None,
    )


def usual_costs(n_rows: int, n_classes: int) -> tuple[float, float]:
    highest = 1.2
    # With few rows to a class, even clean labels are hard.
    lowest = min(highest, max(0.23, 30 * n_classes / n_rows))
    caution = min(1, (1_000_000 / n_rows) ** 0.5)  # Many rows need only small steps.
    return caution * highest, caution * lowest
