"""The hash buckets that are common enough to get a weight, and texts encoded by them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.ragged import Ragged
from dcq.conquer.linear.ngrams import Ngrams, NgramSource, emit, source
from dcq.text.tokens import Tokens

COUNT_BITS = 5
MAX_COUNT = (1 << COUNT_BITS) - 1
_ROWS_AHEAD = 16
_ENTRIES_PER_SLICE = 1 << 18
_FEW_SLOTS = 1 << 16
_BLOCK_BYTES = 1 << 18  # So much of a table of counts stays in the cache.


class Rows(NamedTuple):
    """A sparse matrix. An entry's code is its family, shifted by COUNT_BITS, plus its count."""

    columns: Ragged
    codes: np.ndarray
    char_ngram_weight: float  # As in `Ngrams`.

    @classmethod
    def concatenate(cls, parts: list[Rows]) -> Rows:
        columns, codes, char_fractions = zip(*parts, strict=True)
        return cls(Ragged.concatenate(columns), np.concatenate(codes), char_fractions[0])

    def take(self, rows: np.ndarray) -> Rows:
        codes = Ragged(self.codes, self.columns.offsets).take(rows).values
        return Rows(self.columns.take(rows), codes, self.char_ngram_weight)


class _Pickled(TypedDict):
    ngrams: Ngrams
    flags: np.ndarray


