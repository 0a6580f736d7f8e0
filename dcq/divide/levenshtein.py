"""Levenshtein distances by Myers' bit-parallel algorithm, in Hyyrö's formulation.

One side's sequences (the patterns) sit in the lanes of a vector, each in the narrowest of 8, 16, 32
or 64 bits that holds it, or in several 64-bit words. The other side's (the texts) stream past.
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.ragged import Ragged
from dcq.support.arrow import pa, pc
from dcq.support.errors import DCQError
from dcq.support.process import free_memory
from dcq.text.batch import Tags
from dcq.text.tokens import utf8_rows

_LANE_TYPES = (np.uint8, np.uint16, np.uint32, np.uint64)
_FEW_TEXTS = 64
_SURE_TO_FIT = 1 << 24  # For a matrix of so many bytes, free memory is not checked.
_LONG = 256  # From this mean length on, putting a matrix back in order costs next to nothing.
_TILE_CELLS = 1 << 18  # Distances per step, so that they are reordered while still in the cache.

type Sequences = Iterable[Iterable[Hashable]] | pa.Array | pa.ChunkedArray


def levenshtein_matrix(a: Sequences, b: Sequences | None = None) -> np.ndarray:
    """Compute the edit distance from each sequence in `a` to each in `b`.

    An insertion, a deletion and a substitution each cost 1.

    Parameters
    ----------
    a : collection of sequences
        Strings, lists of tags or other hashable items, or what `PosTagger.transform` returns.
    b : collection of sequences, default=None
        The same kinds as `a`. If None, the sequences of `a` are compared with each other.

    Returns
    -------
    ndarray of shape (len(a), len(b))
        The distances, in the smallest unsigned type that holds the longest sequence's length.

    Raises
    ------
    DCQError
        If the matrix would not fit in the free memory, or an input is not a collection of
        sequences.

    References
    ----------
    This is Myers' bit-parallel algorithm, in Hyyrö's formulation.

    Examples
    --------
    >>> levenshtein_matrix(["kitten", "sitting"]).tolist()
    [[0, 3], [3, 0]]
    >>> levenshtein_matrix([["DET", "NOUN"]], [["DET", "ADJ", "NOUN"], []]).tolist()
    [[1, 2]]
    """
    first = _encode(a)
    second = first if b is None else _encode(b)
    longest = max(side.ids.lengths.max(initial=0) for side in (first, second))
    check_matrix_fits(first.ids.n_rows, second.ids.n_rows, longest, "pass a block at a time")
    if b is None:
        return distances(first.ids)
    if second.ids.n_rows <= _FEW_TEXTS < first.ids.n_rows:  # Too few to fill the lanes.
        return distances(second.in_alphabet(first.names), first.ids).T
    return distances(first.in_alphabet(second.names), second.ids)


def check_matrix_fits(n_rows: int, n_columns: int, longest: int, advice: str) -> None:
    needed = n_rows * n_columns * np.min_scalar_type(longest).itemsize
    if needed > _SURE_TO_FIT and needed > (free := free_memory()):
        raise DCQError(
            f"a matrix of {n_rows:,} by {n_columns:,} distances needs {needed / 1e9:,.1f} GB, and "
            f"{free / 1e9:,.1f} GB are free; {advice}"
        )


def _encode(sequences: Sequences) -> Tags:
    if isinstance(sequences, str):
        raise DCQError("expected a collection of sequences, not a single string")
    if isinstance(sequences, pa.ChunkedArray):
        sequences = sequences.combine_chunks()
    if isinstance(sequences, pa.ListArray | pa.LargeListArray) and not sequences.null_count:
        return _encode_arrow(sequences)
    rows: list = sequences.to_pylist() if isinstance(sequences, pa.Array) else list(sequences)
    if rows and isinstance(rows[0], str):
        with suppress(pa.ArrowException, UnicodeError):
            strings = pa.array(rows, pa.large_string())
            if not strings.null_count and (ids := utf8_rows(strings)).values.max(initial=0) < 128:
                return Tags(ids, list(map(chr, range(128))))
    try:
        return Tags.from_lists(rows)
    except TypeError as error:
        raise DCQError(f"each sequence must be a string or a list of tags: {error}") from None


def _encode_arrow(lists: pa.ListArray | pa.LargeListArray) -> Tags:
    items = lists.flatten()
    is_coded = pa.types.is_dictionary(items.type)
    if is_coded and (items.null_count or len(items.dictionary.unique()) < len(items.dictionary)):
        items, is_coded = items.dictionary_decode(), False
    coded = items if is_coded else pc.dictionary_encode(items, null_encoding="encode")
    ids = Ragged.from_lengths(coded.indices.to_numpy(), np.diff(lists.offsets))
    return Tags(ids, coded.dictionary.to_pylist())


def distances(texts: Ragged, patterns: Ragged | None = None) -> np.ndarray:
    """Compute the matrix for sequences of small non-negative integers.

    It has a row per text and a column per pattern. For speed, pass the larger set as `patterns`.
    """
    if patterns is not None or len(texts.values) <= _LONG * texts.n_rows:
        return _in_tiles(texts, patterns)
    order = texts.lengths.argsort()  # Lanes that go together then have about the same length.
    ranks = order.argsort()
    return _in_tiles(texts.take(order), None)[np.ix_(ranks, ranks)]


def _in_tiles(texts: Ragged, patterns: Ragged | None) -> np.ndarray:
    symmetric = patterns is None
    patterns = texts if patterns is None else patterns
    greatest = int(patterns.values.max(initial=0))
    narrow = patterns.values.itemsize == 1
    symbols = patterns.values.view(np.uint8) if narrow else patterns.values.astype(np.int32)
    symbols.flags.writeable = False  # Always, so that kernels are compiled once.
    texts, numbers = _renumbered(texts, greatest)
    patterns = Ragged(symbols, patterns.offsets)
    longest = max(side.lengths.max(initial=0) for side in (texts, patterns))
    out = np.empty((texts.n_rows, patterns.n_rows), np.min_scalar_type(longest))
    width = 1024 if texts.n_rows > _FEW_TEXTS else 16384
    if symmetric:  # Tiles on the diagonal are computed whole, so keep them a small part.
        width = min(width, max(16 if longest > _LONG else 64, texts.n_rows // 128 * 8))
    for left in range(0, patterns.n_rows, width):
        tile = patterns.slice(left, left + width)
        groups, slots = _pack(tile, numbers)
        height = max(64, _TILE_CELLS // width)
        n_slots = groups[-1].first_slot + groups[-1].n_slots
        # An odd number of cache lines per row keeps a column from mapping to one cache set.
        gains = np.empty((min(height, texts.n_rows), -(-n_slots // 64) * 64 | 64), out.dtype)
        for top in range(left if symmetric else 0, texts.n_rows, height):
            offsets = texts.offsets[top : top + height + 1]
            for group in groups:
                masks, first_slot = group.masks, group.first_slot
                if masks.shape[2] == 1:
                    _scan_one_word(masks, texts.values, offsets, gains, first_slot)
                else:
                    state = simd.zeros((masks.shape[2], 2, masks.shape[3]), masks.dtype)
                    _scan_many_words(group, texts.values, offsets, gains, state)
            _place(gains, slots, offsets, out, top, left)
            if symmetric:
                _mirror(out, top, top + len(offsets) - 1, left, left + len(slots))
    return out


def _renumbered(texts: Ragged, greatest: int) -> tuple[Ragged, np.ndarray]:
    """Number the texts' symbols from 1. Return the texts, and the new number of each old symbol.

    The numbers cover at least the symbols up to `greatest`. Symbols that no text has all get 0,
    which keeps the patterns' masks small.
    """
    present = np.bincount(texts.values, minlength=greatest + 1) > 0
    numbers = np.cumsum(present, dtype=np.uint32) * present
    return Ragged(numbers[texts.values], texts.offsets), numbers


class _Group(NamedTuple):
    """Patterns of one lane width.

    `masks[block, symbol, word, lane]` has a bit set wherever that lane's pattern holds the symbol.
    One extra symbol marks every position of the pattern.
    """

    masks: np.ndarray
    first_slot: int
    n_slots: int
    lengths: tuple[int, int]  # Of the first and the last pattern. Long ones are sorted by length.


def _pack(patterns: Ragged, numbers: np.ndarray) -> tuple[list[_Group], np.ndarray]:
    """Return the groups, and the slot among all their lanes that each pattern was given."""
    groups, slots, first_slot = [], np.empty(patterns.n_rows, np.uint32), 0
    lengths = patterns.lengths
    for members, lane_type, n_words in _by_width(lengths):
        lanes = simd.VECTOR_BYTES // np.dtype(lane_type).itemsize
        shape = (-(-len(members) // lanes), int(numbers.max()) + 2, n_words, lanes)
        masks = simd.zeros(shape, lane_type)
        _set_bits(patterns, numbers, members, masks, slots, first_slot)
        ends = lengths[members[0]], lengths[members[-1]]
        groups.append(_Group(masks, first_slot, len(masks) * lanes, ends))
        first_slot += len(masks) * lanes
    return groups, slots


def _by_width(lengths: np.ndarray) -> Iterator[tuple[np.ndarray, type, int]]:
    """Yield the patterns that fit each type of lane, that type, and how many words each takes."""
    capped = lengths.clip(max=65).astype(np.int8)
    for lane_type, (low, high) in zip(_LANE_TYPES, pairwise([-1, 8, 16, 32, 64]), strict=True):
        members = np.flatnonzero((low < capped) & (capped <= high))
        if len(members):
            yield members, lane_type, 1
    long = np.flatnonzero(capped > 64)
    long = long[np.argsort(lengths[long])]
    for start in range(0, len(long), 8):
        members = long[start : start + 8]
        yield members, np.uint64, -(-lengths[members[-1]] // 64)


@kernel
def _set_bits(
    patterns: Ragged,
    numbers: np.ndarray,
    members: np.ndarray,
    masks: np.ndarray,
    slots: np.ndarray,
    first_slot: int,
) -> None:
    every_symbol, block, lane = masks.shape[1] - 1, 0, 0
    for member in range(len(members)):
        slots[members[member]] = first_slot + member
        start, stop = patterns.offsets[members[member]], patterns.offsets[members[member] + 1]
        for word in range((stop - start + 63) >> 6):
            by_symbol, bit, first = masks[block, :, word, lane], np.uint64(1), start + 64 * word
            for at in range(np.uint64(first), np.uint64(min(stop, first + 64))):
                by_symbol[numbers[np.uint64(patterns.values[at])]] |= bit
                bit += bit
            by_symbol[every_symbol] = bit - np.uint64(1)
        lane += 1
        if lane == masks.shape[3]:
            block, lane = block + 1, 0


class _Bits(Protocol):
    """A lane of bits for each pattern, in a `simd.Vector`. It exists only inside kernels."""

    def __and__(self, other: _Bits, /) -> _Bits: ...
    def __or__(self, other: _Bits, /) -> _Bits: ...
    def __xor__(self, other: _Bits, /) -> _Bits: ...
    def __add__(self, other: _Bits, /) -> _Bits: ...
    def __invert__(self) -> _Bits: ...


@inlined
def _advance(
    matches: _Bits, up: _Bits, down: _Bits, fall_in: _Bits, no_rise_in: _Bits
) -> tuple[_Bits, _Bits, _Bits, _Bits]:
    """Advance by one text symbol.

    `up` and `down` flag where the table's column goes up or down by one. The other two carry the
    horizontal differences from one word of a pattern to the next.
    """
    seeds = matches & up
    others = up ^ seeds
    total = seeds + up + fall_in
    fall, level = total ^ others, matches | down  # The sum's carries are the falls, shifted.
    no_rise = (total | up | matches) & ~down
    fall_out, no_rise_out = simd.top_bit(seeds | (others & ~total)), simd.top_bit(no_rise)
    no_rise = (no_rise + no_rise) | no_rise_in
    return fall | (no_rise & ~level), level & ~no_rise, fall_out, no_rise_out


@inlined
def _gain(up: _Bits, down: _Bits, used: _Bits) -> _Bits:
    """Return each distance minus the text's length: the sum of the last column's differences."""
    return simd.popcount(up & used) - simd.popcount(down & used)


@kernel
def _scan_one_word(
    masks: np.ndarray, symbols: np.ndarray, offsets: np.ndarray, gains: np.ndarray, first_slot: int
) -> None:
    """Write each distance minus the text's length, modulo the range of `gains`."""
    n_blocks, n_symbols, _, lanes = masks.shape
    zero, size, used = simd.fill(masks, 0), n_symbols * lanes, (n_symbols - 1) * lanes
    for text in range(len(offsets) - 1):
        start, stop = np.uint64(offsets[text]), np.uint64(offsets[text + 1])
        slot = text * gains.shape[1] + first_slot
        # A step waits for the one before, so two blocks go together to keep the processor busy.
        for a in range(0, n_blocks, 2):
            b, up_a, down_a, up_b, down_b = min(a + 1, n_blocks - 1), ~zero, zero, ~zero, zero
            for at in range(start, stop):
                matches = simd.load(masks, a * size + symbols[at] * lanes)
                up_a, down_a, _, _ = _advance(matches, up_a, down_a, zero, zero)
                matches = simd.load(masks, b * size + symbols[at] * lanes)
                up_b, down_b, _, _ = _advance(matches, up_b, down_b, zero, zero)
            gain = _gain(up_a, down_a, simd.load(masks, a * size + used))
            simd.store(gains, slot + a * lanes, gain)
            gain = _gain(up_b, down_b, simd.load(masks, b * size + used))
            simd.store(gains, slot + b * lanes, gain)


