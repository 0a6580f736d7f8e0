"""Joining the candidate pairs that prove to be copies into groups, without forming chains."""

from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.hashing import extend, finish
from dcq.compiled.ragged import Ragged
from dcq.corpus.resemblance import (
    MAX_EDITED,
    MIN_BITS_TO_REPLACE,
    Texts,
    are_copies,
    is_word,
    words_and_bits,
)
from dcq.text.wording import KIND_BITS

MAX_ROWS = (1 << 32) - 2  # An entry has a key in its high half, and a row in its low half.
_LOW, _HIGH = np.uint64(0xFFFFFFFF), np.uint64(32)
# A row is compared with this many earlier rows of its key, so that the time stays linear when
# thousands of texts fill in one template.
_WINDOW = 8
# Two copies of one text may differ by twice as much as either differs from that text.
_NO_LEEWAY, _LEEWAY_IN_A_GROUP = np.int64(1), np.int64(2)
_NO_ROW = -1


class Groups(NamedTuple):
    """Groups of rows, as linked lists that start at their first rows."""

    firsts: np.ndarray
    nexts: np.ndarray
    signatures: np.ndarray  # Each of a text's words sets one of 64 bits.

    @classmethod
    def of(cls, units: Ragged) -> Groups:
        """Put each row in a group by itself."""
        _sign(units, signatures := np.empty(units.n_rows, np.uint64))
        return cls(np.arange(units.n_rows), np.full(units.n_rows, _NO_ROW), signatures)


def sorted_by(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Turn 64-bit keys into sorted entries, in place."""
    keys <<= _HIGH
    keys |= rows.view(np.uint64)
    keys.sort()
    return keys


def sorted_by_band(units: Ragged, rows: np.ndarray, band: int) -> np.ndarray:
    """Return entries whose keys are made of four MinHashes of each row's words."""
    _hash_band(units, rows, band, keys := np.empty(len(rows), np.uint64))
    return sorted_by(keys, rows)


@kernel
def find_first_equal(keys: np.ndarray, table: np.ndarray, firsts: np.ndarray) -> None:
    mask = np.uint64(len(table) - 1)
    for row, key in enumerate(keys):
        simd.prefetch(table, keys[min(row + 16, len(keys) - 1)] & mask)
        slot = key & mask
        while table[slot] and keys[table[slot] - 1] != key:
            slot = slot + np.uint64(1) & mask
        if not table[slot]:
            table[slot] = row + 1
        firsts[row] = table[slot] - 1


@kernel
def _sign(units: Ragged, signatures: np.ndarray) -> None:
    for row in range(len(signatures)):
        signature = 0
        for unit in units.values[units.offsets[row] : units.offsets[row + 1]]:
            signature |= is_word(unit) << (unit >> KIND_BITS & 63)
        signatures[row] = signature


@kernel
def _hash_band(units: Ragged, rows: np.ndarray, band: int, keys: np.ndarray) -> None:
    a, b = _factor(4 * band), _factor(4 * band + 1)
    c, d = _factor(4 * band + 2), _factor(4 * band + 3)
    for number, row in enumerate(rows):
        least_a = least_b = least_c = least_d = np.uint64(0xFFFFFFFFFFFFFFFF)
        for unit in units.values[units.offsets[row] : units.offsets[row + 1]]:
            word, extra = np.uint64(unit >> KIND_BITS), np.uint64(-np.int64(not is_word(unit)))
            least_a, least_b = min(least_a, word * a | extra), min(least_b, word * b | extra)
            least_c, least_d = min(least_c, word * c | extra), min(least_d, word * d | extra)
        keys[number] = finish(extend(extend(extend(least_a, least_b), least_c), least_d))


@inlined
def _factor(seed: int) -> np.uint64:
    return finish(extend(np.uint64(0), seed)) | np.uint64(1)


@inlined
def _may_be_copies(groups: Groups, row: int, other: int) -> bool:
    """Rule out most pairs by their signatures, which is far quicker than reading their words."""
    mine, theirs = groups.signatures[row], groups.signatures[other]
    most = max(simd.count_bits(mine), simd.count_bits(theirs))
    return most - simd.count_bits(mine & theirs) <= MAX_EDITED * most + 1


@inlined
def _merge(groups: Groups, first: int, later: int) -> None:
    """Move the group that starts at `later` into the one that starts at `first`."""
    last = row = later
    while row != _NO_ROW:
        groups.firsts[row], last, row = first, row, groups.nexts[row]
    groups.nexts[last], groups.nexts[first] = groups.nexts[first], later


@inlined
def _all_resemble(texts: Texts, groups: Groups, start: int, other: int) -> bool:
    """Say whether all rows of the group that starts at `start` resemble the row `other`.

    A row that does not is moved to the front, so that a large group is not searched for it again.
    """
    previous = row = start
    while row != _NO_ROW and are_copies(texts, row, other, _LEEWAY_IN_A_GROUP):
        previous, row = row, groups.nexts[row]
    if row != _NO_ROW and previous != start:
        groups.nexts[previous] = groups.nexts[row]
        groups.nexts[row], groups.nexts[start] = groups.nexts[start], row
    return row == _NO_ROW


@kernel
def join_copies(texts: Texts, entries: np.ndarray, has_equal_letters: bool, groups: Groups) -> None:
    """Join the groups of rows that have equal keys and are copies.

    `has_equal_letters` says that the keys are hashes of letters, so that the words may differ.
    Two groups are joined only if all rows of the later one resemble the first row of the earlier.
    """
    for at in range(1, len(entries)):
        simd.prefetch(groups.signatures, entries[min(at + 16, len(entries) - 1)] & _LOW)
        row = np.int64(entries[at] & _LOW)
        for before in range(at - 1, max(at - _WINDOW, 0) - 1, -1):
            if (entries[before] ^ entries[at]) >> _HIGH:
                break
            other = np.int64(entries[before] & _LOW)
            if not (has_equal_letters or _may_be_copies(groups, row, other)):
                continue
            first = min(groups.firsts[row], groups.firsts[other])
            later = max(groups.firsts[row], groups.firsts[other])
            is_link = first != later and are_copies(texts, row, other, _NO_LEEWAY)
            if is_link and _all_resemble(texts, groups, later, first):
                _merge(groups, first, later)


def join_cuts(
    texts: Texts, cuts: np.ndarray, wholes: np.ndarray, all_cuts: np.ndarray, groups: Groups
) -> None:
    """Join the group of each of `cuts` to that of its whole text, if it holds only `all_cuts`.

    So no two whole texts are joined because they open alike.
    """
    has_whole = np.ones(len(groups.firsts), bool)
    has_whole[all_cuts] = False
    has_whole[groups.firsts[has_whole]] = True
    _join_cuts(texts, cuts, wholes, has_whole, groups)


@kernel
def _join_cuts(
    texts: Texts, cuts: np.ndarray, wholes: np.ndarray, has_whole: np.ndarray, groups: Groups
) -> None:
    for number, cut in enumerate(cuts):
        mine, theirs = groups.firsts[cut], groups.firsts[wholes[number]]
        is_free = mine != theirs and not has_whole[mine]
        if is_free and words_and_bits(texts, cut)[1] >= MIN_BITS_TO_REPLACE:
            _merge(groups, min(mine, theirs), max(mine, theirs))
            has_whole[min(mine, theirs)] = True
