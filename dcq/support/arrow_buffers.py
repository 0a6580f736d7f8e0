"""Arrow arrays made from their buffers.

`pa.array` and `pa.scalar` import pandas, which takes longer than labelling a small file.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np

from dcq.support.arrow import pa


def strings_at(data: Any, bounds: np.ndarray) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(bounds) - 1, *map(pa.py_buffer, (bounds, data)))


def from_strings(strings: Iterable[str]) -> pa.Array:
    encoded = list(map(str.encode, strings))
    bounds = np.fromiter(accumulate(map(len, encoded), initial=0), np.int64)
    return strings_at(b"".join(encoded), bounds)


def from_numpy(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Of numbers or flags, with null where they are not `present`."""

    def bits(flags: np.ndarray) -> pa.Buffer:
        return pa.py_buffer(np.packbits(flags, bitorder="little"))

    data = bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    buffers = [None if present is None else bits(present), data]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
