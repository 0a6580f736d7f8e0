"""The shared model: one linear classifier over all rows, and the tasks that train it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.compiled.memory import release_unused
from dcq.conquer import learner
from dcq.conquer.learner import Examples, Learner
from dcq.conquer.naming import Census, strongest_terms, take_census
from dcq.conquer.network import Network, train_network
from dcq.conquer.presets import Plan
from dcq.conquer.vocabulary import Vocabulary, count_buckets, select
from dcq.corpus.shards import COUNTED_SHARDS, MIN_SHARDS, Corpus, Shard
from dcq.labels import Targets
from dcq.model_file import storable
from dcq.running.run import Sized
from dcq.text.tokens import Tokens

_URGENT = 10  # Training is serial, so what leads to it goes first; tagging fills the other cores.


@storable
@dataclass(frozen=True)
class SharedModel(Sized):
    vocabulary: Vocabulary
    table: np.ndarray
    offsets: np.ndarray
    n_texts: np.ndarray  # The evidence behind each row of the table.
    names: dict[int, str]  # Of the strongest terms, by bucket.
    networks: list[Network]
    owners: np.ndarray  # Of each column: see `naming`.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"owners": np.zeros(len(state["table"]), np.uint16)} | state)

    def scores(self, tokens: Tokens) -> np.ndarray:
        linear = learner.scores(self.table, self.vocabulary.encode(tokens))
        return _with_networks(linear, self.networks, tokens)


@storable
class HeldOut(NamedTuple):
    """Rows' scores from a model that was trained without them."""

    scores: np.ndarray
    targets: Targets
    shares: np.ndarray  # The copies of a text are one piece of evidence, and divide a share of 1.

    @classmethod
    def pooled(cls, parts: list["HeldOut"]) -> "HeldOut":
        """With weights of about 1 a row, except that no much-repeated text dominates."""
        scores, targets, by_part = zip(*parts, strict=True)
        (classes, weights), shares = Targets.concatenate(list(targets)), np.concatenate(by_part)
        if len(shares):
            damping = np.minimum(1, 2 * shares / shares.mean())
            weights = weights * damping * (damping.sum() / (weights * damping).sum())
        return cls(np.concatenate(scores), Targets(classes, weights), shares)


