"""Predictions for held-out rows, made by nothing that was fitted on those rows.

Their scores are from models trained without them. Each half of the rows then gets its calibrator,
its decision rule and its abstention threshold from the other half.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.calibration.decision import Decision
from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.calibration.train import fit_cluster_calibrator
from dcq.conquer.held_out import OutOfFoldScores
from dcq.conquer.linear.search import is_held_out_in_search
from dcq.conquer.prediction import Prediction
from dcq.conquer.scorer import side_by_side
from dcq.conquer.stacking.abstaining import fit_threshold
from dcq.conquer.stacking.deciding import frequencies_of
from dcq.conquer.stacking.model import calibrated
from dcq.corpus.labels import Labels, Targets
from dcq.corpus.shards import Shard

_MAX_ROWS, _MAX_SCORES = 40_000, 3_000_000
_MAX_ROWS_FITTED = 6_000


class Validation(NamedTuple):
    """The predictions and true labels of held-out rows, one for each group of duplicates."""

    clusters: np.ndarray
    prediction: Prediction
    targets: Targets
    thresholds: np.ndarray | None  # The probability below which each row's answer is withheld.
    used_in_search: np.ndarray  # Flags for the rows that the hyperparameter search was scored on.
    sizes: np.ndarray  # The size of each row's group of duplicates.
    with_repeats: np.ndarray | None = None  # See `with_repeats.outcome_counts`.

    def take(self, rows: np.ndarray) -> Validation:
        thresholds = None if self.thresholds is None else self.thresholds[rows]
        return Validation(
            self.clusters[rows],
            self.prediction.take(rows),
            self.targets.take(rows),
            thresholds,
            self.used_in_search[rows],
            self.sizes[rows],
            self.with_repeats,
        )

    def of_single_rows(self) -> tuple[Prediction, Targets]:
        """Select the texts that have no duplicate, as they are the most like new texts.

        If there are none, all texts are taken. Either way, the rows that the hyperparameter search
        was scored on are left out.
        """
        is_single = self.sizes == 1
        rows = self.take(np.flatnonzero(~self.used_in_search & (is_single | (not is_single.any()))))
        return rows.prediction, rows.targets


class HeldOutRows(NamedTuple):
    """All the held-out rows, pooled over their shards, and split into two halves by group."""

    pooled: OutOfFoldScores
    groups: np.ndarray
    frequencies: np.ndarray
    sizes: np.ndarray  # The size of each row's group of duplicates.
    clusters: np.ndarray
    scored: np.ndarray  # The positions of the rows that go into the `Validation`.

    @classmethod
    def of(
        cls, held_out: list[OutOfFoldScores], origins: list[tuple], clusters: list[np.ndarray]
    ) -> HeldOutRows:
        """Pool the shards. `origins` has the result of `row_origins` for each."""
        sizes, pooled = [len(part.scores) for part in held_out], OutOfFoldScores.pooled(held_out)
        groups, duplicates, frequencies, sizes_of_groups, cluster_of = (
            np.concatenate([values[:size] for values, size in zip(parts, sizes, strict=True)])
            for parts in (*zip(*origins, strict=True), clusters)
        )
        most = min(_MAX_ROWS, _MAX_SCORES // pooled.scores.shape[1])
        scored = _one_of_each_group(duplicates, (frequencies + 1e-9) * pooled.fractions)[:most]
        return cls(pooled, groups, frequencies, sizes_of_groups, cluster_of, scored)

    def in_half(self, half: int) -> np.ndarray:
        """Flag the rows of half 0 or 1, by one bit of their group's hash."""
        return self.groups >> np.uint64(20) & np.uint64(1) != half

    def scored_in(self, half: int) -> np.ndarray:
        return self.scored[self.in_half(half)[self.scored]]


