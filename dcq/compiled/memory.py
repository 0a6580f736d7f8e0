"""Taking memory from the system, and giving it back."""

import ctypes
import mmap
import sys
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from dcq.support.arrow import pa

_MADV_POPULATE_WRITE = 23
_USUALLY_WRITTEN_FRACTION = 0.65  # This much of an array's memory is requested in advance.


def on_small_pages(length: int, dtype: DTypeLike) -> np.ndarray:
    """Allocate, like `np.empty`, an array that will be mostly written, in order, and then kept.

    NumPy would ask for huge pages, which a virtual machine can be very slow to supply. Small ones
    come faster all at once than as each is touched.
    """
    size = length * np.dtype(dtype).itemsize
    if size < 4 << 20:
        return np.empty(length, dtype)
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):  # Linux before 5.14 lacks this advice.
            pages.madvise(_MADV_POPULATE_WRITE, 0, int(size * _USUALLY_WRITTEN_FRACTION))
    return np.frombuffer(pages, dtype)


def release_unused() -> None:
    """Return freed memory to the system.

    It is called between stages, whose allocations differ too much for one to reuse the other's.
    """
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has this, or needs it.
        ctypes.CDLL(None).malloc_trim(0)
