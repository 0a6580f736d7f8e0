"""The default classifier: scorers that all clusters share, and a classifier per cluster on top."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from dcq.conquer.calibration import Calibrator, to_probabilities
from dcq.conquer.decision import Decision
from dcq.conquer.labels import Labels
from dcq.conquer.linear.scorer import LinearScorer
from dcq.conquer.prediction import Prediction
from dcq.conquer.scorer import Scorer, side_by_side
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
    scorers: list[Scorer]  # The first is linear.
    shared_calibrator: Calibrator
    clusters: list[ClusterClassifier]
    decision: Decision
    annotator = None

    @property
    def linear(self) -> LinearScorer:
        return cast(LinearScorer, self.scorers[0])

    @property
    def columns(self) -> list[str]:
        return [column for scorer in self.scorers for column in scorer.columns]

    def predict_batch(
        self, batch: Batch, tags: None, clusters: np.ndarray, labels: Labels, compare: bool
    ) -> Prediction:
        scores = side_by_side([scorer.scores(batch) for scorer in self.scorers])
        logits = np.empty(scores.shape[:2])
        for cluster in np.flatnonzero(np.bincount(clusters)):
            rows = np.flatnonzero(clusters == cluster)
            logits[rows] = self.clusters[cluster].logits(batch, rows, scores)
        probabilities, alone = to_probabilities(logits, labels), None
        if compare:
            shared = to_probabilities(self.shared_calibrator.logits(scores), labels)
            alone = self.decision.choose(shared)
        return Prediction(probabilities, self.decision.choose(probabilities), alone)
