"""Laying out the tasks that train the linear scorer."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from dask.delayed import Delayed

from dcq.conquer.held_out import Folds, is_large
from dcq.conquer.linear import steps
from dcq.conquer.linear.naming import with_names
from dcq.conquer.linear.summary import TrainingSummary
from dcq.conquer.linear.vocabulary import added_counts
from dcq.conquer.replicas import mixing_schedule
from dcq.conquer.trainer import TrainedScorer
from dcq.corpus.shards import COUNTED_SHARDS, SHARDS_IN_MEMORY, Corpus
from dcq.running.run import URGENT

# A task reads only this many shards of a corpus that is too large for memory, because what a task
# is reading cannot be spilled to disk.
_SHARDS_PER_STEP = 4
_MAX_COUNTING_CHAINS, _MAX_REPLICAS = 16, 6
_MIN_MERGES = 7  # A replica is added for every so many batches, to keep merges frequent.


class LinearTraining(NamedTuple):
    trained: TrainedScorer
    choices: Delayed
    summary: Delayed  # What an update needs to know of the rows.


def train_linear(tasks: LinearTasks, folds: Folds) -> LinearTraining:
    """Lay out the tasks that train a dense table, and that score each fold without its rows."""
    vocabulary, out_of_fold = tasks.vocabulary(), dict[int, Delayed]()
    examples = tasks.examples(vocabulary)
    for fold in folds:
        rest = [shard for number, shard in enumerate(examples) if number not in fold]
        if tasks.one_pass:
            state = tasks.fit(counts := tasks.class_counts(vocabulary, examples, fold), rest)
        else:  # In one task, so that no fold's counts wait in memory.
            state = tasks.train(steps.count_and_fit, vocabulary, rest)
        out_of_fold |= {number: tasks.scores(state, examples[number]) for number in fold}
    if tasks.one_pass and len(folds) == 1 and tasks.corpus.n_groups is None:
        # A fit takes too long to repeat, so the model goes on to learn the rows that it has just
        # scored, which are like the rest.
        state = tasks.partial_fit(state, [examples[number] for number in fold])
    else:
        state = tasks.fit(counts := tasks.class_counts(vocabulary, examples), examples)
    scorer = tasks.named(
        vocabulary, tasks.corpus.run.task("shared", steps.finish, vocabulary, state)
    )
    has_flags = tasks.corpus.n_representative is not None
    return LinearTraining(
        TrainedScorer(scorer, out_of_fold),
        tasks.task("shared", steps.choices, state),
        tasks.task("shared", partial(TrainingSummary.of_fit, keeps_mix=has_flags), counts, state),
    )


@dataclass
class LinearTasks:
    """The steps of training on one corpus. `plan` is a task that gives a `Plan`."""

    corpus: Corpus
    plan: Delayed
    # A plan that is ready sooner, and will do for counting the n-grams.
    first_plan: Delayed | None = None

    @property
    def one_pass(self) -> bool:
        return is_large(self.corpus)

    def vocabulary(self) -> Delayed:
        early = self if self.first_plan is None else LinearTasks(self.corpus, self.first_plan)
        counts = early._count_in_chains(
            "vocabulary", (steps.count_ngrams, added_counts), self.corpus.shards
        )
        return self.task("vocabulary", steps.choose_vocabulary, counts)

    def examples(self, vocabulary: Delayed) -> list[Delayed]:
        return self.corpus.map(
            "features", steps.examples, vocabulary, self.corpus.shards, self.plan, priority=URGENT
        )

    def class_counts(
        self, vocabulary: Delayed, examples: list[Delayed], held: Collection[int] = ()
    ) -> Delayed:
        parts = examples[:COUNTED_SHARDS] + self.corpus.shards[COUNTED_SHARDS:]
        parts = [part for number, part in enumerate(parts) if number not in held]
        return self._count_in_chains(
            "scales", (steps.count_classes, steps.added), parts, vocabulary
        )

    def fit(self, counts: Delayed, rest: list[Delayed]) -> Delayed:
        """Train in one task or, for a large corpus, in one pass with parameter mixing."""
        if not self.one_pass:
            return self.train(steps.fit, counts, rest)
        step = self._shards_per_step
        batches = [rest[first : first + step] for first in range(0, len(rest), step)]
        n_replicas = min(_MAX_REPLICAS, 1 + len(batches) // _MIN_MERGES)
        (first,), *schedule = mixing_schedule(batches, n_replicas)
        state = self.train(steps.start_and_train, counts, first)
        merge = partial(steps.merge, fraction_per_replica=step / len(rest))
        for parallel_batches in schedule:
            if len(parallel_batches) == 1:
                state = self.train(steps.train, state, parallel_batches[0])
            else:
                replicas = [
                    self.train(steps.train_replica, state, batch) for batch in parallel_batches
                ]
                state = self.corpus.run.task("shared", merge, state, replicas, priority=URGENT + 1)
        return state

    def partial_fit(self, state: Delayed, examples: list[Delayed]) -> Delayed:
        for first in range(0, len(examples), self._shards_per_step):
            state = self.train(steps.train, state, examples[first : first + self._shards_per_step])
        return state

    def scores(self, state: Delayed, examples: Delayed) -> Delayed:
        task = partial(self.corpus.run.task, priority=URGENT + 2, rows=self.corpus.rows_per_shard)
        return task("validate", steps.score, state, examples)

    def named(self, vocabulary: Delayed, scorer: Delayed) -> Delayed:
        """Add the names of the strongest terms to the scorer."""
        task = self.corpus.run.task
        shards = self.corpus.shards[: 1 if self.one_pass else SHARDS_IN_MEMORY]
        return task(
            "shared", with_names, scorer, task("vocabulary", steps.census, vocabulary, shards)
        )

    def task(
        self, stage: str, function: Callable[..., object], *inputs: object, rows: int = 0
    ) -> Delayed:
        """Make a task that calls `function` with the inputs and then the plan."""
        return self.corpus.run.task(
            stage, function, *inputs, self.plan, priority=URGENT + 1, rows=rows
        )

    @property
    def _shards_per_step(self) -> int:
        return SHARDS_IN_MEMORY if len(self.corpus.shards) <= SHARDS_IN_MEMORY else _SHARDS_PER_STEP

    def _count_in_chains(
        self, stage: str, how: tuple[Callable, Callable], parts: list[Delayed], *inputs: Delayed
    ) -> Delayed:
        """Deal the shards to a few chains of tasks, which each fill a table, and add those up."""
        count, add = how
        most = min(self.corpus.run.n_threads, _MAX_COUNTING_CHAINS)
        n_chains, chains = most if self.one_pass else 1, []
        for chain in range(n_chains):
            chain_parts, table = parts[chain::n_chains], None
            for first in range(0, len(chain_parts), self._shards_per_step):
                table = self.task(
                    stage, count, table, chain_parts[first : first + self._shards_per_step], *inputs
                )
            chains.append(table)
        tables = [table for table in chains if table is not None]
        return self.corpus.run.reduce(stage, add, tables, fan_in=3, priority=URGENT + 1)

    def train(self, step: Callable, start: Delayed, examples: list[Delayed]) -> Delayed:
        return self.task(
            "shared", step, start, examples, rows=self.corpus.rows_per_shard * len(examples)
        )
