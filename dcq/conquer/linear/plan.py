"""How a linear model is to be trained.

The size of the corpus sets the budgets here. The hyperparameter search then chooses the n-grams and
adjusts C.
"""

from dataclasses import dataclass, field

import numpy as np

from dcq.conquer.held_out import is_large
from dcq.conquer.linear.ngrams import WORD, Ngrams
from dcq.conquer.prediction import Choices
from dcq.conquer.scorer import offsets_for
from dcq.corpus.labels import Labels
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard

# The feature budget. A dense table has a weight for each column and output.
MAX_WEIGHTS = 24_000_000
MAX_COLUMNS = 6_000_000
_MIN_COLUMN_BUDGET = 48_000  # This many columns are allowed however many outputs there are.
_MAX_COLUMNS_IF_RARE = 1_000_000

_MIN_BITS = 22
_MAX_BITS = {"fast": 24, "default": 25, "accurate": 26}  # Fewer buckets stay in the cache.
_MAX_EXTRA_BITS = 2
_BUCKETS_PER_BYTE = 2
_MAX_INCREMENT = 16
_ROWS_FOR_FEWER_PASSES = 100_000
_BYTES_OF_A_TINY_CORPUS = 1 << 20

# Labels count as easy up to the first difficulty (see `SvmState`), and as hard from the second.
_EASY_AND_HARD_DIFFICULTY = 0.37, 0.46
_COST_IF_EASY, _COST_IF_HARD = 1.2, 0.23
_FEW_ROWS_PER_CLASS = 30  # With this many rows to a class, C is 1 even for hard labels.
_ROWS_FOR_LOWER_COST = 1_000_000


@dataclass(frozen=True)
class Plan:
    """The settings and budgets with which one linear model is trained."""

    ngrams: Ngrams
    max_columns: int
    # Even the n-grams that were seen once are kept, if that makes no more columns than this.
    max_columns_if_rare: int
    passes: int
    # The SVM's C for labels that are easy to predict, and for hard ones.
    costs: tuple[float, float]
    priors: np.ndarray  # The fraction of the rows in which each output is positive.
    # What a row of each class counts for when the vocabulary is selected.
    increments: np.ndarray | None = None
    # Whether to shuffle rows between shards, which are not uniform samples if they hold the user's
    # groups.
    mixes_shards: bool = False
    choices: Choices = field(default_factory=dict)

    @property
    def offsets(self) -> np.ndarray:
        return offsets_for(self.priors)

    def cost(self, difficulty: float) -> float:
        return cost_for(difficulty, self.costs)


def cost_for(difficulty: float, costs: tuple[float, float]) -> float:
    """Interpolate the SVM's C between its values for easy and for hard labels.

    Labels that are hard to predict are mostly noisy, so they get more regularisation.
    """
    return float(np.interp(difficulty, _EASY_AND_HARD_DIFFICULTY, costs))


def priors_of(shards: list[Shard], n_outputs: int) -> np.ndarray:
    """Estimate the prevalence of each output, smoothed so that it is never 0 or 1."""
    positives, n_rows = np.zeros(n_outputs), 0.0
    for shard in shards:
        outputs = shard.targets.positive_outputs(n_outputs)
        amounts = shard.repeats.fractions * shard.emphasis
        positives += np.bincount(outputs.values, amounts.repeat(outputs.lengths), n_outputs)
        n_rows += amounts.sum(dtype=float)
    return (positives + 0.5) / (n_rows + 1)


def significant(cost: float) -> float:
    """Round C to the three significant digits with which it is shown."""
    return float(f"{cost:.3g}")


def draft_plan(corpus: Corpus, preset: str) -> Plan:
    """Make the plan that the hyperparameter search starts from, whose only n-grams are words."""
    labels, passes = corpus.labels, _n_passes(corpus, preset)
    max_columns = max(_MIN_COLUMN_BUDGET, min(MAX_COLUMNS, MAX_WEIGHTS // labels.n_outputs))
    return Plan(
        ngrams=Ngrams(
            (WORD,), _hash_bits(corpus, preset), shortest_char_ngram=2, longest_char_ngram=5
        ),
        max_columns=max_columns,
        max_columns_if_rare=min(max_columns, _MAX_COLUMNS_IF_RARE) if passes > 1 else 0,
        passes=passes,
        costs=usual_costs(corpus.n_rows, len(labels.classes)),
        priors=corpus.priors,
        increments=_increments(labels),
        mixes_shards=corpus.n_groups is not None,
    )


def _n_passes(corpus: Corpus, preset: str) -> int:
    """Choose how often to go over the rows. The larger the corpus, the more a pass costs."""
    if is_large(corpus):
        return 1
    passes = 2 if corpus.n_rows >= _ROWS_FOR_FEWER_PASSES or preset == "fast" else 4
    # Two more passes over a tiny corpus cost next to nothing.
    return passes + 2 if corpus.n_bytes < _BYTES_OF_A_TINY_CORPUS else passes


def _hash_bits(corpus: Corpus, preset: str) -> int:
    """Size the hash table by the amount of text, so that few n-grams collide.

    The preset sets a limit. It rises by a bit at twice COUNTED_SHARDS shards, and by another at
    four times, since so large a corpus has more distinct n-grams.
    """
    extra_bits = min(_MAX_EXTRA_BITS, (len(corpus.shards) // COUNTED_SHARDS // 2).bit_length())
    wanted_bits = (_BUCKETS_PER_BYTE * corpus.n_bytes).bit_length()
    return int(np.clip(wanted_bits, _MIN_BITS, _MAX_BITS[preset] + extra_bits))


def _increments(labels: Labels) -> np.ndarray:
    """Let a row of a rare class count several times, so that its n-grams get into the vocabulary.

    It counts for the square root of how many times smaller its class is than the mean.
    """
    rarity = np.sqrt(labels.counts.mean() / np.maximum(labels.counts, 1))
    return rarity.clip(1, _MAX_INCREMENT).astype(np.uint8)


def usual_costs(n_rows: int, n_classes: int) -> tuple[float, float]:
    """Give the default C for labels that are easy to predict, and for hard ones.

    With few rows to a class even clean labels are hard to predict, so the second rises towards the
    first. Very many rows need only small steps, so both then fall with the root of their number.
    """
    if_hard = min(_COST_IF_EASY, max(_COST_IF_HARD, _FEW_ROWS_PER_CLASS * n_classes / n_rows))
    damping = min(1, (_ROWS_FOR_LOWER_COST / n_rows) ** 0.5)
    return damping * _COST_IF_EASY, damping * if_hard
