"""What a classifier says of a batch of texts."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from dcq.conquer.labels import Labels
from dcq.text.batch import Annotator, Batch


class Prediction(NamedTuple):
    """What is predicted for a text is a class number, or with several labels a row of flags."""

    probabilities: np.ndarray
    predicted: np.ndarray
    predicted_by_shared: np.ndarray | None  # Without the clusters' own classifiers, if asked for.

    def confidence(self) -> np.ndarray:
        """The probability of each prediction; with several labels, that of its least sure part."""
        if self.predicted.ndim == 2:
            return np.where(self.predicted, self.probabilities, 1 - self.probabilities).min(axis=1)
        return self.probabilities[np.arange(len(self.predicted)), self.predicted]


class Classifier(Protocol):
    """The part of a model that labels texts once they have their clusters."""

    @property
    def annotator(self) -> Annotator | None: ...

    @property
    def columns(self) -> Sequence[str]: ...

    def predict_batch(
        self, batch: Batch, tags: Any, clusters: np.ndarray, labels: Labels, compare: bool
    ) -> Prediction: ...
