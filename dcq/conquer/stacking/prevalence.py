"""From the mean probabilities of some texts to the shares of the classes among them.

The mean is a mixture of the means within each class, which held-out rows show, and which stay the
same however common each class is. This is the probabilistic adjusted count (Bella et al., 2010).

It assumes that each class is written as it was in training. If instead the probabilities are right
as they are, the share is their mean. The texts cannot tell which holds, so an interval spans both.
"""

from typing import NamedTuple

import numpy as np

from dcq.conquer.prediction import Prediction

Z_95 = 1.96
# Probabilities that are right overall still err in a group of texts of one kind. This is about how
# much, as a share of the standard deviation of one label: 2 points, for a class of half the texts.
_BIAS_OF_A_GROUP = 0.04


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
        shares = within_bounds(raw, 0, exclusive)[0]
        strata, pattern = (
            (shares, "gs,ks->gk")
            if self.is_joint
            else (np.dstack([shares, 1 - shares]), "gks,ks->gk")
        )
        of_model = np.einsum(pattern, strata**2, self.variances / self.sizes)
        of_texts = np.einsum(pattern, strata, self.variances) / n_rows[:, None]
        margins = Z_95 * np.sqrt(of_model + of_texts + drift**2)
        _, low, high = within_bounds(raw, margins, exclusive)
        n_held_out = self.sizes[0].sum()  # Those that the probabilities were calibrated on.
        _, plain_low, plain_high = counted(
            means, 1 / (1 / n_rows + 1 / n_held_out + _BIAS_OF_A_GROUP**2)
        )
        return np.array([shares, np.minimum(low, plain_low), np.maximum(high, plain_high)])


def within_bounds(raw: np.ndarray, margins: np.ndarray | float, exclusive: bool) -> np.ndarray:
    """The shares from 0 to 1, adding up to 1 if `exclusive`; and the ends of their intervals."""
    shares = raw.clip(0, 1)
    if exclusive:
        shares /= shares.sum(axis=1, keepdims=True).clip(1e-12)
    low, high = np.minimum(raw, shares) - margins, np.maximum(raw, shares) + margins
    return np.array([shares, low.clip(0, 1), high.clip(0, 1)])


def counted(means: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Mean probabilities as shares, with the ends of Agresti and Coull's intervals."""
    spread = Z_95**2 / n_rows.clip(1e-9)[:, None]
    centre = ((means + spread / 2) / (1 + spread)).clip(0, 1)
    margins = np.sqrt(spread / (1 + spread) * centre * (1 - centre))
    # A class of which under three texts are expected may well have none.
    low = (centre - margins).clip(0) * (means > spread * 3 / Z_95**2)
    return np.array([means, low, (centre + margins).clip(max=1)])


def probability_sums(
    prediction: Prediction, groups: np.ndarray, n_groups: int, n_classes: int
) -> np.ndarray:
    cells = groups[:, None].astype(np.int64) * n_classes + prediction.candidates
    return np.bincount(
        cells.ravel(), prediction.probabilities.ravel(), n_groups * n_classes
    ).reshape(-1, n_classes)
