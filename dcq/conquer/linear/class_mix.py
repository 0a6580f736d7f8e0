"""The class prevalence that a model should expect, given how its batches were put together.

A batch of one class says much about that class, and nothing about how common it is. So batches that
were chosen by class may even out the prevalence, but may not make it more lopsided than the other
batches allow. A class that only such batches had gets its fraction of all the rows.
"""

import numpy as np

from dcq.conquer.linear.summary import TrainingSummary, class_sizes

_STANDARD_ERRORS, _SIGNIFICANT = 3, 0.001
# The classes that a random sample lacks may have this much more prevalence than expected.
_MISSING_BY_CHANCE = 0.02


def is_chosen_by_class(earlier: np.ndarray, batch: np.ndarray) -> bool:
    """Tell whether a batch lacks far more of the classes than a random one would.

    Both arguments are counts of rows by class.
    """
    prevalence = earlier / max(1, earlier.sum())
    missing, expected = prevalence[batch == 0].sum(), prevalence @ (1 - prevalence) ** batch.sum()
    is_unlikely = max(0, 1 - missing) ** batch.sum() < _SIGNIFICANT
    return bool(is_unlikely and missing > 2 * expected + _MISSING_BY_CHANCE)


def class_weights(sizes: np.ndarray, sampled: np.ndarray, keeps_mix: bool) -> np.ndarray:
    """Give each class the row weight that brings it to the prevalence that is to be expected.

    `sizes` counts all the rows by class, and `sampled` those of the batches that were random
    samples. The weights have a mean of 1 over the rows.
    """
    known = (sampled > 0) & (sizes > 0)
    if known.sum() < 2:
        return np.ones(len(sizes))
    prevalence, even = sizes[known] / sizes[known].sum(), 1 / known.sum()
    seen = sampled[known] / sampled[known].sum()
    doubt = np.exp(_STANDARD_ERRORS * np.sqrt((1 - seen) / sampled[known]))
    wanted = prevalence.clip(np.minimum(seen / doubt, even), np.maximum(seen * doubt, even))
    wanted, weights = seen if keeps_mix else wanted, np.ones(len(sizes))
    weights[known] = wanted / wanted.sum() / prevalence
    return weights


def unwanted_growth(old: TrainingSummary, new: TrainingSummary) -> np.ndarray:
    """Give the fraction of each class's growth in prevalence that its weight has undone."""
    before, after = (class_sizes(summary.counts) + 1e-9 for summary in (old, new))
    growth = np.log(after / after.sum()) - np.log(before / before.sum())
    restraint = np.log(old.class_weights / new.class_weights)
    return (restraint / growth.clip(1e-9)).clip(0, 1) * (growth > 0)
