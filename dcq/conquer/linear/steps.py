"""The work of each task that trains the linear scorer."""

from collections.abc import Iterable
from copy import replace
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dcq.compiled.memory import on_small_pages, release_unused
from dcq.compiled.ragged import Ragged
from dcq.conquer.linear import svm
from dcq.conquer.linear.model import LinearScorer, linear_scores, room_for_a_row, rounded
from dcq.conquer.linear.naming import Census, take_census
from dcq.conquer.linear.ngrams import CHAR_NGRAM
from dcq.conquer.linear.plan import Plan, significant
from dcq.conquer.linear.vocabulary import Rows, Vocabulary, count_buckets, select
from dcq.conquer.prediction import Choices
from dcq.conquer.replicas import merged_rows
from dcq.corpus.labels import Targets
from dcq.corpus.shards import Shard
from dcq.running.events import log_progress
from dcq.support.bases import Sized

_FEW_COLUMNS = 100_000
_DIFFICULTY_RATE = 0.4  # The weight of the latest shard in the moving average of the difficulty.


@dataclass(frozen=True)
class Examples(Sized):
    """A shard that is encoded as features, ready for the SVM."""

    rows: Rows
    outputs: Ragged  # The outputs that should be positive.
    targets: Targets
    amounts: np.ndarray  # What each row counts for in statistics, in the units of `svm.ONE_TEXT`.

    @classmethod
    def concatenate(cls, parts: list[Examples]) -> Examples:
        return cls(
            Rows.concatenate([part.rows for part in parts]),
            Ragged.concatenate(part.outputs for part in parts),
            Targets.concatenate([part.targets for part in parts]),
            np.concatenate([part.amounts for part in parts]),
        )

    def take(self, rows: np.ndarray) -> Examples:
        return Examples(*(part.take(rows) for part in vars(self).values()))


@dataclass(frozen=True)
class SvmState(Sized):
    """The weights in training, and their running average, which is the better model."""

    table: np.ndarray
    average: np.ndarray
    offsets: np.ndarray
    document_frequency: np.ndarray  # The number of texts that have each feature.
    n_averaged: int = 0
    # The recent loss on rows not seen before, as a fraction of the loss of guessing by prevalence.
    difficulty: float = 0.4


def count_ngrams(earlier: np.ndarray | None, shards: list[Shard], plan: Plan) -> np.ndarray:
    """Add the shards' n-grams to a copy of the `earlier` counts by bucket.

    A row of a rare class counts for more, so that its n-grams are kept however few they are.
    """
    release_unused()
    increments = [np.ones(shard.batch.n_rows, np.uint8) for shard in shards]
    if plan.increments is not None and plan.increments.max() > 1:
        for by_row, (classes, _) in zip(
            increments, (shard.targets for shard in shards), strict=True
        ):
            np.maximum.at(by_row, classes.row_of_each_value(), plan.increments[classes.values])
    counts = None if earlier is None else earlier.copy()
    return count_buckets([shard.batch.tokens for shard in shards], plan.ngrams, increments, counts)


def choose_vocabulary(counts: np.ndarray, plan: Plan) -> Vocabulary:
    return select(counts, plan.ngrams, plan.max_columns_if_rare, plan.max_columns)


def examples(vocabulary: Vocabulary, shard: Shard, plan: Plan) -> Examples:
    rows = vocabulary.encode(shard.batch.tokens, on_small_pages)
    targets = shard.targets._replace(weights=shard.targets.weights * (emphasis := shard.emphasis))
    amounts = np.rint(svm.ONE_TEXT * shard.repeats.fractions * emphasis).clip(1).astype(np.uint32)
    return Examples(rows, targets.positive_outputs(len(plan.priors)), targets, amounts)


