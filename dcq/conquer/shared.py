"""The shared model: one linear classifier over all rows, and its scores for held-out rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.compiled.ragged import Ragged
from dcq.conquer import svm
from dcq.conquer.presets import Plan
from dcq.conquer.vocabulary import Rows, Vocabulary, count_buckets, select
from dcq.corpus.shards import Corpus, Shard
from dcq.labels import Targets
from dcq.model_file import storable
from dcq.running.run import Sized
from dcq.text.tokens import Tokens

_URGENT = (
    10  # Training is serial, so all that leads to it goes first; tagging fills the other cores.
)
_SHARDS_PER_STEP = 4


@storable
@dataclass(frozen=True)
class SharedModel(Sized):
    vocabulary: Vocabulary
    table: np.ndarray

    def scores(self, tokens: Tokens) -> np.ndarray:
        return _scores(self.table, self.vocabulary.encode(tokens))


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


class HeldOut(NamedTuple):
    """A shard's scores from a model that was trained without it."""

    scores: np.ndarray
    targets: Targets


def fit_shared(corpus: Corpus, plan: Plan) -> tuple[Delayed, dict[int, Delayed]]:
    """Return the model, and a `HeldOut` for some of the shards, by their number."""
    run, everything = corpus.run, list(range(len(corpus.shards)))
    n_lanes = min(run.n_threads, 4) if plan.passes == 1 else 1

    def lanes(parts: list[Delayed]) -> list[list[Delayed]]:
        """The shards that statistics are drawn from, dealt to a few tasks with a table each."""
        return [parts[: plan.n_counted][lane::n_lanes] for lane in range(n_lanes)]

    counts = [
        run.task("vocabulary", _count_buckets, lane, priority=_URGENT, plan=plan)
        for lane in lanes(corpus.shards)
    ]
    vocabulary = run.task(
        "vocabulary", select, counts, priority=_URGENT,
        families=plan.families, most_if_rare=plan.most_columns_if_rare, most=plan.most_columns,
    )  # fmt: skip
    examples = corpus.map(
        "features",
        _examples,
        vocabulary,
        corpus.shards,
        priority=_URGENT,
        n_outputs=len(plan.priors),
    )

    def start(numbers: list[int]) -> Delayed:
        counts = [
            run.task("scales", _count_classes, vocabulary, lane, priority=_URGENT, plan=plan)
            for lane in lanes([examples[number] for number in numbers])
        ]
        return run.task("scales", _start, counts, priority=_URGENT + 1, plan=plan)

    def train(learner: Delayed, numbers: list[int]) -> Delayed:
        step = _SHARDS_PER_STEP if plan.passes == 1 else len(numbers)
        for first in range(0, len(numbers), step):
            stretch = [examples[number] for number in numbers[first : first + step]]
            learner = run.task(
                "shared", _train, learner, stretch, plan=plan, priority=_URGENT + 2,
                rows=corpus.rows_per_shard * len(stretch),
            )  # fmt: skip
        return learner

    held_out = {}
    for fold in plan.folds:
        rest = [number for number in everything if number not in fold]
        learner = train(start(rest), rest)
        for number in fold:
            held_out[number] = run.task(
                "validate", _held_out, learner, examples[number],
                priority=_URGENT + 3, rows=corpus.rows_per_shard,
            )  # fmt: skip
    # One pass is too long to repeat, so that model just goes on to the rows it was scored on.
    learner = train(learner, fold) if plan.passes == 1 else train(start(everything), everything)
    return run.task("shared", _finish, vocabulary, learner, priority=_URGENT + 3), held_out


def _count_buckets(shards: list[Shard], plan: Plan) -> np.ndarray:
    return count_buckets([shard.batch.tokens for shard in shards], plan.families, plan.bits)


def _examples(vocabulary: Vocabulary, shard: Shard, n_outputs: int) -> Examples:
    outputs = shard.targets.classes
    if n_outputs == 1:
        outputs = Ragged(outputs.values - 1, outputs.offsets).where(outputs.values == 1)
    return Examples(vocabulary.encode(shard.batch.tokens), outputs, shard.targets)


def _count_classes(
    vocabulary: Vocabulary, shards: list[Examples], plan: Plan
) -> tuple[np.ndarray, int]:
    counts = np.zeros((vocabulary.n_columns, 1 + len(plan.priors)), np.int32)
    for shard in shards:
        svm.count_classes(shard.rows, shard.outputs, counts)
    return counts, sum(shard.outputs.n_rows for shard in shards)


def _start(parts: list[tuple[np.ndarray, int]], plan: Plan) -> Learner:
    counts, n_rows = zip(*parts, strict=True)
    table = np.zeros(counts[0].shape, np.float32)
    svm.set_scales(sum(counts[1:], counts[0]), sum(n_rows), plan.priors, plan.least_texts, table)
    return Learner(table, table, 0)


def _train(learner: Learner, shards: list[Examples], plan: Plan) -> Learner:
    # A task may be run again after a fault, so its input must stay as it was.
    table, average, n_averaged = learner.table.copy(), learner.average.copy(), learner.n_averaged
    n_outputs, offsets = len(plan.priors), plan.offsets
    duals = [np.zeros((shard.outputs.n_rows, n_outputs), np.float32) for shard in shards]
    turns = list(zip(shards, duals, strict=True)) * plan.passes
    work = 0
    for turn, (shard, own_duals) in enumerate(turns, 1):
        svm.train_pass(
            shard.rows, shard.outputs, np.float32(plan.cost) * shard.targets.weights, offsets, table,
            own_duals, _room_for_a_row(shard.rows), *np.empty((2, n_outputs), np.float32),
        )  # fmt: skip
        work += len(shard.rows.codes)
        if work >= len(table) or turn == len(turns):  # So averaging costs less than training.
            n_averaged, work = n_averaged + 1, 0
            svm.blend(average.ravel(), table.ravel(), np.float32(3 / (n_averaged + 2)))
    return replace(learner, table=table, average=average, n_averaged=n_averaged)


def _room_for_a_row(rows: Rows) -> np.ndarray:
    return np.empty(rows.columns.lengths.max(initial=0), np.float32)


def _scores(table: np.ndarray, rows: Rows) -> np.ndarray:
    """An array of rows x outputs x summaries, whose first summary is the score itself."""
    n_rows, n_outputs = rows.columns.n_rows, table.shape[1] - 1
    n_summaries = 1 + svm.N_DETAILS if n_outputs == 1 else 1
    scores = np.zeros((n_rows, n_outputs * n_summaries), np.float32)
    svm.score(rows, table, _room_for_a_row(rows), scores)
    return scores.reshape(n_rows, n_outputs, n_summaries)


def _held_out(learner: Learner, shard: Examples) -> HeldOut:
    return HeldOut(_scores(learner.average, shard.rows), shard.targets)


def _finish(vocabulary: Vocabulary, learner: Learner) -> SharedModel:
    return SharedModel(vocabulary, learner.average)
