"""The shared model in training: the work of each of its tasks."""

from dataclasses import dataclass, replace

import numpy as np

from dcq.compiled.memory import on_small_pages, release_unused
from dcq.compiled.ragged import Ragged
from dcq.conquer import svm
from dcq.conquer.presets import Plan
from dcq.conquer.vocabulary import Rows, Vocabulary
from dcq.corpus.shards import Shard
from dcq.labels import Targets
from dcq.running.run import Sized


@dataclass(frozen=True)
class Examples(Sized):
    """A shard as the learner sees it."""

    rows: Rows
    outputs: Ragged  # The outputs that should be positive.
    targets: Targets


@dataclass(frozen=True)
class Learner(Sized):
    """The weights in training, and their running average, which is the better model."""

    table: np.ndarray
    average: np.ndarray
    n_averaged: int
    n_texts: np.ndarray  # That have each feature.
    difficulty: float = 0.4  # The recent loss on rows not seen before, as a share of chance's.


def examples(vocabulary: Vocabulary, shard: Shard, plan: Plan) -> Examples:
    rows = vocabulary.encode(shard.batch.tokens, on_small_pages)
    return Examples(rows, positive_outputs(shard.targets, plan), shard.targets)


def positive_outputs(targets: Targets, plan: Plan) -> Ragged:
    """Two classes share one output, which is positive for the second."""
    classes = targets.classes
    if len(plan.priors) > 1:
        return classes
    return Ragged(classes.values - 1, classes.offsets).where(classes.values == 1)


def count_classes(
    vocabulary: Vocabulary, shards: list[Examples], plan: Plan
) -> tuple[np.ndarray, int]:
    release_unused()  # Memory peaks here.
    counts = np.zeros((vocabulary.n_columns, 1 + len(plan.priors)), np.int32)
    for shard in shards:
        svm.count_classes(shard.rows, shard.outputs, counts)
    return counts, sum(shard.outputs.n_rows for shard in shards)


def start(parts: list[tuple[np.ndarray, int]], plan: Plan, n_earlier_rows: int = 0) -> Learner:
    tables, sizes = zip(*parts, strict=True)
    counts, n_rows = sum(tables[1:], tables[0]), sum(sizes) + n_earlier_rows
    table = np.zeros(counts.shape, np.float32)
    svm.set_scales(counts, n_rows, plan.priors, plan.least_texts, table)
    return Learner(table, table, 0, counts[:, 0].astype(np.float32))


def train(learner: Learner, shards: list[Examples], plan: Plan) -> Learner:
    # A task may be run again after a fault, so its input must stay as it was.
    learner = replace(learner, table=learner.table.copy(), average=learner.average.copy())
    return _train_in_place(learner, shards, plan)


def start_and_train(
    counts: list[tuple[np.ndarray, int]], shards: list[Examples], plan: Plan
) -> Learner:
    """In one task, which spares copying the tables."""
    learner = start(counts, plan)
    return _train_in_place(replace(learner, average=learner.table.copy()), shards, plan)


def train_afresh(vocabulary: Vocabulary, shards: list[Examples], plan: Plan) -> Learner:
    """All of the training, so that no more than two tables exist at a time."""
    learner = start_and_train([count_classes(vocabulary, shards, plan)], shards, plan)
    return replace(learner, table=learner.average)


def _train_in_place(learner: Learner, shards: list[Examples], plan: Plan) -> Learner:
    table, n_averaged, n_outputs = learner.table, learner.n_averaged, len(plan.priors)
    duals = [np.zeros((shard.outputs.n_rows, n_outputs), np.float32) for shard in shards]
    turns, work = list(zip(shards, duals, strict=True)) * plan.passes, 0
    difficulty, loss_by_chance = learner.difficulty, float((1 - plan.offsets**2).sum())
    for turn, (shard, own_duals) in enumerate(turns, 1):
        costs = np.float32(plan.cost(difficulty)) * shard.targets.weights
        loss = svm.train_pass(
            shard.rows, shard.outputs, costs, plan.offsets, table, own_duals,
            room_for_a_row(shard.rows), *np.empty((2, n_outputs), np.float32),
        )  # fmt: skip
        if turn <= len(shards) and len(costs):
            difficulty += 0.4 * (loss / len(costs) / loss_by_chance - difficulty)
        work += len(shard.rows.codes)
        if work >= len(table) or turn == len(turns):  # So averaging costs less than training.
            n_averaged, work = n_averaged + 1, 0
            svm.blend(learner.average.ravel(), table.ravel(), np.float32(3 / (n_averaged + 2)))
    return replace(learner, n_averaged=n_averaged, difficulty=difficulty)


def room_for_a_row(rows: Rows) -> np.ndarray:
    return np.empty(rows.columns.lengths.max(initial=0), np.float32)


def scores(table: np.ndarray, rows: Rows) -> np.ndarray:
    """An array of rows x outputs x summaries, whose first summary is the score itself."""
    n_rows, n_outputs = rows.columns.n_rows, table.shape[1] - 1
    n_summaries = 1 + svm.N_DETAILS if n_outputs == 1 else 1
    out = np.zeros((n_rows, n_outputs * n_summaries), np.float32)
    svm.score(rows, table, room_for_a_row(rows), out)
    return out.reshape(n_rows, n_outputs, n_summaries)
