"""Estimating class prevalence from the mean probabilities of some texts.

The mean is a mixture of the means within each class. Held-out rows show those, and they stay the
same however common each class is, so the mixture can be solved for the prevalence. This is the
probabilistic adjusted count (Bella et al., 2010).

It assumes that each class is written as it was in training. If instead the probabilities are right
as they are, the prevalence is their mean. The texts cannot tell which holds, so an interval spans
both estimates.
"""

from typing import NamedTuple

import numpy as np

from dcq.conquer.prediction import Prediction

Z_95 = 1.96
# Probabilities that are right overall still err in a group of texts of one kind. This is about how
# much, as a fraction of one label's standard deviation: 2 points, for a class of half the texts.
_BIAS_OF_A_GROUP = 0.04


class PrevalenceCorrection(NamedTuple):
    """What held-out rows showed about how the probabilities confuse the classes.

    `unmixing` turns a text's probabilities into unbiased estimates of its 0/1 class indicators. If
    `is_joint`, it is a square matrix, and the strata are the classes. Otherwise each class is
    corrected separately: its row has a factor and an offset, and its two strata are the texts with
    that class and those without.
    """

    unmixing: np.ndarray
    variances: np.ndarray  # The variance of each class's estimates, within each stratum.
    sizes: np.ndarray  # The number of labelled rows behind each of those variances.
    priors: np.ndarray  # The class prevalence that the probabilities assume.
    is_joint: bool
    drift: float  # How much further apart the classes are to the final model, which saw more rows.

    def estimate(self, means: np.ndarray, n_rows: np.ndarray, exclusive: bool) -> np.ndarray:
        """Estimate the prevalence in groups of texts, from a row of mean probabilities for each.

        The result stacks the estimates and the lower and upper ends of their 95% intervals.
        """
        if self.is_joint:
            raw = means @ self.unmixing.T
        else:
            raw = means * self.unmixing[:, 0] + self.unmixing[:, 1]
        drift = (raw - self.priors) * self.drift / (1 + self.drift)
        raw -= drift
        prevalence = within_bounds(raw, 0, exclusive)[0]
        strata, subscripts = (
            (prevalence, "gs,ks->gk")
            if self.is_joint
            else (np.dstack([prevalence, 1 - prevalence]), "gks,ks->gk")
        )
        model_variance = np.einsum(subscripts, strata**2, self.variances / self.sizes)
        sampling_variance = np.einsum(subscripts, strata, self.variances) / n_rows[:, None]
        margins = Z_95 * np.sqrt(model_variance + sampling_variance + drift**2)
        _, low, high = within_bounds(raw, margins, exclusive)
        n_held_out = self.sizes[0].sum()  # The rows that the probabilities were calibrated on.
        _, plain_low, plain_high = counted(means, _effective_sample_size(n_rows, n_held_out))
        return np.array([prevalence, np.minimum(low, plain_low), np.maximum(high, plain_high)])


def _effective_sample_size(n_rows: np.ndarray, n_held_out: float) -> np.ndarray:
    """Say how many true labels a group's mean probability is worth.

    Three variances add up: from sampling the group's texts, from sampling the rows that calibrated
    the probabilities, and from the group's bias.
    """
    return 1 / (1 / n_rows + 1 / n_held_out + _BIAS_OF_A_GROUP**2)


def within_bounds(raw: np.ndarray, margins: np.ndarray | float, exclusive: bool) -> np.ndarray:
    """Clip estimates to [0, 1], and stack them with the two ends of their intervals.

    If `exclusive`, each row of estimates is also scaled to add up to 1.
    """
    prevalence = raw.clip(0, 1)
    if exclusive:
        prevalence /= prevalence.sum(axis=1, keepdims=True).clip(1e-12)
    low, high = np.minimum(raw, prevalence) - margins, np.maximum(raw, prevalence) + margins
    return np.array([prevalence, low.clip(0, 1), high.clip(0, 1)])


def counted(means: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Take mean probabilities as the prevalence, and add Agresti and Coull's intervals."""
    spread = Z_95**2 / n_rows.clip(1e-9)[:, None]
    centre = ((means + spread / 2) / (1 + spread)).clip(0, 1)
    margins = np.sqrt(spread / (1 + spread) * centre * (1 - centre))
    # A class of which under three texts are expected may well have none.
    low = (centre - margins).clip(0) * (means > spread * 3 / Z_95**2)
    return np.array([means, low, (centre + margins).clip(max=1)])


def probability_sums(
    prediction: Prediction, groups: np.ndarray, n_groups: int, n_classes: int
) -> np.ndarray:
    """Add up the probabilities of each class within each group of texts."""
    cells = groups[:, None].astype(np.int64) * n_classes + prediction.candidates
    return np.bincount(
        cells.ravel(), prediction.probabilities.ravel(), n_groups * n_classes
    ).reshape(-1, n_classes)
