"""What every numba kernel builds on: decorators, hashes, ragged arrays and SIMD vectors."""

from collections.abc import Callable
from typing import Any

import numba

from dcq.compiled.cache import keep_on_disk
from dcq.compiled.helpers import helper
from dcq.support.process import collection_paused

# Kernels are serial and release the GIL, so Dask's threads supply the parallelism. They never
# allocate: callers pass buffers in. That lets reference counting be off (_nrt), which would
# otherwise cost two atomic operations per array in every call between kernels.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_INLINED: dict[str, Any] = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}


def kernel(function: Callable[..., object], **options: Any) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(**_OPTIONS, **options)(function)
    keep_on_disk(compiled)
    compiled.compile = collection_paused()(compiled.compile)
    return compiled


def kernel_with_loose_sums(function: Callable[..., object]) -> Callable[..., Any]:
    """Compile a kernel that may add floats in whatever order suits the processor's vectors."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inlined(function: Callable[..., object]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return helper(function, **_INLINED)


class Pinned:
    """A kernel that is always called with the same types, and so checks them only once.

    For arguments that are tuples of arrays, checking takes longer than the work on a short text.
    """

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self.call: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: object) -> Any:
        self.call = self._compiled.compile(tuple(map(numba.typeof, arguments)))
        return self.call(*arguments)
