"""Training on several cores: lanes start from the same weights, and their changes are merged.

The lanes depend on the corpus alone, so the model is the same on any number of cores.
"""

from collections.abc import Sequence

import numpy as np

from dcq.compiled import kernel, simd

_SETTLING_COUNT = 30  # A lane that meets a feature so often learns about half of its weight.


def in_rounds[Turn](turns: Sequence[Turn], n_lanes: int) -> list[Sequence[Turn]]:
    """The first turn is taken alone, as lanes that start from nothing go different ways."""
    return [turns[:1], *(turns[at : at + n_lanes] for at in range(1, len(turns), n_lanes))]


def merging_factors(n_lanes: int, counts: np.ndarray) -> np.ndarray:
    """For the sum of the lanes' changes to each feature: from 1, to what makes it their mean.

    Lanes learn different things of a rare feature, which add up, and the same of a common one.
    `counts` is how often one lane meets each.
    """
    return ((_SETTLING_COUNT + counts) / (_SETTLING_COUNT + n_lanes * counts)).astype(np.float32)


def merged_rows(
    before: np.ndarray, lanes: Sequence[np.ndarray], counts: np.ndarray, overshoot: float = 1
) -> np.ndarray:
    factors = overshoot * merging_factors(len(lanes), counts)
    merged = simd.copy(before)
    for lane in lanes:
        _add_change(before, lane, factors, merged)
    return merged


@kernel
def _add_change(
    before: np.ndarray, after: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] += factors[row] * (after[row, column] - before[row, column])
