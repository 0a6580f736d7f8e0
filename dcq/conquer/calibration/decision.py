"""The rule that turns probabilities into labels."""

from typing import NamedTuple

import numpy as np


class Decision(NamedTuple):
    """A rule that divides each class's probability by its threshold.

    The class with the greatest ratio wins. With several labels per text, every label whose ratio is
    at least 1 is predicted.
    """

    thresholds: np.ndarray
    multilabel: bool
    at_least_one: bool  # Whether a text gets its best label even if no ratio reaches 1.
    min_probability: float | None = None  # Below it the model abstains, unless told otherwise.

    def without_favour(self) -> Decision:
        """Return the rule that picks the likeliest class, or the labels likelier than not."""
        return self._replace(thresholds=np.full(len(self.thresholds), 0.5))

    def choose(self, probabilities: np.ndarray, candidates: np.ndarray | None = None) -> np.ndarray:
        """Return the winning column of each row, or flags if there are several labels per text.

        `candidates` gives the class of each probability, if there is not a column for every class.
        """
        has_all_classes = candidates is None or candidates.shape[1] == len(self.thresholds)
        ratios = probabilities / (
            self.thresholds if has_all_classes else self.thresholds[candidates]
        )
        if not self.multilabel:
            return ratios.argmax(axis=1)
        predicted = ratios >= 1
        if self.at_least_one:
            predicted[np.arange(len(predicted)), ratios.argmax(axis=1)] = True
        return predicted