@kernel
def _scan_many_words(
    group: _Group, symbols: np.ndarray, offsets: np.ndarray, gains: np.ndarray, state: np.ndarray
) -> None:
    """Do as `_scan_one_word`, for a single block of patterns longer than 64 symbols."""
    masks, first_slot, _, lengths = group
    _, n_symbols, n_words, lanes = masks.shape
    zero = simd.fill(masks, 0)
    for text in range(len(offsets) - 1):
        for word in range(n_words):
            simd.store(state, 2 * word * lanes, ~zero)
            simd.store(state, (2 * word + 1) * lanes, zero)
        # No distance passes the longer length, so the best path keeps to a band (Ukkonen).
        sequence, (shortest, longest) = symbols[offsets[text] : offsets[text + 1]], lengths
        behind = (max(shortest, len(sequence)) + len(sequence) - shortest) // 2 + 1
        ahead = (max(longest, len(sequence)) - len(sequence) + longest) // 2 + 1
        for at in range(len(sequence)):
            fall, no_rise, first = zero, zero, sequence[at] * n_words
            for word in range(max(0, at - behind) >> 6, min(n_words, (at + ahead >> 6) + 1)):
                up, down, fall, no_rise = _advance(
                    simd.load(masks, (first + word) * lanes),
                    simd.load(state, 2 * word * lanes),
                    simd.load(state, (2 * word + 1) * lanes),
                    fall,
                    no_rise,
                )
                simd.store(state, 2 * word * lanes, up)
                simd.store(state, (2 * word + 1) * lanes, down)
        gain = zero
        for word in range(n_words):
            used = simd.load(masks, ((n_symbols - 1) * n_words + word) * lanes)
            up, down = simd.load(state, 2 * word * lanes), simd.load(state, (2 * word + 1) * lanes)
            gain = gain + _gain(up, down, used)
        simd.store(gains, text * gains.shape[1] + first_slot, gain)


@kernel
def _place(
    gains: np.ndarray, slots: np.ndarray, offsets: np.ndarray, out: np.ndarray, top: int, left: int
) -> None:
    """Turn gains into distances, in the caller's order of patterns."""
    for text in range(len(offsets) - 1):
        length = offsets[text + 1] - offsets[text]
        source, target = gains[text], out[top + text, left:]
        for pattern in range(len(slots)):
            target[pattern] = source[slots[pattern]] + length


@kernel
def _mirror(out: np.ndarray, top: int, bottom: int, left: int, right: int) -> None:
    """Copy a tile across the diagonal, in squares of 16 bytes a side where they fit."""
    n, side = len(out), 16
    square_rows = (bottom - top) // side * side if out.itemsize == 1 else 0
    square_columns = (right - left) // side * side
    for column in range(left, left + square_columns, side):
        for row in range(top, top + square_rows, side):
            simd.transpose_16_by_16(out, row * n + column, column * n + row, n)
    for column in range(left, right):
        for row in range(top + square_rows * (column < left + square_columns), bottom):
            out[column, row] = out[row, column]
