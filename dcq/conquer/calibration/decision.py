"""From probabilities to labels."""

from typing import NamedTuple

import numpy as np


class Decision(NamedTuple):
    """Of the probabilities over `thresholds`, the greatest wins; or if multi-label, all over 1."""

    thresholds: np.ndarray
    multilabel: bool
    at_least_one: bool
    min_probability: float | None = None  # Below it the model abstains, unless told otherwise.

    def without_favour(self) -> Decision:
        """The likeliest class wins; or if multi-label, those that are likelier than not."""
        return self._replace(thresholds=np.full(len(self.thresholds), 0.5))

    def choose(self, probabilities: np.ndarray, candidates: np.ndarray | None = None) -> np.ndarray:
        """`candidates` are the class of each probability, if there is not one for every class."""
        every = candidates is None or candidates.shape[1] == len(self.thresholds)
        ratios = probabilities / (self.thresholds if every else self.thresholds[candidates])
        if not self.multilabel:
            return ratios.argmax(axis=1)
        predicted = ratios >= 1
        if self.at_least_one:
            predicted[np.arange(len(predicted)), ratios.argmax(axis=1)] = True
        return predicted
