"""Finding the reposts that were cut short: texts that end in an ellipsis, and begin another text.

Such a text joins the group of the longest one that it begins, so whole texts are never merged.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dcq.compiled import inlined, kernel
from dcq.compiled.hashing import extend, finish, hash_bytes
from dcq.compiled.ragged import Ragged
from dcq.corpus.chunks import TextChunk
from dcq.support.columns import TEXT
from dcq.text.ascii import BLANK
from dcq.text.sketches import after_retweet_marks
from dcq.text.tokens import utf8_rows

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


def find_cuts(chunk: TextChunk) -> Cuts:
    return _cuts_of(_texts(chunk))


def count_cuts(chunk: TextChunk, rows: np.ndarray) -> int:
    return len(_cuts_of(_texts(chunk).take(rows)).rows)


def _cuts_of(texts: Ragged) -> Cuts:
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


def whole_texts(chunk: TextChunk, groups: np.ndarray, table: np.ndarray) -> pd.DataFrame:
    """For each cut that begins a text of the chunk, find the longest such text.

    The result has the cut's hash, and that text's length and group.
    """
    texts = _texts(chunk)
    found = np.zeros((texts.n_rows, _MAX_CUTS_OF_A_TEXT), np.uint64)
    _find_openings(texts, table, found)
    rows, places = np.nonzero(found)
    columns = {"cut": found[rows, places], "length": texts.lengths[rows], "group": groups[rows]}
    return longest([pd.DataFrame(columns)])


def longest(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).sort_values(["length", "group"]).drop_duplicates("cut", keep="last")


def regrouped(groups: np.ndarray, cuts: Cuts, whole: pd.DataFrame) -> np.ndarray:
    """Return the rows' groups, with each cut moved to the group of its whole text."""
    places, groups = pd.Index(whole["cut"]).get_indexer(cuts.hashes[:, 0]), groups.copy()
    groups[cuts.rows[places >= 0]] = whole["group"].to_numpy()[places[places >= 0]]
    return groups


def _texts(chunk: TextChunk) -> Ragged:
    return utf8_rows(chunk.table[TEXT].combine_chunks())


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
