"""Predictions for held-out rows, on which nothing that made them was fitted.

Their scores are from models trained without them. Each half of the rows then gets its calibrator,
its decision and its threshold from the other half.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dcq.conquer.calibration import Calibrator
from dcq.conquer.decision import Decision
from dcq.conquer.labels import Labels, Targets
from dcq.conquer.prediction import Prediction
from dcq.conquer.scorer import side_by_side
from dcq.conquer.stacked import calibrated
from dcq.corpus.shards import Shard
from dcq.training.abstaining import fit_threshold
from dcq.training.calibration import fit_cluster_calibrator
from dcq.training.held_out import OutOfFoldScores
from dcq.training.linear.trial import judges_trial

_MAX_ROWS, _MAX_SCORES = 40_000, 3_000_000
_MAX_ROWS_FITTED = 6_000


class Validation(NamedTuple):
    clusters: np.ndarray
    prediction: Prediction
    targets: Targets
    thresholds: np.ndarray | None  # Below which each row's answer is withheld.
    judged_trial: np.ndarray  # Flags for the rows that helped to choose the settings.

    def take(self, rows: np.ndarray) -> "Validation":
        prediction = Prediction._make(own if own is None else own[rows] for own in self.prediction)
        thresholds = None if self.thresholds is None else self.thresholds[rows]
        return Validation(
            self.clusters[rows],
            prediction,
            self.targets.take(rows),
            thresholds,
            self.judged_trial[rows],
        )


class Validator(NamedTuple):
    labels: Labels
    calibrate: Callable[..., Calibrator]
    decide: Callable[..., Decision]
    min_precision: float | None
    meets_trial: bool  # Whether a trial may have scored some of the held-out rows.

    def validate(
        self,
        held_out: list[OutOfFoldScores],
        about: list[tuple[np.ndarray, np.ndarray]],
        clusters: list[np.ndarray],
        own_scores: list[np.ndarray | None],
        priors: np.ndarray,
    ) -> Validation:
        """`about` has each shard's `groups_and_repeats`, and `own_scores` an item per cluster."""
        sizes, pooled = [len(own.scores) for own in held_out], OutOfFoldScores.pooled(held_out)
        groups, repeats, cluster_of = (
            np.concatenate([own[:size] for own, size in zip(parts, sizes, strict=True)])
            for parts in (*zip(*about, strict=True), clusters)
        )
        most = min(_MAX_ROWS, _MAX_SCORES // pooled.scores.shape[1])
        rows = _one_of_each_group(groups, pooled.targets.weights)[:most]
        in_first = (groups >> np.uint64(20) & np.uint64(1)).astype(bool)
        halves = []
        for side in (in_first, ~in_first):
            fitted, scored = np.flatnonzero(~side)[:_MAX_ROWS_FITTED], rows[side[rows]]
            shared = self.calibrate([pooled.take(fitted)], priors)
            decision = self.decide(shared, [pooled.take(fitted)], [repeats[fitted]])
            alone = shared.logits(pooled.scores[scored])
            logits = alone.copy()
            for cluster, own in enumerate(own_scores):
                if own is not None:
                    inside = np.flatnonzero(cluster_of == cluster)
                    wide = pooled.take(inside)._replace(
                        scores=side_by_side([pooled.scores[inside], own])
                    )
                    checked = fit_cluster_calibrator(
                        shared, wide.take(np.flatnonzero(~side[inside])), self.labels, freely=True
                    )
                    mine = cluster_of[scored] == cluster
                    logits[mine] = checked.calibrator.logits(
                        wide.scores[inside.searchsorted(scored[mine])]
                    )
            halves.append(self._predicted(logits, alone, pooled.take(scored).candidates, decision))
        sides = [rows[in_first[rows]], rows[~in_first[rows]]]
        rows, thresholds = np.concatenate(sides), None
        if self.min_precision is not None:
            found = [
                fit_threshold(half, pooled.targets.take(own), self.min_precision)
                for half, own in zip(halves, sides, strict=True)
            ]
            thresholds = np.repeat(found[::-1], list(map(len, sides)))
        prediction = Prediction._make(map(np.concatenate, zip(*halves, strict=True)))
        judged = judges_trial(groups[rows]) & self.meets_trial
        return Validation(
            cluster_of[rows], prediction, pooled.targets.take(rows), thresholds, judged
        )

    def _predicted(
        self, logits: np.ndarray, alone: np.ndarray, found: np.ndarray | None, decision: Decision
    ) -> Prediction:
        (candidates, probabilities), (_, by_shared) = (
            calibrated(own, found, self.labels) for own in (logits, alone)
        )
        return Prediction(
            candidates,
            probabilities,
            decision.choose(probabilities, candidates),
            decision.choose(by_shared, candidates),
        )


def groups_and_repeats(shard: Shard) -> tuple[np.ndarray, np.ndarray]:
    return shard.groups, np.ones(shard.batch.n_rows) if shard.repeats is None else shard.repeats


def _one_of_each_group(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Where copies disagree, a label is drawn by its share of them."""
    order = (np.random.default_rng(0).exponential(size=len(groups)) / weights).argsort()
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])
