"""Finding the texts that end in an ellipsis, and the longer texts that begin as they do."""

from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel
from dcq.compiled.hashing import extend, finish, hash_bytes
from dcq.compiled.ragged import Ragged
from dcq.text.ascii import BLANK
from dcq.text.sketches import after_retweet_marks

# These lengths are in bytes. Many texts open alike by chance, so an opening shorter than the second
# must also be half of the whole text.
_SHORTEST_OPENING, _TELLING_OPENING = 16, 40
_MAX_CUTS_OF_A_TEXT = 8
_ELLIPSIS, _DOTS, _LINK = tuple("…".encode()), tuple(b"..."), tuple(b"htt")


class Cuts(NamedTuple):
    """The texts of a chunk that end in an ellipsis."""

    rows: np.ndarray
    # Each row has two: of all that precedes the ellipsis, and of its first bytes.
    hashes: np.ndarray


def cuts_of(texts: Ragged) -> Cuts:
    """Find the rows of UTF-8 that end in an ellipsis."""
    hashes = np.zeros((texts.n_rows, 2), np.uint64)
    texts.values.flags.writeable = False  # Always, so that the kernel is compiled once.
    _hash_cuts(texts, hashes)
    return Cuts(rows := np.flatnonzero(hashes[:, 0]), hashes[rows])


def table_of(cuts: list[Cuts]) -> np.ndarray:
    """Build a hash table that holds the hashes of all the cuts."""
    hashes = np.concatenate([chunk.hashes.ravel() for chunk in cuts])
    table = np.zeros(2 << len(hashes).bit_length(), np.uint64)
    _insert(hashes, table)
    return table


def openings(texts: Ragged, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that begin with a cut in `table`, and for each the hash of that cut."""
    found = np.zeros((texts.n_rows, _MAX_CUTS_OF_A_TEXT), np.uint64)
    _find_openings(texts, table, found)
    rows, places = np.nonzero(found)
    return rows, found[rows, places]


@inlined
def _has(data: np.ndarray, at: int, three: tuple[int, ...]) -> bool:
    return data[at] == three[0] and data[at + 1] == three[1] and data[at + 2] == three[2]


@inlined
def _before_spaces(data: np.ndarray, start: int, stop: int) -> int:
    while stop > start and data[stop - 1] <= BLANK:
        stop -= 1
    return stop


@inlined
def _cut_at(data: np.ndarray, start: int, stop: int) -> int:
    """Return where a text was cut, or else `stop`. A link may follow the ellipsis."""
    last_word = end = _before_spaces(data, start, stop)
    while last_word > start and data[last_word - 1] > BLANK:
        last_word -= 1
    if end - last_word > 3 and _has(data, last_word, _LINK):
        before_link = _before_spaces(data, start, last_word)
        end = end if _ends_in_ellipsis(data, start, end) else before_link
    return _before_spaces(data, start, end - 3) if _ends_in_ellipsis(data, start, end) else stop


@inlined
def _ends_in_ellipsis(data: np.ndarray, start: int, end: int) -> bool:
    return end - start > 3 and (_has(data, end - 3, _ELLIPSIS) or _has(data, end - 3, _DOTS))


@inlined
def _slot(table: np.ndarray, key: np.uint64) -> np.uint64:
    """Return the slot of the hash table that holds `key`, or else an empty one."""
    mask = np.uint64(len(table) - 1)
    at = key & mask
    while table[at] and table[at] != key:
        at = at + np.uint64(1) & mask
    return at


@kernel
def _insert(keys: np.ndarray, table: np.ndarray) -> None:
    for key in keys:
        table[_slot(table, key)] = key


@kernel
def _hash_cuts(texts: Ragged, hashes: np.ndarray) -> None:
    data = texts.values
    for row in range(len(hashes)):
        stop = texts.offsets[row + 1]
        start = after_retweet_marks(data, texts.offsets[row], stop)
        cut, state = _cut_at(data, start, stop), np.uint64(0)
        if start + _SHORTEST_OPENING <= cut < stop:
            for at in range(start, cut):
                state = extend(state, data[at])
            hashes[row, 0] = finish(state)
            hashes[row, 1] = hash_bytes(data, start, start + _SHORTEST_OPENING)


@kernel
def _find_openings(texts: Ragged, table: np.ndarray, found: np.ndarray) -> None:
    data = texts.values
    for row in range(len(found)):
        stop = texts.offsets[row + 1]
        start = after_retweet_marks(data, texts.offsets[row], stop)
        if stop - start < _SHORTEST_OPENING:
            continue
        if not table[_slot(table, hash_bytes(data, start, start + _SHORTEST_OPENING))]:
            continue
        cut, state, n_found = _cut_at(data, start, stop), np.uint64(0), 0
        shortest = min(_TELLING_OPENING, (cut - start) // 2)
        for at in range(start, cut - (cut < stop)):  # A text that was cut does not begin itself.
            state = extend(state, data[at])
            if at + 1 - start >= shortest and table[_slot(table, finish(state))]:
                found[row, n_found % _MAX_CUTS_OF_A_TEXT] = finish(state)
                n_found += 1
