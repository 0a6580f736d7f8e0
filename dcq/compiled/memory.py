"""Taking memory from the system, and giving it back."""

from __future__ import annotations

import ctypes
import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from dcq.support.arrow import pa


def on_small_pages(length: int, dtype: DTypeLike) -> np.ndarray:
    """Like `np.empty`, for an array that is written in order and then kept.

    NumPy would ask for huge pages, which a virtual machine can be very slow to supply.
    """
    size = length * np.dtype(dtype).itemsize
    if size < 4 << 20:
        return np.empty(length, dtype)
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


def release_unused() -> None:
    """For between stages, whose allocations are too unlike for one to reuse the other's."""
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has this, or needs it.
        ctypes.CDLL(None).malloc_trim(0)