class ClassCounts(NamedTuple):
    """How many texts have each n-gram: in all, and then for each output."""

    table: np.ndarray  # A row for each column of the vocabulary, as `svm.count_classes` fills it.
    totals: np.ndarray  # One such row, for all the texts.
    is_char_ngram: np.ndarray  # Flags for the columns of character n-grams.

    @classmethod
    def empty(cls, n_columns: int, n_outputs: int) -> ClassCounts:
        table = np.zeros((n_columns, 1 + n_outputs), np.uint32)
        return cls(table, np.zeros(1 + n_outputs, np.int64), np.zeros(n_columns, bool))

    @property
    def n_rows(self) -> float:
        return self.totals[0] / svm.ONE_TEXT

    @property
    def document_frequency(self) -> np.ndarray:
        return np.multiply(self.table[:, 0], 1 / svm.ONE_TEXT, dtype=np.float32)

    def copy(self) -> ClassCounts:
        return ClassCounts._make(part.copy() for part in self)

    def add(self, part: Examples, with_char_ngrams: bool) -> None:
        svm.count_classes(part.rows, part.outputs, part.amounts, self.table)
        self.totals[0] += int(part.amounts.sum())
        amounts = part.amounts.repeat(part.outputs.lengths)
        self.totals[1:] += np.bincount(part.outputs.values, amounts, len(self.totals) - 1).astype(
            int
        )
        if with_char_ngrams:
            svm.flag_char_ngrams(part.rows, self.is_char_ngram)


def count_classes(
    earlier: ClassCounts | None,
    shards: Iterable[Examples | Shard],
    vocabulary: Vocabulary,
    plan: Plan,
) -> ClassCounts:
    """Add the shards to a copy of the `earlier` counts by class.

    A `Shard` is encoded just for this, where keeping it encoded would take too much memory.
    """
    if vocabulary.n_columns > _FEW_COLUMNS:
        release_unused()  # Memory peaks here.
    counts = (
        earlier.copy() if earlier else ClassCounts.empty(vocabulary.n_columns, len(plan.priors))
    )
    for shard in shards:
        part = examples(vocabulary, shard, plan) if isinstance(shard, Shard) else shard
        counts.add(part, with_char_ngrams=CHAR_NGRAM in vocabulary.ngrams.families)
    return counts


def added(parts: list[ClassCounts]) -> ClassCounts:
    return ClassCounts._make(sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True))


def start(counts: ClassCounts, plan: Plan) -> SvmState:
    """Make the state before any training: the features' scales, and weights of zero."""
    table = np.zeros(counts.table.shape, np.float32)
    svm.set_scales(counts.table, counts.n_rows, plan.priors, table)
    return SvmState(table, table, plan.offsets, counts.document_frequency)


def train(state: SvmState, shards: list[Examples], plan: Plan) -> SvmState:
    # A task may be run again after a fault, so its input must stay as it was.
    state = replace(state, table=state.table.copy(), average=state.average.copy())
    return train_in_place(state, shards, plan)


def start_and_train(counts: ClassCounts, shards: list[Examples], plan: Plan) -> SvmState:
    """Start and train in one task, which spares copying the tables."""
    state = start(counts, plan)
    return train_in_place(replace(state, average=state.table.copy()), shards, plan)


def fit(counts: ClassCounts, shards: list[Examples], plan: Plan) -> SvmState:
    """Do all of the training, and keep only the averaged weights."""
    state = start_and_train(counts, shards, plan)
    return replace(state, table=state.average)


def count_and_fit(vocabulary: Vocabulary, shards: list[Examples], plan: Plan) -> SvmState:
    return fit(count_classes(None, shards, vocabulary, plan), shards, plan)


def train_replica(state: SvmState, shards: list[Examples], plan: Plan) -> SvmState:
    """Train one replica. It keeps no running average, as that is taken of the merged weights."""
    replica = replace(state, table=state.table.copy(), average=np.empty(0, np.float32))
    return train_in_place(replica, shards, plan)


