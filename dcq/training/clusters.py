"""Training each cluster's classifier, as a task of its own.

It always weighs the shared scores anew. It also gets a linear model of its own rows' words if that
helps on held-out rows, as it does where a word means something else in this cluster than in others.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.compiled.ragged import Ragged
from dcq.conquer.calibration import Calibrator, to_probabilities
from dcq.conquer.labels import Labels
from dcq.conquer.linear.ngrams import WORD, Ngrams
from dcq.conquer.linear.scorer import LinearScorer
from dcq.conquer.scorer import side_by_side
from dcq.conquer.stacked import ClusterClassifier
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard
from dcq.running.events import log_metrics
from dcq.text.terms import count_matrix
from dcq.training.calibration import MIN_TEXTS_OF_A_CLUSTER, fit_cluster_calibrator
from dcq.training.held_out import OutOfFoldScores, choose_folds
from dcq.training.linear import steps
from dcq.training.linear.plan import Plan, offsets_for
from dcq.training.protocols import Folds

_SCREENED_ROWS = 4_000
_SIGNIFICANT = 15  # A chi-squared that one word in ten thousand reaches by chance.
_MIN_GAIN = 0.02  # In log loss, for each row.
_MAX_WEIGHTS = 2_000_000


def fit_clusters(
    corpus: Corpus,
    clusters: list[Delayed],
    n_clusters: int,
    shared: Delayed,
    held_out: list[Delayed],
) -> list[Delayed]:
    """`held_out` are the scores of the shards of `choose_folds`, in its order."""
    if n_clusters == 1:
        return [corpus.run.task("conquer", ClusterClassifier, shared)]
    folds = choose_folds(corpus)
    numbers = sorted({*range(len(corpus.shards))[:COUNTED_SHARDS], *chain(*folds)})
    places = [[numbers.index(number) for number in fold] for fold in folds]
    inputs = shared, held_out, [corpus.shards[n] for n in numbers], [clusters[n] for n in numbers]
    return [
        corpus.run.task("conquer", _Cluster(cluster, places, corpus.labels).fit, *inputs)
        for cluster in range(n_clusters)
    ]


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
    ) -> ClusterClassifier:
        rows = [np.flatnonzero(own == self.number) for own in clusters]
        inside = np.concatenate([clusters[n] for n in chain(*self.folds)]) == self.number
        scored = OutOfFoldScores.pooled(held_out).take(np.flatnonzero(inside))
        checked, own = fit_cluster_calibrator(shared, scored, self.labels), None
        if self._worth_trying(checked.calibrator, scored, shards, rows):
            parts = [shard.take(mine) for shard, mine in zip(shards, rows, strict=True)]
            with_own = fit_cluster_calibrator(shared, self._with_own(scored, parts), self.labels)
            if checked.loss - with_own.loss > _MIN_GAIN * len(scored.shares):
                checked, own = with_own, self._linear(parts)
        number, n_rows = self.number, len(scored.shares)
        log_metrics(held_out=[(number, n_rows)], held_out_right=[(number, checked.n_right)])
        return ClusterClassifier(checked.calibrator, own)

    def _worth_trying(
        self,
        calibrator: Calibrator,
        scored: OutOfFoldScores,
        shards: list[Shard],
        rows: list[np.ndarray],
    ) -> bool:
        """Whether the errors go with certain words, by a score test. They seldom do."""
        if scored.shares.sum() < MIN_TEXTS_OF_A_CLUSTER:
            return False
        n_outputs, scored = (
            self.labels.n_outputs,
            scored.take(np.arange(len(scored.shares))[:_SCREENED_ROWS]),
        )
        stated = to_probabilities(calibrator.logits(scored.scores), self.labels)[:, -n_outputs:]
        errors = scored.targets.indicator(len(self.labels.classes))[:, -n_outputs:] - stated
        words = Ragged.concatenate(
            shards[n].batch.tokens.words(rows[n][:_SCREENED_ROWS]) for n in chain(*self.folds)
        ).slice(0, len(errors))
        distinct, numbers = np.unique(words.values, return_inverse=True)
        present = count_matrix(Ragged(numbers, words.offsets), len(distinct)).sign().T
        present = present[present.sum(axis=1).A1 >= _SIGNIFICANT]
        squares = (present @ errors) ** 2 / (1 + present @ errors**2)
        return squares[squares > _SIGNIFICANT].sum() / 2 > _MIN_GAIN * len(errors)

    def _with_own(self, scored: OutOfFoldScores, parts: list[Shard]) -> OutOfFoldScores:
        own = []
        for fold in self.folds:
            scorer = self._linear([part for n, part in enumerate(parts) if n not in fold])
            own += [scorer.scores(parts[n].batch)[:, :, 0] for n in fold]
        return scored._replace(scores=side_by_side([scored.scores, np.concatenate(own)]))

    def _linear(self, parts: list[Shard]) -> LinearScorer:
        n_rows, n_outputs = sum(part.batch.n_rows for part in parts), self.labels.n_outputs
        positives = np.concatenate([p.targets.positive_outputs(n_outputs).values for p in parts])
        priors = (np.bincount(positives, minlength=n_outputs) + 0.5) / (n_rows + 1)
        plan = Plan(
            ngrams=Ngrams((WORD,), 20, 1, 1),
            max_columns=_MAX_WEIGHTS // n_outputs,
            max_columns_if_rare=0,
            min_document_frequency=2,
            passes=2,
            costs=(1, 1),
            priors=priors,
            offsets=offsets_for(priors),
        )
        return steps.fit_at_once(parts, plan)
