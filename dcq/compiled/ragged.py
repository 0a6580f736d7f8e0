"""Rows of unequal length in two flat arrays, as Arrow stores lists and strings."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dcq.compiled import hashing, kernel


class Ragged(NamedTuple):
    """Row i is `values[offsets[i]:offsets[i + 1]]`. Offsets are int64 and start at zero."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray | Sequence[int]) -> Ragged:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(values, offsets)

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]], dtype: DTypeLike) -> Ragged:
        values = np.array([value for row in rows for value in row], dtype)
        return cls.from_lengths(values, [len(row) for row in rows])

    @classmethod
    def from_strings(cls, strings: Sequence[str]) -> Ragged:
        """Make one row of code points per string."""
        encoded = bytearray("".join(strings).encode("utf-32-le", "surrogatepass"))
        return cls.from_lengths(np.frombuffer(encoded, np.int32), [len(s) for s in strings])

    @classmethod
    def concatenate(cls, parts: Iterable[Ragged]) -> Ragged:
        values, lengths = zip(*((part.values, part.lengths) for part in parts), strict=True)
        return cls.from_lengths(np.concatenate(values), np.concatenate(lengths))

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def longest(self) -> int:
        return len(self.values) if len(self.offsets) == 2 else int(self.lengths.max(initial=0))

    def row_of_each_value(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_rows), self.lengths)

    def to_strings(self) -> list[str]:
        joined = self.values.astype(np.int32).tobytes().decode("utf-32-le", "surrogatepass")
        return [joined[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def string(self, row: int) -> str:
        return "".join(map(chr, self.values[self.offsets[row] : self.offsets[row + 1]].tolist()))

    def to_lists(self) -> list[list]:
        values = self.values.tolist()
        return [values[start:stop] for start, stop in pairwise(self.offsets.tolist())]

    def hashes(self) -> np.ndarray:
        out = np.empty(len(self.offsets) - 1, np.uint64)
        hashing.hash_rows(self.values, self.offsets, out)
        return out

    def sums(self) -> np.ndarray:
        return np.diff(np.append(self.values.dtype.type(0), self.values.cumsum())[self.offsets])

    def sum_of_hashes(self) -> np.ndarray:
        """Return a hash of each row that does not depend on the order of its values."""
        singles = Ragged(self.values, np.arange(len(self.values) + 1))
        return Ragged(singles.hashes(), self.offsets).sums()

    def slice(self, start: int, stop: int | None) -> Ragged:
        offsets = self.offsets[min(start, self.n_rows) : None if stop is None else stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, rows: np.ndarray) -> Ragged:
        starts = self.offsets[:-1][rows]
        return self.gather(starts, self.offsets[1:][rows] - starts)

    def truncate(self, length: int) -> Ragged:
        """Keep the first `length` values of each row."""
        if self.longest <= length:
            return self
        return self.gather(self.offsets[:-1], np.minimum(self.lengths, length))

    def last(self, length: int) -> Ragged:
        """Keep the last `length` values of each row."""
        lengths = np.minimum(self.lengths, length)
        return self.gather(self.offsets[1:] - lengths, lengths)

    def where(self, keep: np.ndarray) -> Ragged:
        """Keep every row, but only the values whose flag is set."""
        kept_before = np.concatenate([[0], np.cumsum(keep)]).astype(np.int64)
        return Ragged(self.values[keep], kept_before[self.offsets])

    def gather(self, starts: np.ndarray, lengths: np.ndarray) -> Ragged:
        """Make rows from spans of `values`, given the start and the length of each."""
        out = Ragged.from_lengths(np.empty(lengths.sum(), self.values.dtype), lengths)
        size = self.values.itemsize  # Copying bytes needs one compiled kernel for all dtypes.
        source, target = self.values.view(np.uint8), out.values.view(np.uint8)
        _copy_rows(source, starts * size, target, out.offsets * size)
        return out


@kernel
def _copy_rows(source: np.ndarray, starts: np.ndarray, out: np.ndarray, ends: np.ndarray) -> None:
    for row in range(len(starts)):
        start, target = np.uint64(starts[row]), np.uint64(ends[row])
        for step in range(np.uint64(ends[row + 1] - ends[row])):
            out[target + step] = source[start + step]
