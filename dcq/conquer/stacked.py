"""The default classifier: the shared model, and one small classifier per cluster on top of it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.decision import Decision, fit_decision
from dcq.conquer.heads import Head, fit_cluster_head, fit_shared_head, probabilities
from dcq.conquer.presets import make_plan
from dcq.conquer.shared import HeldOut, SharedModel, fit_shared
from dcq.corpus.shards import Corpus
from dcq.labels import Labels
from dcq.model_file import storable
from dcq.running.run import Sized
from dcq.text.batch import Batch


class Verdict(NamedTuple):
    """What a classifier says of a batch. A choice is a class number, or a row of flags."""

    probabilities: np.ndarray
    chosen: np.ndarray
    chosen_by_shared: np.ndarray | None

    def confidence(self) -> np.ndarray:
        """The probability of each choice; with several labels, that of its least sure part."""
        if self.chosen.ndim == 2:
            return np.where(self.chosen, self.probabilities, 1 - self.probabilities).min(axis=1)
        return self.probabilities[np.arange(len(self.chosen)), self.chosen]


@storable
@dataclass(frozen=True)
class Stacked(Sized):
    shared: SharedModel
    shared_head: Head
    heads: list[Head]
    decision: Decision
    annotator = None

    def judge(
        self, batch: Batch, tags: None, clusters: np.ndarray, labels: Labels, compare: bool
    ) -> Verdict:
        scores = self.shared.scores(batch.tokens)
        logits = np.empty(scores.shape[:2])
        for cluster in np.unique(clusters):
            rows = np.flatnonzero(clusters == cluster)
            logits[rows] = self.heads[cluster].logits(scores[rows])
        chances, alone = probabilities(logits, labels), None
        if compare:
            alone = self.decision.choose(probabilities(self.shared_head.logits(scores), labels))
        return Verdict(chances, self.decision.choose(chances), alone)


def fit_stacked(corpus: Corpus, clusters: list[Delayed], n_clusters: int, preset: str) -> Delayed:
    run, labels, plan = corpus.run, corpus.labels, make_plan(corpus, preset)
    shared, by_shard = fit_shared(corpus, plan)
    held_out, their_clusters = list(by_shard.values()), [clusters[shard] for shard in by_shard]
    head = run.task(
        "calibrate", fit_shared_head, held_out, priority=20, labels=labels, offsets=plan.offsets
    )
    decision = run.task("calibrate", _decide, head, held_out, labels=labels)
    heads = [head]
    if n_clusters > 1:
        heads = [
            run.task(
                "conquer",
                fit_cluster_head,
                head,
                held_out,
                their_clusters,
                labels=labels,
                cluster=c,
            )
            for c in range(n_clusters)
        ]
    return run.task("conquer", Stacked, shared, head, heads, decision)


def _decide(head: Head, held_out: list[HeldOut], labels: Labels) -> Decision:
    scores, targets, _ = HeldOut.pooled(held_out)
    return fit_decision(probabilities(head.logits(scores), labels), targets, labels)
