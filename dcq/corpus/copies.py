"""Finding the groups of copies in a corpus, out of core.

Exact copies and retweets always make a group. A near-copy joins the shortest text whose sketch
agrees with its own, found by locality-sensitive hashing. But texts can also be nearly alike because
they differ in just the word that decides the label, so near-copies count only if labels agree.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from dcq.compiled import kernel, simd
from dcq.compiled.hashing import extend
from dcq.compiled.ragged import Ragged
from dcq.corpus.chunks import Chunk
from dcq.running.regroup import Grouping, regroup
from dcq.running.run import FIRST, Run
from dcq.support.columns import LABEL, TEXT
from dcq.text.sketches import SKETCH_BYTES, sketch
from dcq.text.tokens import utf8_rows

# A record is a row of integers. A text's leader, sketch and length become those of its group.
_SKETCH, _OWN, _LEADER, _LABEL_AND_CHUNK = slice(0, 2), 2, 3, 4
_LENGTH = _ROW = 5  # In its highest 16 bits, and in its low half.
_WIDTH = 6
_MIN_EQUAL_BYTES = 11
_BAND_BYTES = 4
# The rows and the columns of the sketch, laid out as a square.
_BANDS = np.vstack([square := np.arange(SKETCH_BYTES).reshape(-1, _BAND_BYTES), square.T])
_ROWS_PER_PART = 2_000_000
_N_ROUNDS = 3  # Of a corpus in several parts. Near-copies meet in a round if one MinHash is equal.
_LARGE_GROUP, _MAX_DISSENTERS = 40, 2
_MIN_AGREEMENT = 0.9
_LOW, _HIGH = np.uint64(0xFFFFFFFF), np.uint64(32)


class Groups(NamedTuple):
    """Of some rows: how many groups they make, and those that follow another text."""

    n_groups: int
    places: np.ndarray  # Sorted: the chunk's number in the high half, the row's in the low.
    leaders: np.ndarray


def records(chunk: Chunk, number: int) -> np.ndarray:
    exact, lengths, near = sketch(utf8_rows(chunk.table[TEXT].combine_chunks()))
    out = np.empty((len(exact), _WIDTH), np.uint64)
    out[:, _SKETCH], out[:, _OWN], out[:, _LEADER] = near.view(np.uint64), exact, exact
    out[:, _LENGTH] = lengths.clip(max=0xFFFF) << np.uint64(48) | np.arange(
        len(exact), dtype=np.uint64
    )
    out[:, _LABEL_AND_CHUNK] = _label_hashes(
        chunk.table[LABEL].combine_chunks()
    ) << _HIGH | np.uint64(number)
    return out


def _label_hashes(labels: pa.Array) -> np.ndarray:
    nested = pa.types.is_nested(labels.type)
    coded = (labels.flatten() if nested else labels).dictionary_encode()
    hashes = utf8_rows(coded.dictionary.cast(pa.large_string())).hashes()[coded.indices.to_numpy()]
    return Ragged.from_lengths(hashes, np.diff(labels.offsets)).sums() if nested else hashes


def find_groups(run: Run, by_chunk: list[Delayed], n_rows: int) -> list[Delayed]:
    """A `Groups` for each part of the corpus, from the `records` of each chunk."""
    n_parts, n_bytes = -(-n_rows // _ROWS_PER_PART), 8 * _WIDTH * n_rows
    if n_parts == 1:
        return [run.task("copies", _groups_of_all, by_chunk, priority=FIRST)]
    parts = by_chunk
    for lane in range(_N_ROUNDS):
        into = Grouping(n_parts, partial(_of_part, lane=lane, n_parts=n_parts), np.concatenate)
        parts = [
            run.task("copies", _linked, part, priority=FIRST)
            for part in regroup(run, "copies", parts, n_bytes, into)
        ]
    return [run.task("copies", _groups, part, priority=FIRST) for part in parts]


def group_hashes(own: np.ndarray, groups: list[Groups], chunk: int) -> np.ndarray:
    """For each row of a chunk, a hash that its group shares. `own` are the rows' exact hashes."""
    hashes, bounds = own.copy(), np.array([chunk, chunk + 1], np.uint64) << _HIGH
    for _, places, leaders in groups:
        mine = slice(*places.searchsorted(bounds))
        hashes[places[mine] & _LOW] = leaders[mine]
    return hashes


