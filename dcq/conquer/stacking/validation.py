"""Predictions for held-out rows, on which nothing that made them was fitted.

Their scores are from models trained without them. Each half of the rows then gets its calibrator,
its decision and its threshold from the other half.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.calibration.decision import Decision
from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.calibration.train import fit_cluster_calibrator
from dcq.conquer.held_out import OutOfFoldScores
from dcq.conquer.linear.search import judges_trial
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
    clusters: np.ndarray
    prediction: Prediction
    targets: Targets
    thresholds: np.ndarray | None  # Below which each row's answer is withheld.
    judged_trial: np.ndarray  # Flags for the rows that helped to choose the settings.
    sizes: np.ndarray  # Of each row's group of copies.
    with_repeats: np.ndarray | None = None  # See `with_repeats.outcome_counts`.

    def take(self, rows: np.ndarray) -> Validation:
        thresholds = None if self.thresholds is None else self.thresholds[rows]
        return Validation(
            self.clusters[rows],
            self.prediction.take(rows),
            self.targets.take(rows),
            thresholds,
            self.judged_trial[rows],
            self.sizes[rows],
            self.with_repeats,
        )

    def of_single_rows(self) -> tuple[Prediction, Targets]:
        """Of the texts that have no copy, which are those most like new texts; or else of all."""
        is_single = self.sizes == 1
        rows = self.take(np.flatnonzero(~self.judged_trial & (is_single | (not is_single.any()))))
        return rows.prediction, rows.targets


class HeldOutRows(NamedTuple):
    pooled: OutOfFoldScores
    groups: np.ndarray
    frequencies: np.ndarray
    sizes: np.ndarray  # Of the groups of copies.
    clusters: np.ndarray
    scored: np.ndarray  # The rows that a validation is of.

    @classmethod
    def of(
        cls, held_out: list[OutOfFoldScores], about: list[tuple], clusters: list[np.ndarray]
    ) -> HeldOutRows:
        """`about` has each shard's `origins_of`."""
        sizes, pooled = [len(own.scores) for own in held_out], OutOfFoldScores.pooled(held_out)
        groups, copies, frequencies, sizes_of_groups, cluster_of = (
            np.concatenate([own[:size] for own, size in zip(parts, sizes, strict=True)])
            for parts in (*zip(*about, strict=True), clusters)
        )
        most = min(_MAX_ROWS, _MAX_SCORES // pooled.scores.shape[1])
        scored = _one_of_each_group(copies, (frequencies + 1e-9) * pooled.shares)[:most]
        return cls(pooled, groups, frequencies, sizes_of_groups, cluster_of, scored)

    def in_half(self, half: int) -> np.ndarray:
        return self.groups >> np.uint64(20) & np.uint64(1) != half

    def scored_in(self, half: int) -> np.ndarray:
        return self.scored[self.in_half(half)[self.scored]]


class Validator(NamedTuple):
    labels: Labels
    calibrate: Callable[..., Calibrator]
    decide: Callable[..., Decision]
    min_precision: float | None
    meets_trial: bool  # Whether a trial may have scored some of the held-out rows.

    def tasks(
        self, task: Callable[..., Delayed], rows: Delayed, own_scores: Delayed, priors: Delayed
    ) -> Delayed:
        """`own_scores` has an item per cluster."""
        fitted = [task(self._fit_for, rows, priors, half=half) for half in (0, 1)]
        halves = [task(self._predict, rows, fitted[n], own_scores, half=n) for n in (0, 1)]
        return task(self._joined, rows, halves)

    def _fit_for(
        self, rows: HeldOutRows, priors: np.ndarray, half: int
    ) -> tuple[Calibrator, Decision]:
        others = np.flatnonzero(~rows.in_half(half))[:_MAX_ROWS_FITTED]
        held_out = [rows.pooled.take(others)]
        shared = self.calibrate(held_out, priors)
        return shared, self.decide(shared, held_out, [rows.frequencies[others]])

    def _predict(
        self,
        rows: HeldOutRows,
        fitted: tuple[Calibrator, Decision],
        own_scores: list[np.ndarray | None],
        half: int,
    ) -> Prediction:
        (shared, decision), pooled, scored = fitted, rows.pooled, rows.scored_in(half)
        found = None if pooled.candidates is None else pooled.candidates[scored]
        logits = shared.logits(pooled.scores[scored])
        candidates, probabilities = calibrated(logits, found, self.labels)
        by_shared = decision.choose(probabilities, candidates)
        if all(own is None for own in own_scores):
            return Prediction(candidates, probabilities, by_shared, by_shared)
        for cluster, own in enumerate(own_scores):
            if own is not None:
                inside = np.flatnonzero(rows.clusters == cluster)
                mine = rows.clusters[scored] == cluster
                wide = pooled.take(inside)._replace(
                    scores=side_by_side([pooled.scores[inside], own])
                )
                others = wide.take(np.flatnonzero(~rows.in_half(half)[inside]))
                calibrator = fit_cluster_calibrator(
                    shared, others, self.labels, freely=True
                ).calibrator
                logits[mine] = calibrator.logits(wide.scores[inside.searchsorted(scored[mine])])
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
                fit_threshold(half, targets.take(own), self.min_precision)
                for half, own in zip(halves, sides, strict=True)
            ]
            thresholds = np.repeat(found[::-1], list(map(len, sides)))
        prediction = Prediction.concatenate(halves)
        scored = np.concatenate(sides)
        judged = judges_trial(rows.groups[scored]) & self.meets_trial
        return Validation(
            rows.clusters[scored],
            prediction,
            targets.take(scored),
            thresholds,
            judged,
            rows.sizes[scored],
        )


def origins_of(shard: Shard) -> tuple[np.ndarray, ...]:
    """For each row: its group, its copies, how often it comes, and how many copies it had."""
    return shard.groups, shard.copies, frequencies_of(shard.repeats), shard.repeats.sizes


def _one_of_each_group(groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Where copies disagree, a label is drawn by its share of them."""
    order = (np.random.default_rng(0).exponential(size=len(groups)) / weights).argsort()
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])
