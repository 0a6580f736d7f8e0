"""Parallel training by parameter mixing.

Replicas of a model start from the same weights and train on different rows, and then their changes
are merged. The number of replicas depends on the corpus alone, so the model is the same on any
number of cores.
"""

from collections.abc import Sequence

import numpy as np

from dcq.compiled import kernel, simd

# A replica that sees a feature this many times learns about half of its final weight.
_SETTLING_COUNT = 30


def mixing_schedule[Turn](turns: Sequence[Turn], n_replicas: int) -> list[Sequence[Turn]]:
    """Group the turns of training into those that run in parallel between two merges.

    The first turn runs alone, because replicas that start from zero weights would diverge.
    """
    return [turns[:1], *(turns[at : at + n_replicas] for at in range(1, len(turns), n_replicas))]


def merging_factors(n_replicas: int, counts: np.ndarray) -> np.ndarray:
    """Give the factor by which to multiply the sum of the replicas' changes to each feature.

    Replicas learn different things about a rare feature, so their changes add up and its factor is
    near 1. They all learn the same about a common one, so its factor is near `1 / n_replicas`,
    which gives the mean. `counts` is how often one replica sees each feature.
    """
    return ((_SETTLING_COUNT + counts) / (_SETTLING_COUNT + n_replicas * counts)).astype(np.float32)


def merged_rows(
    before: np.ndarray, replicas: Sequence[np.ndarray], counts: np.ndarray, overshoot: float = 1
) -> np.ndarray:
    """Merge the replicas of a table that has a row per feature, which all started as `before`.

    `counts` is as in `merging_factors`, and the merged change is multiplied by `overshoot`.
    """
    factors = overshoot * merging_factors(len(replicas), counts)
    merged = simd.copy(before)
    for replica in replicas:
        _add_change(before, replica, factors, merged)
    return merged


@kernel
def _add_change(
    before: np.ndarray, after: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] += factors[row] * (after[row, column] - before[row, column])