def own_hashes(part: np.ndarray) -> np.ndarray:
    return part[:, _OWN].copy()


def _of_part(part: np.ndarray, target: int, lane: int, n_parts: int) -> np.ndarray:
    return part[(np.arange(256) % n_parts == target)[part.view(np.uint8)[:, lane]]]


def _groups_of_all(by_chunk: list[np.ndarray]) -> Groups:
    return _groups(_linked(np.concatenate(by_chunk)))


def _linked(part: np.ndarray) -> np.ndarray:
    """The records, shortest text first, with each near-copy following its leader."""
    ranks = part[:, _LENGTH] >> np.uint64(48) << np.uint64(48) | part[:, _LEADER] >> np.uint64(16)
    part = part.take(ranks.argsort(), axis=0)
    leaders = np.arange(len(part), dtype=np.int32)
    table, keys = (
        np.empty(1 << (3 * len(part) // 2).bit_length(), np.uint64),
        np.empty(len(part), np.uint32),
    )
    _link(part[:, _SKETCH].copy().view(np.uint8), part[:, _LEADER].copy(), table, keys, leaders)
    followers = np.flatnonzero(leaders != np.arange(len(part)))
    led = part[leaders[followers]]
    led[:, _LENGTH] = led[:, _LENGTH] & ~_LOW | part[followers, _ROW] & _LOW
    for column in (_SKETCH, _LEADER, _LENGTH):
        part[followers, column] = led[:, column]
    return part


@kernel
def _link(
    sketches: np.ndarray,
    hashes: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
    leaders: np.ndarray,
) -> None:
    n_rows, mask = len(leaders), np.uint64(len(table) - 1)
    for row in range(1, n_rows):
        if hashes[row] == hashes[row - 1]:
            leaders[row] = leaders[row - 1]
    for band in _BANDS:
        for slot in range(len(table)):
            table[slot] = 0
        for row in range(n_rows):
            own = sketches[row]
            packed = own[band[0]] | own[band[1]] << 8 | own[band[2]] << 16 | own[band[3]] << 24
            keys[row] = extend(np.uint64(0), packed) >> _HIGH
        for row in range(n_rows):
            simd.prefetch(table, keys[min(row + 16, n_rows - 1)] & mask)
            at = np.uint64(keys[row]) & mask
            while table[at] and table[at] >> _HIGH != keys[row]:
                at = (at + np.uint64(1)) & mask
            if not table[at]:
                table[at] = np.uint64(keys[row]) << _HIGH | np.uint64(row + 1)
            elif leaders[row] == row:
                leader, n_equal = leaders[np.int64(table[at] & _LOW) - 1], 0
                for lane in range(SKETCH_BYTES):
                    n_equal += sketches[row, lane] == sketches[leader, lane]
                if n_equal >= _MIN_EQUAL_BYTES:
                    leaders[row] = leader
            leaders[row] = leaders[leaders[row]]


def _groups(part: np.ndarray) -> Groups:
    """Keep the links of the groups whose labels agree."""
    own, leaders = part[:, _OWN], part[:, _LEADER]
    led = pd.Series(leaders, copy=False).isin(leaders[own != leaders]).to_numpy()
    rows = pd.DataFrame(
        {"leader": leaders[led], "own": own[led], "label": part[led, _LABEL_AND_CHUNK] >> _HIGH}
    )
    votes = (
        rows.drop_duplicates()
        .groupby(["leader", "label"])
        .size()
        .groupby("leader")
        .agg(["sum", "max"])
    )
    small, dissenters = votes["sum"] < _LARGE_GROUP, votes["sum"] - votes["max"]
    # Small groups are judged together: to keep just the unanimous would leave the noise behind.
    agree = dissenters[small].sum() <= (1 - _MIN_AGREEMENT) * (votes["sum"][small] - 1).sum()
    kept = votes.index[np.where(small, agree, dissenters <= _MAX_DISSENTERS)]
    followers = part[
        np.flatnonzero(led)[rows["leader"].isin(kept) & (rows["own"] != rows["leader"])]
    ]
    places = (followers[:, _LABEL_AND_CHUNK] & _LOW) << _HIGH | followers[:, _ROW] & _LOW
    n_groups = 1 + np.count_nonzero(np.diff(np.sort(own))) - len(pd.unique(followers[:, _OWN]))
    order = places.argsort()
    return Groups(int(n_groups) if len(own) else 0, places[order], followers[order, _LEADER])
