"""The dissertation's own way: an independent scikit-learn classifier for each cluster."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from dcq.conquer.calibration.model import sigmoid, softmax
from dcq.conquer.prediction import Choices, Prediction, every_class
from dcq.corpus.labels import Labels
from dcq.persistence.parts import within
from dcq.support.bases import Sized
from dcq.support.process import is_forked_child
from dcq.text.batch import Annotator, Batch, Tags
from dcq.text.terms import TermVocabulary

_DENSE_CELLS_PER_STEP = 1 << 24


class FittedEstimator(NamedTuple):
    """An estimator fitted on class numbers, or none if its rows held a single class."""

    estimator: Any
    classes: np.ndarray

    def predict_batch(
        self, vectors: sparse.csr_matrix, n_classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        probabilities = np.zeros((vectors.shape[0], n_classes))
        predicted = np.full(len(probabilities), self.classes[0])
        if self.estimator is None:
            probabilities[:, self.classes] = 1
            return probabilities, predicted
        dense = not takes_sparse(self.estimator)
        step = max(1, _DENSE_CELLS_PER_STEP // vectors.shape[1]) if dense else len(probabilities)
        for at in range(0, len(probabilities), step):
            block = vectors[at : at + step].toarray() if dense else vectors[at : at + step]
            # OpenMP would wait for the threads of the parent.
            with threadpool_limits(1, "openmp") if is_forked_child() else nullcontext():
                probabilities[at : at + step, self.classes], predicted[at : at + step] = (
                    self._predict_block(block)
                )
        return probabilities, predicted

    def _predict_block(self, block: Any) -> tuple[np.ndarray, np.ndarray]:
        estimator, probabilities = self.estimator, None
        if hasattr(estimator, "predict_proba"):
            probabilities = estimator.predict_proba(block)
        elif hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(block)
            probabilities = sigmoid(np.c_[-scores, scores]) if scores.ndim == 1 else softmax(scores)
        if probabilities is not None and _likeliest_wins(estimator, len(self.classes)):
            return probabilities, self.classes[probabilities.argmax(axis=1)]
        predicted = estimator.predict(block)
        return predicted[
            :, None
        ] == self.classes if probabilities is None else probabilities, predicted


def _likeliest_wins(estimator: Any, n_classes: int) -> bool:
    """Forests and kernel SVMs predict slowly, so they are not asked a second time for a label."""
    module = type(estimator).__module__
    plain_svm = n_classes == 2 and not hasattr(estimator, "predict_proba")
    return module == "sklearn.ensemble._forest" or (module.startswith("sklearn.svm.") and plain_svm)


@dataclass(frozen=True)
class PerClusterEstimators(Sized):
    vocabulary: TermVocabulary
    # For each cluster: one, or one per label if multi-label.
    estimators: list[list[FittedEstimator]]
    min_probability = repeated = None
    encodes = False

    @property
    def annotator(self) -> Annotator:
        return self.vocabulary.annotator

    @property
    def columns(self) -> tuple[str, ...]:
        return ()

    @property
    def uses_clusters(self) -> bool:
        return len(self.estimators) > 1

    @property
    def choices(self) -> Choices:
        return {}

    def as_stacked(self) -> None:
        return None

    def description(self) -> dict[str, tuple[str, str]]:
        return {}

    def predict_text(self, text: str, fold_width: bool, labels: Labels) -> None:
        return None

    def fits(self, labels: Labels, n_clusters: int) -> bool:
        n_classes, n_terms = len(labels.classes), len(self.vocabulary.names)
        each, n_known = (n_classes, 2) if labels.multilabel else (1, n_classes)
        return list(map(len, self.estimators)) == [each] * n_clusters and all(
            within(classes, n_known)
            and len(classes) == len(getattr(estimator, "classes_", classes))
            and getattr(estimator, "n_features_in_", n_terms) == n_terms
            for own in self.estimators
            for estimator, classes in own
        )

    def width(self, labels: Labels) -> int:
        return len(labels.classes)

    def predict_batch(
        self, batch: Batch, tags: Tags, clusters: np.ndarray, labels: Labels, compare: bool
    ) -> Prediction:
        vectors, shape = self.vocabulary.transform(tags), (batch.n_rows, len(labels.classes))
        probabilities = np.empty(shape)
        predicted = np.empty(shape, bool) if labels.multilabel else np.empty(batch.n_rows, np.int64)
        for cluster in np.unique(clusters):
            rows = np.flatnonzero(clusters == cluster)
            own = vectors[rows]
            for label, estimator in enumerate(self.estimators[cluster]):
                if labels.multilabel:
                    both, predicted[rows, label] = estimator.predict_batch(own, 2)
                    probabilities[rows, label] = both[:, 1]
                else:
                    probabilities[rows], predicted[rows] = estimator.predict_batch(own, shape[1])
        return Prediction(every_class(*shape), probabilities, predicted, None)


def takes_sparse(estimator: Any) -> bool:
    """Only scikit-learn's own estimators can be relied on to say; the others mostly do."""
    if type(estimator).__module__.startswith("sklearn."):
        return estimator.__sklearn_tags__().input_tags.sparse
    return (
        takes_sparse(estimator.estimator)
        if getattr(estimator, "estimator", None) is not None
        else True
    )
