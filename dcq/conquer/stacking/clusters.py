"""Training each cluster's classifier, as a task of its own.

It always weighs the shared scores anew. It also gets a linear model of its own rows' words if that
helps on held-out rows, as it does where a word means something else in this cluster than in others.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.compiled.ragged import Ragged
from dcq.conquer.calibration.model import Calibrator, to_probabilities
from dcq.conquer.calibration.train import MIN_TEXTS_OF_A_CLUSTER, fit_cluster_calibrator
from dcq.conquer.held_out import Folds, OutOfFoldScores
from dcq.conquer.linear import steps
from dcq.conquer.linear.model import LinearScorer
from dcq.conquer.linear.ngrams import WORD, Ngrams
from dcq.conquer.linear.plan import Plan, priors_of
from dcq.conquer.scorer import side_by_side
from dcq.conquer.stacking.model import ClusterClassifier
from dcq.corpus.labels import Labels
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard
from dcq.text.terms import count_matrix

_SCREENED_ROWS = 4_000
_SIGNIFICANT = 15  # A chi-squared that one word in ten thousand reaches by chance.
_MIN_GAIN = 0.02  # In log loss, for each row.
_MAX_WEIGHTS = 2_000_000


def fit_clusters(
    corpus: Corpus,
    clusters: list[Delayed],
    n_clusters: int,
    shared: Delayed,
    held_out: dict[int, Delayed],
    folds: Folds,
) -> list[Delayed]:
    """Each task gives a classifier, and any scores of its own for the cluster's held-out rows."""
    if n_clusters == 1:
        return [corpus.run.task("conquer", _only, shared)]
    numbers = sorted({*range(len(corpus.shards))[:COUNTED_SHARDS], *chain(*folds)})
    places = [[numbers.index(number) for number in fold] for fold in folds]
    inputs = (
        shared,
        list(held_out.values()),
        [corpus.shards[n] for n in numbers],
        [clusters[n] for n in numbers],
    )
    fits = (_Cluster(cluster, places, corpus.labels).fit for cluster in range(n_clusters))
    tasks = [corpus.run.task("conquer", fit, *inputs) for fit in fits]
    return [corpus.run.checkpoint(f"cluster-{number}", task) for number, task in enumerate(tasks)]


def _only(shared: Calibrator) -> tuple[ClusterClassifier, None]:
    return ClusterClassifier(shared), None


class _Cluster(NamedTuple):
    number: int
    folds: Folds  # As places in the lists of shards that it is given.
    labels: Labels

    def fit(
        self,
        shared: Calibrator,
        held_out: list[OutOfFoldScores],
        shards: list[Shard],
        clusters: list[np.ndarray],
    ) -> tuple[ClusterClassifier, np.ndarray | None]:
        rows = [np.flatnonzero(own == self.number) for own in clusters]
        sizes = zip(chain(*self.folds), (len(own.scores) for own in held_out), strict=True)
        of_scored = {n: clusters[n][:size] == self.number for n, size in sizes}
        inside = np.concatenate(list(of_scored.values()))
        held = {n: np.flatnonzero(own) for n, own in of_scored.items()}
        scored = OutOfFoldScores.pooled(held_out).take(np.flatnonzero(inside))
        checked, own = fit_cluster_calibrator(shared, scored, self.labels), None
        own_scores = None
        if self._worth_trying(checked.calibrator, scored, shards, held):
            parts = [shard.take(mine) for shard, mine in zip(shards, rows, strict=True)]
            widened = self._with_own(scored, parts, held)
            without, with_own = (
                fit_cluster_calibrator(shared, each, self.labels, freely=True)
                for each in (scored, widened)
            )
            if min(checked.loss, without.loss) - with_own.loss > _MIN_GAIN * checked.n_rows:
                checked, own, own_scores = with_own, self._linear(parts), widened.scores[:, :, -1]
        return ClusterClassifier(checked.calibrator, own), own_scores

    def _worth_trying(
        self,
        calibrator: Calibrator,
        scored: OutOfFoldScores,
        shards: list[Shard],
        held: dict[int, np.ndarray],
    ) -> bool:
        """Whether the errors go with certain words, by a score test. They seldom do."""
        if scored.shares.sum() < MIN_TEXTS_OF_A_CLUSTER or scored.candidates is not None:
            return False
        n_outputs = self.labels.n_outputs
        scored = scored.take(np.arange(len(scored.shares))[:_SCREENED_ROWS])
        stated = to_probabilities(calibrator.logits(scored.scores), self.labels)[:, -n_outputs:]
        errors = scored.truth(self.labels) - stated
        words = Ragged.concatenate(
            shards[n].batch.tokens.words(rows[:_SCREENED_ROWS]) for n, rows in held.items()
        ).slice(0, len(errors))
        distinct, numbers = np.unique(words.values, return_inverse=True)
        present = count_matrix(Ragged(numbers, words.offsets), len(distinct)).sign().T
        present = present[present.sum(axis=1).A1 >= _SIGNIFICANT]
        squares = (present @ errors) ** 2 / (1 + present @ errors**2)
        return squares[squares > _SIGNIFICANT].sum() / 2 > _MIN_GAIN * len(errors)

    def _with_own(
        self, scored: OutOfFoldScores, parts: list[Shard], held: dict[int, np.ndarray]
    ) -> OutOfFoldScores:
        own = []
        for fold in self.folds:
            scorer = self._linear([part for n, part in enumerate(parts) if n not in fold])
            own += [scorer.scores(parts[n].batch)[: len(held[n]), :, 0] for n in fold]
        return scored._replace(scores=side_by_side([scored.scores, np.concatenate(own)]))

    def _linear(self, parts: list[Shard]) -> LinearScorer:
        n_outputs, words = self.labels.n_outputs, Ngrams((WORD,), 20, 1, 1)
        plan = Plan(words, _MAX_WEIGHTS // n_outputs, 0, 2, (1, 1), priors_of(parts, n_outputs))
        return steps.fit_at_once(parts, plan)
