"""From the mean probabilities of some texts to the shares of the classes among them.

The mean is a mixture of the means within each class, which held-out rows show, and which stay the
same however common each class is. This is the probabilistic adjusted count (Bella et al., 2010).
"""

from typing import NamedTuple

import numpy as np

from dcq.conquer.prediction import Prediction

_Z = 1.96


class ShareCorrection(NamedTuple):
    """`unmixing` turns a text's probabilities into estimates of its flags that have no bias.

    It is a matrix, whose strata are the classes. Or it has a row per class with a factor and an
    offset, whose two strata are the texts with that class and those without.
    """

    unmixing: np.ndarray
    variances: np.ndarray  # Of each class's estimates, within each stratum.
    sizes: np.ndarray  # The true labels behind each of those.
    priors: np.ndarray  # The shares that the probabilities assume.
    is_joint: bool
    drift: float  # How much further apart the classes are to the final model, which saw more rows.

    def estimate(self, means: np.ndarray, n_rows: np.ndarray, exclusive: bool) -> np.ndarray:
        """For a row of means per group of texts: the shares, and the ends of 95% intervals."""
        if self.is_joint:
            raw = means @ self.unmixing.T
        else:
            raw = means * self.unmixing[:, 0] + self.unmixing[:, 1]
        drift = (raw - self.priors) * self.drift / (1 + self.drift)
        raw -= drift
        shares = raw.clip(0, 1)
        if exclusive:
            shares /= shares.sum(axis=1, keepdims=True).clip(1e-12)
        strata, pattern = (
            (shares, "gs,ks->gk")
            if self.is_joint
            else (np.dstack([shares, 1 - shares]), "gks,ks->gk")
        )
        of_model = np.einsum(pattern, strata**2, self.variances / self.sizes)
        of_texts = np.einsum(pattern, strata, self.variances) / n_rows[:, None]
        margins = _Z * np.sqrt(of_model + of_texts + drift**2)
        low, high = np.minimum(raw, shares) - margins, np.maximum(raw, shares) + margins
        return np.array([shares, low.clip(0, 1), high.clip(0, 1)])


def probability_sums(
    prediction: Prediction, groups: np.ndarray, n_groups: int, n_classes: int
) -> np.ndarray:
    cells = groups[:, None].astype(np.int64) * n_classes + prediction.candidates
    return np.bincount(
        cells.ravel(), prediction.probabilities.ravel(), n_groups * n_classes
    ).reshape(-1, n_classes)
