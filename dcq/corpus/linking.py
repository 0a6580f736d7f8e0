"""Linking each text to an earlier one with a similar sketch, by locality-sensitive hashing."""

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.hashing import extend
from dcq.text.sketches import N_MINHASHES, SHORT

_MIN_EQUAL, _MIN_EQUAL_IF_TRIMMED = 11, 2  # This many MinHashes must agree for a link.
# The bands are the rows and the columns of the MinHashes, laid out as a square.
_BANDS = np.vstack([square := np.arange(N_MINHASHES).reshape(-1, 4), square.T])
WIDESPREAD_FRACTION = 0.25  # Near-duplicates are widespread above this fraction of the rows.
_LOW, _HIGH = np.uint64(0xFFFFFFFF), np.uint64(32)


def find_leaders(sketches: np.ndarray, hashes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's leader, which is the first row of its group.

    Rows with equal `hashes` must be adjacent. Where near-duplicates are widespread, a text also
    follows one that has its label and all its words but one or two at one end. That finds the
    duplicates of short texts, which in other corpora are mostly alike by chance.
    """
    rows = np.arange(len(hashes), dtype=np.int32)
    leaders = np.maximum.accumulate(rows * (np.diff(hashes, prepend=hashes[:1]) != 0))
    table = np.empty(1 << (3 * len(rows) // 2).bit_length(), np.uint64)
    n_exact = (leaders != rows).sum()
    whole, *trimmed = sketches[:, N_MINHASHES:].view(np.uint32).T.copy()
    _link(sketches, whole, whole, N_MINHASHES, table, leaders)
    keys = np.empty_like(whole)
    for band in _BANDS:
        _hash_band(sketches, band, whole, keys)
        _link(sketches, keys, keys, _MIN_EQUAL, table, leaders)
    if (leaders != rows).sum() - n_exact > WIDESPREAD_FRACTION * (len(rows) - n_exact):
        salts = (labels * 0x9E3779B1).astype(np.uint32)
        for shortened in trimmed:
            _link(sketches, whole ^ salts, shortened ^ salts, _MIN_EQUAL_IF_TRIMMED, table, leaders)
    return leaders


@kernel
def _hash_band(sketches: np.ndarray, band: np.ndarray, whole: np.ndarray, keys: np.ndarray) -> None:
    for row, sketch in enumerate(sketches):
        packed = (
            sketch[band[0]] | sketch[band[1]] << 8 | sketch[band[2]] << 16 | sketch[band[3]] << 24
        )
        keys[row] = whole[row] if whole[row] & SHORT else extend(np.uint64(0), packed) >> _HIGH


@inlined
def _slot(table: np.ndarray, key: np.uint64) -> np.uint64:
    """Return the slot of the hash table that holds `key`, or else an empty one."""
    mask = np.uint64(len(table) - 1)
    at = key >> np.uint64(1) & mask
    while table[at] and table[at] >> _HIGH != key:
        at = at + np.uint64(1) & mask
    return at


@kernel
def _link(
    sketches: np.ndarray,
    offered: np.ndarray,
    sought: np.ndarray,
    min_equal: int,
    table: np.ndarray,
    leaders: np.ndarray,
) -> None:
    """Give each row with no leader that of the first row whose `offered` key is its `sought` key.

    The link is made only if at least `min_equal` MinHashes of the row and that leader agree.
    """
    n_rows, mask = len(leaders), np.uint64(len(table) - 1)
    for slot in range(len(table)):
        table[slot] = 0
    for row in range(n_rows):
        simd.prefetch(table, np.uint64(offered[min(row + 32, n_rows - 1)] >> 1) & mask)
        leaders[row] = leaders[leaders[row]]
        at = _slot(table, np.uint64(sought[row]))
        if leaders[row] == row and table[at]:
            leader, n_equal = leaders[np.int64(table[at] & _LOW) - 1], 0
            for lane in range(N_MINHASHES):
                n_equal += sketches[row, lane] == sketches[leader, lane]
            if n_equal >= min_equal:
                leaders[row] = leader
        key = np.uint64(offered[row])
        at = _slot(table, key)
        if not table[at]:
            table[at] = key << _HIGH | np.uint64(row + 1)
