"""From scores to probabilities."""

from typing import NamedTuple

import numpy as np

from dcq.corpus.labels import Labels

_SIGNS = np.array([-1, 1], np.int8)


class Calibrator(NamedTuple):
    """A logistic regression on the kinds of score, whose slopes all outputs share."""

    slopes: np.ndarray
    intercepts: np.ndarray  # One per output.

    def logits(self, scores: np.ndarray) -> np.ndarray:
        # Not a matrix product, whose rounding depends on the batch and the number of threads.
        return np.einsum("ros,s->ro", scores, self.slopes.astype(np.float32)) + self.intercepts


def to_probabilities(logits: np.ndarray, labels: Labels) -> np.ndarray:
    """A column per class."""
    if labels.n_outputs == 1:
        return sigmoid(logits * _SIGNS)
    return sigmoid(logits) if labels.multilabel else softmax(logits)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1.0 / (1.0 + np.exp(np.minimum(-logits, 700.0)))


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
