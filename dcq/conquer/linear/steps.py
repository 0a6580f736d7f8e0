"""The work of each task that trains the linear scorer."""

from collections.abc import Iterable
from copy import replace
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dcq.compiled.memory import on_small_pages, release_unused
from dcq.compiled.ragged import Ragged
from dcq.conquer.linear import svm
from dcq.conquer.linear.model import LinearScorer, linear_scores, room_for_a_row, rounded
from dcq.conquer.linear.naming import Census, take_census
from dcq.conquer.linear.ngrams import PIECE
from dcq.conquer.linear.plan import Plan, significant
from dcq.conquer.linear.vocabulary import Rows, Vocabulary, count_buckets, select
from dcq.conquer.replicas import merged_rows
from dcq.corpus.labels import Targets
from dcq.corpus.shards import Shard
from dcq.running.events import log_progress
from dcq.support.bases import Sized

_FEW_COLUMNS = 100_000


@dataclass(frozen=True)
class Examples(Sized):
    """A shard as the SVM sees it."""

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
    document_frequency: np.ndarray  # That have each feature.
    n_averaged: int = 0
    difficulty: float = 0.4  # The recent loss on rows not seen before, as a share of chance's.


def count_ngrams(earlier: np.ndarray | None, shards: list[Shard], plan: Plan) -> np.ndarray:
    """A row of a rare class counts for more, so that its n-grams are kept however few they are."""
    release_unused()
    increments = [np.ones(shard.batch.n_rows, np.uint8) for shard in shards]
    if plan.increments is not None and plan.increments.max() > 1:
        for own, (classes, _) in zip(increments, (shard.targets for shard in shards), strict=True):
            np.maximum.at(own, classes.row_of_each_value(), plan.increments[classes.values])
    counts = None if earlier is None else earlier.copy()
    return count_buckets([shard.batch.tokens for shard in shards], plan.ngrams, increments, counts)


def choose_vocabulary(counts: np.ndarray, plan: Plan) -> Vocabulary:
    return select(counts, plan.ngrams, plan.max_columns_if_rare, plan.max_columns)


def examples(vocabulary: Vocabulary, shard: Shard, plan: Plan) -> Examples:
    rows = vocabulary.encode(shard.batch.tokens, on_small_pages)
    targets = shard.targets._replace(weights=shard.targets.weights * (emphasis := shard.emphasis))
    amounts = np.rint(svm.ONE_TEXT * shard.repeats.shares * emphasis).clip(1).astype(np.uint32)
    return Examples(rows, targets.positive_outputs(len(plan.priors)), targets, amounts)


class ClassCounts(NamedTuple):
    """How many texts have each n-gram: in all, and then for each output."""

    table: np.ndarray  # A row for each column of the vocabulary, as `svm.count_classes` fills it.
    totals: np.ndarray  # One such row, for all the texts.
    is_piece: np.ndarray  # Flags for the columns of character n-grams.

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

    def add(self, part: Examples, with_pieces: bool) -> None:
        svm.count_classes(part.rows, part.outputs, part.amounts, self.table)
        self.totals[0] += int(part.amounts.sum())
        amounts = part.amounts.repeat(part.outputs.lengths)
        self.totals[1:] += np.bincount(part.outputs.values, amounts, len(self.totals) - 1).astype(
            int
        )
        if with_pieces:
            svm.flag_pieces(part.rows, self.is_piece)


def count_classes(
    earlier: ClassCounts | None,
    shards: Iterable[Examples | Shard],
    vocabulary: Vocabulary,
    plan: Plan,
) -> ClassCounts:
    """A `Shard` is encoded only for this, where keeping it encoded would take too much room."""
    if vocabulary.n_columns > _FEW_COLUMNS:
        release_unused()  # Memory peaks here.
    counts = (
        earlier.copy() if earlier else ClassCounts.empty(vocabulary.n_columns, len(plan.priors))
    )
    for shard in shards:
        part = examples(vocabulary, shard, plan) if isinstance(shard, Shard) else shard
        counts.add(part, with_pieces=PIECE in vocabulary.ngrams.families)
    return counts


def added(parts: list[ClassCounts]) -> ClassCounts:
    return ClassCounts._make(sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True))


def start(counts: ClassCounts, plan: Plan) -> SvmState:
    table = np.zeros(counts.table.shape, np.float32)
    svm.set_scales(counts.table, counts.n_rows, plan.priors, table)
    return SvmState(table, table, plan.offsets, counts.document_frequency)


def train(state: SvmState, shards: list[Examples], plan: Plan) -> SvmState:
    # A task may be run again after a fault, so its input must stay as it was.
    state = replace(state, table=state.table.copy(), average=state.average.copy())
    return train_in_place(state, shards, plan)


def start_and_train(counts: ClassCounts, shards: list[Examples], plan: Plan) -> SvmState:
    """In one task, which spares copying the tables."""
    state = start(counts, plan)
    return train_in_place(replace(state, average=state.table.copy()), shards, plan)


