"""Training each cluster's classifier, as a task of its own.

A cluster always weighs the shared scores anew. It also gets a word model, a linear model of the
words in its rows, if that helps on held-out rows. It helps where a word means something else in
this cluster than in the others.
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
_MIN_GAIN = 0.02  # A word model must cut the mean log loss by this much.
_MAX_WEIGHTS = 2_000_000


def fit_clusters(
    corpus: Corpus,
    clusters: list[Delayed],
    n_clusters: int,
    shared: Delayed,
    held_out: dict[int, Delayed],
    folds: Folds,
) -> list[Delayed]:
    """Return a task per cluster, which gives its classifier and its word model's held-out scores.

    The scores are None for a cluster that has no word model.
    """
    if n_clusters == 1:
        return [corpus.run.task("conquer", _single_cluster, shared)]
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


def _single_cluster(shared: Calibrator) -> tuple[ClusterClassifier, None]:
    return ClusterClassifier(shared), None


class _Cluster(NamedTuple):
    number: int
    folds: Folds  # As positions in the list of shards that `fit` is given.
    labels: Labels

    def fit(
        self,
        shared: Calibrator,
        held_out: list[OutOfFoldScores],
        shards: list[Shard],
        clusters: list[np.ndarray],
    ) -> tuple[ClusterClassifier, np.ndarray | None]:
        rows = [np.flatnonzero(assigned == self.number) for assigned in clusters]
        sizes = zip(chain(*self.folds), (len(part.scores) for part in held_out), strict=True)
        is_member = {n: clusters[n][:size] == self.number for n, size in sizes}
        inside = np.concatenate(list(is_member.values()))
        held = {n: np.flatnonzero(flags) for n, flags in is_member.items()}
        scored = OutOfFoldScores.pooled(held_out).take(np.flatnonzero(inside))
        plain = fit_cluster_calibrator(shared, scored, self.labels)
        if self._worth_trying(plain.calibrator, scored, shards, held):
            parts = [shard.take(members) for shard, members in zip(shards, rows, strict=True)]
            widened = self._with_word_scores(scored, parts, held)
            without_words, with_words = (
                fit_cluster_calibrator(shared, scores, self.labels, weak_penalty=True)
                for scores in (scored, widened)
            )
            if min(plain.loss, without_words.loss) - with_words.loss > _MIN_GAIN * plain.n_rows:
                classifier = ClusterClassifier(with_words.calibrator, self._fit_word_model(parts))
                return classifier, widened.scores[:, :, -1]
        return ClusterClassifier(plain.calibrator), None

    def _worth_trying(
        self,
        calibrator: Calibrator,
        scored: OutOfFoldScores,
        shards: list[Shard],
        held: dict[int, np.ndarray],
    ) -> bool:
        """Test whether the errors go with certain words, by a score test. They seldom do."""
        if scored.fractions.sum() < MIN_TEXTS_OF_A_CLUSTER or scored.candidates is not None:
            return False
        n_outputs = self.labels.n_outputs
        scored = scored.take(np.arange(len(scored.fractions))[:_SCREENED_ROWS])
        predicted = to_probabilities(calibrator.logits(scored.scores), self.labels)[:, -n_outputs:]
        errors = scored.truth(self.labels) - predicted
        words = Ragged.concatenate(
            shards[n].batch.tokens.words(rows[:_SCREENED_ROWS]) for n, rows in held.items()
        ).slice(0, len(errors))
        distinct, numbers = np.unique(words.values, return_inverse=True)
        present = count_matrix(Ragged(numbers, words.offsets), len(distinct)).sign().T
        present = present[present.sum(axis=1).A1 >= _SIGNIFICANT]
        chi_squared = (present @ errors) ** 2 / (1 + present @ errors**2)
        # Fitting a word's weight would cut the total log loss by about half its chi-squared.
        return chi_squared[chi_squared > _SIGNIFICANT].sum() / 2 > _MIN_GAIN * len(errors)

    def _with_word_scores(
        self, scored: OutOfFoldScores, parts: list[Shard], held: dict[int, np.ndarray]
    ) -> OutOfFoldScores:
        """Add a word model's out-of-fold scores, as the last kind of score."""
        word_scores = []
        for fold in self.folds:
            scorer = self._fit_word_model([part for n, part in enumerate(parts) if n not in fold])
            word_scores += [scorer.scores(parts[n].batch)[: len(held[n]), :, 0] for n in fold]
        return scored._replace(scores=side_by_side([scored.scores, np.concatenate(word_scores)]))

    def _fit_word_model(self, parts: list[Shard]) -> LinearScorer:
        n_outputs, words = self.labels.n_outputs, Ngrams((WORD,), 20, 1, 1)
        plan = Plan(words, _MAX_WEIGHTS // n_outputs, 0, 2, (1, 1), priors_of(parts, n_outputs))
        return steps.fit_at_once(parts, plan)
