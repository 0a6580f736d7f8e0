"""Turning scores into probabilities."""

from typing import NamedTuple

import numpy as np

from dcq.corpus.labels import Labels

_SIGNS = np.array([-1, 1], np.int8)  # With two classes, the one logit is that of the second.
_MAX_EXPONENT = 700.0  # A little more would overflow a float64.


class Calibrator(NamedTuple):
    """A logistic regression that turns scores into logits, with the same slopes for all outputs.

    A text can have several kinds of score for an output: the n-gram model's main score, parts of
    that score, and the scores of other models.
    """

    slopes: np.ndarray  # One per kind of score.
    intercepts: np.ndarray  # One per output.

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Turn scores of shape (texts, outputs, kinds) into logits of shape (texts, outputs)."""
        # The rounding of a matrix product would depend on the batch and the number of threads.
        return np.einsum("ros,s->ro", scores, self.slopes.astype(np.float32)) + self.intercepts


def to_probabilities(logits: np.ndarray, labels: Labels) -> np.ndarray:
    """Turn logits, with a column per output, into probabilities, with a column per class."""
    if labels.n_outputs == 1:
        return sigmoid(logits * _SIGNS)
    return sigmoid(logits) if labels.multilabel else softmax(logits)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1.0 / (1.0 + np.exp(np.minimum(-logits, _MAX_EXPONENT)))


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