def fit(counts: ClassCounts, shards: list[Examples], plan: Plan) -> SvmState:
    """All of the training, after which only the average is kept."""
    state = start_and_train(counts, shards, plan)
    return replace(state, table=state.average)


def count_and_fit(vocabulary: Vocabulary, shards: list[Examples], plan: Plan) -> SvmState:
    return fit(count_classes(None, shards, vocabulary, plan), shards, plan)


def train_lane(state: SvmState, shards: list[Examples], plan: Plan) -> SvmState:
    """With no average, as that is taken of the merged weights."""
    lane = replace(state, table=state.table.copy(), average=np.empty(0, np.float32))
    return train_in_place(lane, shards, plan)


def merge(before: SvmState, lanes: list[SvmState], share_of_lane: float) -> SvmState:
    """Each lane has gone on from `before`, with that share of all the rows."""
    counts = before.document_frequency * share_of_lane
    table = merged_rows(before.table, [lane.table for lane in lanes], counts)
    average, n_averaged = before.average.copy(), before.n_averaged + 1
    _add_to_average(average, table, n_averaged)
    difficulty = float(np.mean([lane.difficulty for lane in lanes]))
    return replace(
        before, table=table, average=average, n_averaged=n_averaged, difficulty=difficulty
    )


def _add_to_average(average: np.ndarray, table: np.ndarray, n_averaged: int) -> None:
    """Later tables count for more. `n_averaged` includes this one."""
    svm.blend(average.ravel(), table.ravel(), np.float32(3 / (n_averaged + 2)))


def train_pass(problem: svm.Problem, table: np.ndarray) -> float:
    room = np.empty((2, 1 + len(problem.offsets)), np.float32)
    return svm.train_pass(problem, table, room_for_a_row(problem.rows), room)


def train_in_place(
    state: SvmState, shards: list[Examples], plan: Plan, duals: list[np.ndarray] | None = None
) -> SvmState:
    """`duals` are each shard's dual variables, if the weights already reflect its rows."""
    table, n_averaged, n_outputs = state.table, state.n_averaged, len(plan.priors)
    if duals is None:
        shards = mixed(shards) if plan.mixes_shards else shards
        duals = [np.zeros((shard.outputs.n_rows, n_outputs), np.float32) for shard in shards]
    turns, work = list(zip(shards, duals, strict=True)) * plan.passes, 0
    difficulty, loss_by_chance = state.difficulty, float((1 - state.offsets**2).sum())
    for turn, (shard, own_duals) in enumerate(turns, 1):
        costs = np.float32(plan.cost(difficulty)) * shard.targets.weights
        problem = svm.Problem(shard.rows, shard.outputs, costs, state.offsets, own_duals)
        loss = train_pass(problem, table)
        log_progress(turn / len(turns))
        if turn <= len(shards) and len(costs):
            difficulty += 0.4 * (loss / len(costs) / loss_by_chance - difficulty)
        work += len(shard.rows.codes)
        if work >= len(table) or turn == len(turns):  # So averaging costs less than training.
            n_averaged, work = n_averaged + 1, 0
            _add_to_average(state.average, table, n_averaged)
    return replace(state, n_averaged=n_averaged, difficulty=difficulty)


def mixed(shards: list[Examples]) -> list[Examples]:
    """The same rows, shuffled into as many shards."""
    whole = Examples.concatenate(shards)
    order = np.random.default_rng(0).permutation(whole.outputs.n_rows)
    return [whole.take(rows) for rows in np.array_split(order, len(shards))]


def score(state: SvmState, examples: Examples) -> np.ndarray:
    return linear_scores(state.average, examples.rows)


def census(vocabulary: Vocabulary, shards: list[Shard]) -> Census:
    return take_census(vocabulary, [shard.batch.tokens for shard in shards], len(shards) > 1)


def finish(vocabulary: Vocabulary, state: SvmState) -> LinearScorer:
    """Its terms have no names yet."""
    return LinearScorer(
        vocabulary=vocabulary,
        table=rounded(state.average, 11),
        offsets=state.offsets,
        document_frequency=state.document_frequency,
    )


def choices(state: SvmState, plan: Plan) -> dict[str, tuple[Any, str]]:
    """With the C that the first pass ended on."""
    return plan.choices | {"C": (significant(plan.cost(state.difficulty)), plan.choices["C"][1])}


def fit_at_once(shards: list[Shard], plan: Plan) -> LinearScorer:
    """Every step in turn, for a small model."""
    counts = count_buckets([shard.batch.tokens for shard in shards], plan.ngrams)
    vocabulary = choose_vocabulary(counts, plan)
    return finish(
        vocabulary, count_and_fit(vocabulary, [examples(vocabulary, s, plan) for s in shards], plan)
    )
