"""A classifier's probabilities and decisions for a batch of texts."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.corpus.labels import Labels

# The value of each setting and the reason for it, as the user sees them.
type Choices = dict[str, tuple[object, str]]


@lru_cache(maxsize=16)
def every_class(n_rows: int, n_classes: int) -> np.ndarray:
    """Give each row every class as a candidate, in a broadcast view that takes no memory."""
    return np.broadcast_to(np.arange(n_classes, dtype=np.int32), (n_rows, n_classes))


def picked(flags: np.ndarray, values: np.ndarray) -> Ragged:
    """Collect the flagged values of each row."""
    return Ragged.from_lengths(values[flags], flags.sum(axis=1))


class Prediction(NamedTuple):
    """The predictions for some texts, with a row per text and a column per candidate class.

    The candidates are all the classes or, if there are very many, the likeliest few. `predicted`
    holds a column number for each text, or a row of flags if a text can have several labels.
    """

    candidates: np.ndarray
    probabilities: np.ndarray
    predicted: np.ndarray
    # What is predicted without the per-cluster classifiers, if that was asked for.
    predicted_by_shared: np.ndarray | None

    @classmethod
    def concatenate(cls, parts: Sequence[Prediction]) -> Prediction:
        fields = zip(*parts, strict=True)
        return cls._make(None if arrays[0] is None else np.concatenate(arrays) for arrays in fields)

    def take(self, rows: np.ndarray | slice) -> Prediction:
        return Prediction._make(None if values is None else values[rows] for values in self)

    def classes(self) -> Ragged:
        """Give the numbers of the classes predicted for each text, in ascending order."""
        return self.of_predicted(self.candidates)

    def of_predicted(self, values: np.ndarray) -> Ragged:
        """Select from `values`, which has one per candidate, those of the predicted classes."""
        if self.predicted.ndim == 1:
            bounds = np.arange(len(values) + 1)
            return Ragged(values[bounds[:-1], self.predicted], bounds)
        rows, classes = np.nonzero(self.predicted)[0], picked(self.predicted, self.candidates)
        return Ragged(values[self.predicted][np.lexsort((classes.values, rows))], classes.offsets)

    def sure_enough(self, min_probability: float | None) -> Prediction:
        """Drop the labels below `min_probability`, if a text can have several labels."""
        if min_probability is None or self.predicted.ndim == 1:
            return self
        return self._replace(predicted=self.predicted & (self.probabilities >= min_probability))

    def confidence(self) -> np.ndarray:
        """Give the probability of each prediction, or of its least sure label if multi-label."""
        if self.predicted.ndim == 2:
            return np.where(self.predicted, self.probabilities, 1 - self.probabilities).min(axis=1)
        return self.of_predicted(self.probabilities).values

    def top(self, k: int, labels: Labels) -> tuple[np.ndarray, np.ndarray]:
        """Give the `k` likeliest classes of each text, and their probabilities."""
        order = np.argsort(-self.probabilities, kind="stable")[:, :k]
        classes, probabilities = (np.take_along_axis(table, order, 1) for table in self[:2])
        if (n_more := min(k, len(labels.classes)) - order.shape[1]) <= 0:
            return classes, probabilities
        # There are too few candidates, so the commonest other classes follow them.
        common = np.argsort(-labels.counts, kind="stable")[:k]
        more = np.array(
            [common[~np.isin(common, listed)][:n_more] for listed in classes], np.int32
        ).reshape(-1, n_more)
        rest = np.minimum(self._rest(labels), probabilities[:, -1:])
        return np.hstack([classes, more]), np.hstack([probabilities, rest.repeat(n_more, 1)])

    def _rest(self, labels: Labels) -> np.ndarray:
        """Give the probability of a class that is not a candidate.

        Exclusive classes divide equally what the candidates leave. With several labels it is 0.
        """
        left = (1 - self.probabilities.sum(axis=1, keepdims=True)).clip(0) * (not labels.multilabel)
        return left / (len(labels.classes) - self.candidates.shape[1])

    def of_class(self, number: int, labels: Labels) -> np.ndarray:
        """Give each text's probability of one class."""
        if self.candidates.shape[1] == len(labels.classes):
            return self.of_every_class(labels)[:, number]
        found = self.candidates == number
        if_candidate = (self.probabilities * found).sum(axis=1)
        return np.where(found.any(axis=1), if_candidate, self._rest(labels)[:, 0])

    def of_every_class(self, labels: Labels) -> np.ndarray:
        """Give the probabilities as a dense table of texts by classes."""
        if self.candidates.shape[1] == len(labels.classes):
            return self.probabilities
        dense = self._rest(labels).repeat(len(labels.classes), axis=1)
        np.put_along_axis(dense, self.candidates, self.probabilities, 1)
        return dense
