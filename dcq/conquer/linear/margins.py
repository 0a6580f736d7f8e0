"""Comparing models on the same held-out rows, by a loss that is blind to their scores' scale."""

import math

import numpy as np

from dcq.conquer.prediction import every_class
from dcq.corpus.labels import Targets

STANDARD_ERRORS = 2


def margins_of(scores: np.ndarray, targets: Targets) -> np.ndarray:
    """Compute how far each row's best true class scores above its best false class."""
    if scores.shape[1] == 1:
        return scores[:, 0] * (2 * targets.classes.values - 1)
    truth = targets.among(every_class(*scores.shape))
    best_true, best_false = (scores.max(axis=1, initial=-2, where=mask) for mask in (truth, ~truth))
    return np.where(truth.any(axis=1), best_true, 0) - np.where(truth.all(axis=1), 0, best_false)


def losses_of(margins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute each row's weighted log loss, at the slope that suits these margins best."""
    by_slope = np.logaddexp(0, -np.geomspace(0.5, 16, 16)[:, None] * margins) * weights
    return by_slope[by_slope.sum(axis=1).argmin()]


def gain_over(
    base: np.ndarray, losses: np.ndarray, usual: float = 0, n_errors: float = STANDARD_ERRORS
) -> tuple[float, float]:
    """Compare two models' losses on the same rows, and return the measured and expected gain.

    A gain is the fraction by which `losses` are lower than `base`. The expected gain is the value
    nearest to the prior guess `usual` that is within `n_errors` standard errors of the measured
    one.
    """
    gains = (base - losses) / (base.sum() + 1)
    measured, noise = float(gains.sum()), n_errors * math.sqrt(np.square(gains).sum())
    return measured, float(np.clip(usual, measured - noise, measured + noise))
