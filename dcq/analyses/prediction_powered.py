"""Prediction-powered inference (Angelopoulos et al., 2023) of class prevalence within groups.

The estimate is the mean probability of a group's texts, plus the mean residual of its labelled
ones. A small group's mean residual is noisy, so it is drawn towards those of the other groups, as
far as the groups prove to be alike. That is the model of Fay and Herriot (1979) for small areas.
"""

from typing import NamedTuple

import numpy as np

from dcq.conquer.stacking.prevalence import Z_95

# How much the groups' residuals may differ, as fractions of the standard deviation of one label.
# These are equally likely a priori, and range from groups that are alike to unrelated ones. They
# are evenly spaced (Gelman, 2006), or a few labels in each of many groups would pass for agreement.
_SPREADS = np.linspace(0.03, 0.6, 12)
# A group's residual may go with its mean probability, as it does where only the prevalence shifts.
_PRECISION_OF_TREND = 4.0
_PSEUDO_ROWS = 2.0  # The weight of the priors that steady the slope and the residual variance.


class LabelledSums(NamedTuple):
    """Each group's number of labelled rows, and sums over those rows for each class."""

    n_rows: np.ndarray
    truths: np.ndarray
    probabilities: np.ndarray
    squares: np.ndarray  # Of the probabilities.
    products: np.ndarray  # Of a truth and its probability.


def estimate(
    means: np.ndarray, n_texts: np.ndarray, n_known: np.ndarray, sample: LabelledSums
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate each group's class prevalence, and the margins of the 95% intervals.

    `means` has the mean probabilities of each group's texts. Of a group's `n_texts` texts,
    `n_known` are in the sample.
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
    label_variance = rough * (1 - rough)
    expected = ((sizes - 1).clip(0) * label_variance).sum(axis=0)
    residual_variance = (
        label_variance * (unexplained.clip(0) + _PSEUDO_ROWS / 4) / (expected + _PSEUDO_ROWS / 4)
    )

    trend = means - (sizes * means).sum(axis=0) / n_labelled
    smoothed, posterior_variance = _small_areas(
        residuals, sizes / residual_variance, trend, label_variance
    )
    unknown = (1 - n_known / n_texts.clip(1))[:, None]
    prevalence = slope * means + (1 - unknown) * residuals + unknown * smoothed
    return prevalence, Z_95 * np.sqrt(
        unknown**2 * posterior_variance + unknown * residual_variance / n_texts.clip(1)[:, None]
    )


def _small_areas(
    values: np.ndarray, precisions: np.ndarray, trend: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the posterior means and variances of noisy values around a line in `trend`."""
    first_moment, second_moment, total = (
        np.zeros_like(values),
        np.zeros_like(values),
        np.zeros(values.shape[1]),
    )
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
        line_variance = (c - 2 * b * trend + a * trend**2) / determinant
        mean = line + trust * (values - line)
        variance = (1 - trust) * (between + (1 - trust) * line_variance)
        misfit = (weights * values**2).sum(axis=0) - intercept * u - slope * v
        evidence = -(np.log1p(between * precisions).sum(axis=0) + np.log(determinant) + misfit) / 2
        kept = np.exp(best - (best := np.maximum(best, evidence)))
        chance = np.exp(evidence - best)
        first_moment, second_moment = (
            kept * first_moment + chance * mean,
            kept * second_moment + chance * (variance + mean**2),
        )
        total = kept * total + chance
    return first_moment / total, (second_moment / total - (first_moment / total) ** 2).clip(0)