@dataclass(frozen=True)
class Vocabulary:
    """Maps a bucket to its column: its rank among the buckets that are kept.

    Each entry of `index` covers 32 buckets, with a flag for each in its low half and the number of
    flags in all earlier entries in its high half. So a look-up touches memory once.
    """

    ngrams: Ngrams
    index: np.ndarray

    @classmethod
    def from_flags(cls, ngrams: Ngrams, flags: np.ndarray) -> Vocabulary:
        index = np.empty((len(flags), 2), "<u4")
        counts = np.bitwise_count(flags)
        index[:, 0], index[:, 1] = flags, counts.cumsum(dtype=np.uint32) - counts
        return cls(ngrams, index.view("<u8").ravel())

    @classmethod
    def from_buckets(cls, ngrams: Ngrams, buckets: np.ndarray) -> Vocabulary:
        flags = np.zeros(1 << ngrams.bits >> 5, np.uint32)
        np.bitwise_or.at(flags, buckets >> 5, np.uint32(1) << (buckets & 31).astype(np.uint32))
        return cls.from_flags(ngrams, flags)

    def __getstate__(self) -> _Pickled:
        return {"ngrams": self.ngrams, "flags": self.flags}

    def __setstate__(self, state: _Pickled) -> None:
        vars(self).update(vars(self.from_flags(**state)))

    def __sizeof__(self) -> int:
        return self.index.nbytes

    @property
    def flags(self) -> np.ndarray:
        return self.index.astype("<u4")

    @property
    def n_columns(self) -> int:
        last = int(self.index[-1])
        return (last >> 32) + (last & 0xFFFFFFFF).bit_count()

    def columns_of(self, buckets: np.ndarray) -> np.ndarray:
        """Look up each bucket's column, which is -1 if the bucket is not kept."""
        columns = np.empty(len(buckets), np.int64)
        _look_up_all(self.index, buckets.astype(np.uint32), columns)
        return columns

    def buckets(self) -> np.ndarray:
        """List the bucket of each column."""
        return np.flatnonzero(np.unpackbits(self.flags.view(np.uint8), bitorder="little"))

    def encode(self, tokens: Tokens, empty: Callable[..., np.ndarray] = np.empty) -> Rows:
        text, most = source(tokens, self.ngrams)
        return self._encode(text, empty(most, np.uint32), empty(most, np.uint8))

    def encode_in_slices(self, tokens: Tokens) -> Iterator[Rows]:
        """Encode a few texts at a time, in buffers that stay in the cache.

        Each slice overwrites the one before.
        """
        text, most = source(tokens, self.ngrams)
        step = max(1, _ENTRIES_PER_SLICE * tokens.ids.n_rows // max(1, most))
        room = min(most, step * len(text.buckets))
        values, codes = np.empty(room, np.uint32), np.empty(room, np.uint8)
        for start in range(0, tokens.ids.n_rows or 1, step):
            yield self._encode(
                text._replace(ids=text.ids.slice(start, start + step)), values, codes
            )

    def _encode(self, text: NgramSource, values: np.ndarray, codes: np.ndarray) -> Rows:
        offsets, n_slots = np.zeros(len(text.ids.offsets), np.int64), 8 * len(text.buckets)
        if n_slots > _FEW_SLOTS:
            n_slots = min(n_slots, max(_FEW_SLOTS, 3 * self.n_columns // 2))
        positions = np.full(1 << n_slots.bit_length(), -1, np.int64)
        encode_rows(text, self.index, positions, Ragged(values, offsets), codes)
        used = offsets[-1]
        return Rows(
            Ragged(values[:used], offsets), codes[:used], float(self.ngrams.char_ngram_weight)
        )


def count_buckets(
    batches: list[Tokens],
    ngrams: Ngrams,
    increments: list[np.ndarray] | None = None,
    counts: np.ndarray | None = None,
) -> np.ndarray:
    """Add each row's increment to `counts`, up to 255, at each bucket that the row hits."""
    counts = np.zeros(1 << ngrams.bits, np.uint8) if counts is None else counts
    for number, tokens in enumerate(batches):
        by_row = increments[number] if increments else np.ones(tokens.ids.n_rows, np.uint8)
        _count(source(tokens, ngrams)[0], by_row, counts)
    return counts


def select(counts: np.ndarray, ngrams: Ngrams, max_if_rare: int, max_columns: int) -> Vocabulary:
    """Choose the buckets that get a column.

    All that were seen are kept if there are at most `max_if_rare`. Otherwise a bucket must have
    been seen twice, or as often as it takes to leave at most `max_columns`.
    """
    minimum = 1 if max_if_rare else 2
    while True:
        flags, room = _flags(counts, minimum), max_columns if minimum > 1 else max_if_rare
        if minimum == 255 or np.bitwise_count(flags.view(np.uint64)).sum() <= room:
            return Vocabulary.from_flags(ngrams, flags)
        minimum = min(255, minimum + 1 + minimum // 4)


def added_counts(counts: list[np.ndarray]) -> np.ndarray:
    """Add up tables of counts, saturating at 255."""
    total, *others = counts
    total = total.copy() if others else total
    for other in others:
        _add_counts(other, total)
    return total


@kernel
def _add_counts(counts: np.ndarray, total: np.ndarray) -> None:
    for at in range(len(total)):
        total[at] += min(counts[at], ~total[at])


def _flags(counts: np.ndarray, minimum: int) -> np.ndarray:
    blocks = (counts[at : at + _BLOCK_BYTES] for at in range(0, len(counts), _BLOCK_BYTES))
    flags = [np.packbits(block >= minimum, bitorder="little") for block in blocks]
    return np.concatenate(flags).view("<u4")


@kernel
def _count(text: NgramSource, increments: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(text.ids.offsets) - 1):
        buckets = text.buckets[: emit(text, row)]
        for bucket in buckets:
            simd.prefetch(counts, bucket)
        for bucket in buckets:
            counts[bucket] = min(counts[bucket] + increments[row], 255)


@inlined
def look_up(index: np.ndarray, bucket: np.uint32) -> tuple[np.uint64, np.uint64]:
    """Return the bucket's rank among those that are kept, and 1 if it is kept itself."""
    entry, bit, one = index[np.uint64(bucket >> 5)], np.uint64(bucket & 31), np.uint64(1)
    rank = (entry >> np.uint64(32)) + simd.count_bits(entry & ((one << bit) - one))
    return rank, (entry >> bit) & one


@kernel
def _look_up_all(index: np.ndarray, buckets: np.ndarray, columns: np.ndarray) -> None:
    for at in range(len(buckets)):
        rank, kept = look_up(index, buckets[at])
        columns[at] = np.int64(rank) if kept else -1


@kernel
def encode_rows(
    text: NgramSource, index: np.ndarray, positions: np.ndarray, columns: Ragged, codes: np.ndarray
) -> None:
    """Fill `columns` and `codes` with each text's n-grams that are in the vocabulary.

    The buckets of a few rows are written first, so that their entries of the index are prefetched
    by the time that they are looked up.
    """
    (values, offsets), n_rows, one = columns, len(columns.offsets) - 1, np.uint64(1)
    for first in range(0, n_rows, _ROWS_AHEAD):
        start = end = np.uint64(offsets[first])
        for row in range(first, min(first + _ROWS_AHEAD, n_rows)):
            for at in range(emit(text, row)):
                values[end], codes[end] = text.buckets[at], text.families[at] << COUNT_BITS | 1
                simd.prefetch(index, text.buckets[at] >> 5)
                end += one
            offsets[row + 1] = end
        for row in range(first, min(first + _ROWS_AHEAD, n_rows)):
            end, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
            for at in range(start, stop):  # No branches here, so the cache misses overlap.
                rank, kept = look_up(index, values[at])
                values[end], codes[end] = rank, codes[at]
                end += kept
            offsets[row + 1] = _merge_repeats(values, codes, offsets[row], np.int64(end), positions)
            start = stop


@inlined
def _merge_repeats(
    columns: np.ndarray, codes: np.ndarray, start: int, stop: int, positions: np.ndarray
) -> int:
    """Merge a row's repeated columns into counts, and return the row's new end.

    `positions` is a hash table of where each column was written.
    """
    end, mask = start, np.uint64(len(positions) - 1)
    for at in range(np.uint64(start), np.uint64(stop)):
        column = columns[at]
        slot = np.uint64(column) & mask
        while positions[slot] >= start and columns[np.uint64(positions[slot])] != column:
            slot = (slot + np.uint64(1)) & mask
        if positions[slot] >= start:
            earlier = np.uint64(positions[slot])
            codes[earlier] += codes[earlier] & MAX_COUNT < MAX_COUNT
        else:
            positions[slot] = end
            columns[np.uint64(end)], codes[np.uint64(end)] = column, codes[at]
            end += 1
    return end
