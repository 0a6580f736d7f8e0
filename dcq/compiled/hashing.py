"""64-bit hashes that are the same in every process. Saved models depend on their values."""

import numpy as np

from dcq.compiled import inlined, kernel

_ODD = np.uint64(0x9E3779B97F4A7C15)
_OTHER_ODD = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


@inlined
def extend(state: np.uint64, value: int) -> np.uint64:
    """Add a value to a hash. Only the high bits of the result are well mixed."""
    state = np.uint64(state)
    return ((state ^ (state >> _HALF)) + np.uint64(value) + _OTHER_ODD) * _ODD


@inlined
def finish(state: np.uint64) -> np.uint64:
    """Mix the low bits of a hash as well as the high ones."""
    state = (state ^ (state >> _HALF)) * _OTHER_ODD
    return state ^ (state >> _HALF)


@inlined
def hash_span(values: np.ndarray, start: int, stop: int) -> np.uint64:
    state = _ODD
    for at in range(np.uint64(start), np.uint64(stop)):
        state = extend(state, values[at])
    return finish(state)


@kernel
def hash_rows(values: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = hash_span(values, offsets[row], offsets[row + 1])


@inlined
def hash_bytes(values: np.ndarray, start: int, stop: int) -> np.uint64:
    """Hash a span of bytes eight at a time, which is quicker than `hash_span` if it is long."""
    rest = stop - (stop - start) % 8
    state = hash_span(values, rest, stop)
    for word in values[start:rest].view(np.uint64):
        state = finish(extend(state, word))
    return state


@kernel
def hash_byte_rows(values: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = hash_bytes(values, offsets[row], offsets[row + 1])


@kernel
def salt(hashes: np.ndarray, seed: int, out: np.ndarray) -> None:
    """Derive hashes that are independent of the given ones, and of those of other seeds."""
    for row in range(len(out)):
        out[row] = finish(extend(extend(hashes[row], seed), 0))
