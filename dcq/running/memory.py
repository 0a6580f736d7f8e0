"""Giving freed memory back, between stages whose allocations are too unlike to reuse it."""

import ctypes
from contextlib import suppress

import pyarrow as pa


def release_unused() -> None:
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has this, or needs it.
        ctypes.CDLL(None).malloc_trim(0)
