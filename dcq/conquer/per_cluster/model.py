"""The dissertation's own way: an independent scikit-learn classifier for each cluster."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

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

if TYPE_CHECKING:  # Importing scikit-learn is slow, and most models do not need it.
    from sklearn.base import BaseEstimator

_DENSE_CELLS_PER_STEP = 1 << 24


class FittedEstimator(NamedTuple):
    """An estimator fitted on class numbers. It is None if its rows held a single class."""

    estimator: BaseEstimator | None
    classes: np.ndarray

    def predict_batch(
        self, vectors: sparse.csr_matrix, n_classes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities of all `n_classes`, and the predicted class numbers."""
        probabilities = np.zeros((vectors.shape[0], n_classes))
        predicted = np.full(len(probabilities), self.classes[0])
        if self.estimator is None:
            probabilities[:, self.classes] = 1
            return probabilities, predicted
        dense = not takes_sparse(self.estimator)
        step = max(1, _DENSE_CELLS_PER_STEP // vectors.shape[1]) if dense else len(probabilities)
        for at in range(0, len(probabilities), step):
            block = vectors[at : at + step].toarray() if dense else vectors[at : at + step]
            # In a forked child, OpenMP would wait for the parent's threads.
            with threadpool_limits(1, "openmp") if is_forked_child() else nullcontext():
                probabilities[at : at + step, self.classes], predicted[at : at + step] = (
                    self._predict_block(self.estimator, block)
                )
        return probabilities, predicted

    def _predict_block(
        self, estimator: BaseEstimator, block: sparse.csr_matrix | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        probabilities = None
        if hasattr(estimator, "predict_proba"):
            probabilities = estimator.predict_proba(block)
        elif hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(block)
            probabilities = sigmoid(np.c_[-scores, scores]) if scores.ndim == 1 else softmax(scores)
        if probabilities is not None and _likeliest_wins(estimator, len(self.classes)):
            return probabilities, self.classes[probabilities.argmax(axis=1)]
        predicted = estimator.predict(block)
        if probabilities is None:
            probabilities = predicted[:, None] == self.classes
        return probabilities, predicted


def _likeliest_wins(estimator: BaseEstimator, n_classes: int) -> bool:
    """Tell whether to take the class of greatest probability without calling `predict`.

    Forests and kernel SVMs predict slowly, so they are not asked a second time for a label.
    """
    module = type(estimator).__module__
    plain_svm = n_classes == 2 and not hasattr(estimator, "predict_proba")
    return module == "sklearn.ensemble._forest" or (module.startswith("sklearn.svm.") and plain_svm)


@dataclass(frozen=True)
class PerClusterEstimators(Sized):
    vocabulary: TermVocabulary
    # Each cluster has one estimator, or one per label if there are several labels per text.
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
        """Check that the estimators agree with the vocabulary, the labels and the clusters."""
        n_classes, n_terms = len(labels.classes), len(self.vocabulary.names)
        per_cluster, n_known = (n_classes, 2) if labels.multilabel else (1, n_classes)
        return list(map(len, self.estimators)) == [per_cluster] * n_clusters and all(
            within(classes, n_known)
            and len(classes) == len(getattr(estimator, "classes_", classes))
            and getattr(estimator, "n_features_in_", n_terms) == n_terms
            for of_cluster in self.estimators
            for estimator, classes in of_cluster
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
            members = vectors[rows]
            for label, estimator in enumerate(self.estimators[cluster]):
                if labels.multilabel:
                    both, predicted[rows, label] = estimator.predict_batch(members, 2)
                    probabilities[rows, label] = both[:, 1]
                else:
                    probabilities[rows], predicted[rows] = estimator.predict_batch(
                        members, shape[1]
                    )
        return Prediction(every_class(*shape), probabilities, predicted, None)


def takes_sparse(estimator: BaseEstimator) -> bool:
    """Tell whether an estimator accepts sparse input.

    Only scikit-learn's own estimators can be relied on to say. Others are assumed to, as most do.
    """
    if type(estimator).__module__.startswith("sklearn."):
        return estimator.__sklearn_tags__().input_tags.sparse
    return (
        takes_sparse(estimator.estimator)
        if getattr(estimator, "estimator", None) is not None
        else True
    )
