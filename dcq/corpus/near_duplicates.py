"""Records of texts, and the steps that link them into groups of near-duplicates.

A near-duplicate follows the shortest text whose sketch agrees with its own, which is called its
leader. But texts can also be nearly alike because they differ in just the word that decides the
label, so links count only if labels agree.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dcq.compiled.ragged import Ragged
from dcq.corpus.chunks import TextChunk
from dcq.corpus.linking import WIDESPREAD_FRACTION, find_leaders
from dcq.support.columns import LABEL, TEXT
from dcq.text.sketches import N_MINHASHES, SHORT, sketch
from dcq.text.tokens import utf8_rows

# A record is a row of integers. A text's leader, sketch and length become those of its group.
_SKETCH, _EXACT_HASH, _LEADER, _LABEL_AND_CHUNK, _LENGTH_AND_ROW = slice(0, 4), 4, 5, 6, 7
RECORD_BYTES = 64
# The record of a group holds its number of distinct texts in place of a row number, and may have
# this flag.
_HAS_FOLLOWERS = np.uint64(1 << 32)
# Where most texts have duplicates, a group needs more texts to count as large.
_LARGE_GROUP, _MAX_DISSENTERS = 40, 2
_MIN_AGREEMENT = 0.9
_LOW, _HIGH = np.uint64(0xFFFFFFFF), np.uint64(32)


class Links(NamedTuple):
    """Says which text each of some rows or texts follows."""

    # These are sorted. Each is an exact hash, or else a row's place: the chunk's number in the high
    # half, and the row's in the low.
    sources: np.ndarray
    leaders: np.ndarray  # The exact hashes of the texts that they follow.

    @classmethod
    def of(cls, sources: np.ndarray, leaders: np.ndarray) -> Links:
        order = sources.argsort()
        return cls(sources[order], leaders[order])

    @classmethod
    def concatenate(cls, parts: list[Links]) -> Links:
        return cls.of(*map(np.concatenate, zip(*parts, strict=True)))


def records(chunk: TextChunk, hashes: np.ndarray, number: int, one_in: int) -> np.ndarray:
    """Return the records of about one in `one_in` of the rows of chunk `number`."""
    rows = np.flatnonzero(hashes % np.uint64(one_in) == 0)
    sketches, lengths = sketch(utf8_rows(chunk.table[TEXT].combine_chunks()), rows)
    labels = _label_hashes(chunk.table[LABEL].take(rows).combine_chunks())
    out = np.empty((len(rows), RECORD_BYTES // 8), np.uint64)
    out[:, _SKETCH] = sketches.view(np.uint64)
    out[:, _EXACT_HASH] = out[:, _LEADER] = hashes[rows]
    out[:, _LENGTH_AND_ROW] = lengths.clip(max=0xFFFF) << np.uint64(48) | rows.view(np.uint64)
    out[:, _LABEL_AND_CHUNK] = labels << _HIGH | np.uint64(number)
    return out


def _label_hashes(labels: pa.Array) -> np.ndarray:
    nested = pa.types.is_nested(labels.type)
    coded = (labels.flatten() if nested else labels).dictionary_encode()
    hashes = utf8_rows(coded.dictionary.cast(pa.large_string())).hashes()[coded.indices.to_numpy()]
    return Ragged.from_lengths(hashes, np.diff(labels.offsets)).sums() if nested else hashes


def part_of_each(text_records: np.ndarray, minhash: int, n_parts: int) -> np.ndarray:
    """Assign each record to a part. Those in which this MinHash is equal get the same part."""
    return (np.arange(256) % n_parts).astype(np.uint8)[text_records.view(np.uint8)[:, minhash]]


def linked(part: np.ndarray) -> np.ndarray:
    """Return the records, shortest text first, with each near-duplicate following its leader."""
    labels = part[:, _LABEL_AND_CHUNK] >> 56
    ranks = part[:, _LENGTH_AND_ROW] >> 48 << 48 | part[:, _LEADER] >> 24 << 8 | labels
    part, labels = part.take(order := ranks.argsort(), axis=0), labels[order]
    leaders = find_leaders(part[:, _SKETCH].copy().view(np.uint8), part[:, _LEADER].copy(), labels)
    led = part.take(leaders, axis=0)
    led[:, _EXACT_HASH], led[:, _LABEL_AND_CHUNK] = part[:, _EXACT_HASH], part[:, _LABEL_AND_CHUNK]
    led[:, _LENGTH_AND_ROW] ^= (led[:, _LENGTH_AND_ROW] ^ part[:, _LENGTH_AND_ROW]) << 16 >> 16
    return led


def grouped(part: np.ndarray) -> tuple[Links, np.ndarray]:
    """Return links for the rows that follow another text, and a record per group and label."""
    part = linked(part)
    hashes, leaders, labels = (
        part[:, _EXACT_HASH],
        part[:, _LEADER],
        part[:, _LABEL_AND_CHUNK] >> _HIGH,
    )
    follows, is_new = hashes != leaders, ~pd.Index(hashes + labels).duplicated()
    places = part[:, _LABEL_AND_CHUNK] << _HIGH | part[:, _LENGTH_AND_ROW] & _LOW
    numbers, distinct = pd.factorize(leaders + labels)
    members = np.empty(len(distinct), np.int64)
    members[numbers] = np.arange(len(part))
    groups = part.take(members, axis=0)
    groups[:, _EXACT_HASH] = groups[:, _LEADER]
    groups[:, _LENGTH_AND_ROW] &= ~_LOW
    groups[:, _LENGTH_AND_ROW] |= np.bincount(numbers, is_new).astype(np.uint64)
    groups[numbers[follows], _LENGTH_AND_ROW] |= _HAS_FOLLOWERS
    return Links.of(places[follows], leaders[follows]), groups


def trusted(groups: np.ndarray) -> Links:
    """Link each group's first leader to its final one, if the labels in the group agree."""
    hashes, leaders, sizes = (
        groups[:, _EXACT_HASH],
        groups[:, _LEADER],
        groups[:, _LENGTH_AND_ROW] & _LOW,
    )
    is_led = (hashes != leaders) | (groups[:, _LENGTH_AND_ROW] & _HAS_FOLLOWERS != 0)
    led = pd.Index(leaders).isin(leaders[is_led])
    labels = groups[led, _LABEL_AND_CHUNK] >> _HIGH
    by_label = pd.Series(sizes[led].astype(int)).groupby([leaders[led], labels], sort=False).sum()
    votes = by_label.groupby(level=0, sort=False).agg(["sum", "max"])
    usual = votes["sum"].clip(upper=_LARGE_GROUP).sum() / (len(votes) + (~led).sum() or 1)
    small, dissenters = votes["sum"] < _LARGE_GROUP * max(1, usual / 2), votes["sum"] - votes["max"]
    # Small groups are judged together. Keeping only the unanimous ones would leave the noisy labels
    # ungrouped.
    n_followers = (votes["sum"][small] - 1).sum()
    agree = dissenters[small].sum() <= (1 - _MIN_AGREEMENT) * n_followers
    is_trusted = np.where(small, agree, dissenters <= _MAX_DISSENTERS)
    if agree and n_followers > WIDESPREAD_FRACTION * sizes.sum():
        short = groups.view(np.uint8)[:, N_MINHASHES] & SHORT != 0  # No word of these was changed.
        is_trusted |= votes.index.isin(leaders[short])
    kept = pd.Index(leaders).isin(votes.index[is_trusted])
    return Links.of(hashes[kept], leaders[kept])


