"""Laying out the tasks that train the linear scorer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dask.delayed import Delayed

from dcq.corpus.shards import COUNTED_SHARDS, SHARDS_IN_MEMORY, Corpus
from dcq.running.run import URGENT
from dcq.training.linear import steps
from dcq.training.linear.plan import Plan, make_plan
from dcq.training.protocols import Folds, TrainedScorer

_SHARDS_PER_STEP = 4  # Of a corpus that is too large for memory: what a task reads cannot spill.
_MAX_LANES = 4


@dataclass(frozen=True)
class LinearTrainer:
    preset: str
    columns = ()

    def train(self, corpus: Corpus, folds: Folds) -> TrainedScorer:
        tasks, out_of_fold = (
            LinearTasks(corpus, make_plan(corpus, self.preset)),
            dict[int, Delayed](),
        )
        vocabulary = tasks.vocabulary()
        examples = tasks.examples(vocabulary)
        for fold in folds:
            state = tasks.fit(vocabulary, [e for n, e in enumerate(examples) if n not in fold])
            out_of_fold |= {number: tasks.scores(state, examples[number]) for number in fold}
        if tasks.plan.passes == 1:  # Too long to repeat, so it goes on to the rows it scored.
            state = tasks.partial_fit(state, [examples[number] for number in fold])
        else:
            state = tasks.fit(vocabulary, examples)
        return TrainedScorer(tasks.finish(vocabulary, state), out_of_fold)


@dataclass
class LinearTasks:
    """The steps of training on one corpus."""

    corpus: Corpus
    plan: Plan

    def vocabulary(self) -> Delayed:
        counts = self._in_lanes("vocabulary", steps.count_ngrams, self.corpus.shards)
        return self._task("vocabulary", steps.choose_vocabulary, counts)

    def examples(self, vocabulary: Delayed) -> list[Delayed]:
        encode = partial(steps.examples, plan=self.plan)
        return self.corpus.map("features", encode, vocabulary, self.corpus.shards, priority=URGENT)

    def class_counts(self, vocabulary: Delayed, examples: list[Delayed]) -> list[Delayed]:
        return self._in_lanes("scales", steps.count_classes, examples, vocabulary)

    def fit(self, vocabulary: Delayed, examples: list[Delayed]) -> Delayed:
        if self.plan.passes > 1:
            return self._train(steps.fit, vocabulary, examples)
        counts, step = self.class_counts(vocabulary, examples), self._shards_per_step
        state = self._train(steps.start_and_train, counts, examples[:step])
        return self.partial_fit(state, examples[step:])

    def partial_fit(self, state: Delayed, examples: list[Delayed]) -> Delayed:
        for first in range(0, len(examples), self._shards_per_step):
            state = self._train(steps.train, state, examples[first : first + self._shards_per_step])
        return state

    def scores(self, state: Delayed, examples: Delayed) -> Delayed:
        task = partial(self.corpus.run.task, priority=URGENT + 2, rows=self.corpus.rows_per_shard)
        return task("validate", steps.score, state, examples)

    def finish(self, vocabulary: Delayed, state: Delayed) -> Delayed:
        shards = self.corpus.shards[: 1 if self.plan.passes == 1 else SHARDS_IN_MEMORY]
        census = self.corpus.run.task(
            "vocabulary", steps.census, vocabulary, shards, priority=URGENT
        )
        return self._task("shared", steps.finish, vocabulary, state, census)

    @property
    def _shards_per_step(self) -> int:
        fits = len(self.corpus.shards) <= SHARDS_IN_MEMORY
        return SHARDS_IN_MEMORY if fits else _SHARDS_PER_STEP

    def _in_lanes(
        self, stage: str, count: Callable, parts: list[Delayed], *inputs: Delayed
    ) -> list[Delayed]:
        """Deal the shards that statistics come from to a few tasks, with a table each."""
        counted = parts[:COUNTED_SHARDS]
        n_lanes = min(self.corpus.run.n_threads, _MAX_LANES) if self.plan.passes == 1 else 1
        n_lanes = max(n_lanes, -(-len(counted) // self._shards_per_step))
        return [self._task(stage, count, *inputs, counted[n::n_lanes]) for n in range(n_lanes)]

    def _train(self, step: Callable, start: Any, examples: list[Delayed]) -> Delayed:
        return self._task(
            "shared", step, start, examples, rows=self.corpus.rows_per_shard * len(examples)
        )

    def _task(self, stage: str, *call: Any, rows: int = 0) -> Delayed:
        return self.corpus.run.task(stage, *call, priority=URGENT + 1, rows=rows, plan=self.plan)