def merge(before: SvmState, replicas: list[SvmState], fraction_per_replica: float) -> SvmState:
    """Merge replicas that each started from `before` and saw that fraction of all the rows."""
    counts = before.document_frequency * fraction_per_replica
    table = merged_rows(before.table, [replica.table for replica in replicas], counts)
    average, n_averaged = before.average.copy(), before.n_averaged + 1
    _add_to_average(average, table, n_averaged)
    difficulty = float(np.mean([replica.difficulty for replica in replicas]))
    return replace(
        before, table=table, average=average, n_averaged=n_averaged, difficulty=difficulty
    )


def _add_to_average(average: np.ndarray, table: np.ndarray, n_averaged: int) -> None:
    """Update the running average, in which later tables count for more.

    `n_averaged` includes this table.
    """
    svm.blend(average.ravel(), table.ravel(), np.float32(3 / (n_averaged + 2)))


def train_pass(problem: svm.Problem, table: np.ndarray) -> float:
    room = np.empty((2, 1 + len(problem.offsets)), np.float32)
    return svm.train_pass(problem, table, room_for_a_row(problem.rows), room)


def train_in_place(
    state: SvmState, shards: list[Examples], plan: Plan, duals: list[np.ndarray] | None = None
) -> SvmState:
    """Make the plan's passes over the shards, changing the tables of `state`.

    Pass `duals`, each shard's dual variables, if the weights already reflect the shards' rows.
    """
    table, n_averaged, n_outputs = state.table, state.n_averaged, len(plan.priors)
    if duals is None:
        shards = mixed(shards) if plan.mixes_shards else shards
        duals = [np.zeros((shard.outputs.n_rows, n_outputs), np.float32) for shard in shards]
    turns, work = list(zip(shards, duals, strict=True)) * plan.passes, 0
    difficulty, loss_by_chance = state.difficulty, float((1 - state.offsets**2).sum())
    for turn, (shard, shard_duals) in enumerate(turns, 1):
        costs = np.float32(plan.cost(difficulty)) * shard.targets.weights
        problem = svm.Problem(shard.rows, shard.outputs, costs, state.offsets, shard_duals)
        loss = train_pass(problem, table)
        log_progress(turn / len(turns))
        if turn <= len(shards) and len(costs):
            difficulty += _DIFFICULTY_RATE * (loss / len(costs) / loss_by_chance - difficulty)
        work += len(shard.rows.codes)
        if work >= len(table) or turn == len(turns):  # So averaging costs less than training.
            n_averaged, work = n_averaged + 1, 0
            _add_to_average(state.average, table, n_averaged)
    return replace(state, n_averaged=n_averaged, difficulty=difficulty)


def mixed(shards: list[Examples]) -> list[Examples]:
    """Shuffle the rows into the same number of shards."""
    whole = Examples.concatenate(shards)
    order = np.random.default_rng(0).permutation(whole.outputs.n_rows)
    return [whole.take(rows) for rows in np.array_split(order, len(shards))]


def score(state: SvmState, examples: Examples) -> np.ndarray:
    return linear_scores(state.average, examples.rows)


def census(vocabulary: Vocabulary, shards: list[Shard]) -> Census:
    return take_census(vocabulary, [shard.batch.tokens for shard in shards], len(shards) > 1)


def finish(vocabulary: Vocabulary, state: SvmState) -> LinearScorer:
    """Make the scorer from the averaged weights. Its terms have no names yet."""
    return LinearScorer(
        vocabulary=vocabulary,
        table=rounded(state.average, 11),
        offsets=state.offsets,
        document_frequency=state.document_frequency,
    )


def choices(state: SvmState, plan: Plan) -> Choices:
    """Give the plan's choices, with the C that the first pass ended on."""
    return plan.choices | {"C": (significant(plan.cost(state.difficulty)), plan.choices["C"][1])}


def fit_at_once(shards: list[Shard], plan: Plan) -> LinearScorer:
    """Run every step of training within one task, for a small model."""
    counts = count_buckets([shard.batch.tokens for shard in shards], plan.ngrams)
    vocabulary = choose_vocabulary(counts, plan)
    return finish(
        vocabulary,
        count_and_fit(vocabulary, [examples(vocabulary, shard, plan) for shard in shards], plan),
    )