def fraction_of_followers(by_chunk: list[np.ndarray], max_rows: int) -> float:
    """Return the fraction of the records that are trusted near-duplicates of another text.

    If there are more than `max_rows` records, it is estimated from one part of them.
    """
    n_parts = 1 + sum(map(len, by_chunk)) // max_rows
    part = np.concatenate([chunk[part_of_each(chunk, 0, n_parts) == 0] for chunk in by_chunk])
    followers, groups = grouped(part)
    return pd.Index(followers.leaders).isin(trusted(groups).sources).sum() / max(1, len(part))


def followed(hashes: np.ndarray, followers: list[Links], last: Links, chunk: int) -> np.ndarray:
    """Return a chunk's exact hashes, with each near-duplicate's replaced by that of its leader."""
    if not len(last.sources):
        return hashes
    first, bounds = hashes.copy(), np.array([chunk, chunk + 1], np.uint64) << _HIGH
    for places, leaders in followers:
        mine = slice(*places.searchsorted(bounds))
        first[places[mine] & _LOW] = leaders[mine]
    at, order = np.empty(len(hashes), np.int64), first.argsort()  # A search in order is quicker.
    at[order] = last.sources.searchsorted(first[order]).clip(max=len(last.sources) - 1)
    return np.where(last.sources[at] == first, last.leaders[at], hashes)
