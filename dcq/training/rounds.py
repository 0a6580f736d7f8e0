"""Training on several cores: lanes start from the same weights, and their changes are merged.

The lanes depend on the corpus alone, so the model is the same on any number of cores.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from dcq.compiled import kernel, simd

_Turn = TypeVar("_Turn")


def in_rounds(turns: Sequence[_Turn], n_lanes: int) -> list[Sequence[_Turn]]:
    """The first turn is taken alone, since lanes that start from nothing would go different ways."""
    return [turns[:1], *(turns[at : at + n_lanes] for at in range(1, len(turns), n_lanes))]


def merged_rows(
    before: np.ndarray, lanes: Sequence[np.ndarray], exposure: np.ndarray, overshoot: float = 1
) -> np.ndarray:
    """Lanes learn different things of a rare feature, which add up, and the same of a common one.

    So each row moves by between the sum of its changes and their mean. It is halfway there, in what
    the sum is divided by, at an `exposure` of 1.
    """
    factors = overshoot / (1 + (len(lanes) - 1) * exposure / (1 + exposure))
    merged = simd.copy(before)
    for lane in lanes:
        _add_change(before, lane, factors.astype(np.float32), merged)
    return merged


@kernel
def _add_change(
    before: np.ndarray, after: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] += factors[row] * (after[row, column] - before[row, column])
