"""What a classifier says of a batch of texts."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.corpus.labels import Labels

type Choices = dict[
    str, tuple[Any, str]
]  # For each setting, its value and the reason, to be shown.


@lru_cache(maxsize=16)
def every_class(n_rows: int, n_classes: int) -> np.ndarray:
    """As the candidates of each row, in no memory."""
    return np.broadcast_to(np.arange(n_classes, dtype=np.int32), (n_rows, n_classes))


def picked(flags: np.ndarray, values: np.ndarray) -> Ragged:
    return Ragged.from_lengths(values[flags], flags.sum(axis=1))


class Prediction(NamedTuple):
    """A row per text and a column per candidate: every class, or of very many the likeliest few.

    What is predicted is a column's number, or with several labels a row of flags.
    """

    candidates: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray
    predicted_by_shared: np.ndarray | None  # Without the clusters' own classifiers, if asked for.

    @classmethod
    def concatenate(cls, parts: Sequence[Prediction]) -> Prediction:
        columns = zip(*parts, strict=True)
        return cls._make(None if own[0] is None else np.concatenate(own) for own in columns)

    def take(self, rows: np.ndarray | slice) -> Prediction:
        return Prediction._make(None if values is None else values[rows] for values in self)

    def classes(self) -> Ragged:
        """The class numbers that are predicted for each text, in order."""
        return self.of_predicted(self.candidates)

    def of_predicted(self, values: np.ndarray) -> Ragged:
        if self.predicted.ndim == 1:
            bounds = np.arange(len(values) + 1)
            return Ragged(values[bounds[:-1], self.predicted], bounds)
        rows, classes = np.nonzero(self.predicted)[0], picked(self.predicted, self.candidates)
        return Ragged(values[self.predicted][np.lexsort((classes.values, rows))], classes.offsets)

    def sure_enough(self, min_probability: float | None) -> Prediction:
        """Of several labels per text, without the others."""
        if min_probability is None or self.predicted.ndim == 1:
            return self
        return self._replace(predicted=self.predicted & (self.probabilities >= min_probability))

    def confidence(self) -> np.ndarray:
        """The probability of each prediction; with several labels, that of its least sure part."""
        if self.predicted.ndim == 2:
            return np.where(self.predicted, self.probabilities, 1 - self.probabilities).min(axis=1)
        return self.of_predicted(self.probabilities).values

    def top(self, k: int, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """The `k` likeliest classes of each text, and their probabilities."""
        order = np.argsort(-self.probabilities, kind="stable")[:, :k]
        classes, probabilities = (np.take_along_axis(each, order, 1) for each in self[:2])
        if (n_more := min(k, len(labels.classes)) - order.shape[1]) <= 0:
            return classes, probabilities
        common = np.argsort(-labels.counts, kind="stable")[:k]  # They follow the candidates.
        more = np.array(
            [common[~np.isin(common, own)][:n_more] for own in classes], np.int32
        ).reshape(-1, n_more)
        rest = np.minimum(self._rest(labels), probabilities[:, -1:])
        return np.hstack([classes, more]), np.hstack([probabilities, rest.repeat(n_more, 1)])

    def _rest(self, labels: Labels) -> np.ndarray:
        """The probability of a class that is no candidate: if exclusive, a share of the rest."""
        left = (1 - self.probabilities.sum(axis=1, keepdims=True)).clip(0) * (not labels.multilabel)
        return left / (len(labels.classes) - self.candidates.shape[1])

    def of_class(self, number: int, labels: Labels) -> np.ndarray:
        if self.candidates.shape[1] == len(labels.classes):
            return self.of_every_class(labels)[:, number]
        found = self.candidates == number
        own = (self.probabilities * found).sum(axis=1)
        return np.where(found.any(axis=1), own, self._rest(labels)[:, 0])

    def of_every_class(self, labels: Labels) -> np.ndarray:
        if self.candidates.shape[1] == len(labels.classes):
            return self.probabilities
        dense = self._rest(labels).repeat(len(labels.classes), axis=1)
        np.put_along_axis(dense, self.candidates, self.probabilities, 1)
        return dense
