"""Prediction-powered inference (Angelopoulos et al., 2023) of the classes' shares in groups.

A share is the mean probability of a group's texts, plus the mean residual of its labelled ones.
A small group's mean residual is noisy, so it is drawn towards those of the other groups, as far as
the groups prove to be alike. That is the model of Fay and Herriot (1979) for small areas.
"""

from typing import NamedTuple

import numpy as np

from dcq.conquer.stacking.prevalence import Z_95

# How much the groups' residuals may differ, as shares of the standard deviation of one label. These
# are equally likely beforehand, and range from groups that are alike to those that are unrelated.
_SPREADS = np.geomspace(0.03, 0.6, 10)
# A group's residual may go with its mean probability, as it does where only the shares shift.
_PRECISION_OF_TREND = 4.0
_PSEUDO_ROWS = 2.0


class LabelledSums(NamedTuple):
    """Over the labelled rows of each group: their number, and then a sum for each class."""

    n_rows: np.ndarray
    truths: np.ndarray
    probabilities: np.ndarray
    squares: np.ndarray  # Of the probabilities.
    products: np.ndarray  # Of a truth and its probability.


def estimate(
    means: np.ndarray, n_texts: np.ndarray, n_known: np.ndarray, sample: LabelledSums
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's shares, and the margins of their 95% intervals.

    `means` are those of its texts' probabilities. `n_known` of its `n_texts` are in the sample.
    """
    sizes, n_labelled = sample.n_rows[:, None], sample.n_rows.sum()
    divisor = sizes.clip(1)

    def within_groups(products: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (products - one * other / divisor).sum(axis=0)

    _, truths, stated, squares, products = sample
    covariance = within_groups(products, truths, stated)
    variance = within_groups(squares, stated, stated)
    # The probabilities count only as far as they predict the labels, as in PPI++.
    slope = ((covariance + _PSEUDO_ROWS) / (variance + _PSEUDO_ROWS)).clip(0, 1.5)
    residuals = (truths - slope * stated) / divisor
    unexplained = (
        within_groups(truths, truths, truths) - 2 * slope * covariance + slope**2 * variance
    )
    rough = (means + (truths.sum(axis=0) + 1) / (n_labelled + 2)) / 2
    of_labels = rough * (1 - rough)
    expected = ((sizes - 1).clip(0) * of_labels).sum(axis=0)
    of_rows = of_labels * (unexplained.clip(0) + _PSEUDO_ROWS / 4) / (expected + _PSEUDO_ROWS / 4)

    trend = means - (sizes * means).sum(axis=0) / n_labelled
    smoothed, doubt = _small_areas(residuals, sizes / of_rows, trend, of_labels)
    unknown = (1 - n_known / n_texts.clip(1))[:, None]
    shares = slope * means + (1 - unknown) * residuals + unknown * smoothed
    return shares, Z_95 * np.sqrt(unknown**2 * doubt + unknown * of_rows / n_texts.clip(1)[:, None])


def _small_areas(
    values: np.ndarray, precisions: np.ndarray, trend: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior means and variances of noisy values that lie around a line in `trend`."""
    first, second, total = np.zeros_like(values), np.zeros_like(values), np.zeros(values.shape[1])
    best = np.full(values.shape[1], -np.inf)
    for spread in _SPREADS:
        between = spread**2 * scales
        weights = precisions / (1 + between * precisions)
        # The normal equations of the line, for every class at once.
        a, b, c = ((weights * trend**power).sum(axis=0) for power in range(3))
        c += _PRECISION_OF_TREND
        u, v = ((weights * values * trend**power).sum(axis=0) for power in range(2))
        determinant = a * c - b * b
        intercept, slope = (c * u - b * v) / determinant, (a * v - b * u) / determinant
        line, trust = intercept + slope * trend, between * weights
        of_line = (c - 2 * b * trend + a * trend**2) / determinant
        mean = line + trust * (values - line)
        variance = (1 - trust) * (between + (1 - trust) * of_line)
        misfit = (weights * values**2).sum(axis=0) - intercept * u - slope * v
        evidence = -(np.log1p(between * precisions).sum(axis=0) + np.log(determinant) + misfit) / 2
        kept = np.exp(best - (best := np.maximum(best, evidence)))
        chance = np.exp(evidence - best)
        first, second = kept * first + chance * mean, kept * second + chance * (variance + mean**2)
        total = kept * total + chance
    return first / total, (second / total - (first / total) ** 2).clip(0)
