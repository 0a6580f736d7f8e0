"""The work of each task that trains the linear scorer."""

from dataclasses import dataclass, replace

import numpy as np

from dcq.compiled.memory import on_small_pages, release_unused
from dcq.compiled.ragged import Ragged
from dcq.conquer.labels import Targets
from dcq.conquer.linear import svm
from dcq.conquer.linear.naming import Census, strongest_terms, take_census
from dcq.conquer.linear.scorer import LinearScorer, linear_scores, room_for_a_row
from dcq.conquer.linear.vocabulary import Rows, Vocabulary, count_buckets, select
from dcq.corpus.shards import Shard
from dcq.support.sized import Sized
from dcq.training.linear.plan import Plan

_FEW_COLUMNS = 100_000


@dataclass(frozen=True)
class Examples(Sized):
    """A shard as the SVM sees it."""

    rows: Rows
    outputs: Ragged  # The outputs that should be positive.
    targets: Targets


@dataclass(frozen=True)
class SvmState(Sized):
    """The weights in training, and their running average, which is the better model."""

    table: np.ndarray
    average: np.ndarray
    n_averaged: int
    document_frequency: np.ndarray  # That have each feature.
    difficulty: float = 0.4  # The recent loss on rows not seen before, as a share of chance's.


def count_ngrams(shards: list[Shard], plan: Plan) -> np.ndarray:
    release_unused()
    return count_buckets([shard.batch.tokens for shard in shards], plan.ngrams)


def choose_vocabulary(counts: list[np.ndarray], plan: Plan) -> Vocabulary:
    return select(counts, plan.ngrams, plan.max_columns_if_rare, plan.max_columns)


def examples(vocabulary: Vocabulary, shard: Shard, plan: Plan) -> Examples:
    rows = vocabulary.encode(shard.batch.tokens, on_small_pages)
    return Examples(rows, shard.targets.positive_outputs(len(plan.priors)), shard.targets)


def count_classes(
    vocabulary: Vocabulary, shards: list[Examples], plan: Plan
) -> tuple[np.ndarray, int]:
    if vocabulary.n_columns > _FEW_COLUMNS:
        release_unused()  # Memory peaks here.
    counts = np.zeros((vocabulary.n_columns, 1 + len(plan.priors)), np.int32)
    for shard in shards:
        svm.count_classes(shard.rows, shard.outputs, counts)
    return counts, sum(shard.outputs.n_rows for shard in shards)


def start(parts: list[tuple[np.ndarray, int]], plan: Plan, n_earlier_rows: int = 0) -> SvmState:
    tables, sizes = zip(*parts, strict=True)
    counts, n_rows = sum(tables[1:], tables[0]), sum(sizes) + n_earlier_rows
    table = np.zeros(counts.shape, np.float32)
    svm.set_scales(counts, n_rows, plan.priors, plan.min_document_frequency, table)
    return SvmState(table, table, 0, counts[:, 0].astype(np.float32))


def train(state: SvmState, shards: list[Examples], plan: Plan) -> SvmState:
    # A task may be run again after a fault, so its input must stay as it was.
    state = replace(state, table=state.table.copy(), average=state.average.copy())
    return _train_in_place(state, shards, plan)


def start_and_train(
    counts: list[tuple[np.ndarray, int]], shards: list[Examples], plan: Plan
) -> SvmState:
    """In one task, which spares copying the tables."""
    state = start(counts, plan)
    return _train_in_place(replace(state, average=state.table.copy()), shards, plan)


def fit(vocabulary: Vocabulary, shards: list[Examples], plan: Plan) -> SvmState:
    """All of the training, so that no more than two tables exist at a time."""
    state = start_and_train([count_classes(vocabulary, shards, plan)], shards, plan)
    return replace(state, table=state.average)


def _train_in_place(state: SvmState, shards: list[Examples], plan: Plan) -> SvmState:
    table, n_averaged, n_outputs = state.table, state.n_averaged, len(plan.priors)
    duals = [np.zeros((shard.outputs.n_rows, n_outputs), np.float32) for shard in shards]
    turns, work = list(zip(shards, duals, strict=True)) * plan.passes, 0
    difficulty, loss_by_chance = state.difficulty, float((1 - plan.offsets**2).sum())
    for turn, (shard, own_duals) in enumerate(turns, 1):
        costs = np.float32(plan.cost(difficulty)) * shard.targets.weights
        problem = svm.Problem(shard.rows, shard.outputs, costs, plan.offsets, own_duals)
        by_output = np.empty((2, n_outputs), np.float32)
        loss = svm.train_pass(problem, table, room_for_a_row(shard.rows), *by_output)
        if turn <= len(shards) and len(costs):
            difficulty += 0.4 * (loss / len(costs) / loss_by_chance - difficulty)
        work += len(shard.rows.codes)
        if work >= len(table) or turn == len(turns):  # So averaging costs less than training.
            n_averaged, work = n_averaged + 1, 0
            svm.blend(state.average.ravel(), table.ravel(), np.float32(3 / (n_averaged + 2)))
    return replace(state, n_averaged=n_averaged, difficulty=difficulty)


def score(state: SvmState, examples: Examples) -> np.ndarray:
    return linear_scores(state.average, examples.rows)


def census(vocabulary: Vocabulary, shards: list[Shard]) -> Census:
    return take_census(vocabulary, [shard.batch.tokens for shard in shards], len(shards) > 1)


def finish(vocabulary: Vocabulary, state: SvmState, census: Census, plan: Plan) -> LinearScorer:
    table, frequency = state.average, state.document_frequency
    names = strongest_terms(vocabulary, table, frequency, census)
    return LinearScorer(vocabulary, table, plan.offsets, frequency, names, census.owners)


def fit_at_once(shards: list[Shard], plan: Plan) -> LinearScorer:
    """Every step in turn, for a small model. Its terms have no names."""
    counts = count_buckets([shard.batch.tokens for shard in shards], plan.ngrams)
    vocabulary = choose_vocabulary([counts], plan)
    state = fit(vocabulary, [examples(vocabulary, shard, plan) for shard in shards], plan)
    owners = np.zeros(vocabulary.n_columns, np.uint16)
    return LinearScorer(
        vocabulary, state.average, plan.offsets, state.document_frequency, {}, owners
    )