@dataclass
class Training:
    """Lays out the steps of training on one corpus."""

    corpus: Corpus
    plan: Plan

    def vocabulary(self) -> Delayed:
        plan, counts = self.plan, self._in_lanes("vocabulary", _count_buckets, self.corpus.shards)
        return self._task("vocabulary", _select, counts, plan=plan)

    def examples(self, vocabulary: Delayed) -> list[Delayed]:
        return self.corpus.map(
            "features", learner.examples, vocabulary, self.corpus.shards,
            priority=_URGENT, plan=self.plan,
        )  # fmt: skip

    def class_counts(self, vocabulary: Delayed, examples: list[Delayed]) -> list[Delayed]:
        return self._in_lanes("scales", learner.count_classes, examples, vocabulary)

    def go_on(self, state: Delayed, examples: list[Delayed]) -> Delayed:
        step = self._shards_per_step
        for first in range(0, len(examples), step):
            stretch = examples[first : first + step]
            rows = self.corpus.rows_per_shard * len(stretch)
            state = self._task("shared", learner.train, state, stretch, plan=self.plan, rows=rows)
        return state

    def afresh(self, vocabulary: Delayed, examples: list[Delayed]) -> Delayed:
        if self.plan.passes > 1:
            rows = self.corpus.rows_per_shard * len(examples)
            return self._task(
                "shared", learner.train_afresh, vocabulary, examples, plan=self.plan, rows=rows
            )
        counts, first = self.class_counts(vocabulary, examples), examples[: self._shards_per_step]
        rows = self.corpus.rows_per_shard * len(first)
        state = self._task(
            "shared", learner.start_and_train, counts, first, plan=self.plan, rows=rows
        )
        return self.go_on(state, examples[len(first) :])

    def finish(self, vocabulary: Delayed, state: Delayed, networks: Any) -> Delayed:
        shards = self.corpus.shards[: 1 if self.plan.passes == 1 else MIN_SHARDS]
        census = self._task("vocabulary", _census, vocabulary, shards)
        return self._task("shared", _finish, vocabulary, state, census, networks, plan=self.plan)

    @property
    def _shards_per_step(self) -> int:
        """What a task reads cannot spill, so it takes few shards of a large corpus."""
        return MIN_SHARDS if len(self.corpus.shards) == MIN_SHARDS else 4

    def _in_lanes(
        self, stage: str, count: Callable, parts: list[Delayed], *inputs: Delayed
    ) -> list[Delayed]:
        """Deal the shards that statistics come from to a few tasks, with a table each."""
        counted = parts[:COUNTED_SHARDS]
        n_lanes = min(self.corpus.run.n_threads, 4) if self.plan.passes == 1 else 1
        n_lanes = max(n_lanes, -(-len(counted) // self._shards_per_step))
        lanes = (counted[lane::n_lanes] for lane in range(n_lanes))
        return [self._task(stage, count, *inputs, lane, plan=self.plan) for lane in lanes]

    def _task(self, stage: str, *call: Any, **settings: Any) -> Delayed:
        return self.corpus.run.task(stage, *call, priority=_URGENT + 1, **settings)


def fit_shared(corpus: Corpus, plan: Plan) -> tuple[Delayed, dict[int, Delayed]]:
    """Return the model, and a `HeldOut` for some of the shards, by their number."""
    training, held_out = Training(corpus, plan), {}
    vocabulary = training.vocabulary()
    examples = training.examples(vocabulary)
    rest = [shard for number, shard in enumerate(corpus.shards) if number not in plan.folds[0]]
    networks = [
        corpus.run.task(
            "network", train_network, rest[:COUNTED_SHARDS], priority=_URGENT + 2, plan=plan,
            backwards=backwards,
        )
        for backwards in (False, True)
        if plan.has_networks
    ]  # fmt: skip
    for fold in plan.folds:
        state = training.afresh(vocabulary, [e for n, e in enumerate(examples) if n not in fold])
        for number in fold:
            scored = corpus.run.task(
                "validate", score_held_out, state, examples[number], networks,
                corpus.shards[number], priority=_URGENT + 2, rows=corpus.rows_per_shard,
            )  # fmt: skip
            held_out[number] = corpus.run.checkpoint(f"held-out-{number}", scored)
    if plan.passes == 1:  # Too long to repeat, so it just goes on to the rows it was scored on.
        state = training.go_on(state, [examples[number] for number in fold])
    else:
        state = training.afresh(vocabulary, examples)
    return corpus.run.checkpoint("shared", training.finish(vocabulary, state, networks)), held_out


def _count_buckets(shards: list[Shard], plan: Plan) -> np.ndarray:
    release_unused()
    return count_buckets([shard.batch.tokens for shard in shards], plan.ngrams)


def _select(counts: list[np.ndarray], plan: Plan) -> Vocabulary:
    return select(counts, plan.ngrams, plan.most_columns_if_rare, plan.most_columns)


def score_held_out(state: Learner, own: Examples, networks: list[Network], shard: Shard) -> HeldOut:
    tokens = shard.batch.tokens
    scores = _with_networks(learner.scores(state.average, own.rows), networks, tokens)
    _, text, copies = np.unique(tokens.fingerprints, return_inverse=True, return_counts=True)
    return HeldOut(scores, own.targets, 1 / copies.astype(np.float32)[text])


def _with_networks(scores: np.ndarray, networks: list[Network], tokens: Tokens) -> np.ndarray:
    """Their mean score is one more summary, for the heads to weigh."""
    if not networks:
        return scores
    mean = np.mean([network.scores(tokens) for network in networks], axis=0)
    return np.concatenate([scores, mean[:, :, None]], axis=2)


def _census(vocabulary: Vocabulary, shards: list[Shard]) -> Census:
    return take_census(vocabulary, [shard.batch.tokens for shard in shards])


def _finish(
    vocabulary: Vocabulary, state: Learner, census: Census, networks: list[Network], plan: Plan
) -> SharedModel:
    table, n_texts = state.average, state.n_texts
    names = strongest_terms(vocabulary, table, n_texts, census)
    return SharedModel(vocabulary, table, plan.offsets, n_texts, names, networks, census.owners)
