"""Records of texts, and the steps that link them into groups of near-copies.

A near-copy joins the shortest text whose sketch agrees with its own. But texts can also be nearly
alike because they differ in just the word that decides the label, so links count only if labels
agree.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dcq.compiled.ragged import Ragged
from dcq.corpus.chunks import Chunk
from dcq.corpus.linking import RIFE, find_leaders
from dcq.support.columns import LABEL, TEXT
from dcq.text.sketches import N_MINHASHES, SHORT, sketch
from dcq.text.tokens import utf8_rows

# A record is a row of integers. A text's leader, sketch and length become those of its group.
_SKETCH, _OWN, _LEADER, _LABEL_AND_CHUNK, _LENGTH_AND_ROW = slice(0, 4), 4, 5, 6, 7
RECORD_BYTES = 64
# The record of a group has its number of distinct texts for a row, and may have this flag.
_HAS_FOLLOWERS = np.uint64(1 << 32)
_LARGE_GROUP, _MAX_DISSENTERS = 40, 2  # Where most texts have copies, it takes more to be large.
_MIN_AGREEMENT = 0.9
_LOW, _HIGH = np.uint64(0xFFFFFFFF), np.uint64(32)


class Links(NamedTuple):
    # Sorted. Of rows: the chunk's number in the high half, the row's in the low.
    sources: np.ndarray
    leaders: np.ndarray  # The exact hashes of the texts that they follow.

    @classmethod
    def of(cls, sources: np.ndarray, leaders: np.ndarray) -> Links:
        order = sources.argsort()
        return cls(sources[order], leaders[order])

    @classmethod
    def concatenate(cls, parts: list[Links]) -> Links:
        return cls.of(*map(np.concatenate, zip(*parts, strict=True)))


def records(chunk: Chunk, hashes: np.ndarray, number: int, one_in: int) -> np.ndarray:
    rows = np.flatnonzero(hashes % np.uint64(one_in) == 0)
    sketches, lengths = sketch(utf8_rows(chunk.table[TEXT].combine_chunks()), rows)
    labels = _label_hashes(chunk.table[LABEL].take(rows).combine_chunks())
    out = np.empty((len(rows), RECORD_BYTES // 8), np.uint64)
    out[:, _SKETCH] = sketches.view(np.uint64)
    out[:, _OWN] = out[:, _LEADER] = hashes[rows]
    out[:, _LENGTH_AND_ROW] = lengths.clip(max=0xFFFF) << np.uint64(48) | rows.view(np.uint64)
    out[:, _LABEL_AND_CHUNK] = labels << _HIGH | np.uint64(number)
    return out


def _label_hashes(labels: pa.Array) -> np.ndarray:
    nested = pa.types.is_nested(labels.type)
    coded = (labels.flatten() if nested else labels).dictionary_encode()
    hashes = utf8_rows(coded.dictionary.cast(pa.large_string())).hashes()[coded.indices.to_numpy()]
    return Ragged.from_lengths(hashes, np.diff(labels.offsets)).sums() if nested else hashes


def part_of_each(own: np.ndarray, lane: int, n_parts: int) -> np.ndarray:
    """Near-copies get the same part if this MinHash of theirs is equal."""
    return (np.arange(256) % n_parts).astype(np.uint8)[own.view(np.uint8)[:, lane]]


def linked(part: np.ndarray) -> np.ndarray:
    """The records, shortest text first, with each near-copy following its leader."""
    labels = part[:, _LABEL_AND_CHUNK] >> 56
    ranks = part[:, _LENGTH_AND_ROW] >> 48 << 48 | part[:, _LEADER] >> 24 << 8 | labels
    part, labels = part.take(order := ranks.argsort(), axis=0), labels[order]
    leaders = find_leaders(part[:, _SKETCH].copy().view(np.uint8), part[:, _LEADER].copy(), labels)
    led = part.take(leaders, axis=0)
    led[:, _OWN], led[:, _LABEL_AND_CHUNK] = part[:, _OWN], part[:, _LABEL_AND_CHUNK]
    led[:, _LENGTH_AND_ROW] ^= (led[:, _LENGTH_AND_ROW] ^ part[:, _LENGTH_AND_ROW]) << 16 >> 16
    return led


def grouped(part: np.ndarray) -> tuple[Links, np.ndarray]:
    """The rows that follow another text, and a record for each group and label."""
    part = linked(part)
    own, leaders, labels = part[:, _OWN], part[:, _LEADER], part[:, _LABEL_AND_CHUNK] >> _HIGH
    follows, is_new = own != leaders, ~pd.Index(own + labels).duplicated()
    places = part[:, _LABEL_AND_CHUNK] << _HIGH | part[:, _LENGTH_AND_ROW] & _LOW
    numbers, distinct = pd.factorize(leaders + labels)
    members = np.empty(len(distinct), np.int64)
    members[numbers] = np.arange(len(part))
    groups = part.take(members, axis=0)
    groups[:, _OWN] = groups[:, _LEADER]
    groups[:, _LENGTH_AND_ROW] &= ~_LOW
    groups[:, _LENGTH_AND_ROW] |= np.bincount(numbers, is_new).astype(np.uint64)
    groups[numbers[follows], _LENGTH_AND_ROW] |= _HAS_FOLLOWERS
    return Links.of(places[follows], leaders[follows]), groups


def trusted(groups: np.ndarray) -> Links:
    """From the first leaders to the last, for the groups whose labels agree."""
    own, leaders, sizes = groups[:, _OWN], groups[:, _LEADER], groups[:, _LENGTH_AND_ROW] & _LOW
    is_led = (own != leaders) | (groups[:, _LENGTH_AND_ROW] & _HAS_FOLLOWERS != 0)
    led = pd.Index(leaders).isin(leaders[is_led])
    labels = groups[led, _LABEL_AND_CHUNK] >> _HIGH
    by_label = pd.Series(sizes[led].astype(int)).groupby([leaders[led], labels], sort=False).sum()
    votes = by_label.groupby(level=0, sort=False).agg(["sum", "max"])
    usual = votes["sum"].clip(upper=_LARGE_GROUP).sum() / (len(votes) + (~led).sum() or 1)
    small, dissenters = votes["sum"] < _LARGE_GROUP * max(1, usual / 2), votes["sum"] - votes["max"]
    # Small groups are judged together: to keep just the unanimous would leave the noise behind.
    n_followers = (votes["sum"][small] - 1).sum()
    agree = dissenters[small].sum() <= (1 - _MIN_AGREEMENT) * n_followers
    is_trusted = np.where(small, agree, dissenters <= _MAX_DISSENTERS)
    if agree and n_followers > RIFE * sizes.sum():
        short = groups.view(np.uint8)[:, N_MINHASHES] & SHORT != 0  # No word of these was changed.
        is_trusted |= votes.index.isin(leaders[short])
    kept = pd.Index(leaders).isin(votes.index[is_trusted])
    return Links.of(own[kept], leaders[kept])


def share_of_followers(by_chunk: list[np.ndarray], max_rows: int) -> float:
    """Among all the records, or in one part of them if they are too many."""
    n_parts = 1 + sum(map(len, by_chunk)) // max_rows
    part = np.concatenate([own[part_of_each(own, 0, n_parts) == 0] for own in by_chunk])
    followers, groups = grouped(part)
    return pd.Index(followers.leaders).isin(trusted(groups).sources).sum() / max(1, len(part))


def followed(own: np.ndarray, followers: list[Links], last: Links, chunk: int) -> np.ndarray:
    """A chunk's exact hashes, with those of their leaders for near-copies."""
    if not len(last.sources):
        return own
    first, bounds = own.copy(), np.array([chunk, chunk + 1], np.uint64) << _HIGH
    for places, leaders in followers:
        mine = slice(*places.searchsorted(bounds))
        first[places[mine] & _LOW] = leaders[mine]
    at, order = np.empty(len(own), np.int64), first.argsort()  # A search in order is quicker.
    at[order] = last.sources.searchsorted(first[order]).clip(max=len(last.sources) - 1)
    return np.where(last.sources[at] == first, last.leaders[at], own)