class Validator(NamedTuple):
    """Makes a `Validation`, by fitting on half of the held-out rows and testing on the rest."""

    labels: Labels
    calibrate: Callable[..., Calibrator]
    decide: Callable[..., Decision]
    min_precision: float | None
    overlaps_search: bool  # Whether the hyperparameter search may have scored some held-out rows.

    def tasks(
        self, task: Callable[..., Delayed], rows: Delayed, word_scores: Delayed, priors: Delayed
    ) -> Delayed:
        """Lay out the validation. `word_scores` gives each cluster's word model's, or None."""
        fitted = [task(self._fit_for, rows, priors, half=half) for half in (0, 1)]
        halves = [task(self._predict, rows, fitted[n], word_scores, half=n) for n in (0, 1)]
        return task(self._joined, rows, halves)

    def _fit_for(
        self, rows: HeldOutRows, priors: np.ndarray, half: int
    ) -> tuple[Calibrator, Decision]:
        """Fit the calibrator and the decision rule for one half, on the rows of the other."""
        others = np.flatnonzero(~rows.in_half(half))[:_MAX_ROWS_FITTED]
        held_out = [rows.pooled.take(others)]
        shared = self.calibrate(held_out, priors)
        return shared, self.decide(shared, held_out, [rows.frequencies[others]])

    def _predict(
        self,
        rows: HeldOutRows,
        fitted: tuple[Calibrator, Decision],
        word_scores: list[np.ndarray | None],
        half: int,
    ) -> Prediction:
        (shared, decision), pooled, scored = fitted, rows.pooled, rows.scored_in(half)
        found = None if pooled.candidates is None else pooled.candidates[scored]
        logits = shared.logits(pooled.scores[scored])
        candidates, probabilities = calibrated(logits, found, self.labels)
        by_shared = decision.choose(probabilities, candidates)
        if all(scores_of_cluster is None for scores_of_cluster in word_scores):
            return Prediction(candidates, probabilities, by_shared, by_shared)
        for cluster, scores_of_cluster in enumerate(word_scores):
            if scores_of_cluster is not None:
                inside = np.flatnonzero(rows.clusters == cluster)
                is_member = rows.clusters[scored] == cluster
                wide = pooled.take(inside)._replace(
                    scores=side_by_side([pooled.scores[inside], scores_of_cluster])
                )
                others = wide.take(np.flatnonzero(~rows.in_half(half)[inside]))
                calibrator = fit_cluster_calibrator(
                    shared, others, self.labels, weak_penalty=True
                ).calibrator
                logits[is_member] = calibrator.logits(
                    wide.scores[inside.searchsorted(scored[is_member])]
                )
        probabilities = calibrated(logits, found, self.labels)[1]
        return Prediction(
            candidates, probabilities, decision.choose(probabilities, candidates), by_shared
        )

    def _joined(self, rows: HeldOutRows, halves: list[Prediction]) -> Validation:
        sides = [rows.scored_in(half) for half in (0, 1)]
        targets = rows.pooled.targets
        thresholds = None
        if self.min_precision is not None:
            found = [
                fit_threshold(half, targets.take(side), self.min_precision)
                for half, side in zip(halves, sides, strict=True)
            ]
            thresholds = np.repeat(found[::-1], list(map(len, sides)))
        prediction = Prediction.concatenate(halves)
        scored = np.concatenate(sides)
        judged = is_held_out_in_search(rows.groups[scored]) & self.overlaps_search
        return Validation(
            rows.clusters[scored],
            prediction,
            targets.take(scored),
            thresholds,
            judged,
            rows.sizes[scored],
        )


def row_origins(shard: Shard) -> tuple[np.ndarray, ...]:
    """Return each row's group, group of duplicates, frequency, and number of duplicates."""
    return shard.groups, shard.copies, frequencies_of(shard.repeats), shard.repeats.sizes


def _one_of_each_group(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Draw a row from each group. If duplicates disagree, a label's chance is its frequency."""
    order = (np.random.default_rng(0).exponential(size=len(groups)) / weights).argsort()
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])
