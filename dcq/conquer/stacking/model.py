"""The default classifier: scorers that all clusters share, and a classifier per cluster on top."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from dcq.conquer.calibration.decision import Decision
from dcq.conquer.calibration.model import Calibrator, to_probabilities
from dcq.conquer.linear.model import LinearScorer, NgramScorer
from dcq.conquer.linear.one_text import MAX_CHARACTERS, scores_of_text
from dcq.conquer.prediction import Choices, Prediction, every_class
from dcq.conquer.repeats.model import RepeatedTexts
from dcq.conquer.scorer import Scorer, at_candidates, is_slow, side_by_side
from dcq.conquer.stacking.prevalence import PrevalenceCorrection
from dcq.corpus.labels import Labels
from dcq.support.bases import Sized
from dcq.support.columns import FIELD_BREAK
from dcq.text.batch import Batch


@dataclass(frozen=True)
class ClusterClassifier(Sized):
    """One cluster's classifier, which turns the scores of its texts into logits.

    `calibrator` weighs the scores of the scorers that all clusters share. `word_model` is a linear
    model of single words, trained on this cluster's rows alone. It is None unless it helped on
    held-out rows. If there is one, the calibrator's last slope is for its score.
    """

    calibrator: Calibrator
    word_model: LinearScorer | None = None

    def logits(self, batch: Batch, rows: np.ndarray, shared_scores: np.ndarray) -> np.ndarray:
        scores = [shared_scores[rows]]
        if self.word_model is not None:
            scores.append(self.word_model.scores(batch.take(rows))[:, :, 0])
        return self.calibrator.logits(side_by_side(scores))


@dataclass(frozen=True)
class StackedClassifier(Sized):
    """Scorers, the calibrators that turn their scores into probabilities, and a decision rule."""

    linear: NgramScorer  # A dense table of weights, or label trees.
    scorers: list[Scorer]  # Any others, such as recurrent networks or an encoder.
    shared_calibrator: Calibrator
    clusters: list[ClusterClassifier]
    decision: Decision
    choices: Choices  # What was chosen in training, and why.
    prevalence_correction: PrevalenceCorrection | None  # For estimating class prevalence.
    linear_calibrator: Calibrator | None  # For `linear` alone, should the others be dropped.
    repeated: RepeatedTexts | None = None
    annotator = None

    @property
    def columns(self) -> list[str]:
        return [column for scorer in self.scorers for column in scorer.columns]

    @cached_property
    def uses_clusters(self) -> bool:
        """Whether any cluster's classifier differs from the shared one."""
        shared = self.shared_calibrator
        return any(
            cluster.word_model
            or not all(map(np.array_equal, cluster.calibrator, shared, strict=True))
            for cluster in self.clusters
        )

    @cached_property
    def encodes(self) -> bool:
        return any(map(is_slow, self.scorers))

    @cached_property
    def min_probability(self) -> float | None:
        return self.decision.min_probability

    def as_stacked(self) -> StackedClassifier:
        return self

    def description(self) -> dict[str, tuple[str, str]]:
        return self.linear.description()

    def fits(self, labels: Labels, n_clusters: int) -> bool:
        """Check that the parts' shapes agree with each other, the labels and the clusters."""
        shared, n_scores = self.shared_calibrator, len(self.shared_calibrator.slopes)
        width = self.linear.shape[0]
        # A user's scorer need not have a shape.
        shapes = [getattr(scorer, "shape", None) for scorer in self.scorers]
        outputs = {self.linear.n_outputs, *(shape[0] for shape in shapes if shape)}
        widths, shapes = {len(shared.intercepts)}, [*shapes, self.linear.shape]
        for cluster in self.clusters:
            widths |= {
                len(cluster.calibrator.intercepts),
                (cluster.word_model or self.linear).shape[0],
            }
            if len(cluster.calibrator.slopes) != n_scores + (cluster.word_model is not None):
                return False
        return (
            (outputs, widths) == ({labels.n_outputs}, {width})
            and (None in shapes or sum(shape[1] for shape in shapes if shape) == n_scores)
            and len(self.clusters) == n_clusters
            and len(self.decision.thresholds) == len(labels.classes)
            and self.decision.multilabel == labels.multilabel
        )

    def width(self, labels: Labels) -> int:
        return len(labels.classes) if self.scorers else 1 + self.linear.shape[0]

    def predict_batch(
        self, batch: Batch, tags: None, clusters: np.ndarray, labels: Labels, compare: bool
    ) -> Prediction:
        found, scores = self.linear.search(batch)
        if self.scorers:
            others = (at_candidates(scorer.scores(batch), found) for scorer in self.scorers)
            scores = side_by_side([scores, *others])
        places = None if self.repeated is None else self.repeated.find(batch.tokens)

        def decided(logits: np.ndarray) -> Prediction:
            candidates, probabilities = calibrated(logits, found, labels)
            predicted = self.decision.choose(probabilities, candidates)
            prediction = Prediction(candidates, probabilities, predicted, None)
            if self.repeated is not None and places is not None:
                self.repeated.apply(places, prediction, self.decision.without_favour())
            return prediction

        prediction = decided(self._logits(batch, clusters, scores))
        if not compare:
            return prediction
        alone = decided(self.shared_calibrator.logits(scores))
        return prediction._replace(predicted_by_shared=alone.predicted)

    @cached_property
    def is_linear(self) -> bool:
        return self.linear.scores_every_output and not (self.scorers or self.uses_clusters)

    def predict_text(self, text: str, fold_width: bool, labels: Labels) -> Prediction | None:
        """Predict one text by a fast path, or return None if it needs `predict_batch`."""
        if not self.is_linear or len(text) > MAX_CHARACTERS or FIELD_BREAK in text:
            return None
        scores = scores_of_text(cast(LinearScorer, self.linear), text, fold_width, self.repeated)
        if scores is None:
            return None
        candidates, probabilities = calibrated(self.shared_calibrator.logits(scores), None, labels)
        return Prediction(candidates, probabilities, self.decision.choose(probabilities), None)

    def with_linear_alone(self) -> StackedClassifier:
        """Return the classifier without its other scorers.

        The result has one cluster, since the clusters' calibrators weigh all the scorers.
        """
        slopes, intercepts = self.shared_calibrator
        # If the linear scorer has no calibrator, its slopes double to make up for the others.
        rough = Calibrator(slopes[: self.linear.shape[1]] * (1 + bool(self.scorers)), intercepts)
        calibrator = self.linear_calibrator or rough
        return replace(
            self,
            scorers=[],
            shared_calibrator=calibrator,
            clusters=[ClusterClassifier(calibrator)],
            linear_calibrator=None,
        )

    def _logits(self, batch: Batch, clusters: np.ndarray, scores: np.ndarray) -> np.ndarray:
        logits = np.empty(scores.shape[:2])
        for cluster in np.flatnonzero(np.bincount(clusters)):
            rows = np.flatnonzero(clusters == cluster)
            logits[rows] = self.clusters[cluster].logits(batch, rows, scores)
        return logits


def calibrated(
    logits: np.ndarray, found: np.ndarray | None, labels: Labels
) -> tuple[np.ndarray, np.ndarray]:
    """Return each text's candidate classes and their probabilities.

    `found` holds the candidates that `NgramScorer.search` gave, or None if it scored every class.
    Its last column stands for "none of these", and is dropped.
    """
    probabilities = to_probabilities(logits, labels)
    if found is None:
        return every_class(*probabilities.shape), probabilities
    return found[:, :-1], probabilities[:, :-1]
