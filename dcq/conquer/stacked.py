"""The default classifier: scorers that all clusters share, and a classifier per cluster on top."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from dcq.conquer.calibration import Calibrator, to_probabilities
from dcq.conquer.decision import Decision
from dcq.conquer.encoder.scorer import encodes
from dcq.conquer.labels import Labels
from dcq.conquer.linear.one_text import scores_of_text
from dcq.conquer.linear.scorer import LinearScorer, NgramScorer
from dcq.conquer.prediction import Prediction, every_class
from dcq.conquer.scorer import Scorer, at_candidates, side_by_side
from dcq.conquer.shares import ShareCorrection
from dcq.support.sized import Sized
from dcq.text.batch import Batch


@dataclass(frozen=True)
class ClusterClassifier(Sized):
    """Weighs the shared scores, and those of the cluster's own words if they proved to help."""

    calibrator: Calibrator
    own: LinearScorer | None = None

    def logits(self, batch: Batch, rows: np.ndarray, shared_scores: np.ndarray) -> np.ndarray:
        scores = [shared_scores[rows]]
        if self.own is not None:
            scores.append(self.own.scores(batch.take(rows))[:, :, 0])
        return self.calibrator.logits(side_by_side(scores))


@dataclass(frozen=True)
class StackedClassifier(Sized):
    linear: NgramScorer
    scorers: list[Scorer]  # The others.
    shared_calibrator: Calibrator
    clusters: list[ClusterClassifier]
    decision: Decision
    choices: dict[str, tuple[Any, str]]  # What was chosen in training, and why.
    share_correction: ShareCorrection | None
    linear_calibrator: Calibrator | None  # For `linear` alone, should the others be dropped.
    annotator = None

    @property
    def columns(self) -> list[str]:
        return [column for scorer in self.scorers for column in scorer.columns]

    @cached_property
    def uses_clusters(self) -> bool:
        shared = self.shared_calibrator
        return any(
            each.own or not all(map(np.array_equal, each.calibrator, shared, strict=True))
            for each in self.clusters
        )

    @cached_property
    def encodes(self) -> bool:
        return any(map(encodes, self.scorers))

    def width(self, labels: Labels) -> int:
        return len(labels.classes) if self.scorers else 1 + self.linear.shape[0]

    def predict_batch(
        self, batch: Batch, tags: None, clusters: np.ndarray, labels: Labels, compare: bool
    ) -> Prediction:
        found, scores = self.linear.search(batch)
        if self.scorers:
            others = (at_candidates(each.scores(batch), found) for each in self.scorers)
            scores = side_by_side([scores, *others])
        logits = self._logits(batch, clusters, scores)
        (candidates, probabilities), alone = calibrated(logits, found, labels), None
        if compare:
            shared = calibrated(self.shared_calibrator.logits(scores), found, labels)[1]
            alone = self.decision.choose(shared, candidates)
        return Prediction(
            candidates, probabilities, self.decision.choose(probabilities, candidates), alone
        )

    @cached_property
    def is_linear(self) -> bool:
        return isinstance(self.linear, LinearScorer) and not (self.scorers or self.uses_clusters)

    def predict_text(self, text: str, fold_width: bool, labels: Labels) -> Prediction:
        """The short path, if it `is_linear`."""
        scores = scores_of_text(cast(LinearScorer, self.linear), text, fold_width)
        candidates, probabilities = calibrated(self.shared_calibrator.logits(scores), None, labels)
        return Prediction(candidates, probabilities, self.decision.choose(probabilities), None)

    def _logits(self, batch: Batch, clusters: np.ndarray, scores: np.ndarray) -> np.ndarray:
        logits = np.empty(scores.shape[:2])
        for cluster in np.flatnonzero(np.bincount(clusters)):
            rows = np.flatnonzero(clusters == cluster)
            logits[rows] = self.clusters[cluster].logits(batch, rows, scores)
        return logits


def calibrated(
    logits: np.ndarray, found: np.ndarray | None, labels: Labels
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates that are classes, and their probabilities. `found` is as `search` gave it."""
    probabilities = to_probabilities(logits, labels)
    if found is None:
        return every_class(*probabilities.shape), probabilities
    return found[:, :-1], probabilities[:, :-1]
