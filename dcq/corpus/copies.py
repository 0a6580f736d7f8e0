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

from dcq.compiled.ragged import Ragged
from dcq.corpus.chunks import Chunk
from dcq.corpus.linking import RIFE, find_leaders
from dcq.running.regroup import Grouping, regroup
from dcq.running.run import FIRST, Run
from dcq.support.columns import LABEL, TEXT
from dcq.text.sketches import N_MINHASHES, SHORT, exact_hashes, sketch
from dcq.text.tokens import utf8_rows

# A record is a row of integers. A text's leader, sketch and length become those of its group.
_SKETCH, _OWN, _LEADER, _LABEL_AND_CHUNK = slice(0, 4), 4, 5, 6
_LENGTH = _ROW = 7  # In its highest 16 bits, and in its low half.
_WIDTH = 8
# A larger corpus is searched only if near-copies are common enough in it to show in a sample.
_ALWAYS_SEARCHED_ROWS, _SAMPLED_ONE_IN, _MIN_SHARE_OF_SAMPLE = 200_000, 16, 0.005
_CHUNKS_PER_COUNT = 50
_ROWS_PER_PART = 1_200_000
_N_ROUNDS = 3  # Of a corpus in several parts. Near-copies meet in a round if one MinHash is equal.
_LARGE_GROUP, _MAX_DISSENTERS = 40, 2  # Where most texts have copies, it takes more to be large.
_MIN_AGREEMENT = 0.9
_LOW, _HIGH = np.uint64(0xFFFFFFFF), np.uint64(32)


class Followers(NamedTuple):
    """Rows that are near-copies of another text."""

    places: np.ndarray  # Sorted: the chunk's number in the high half, the row's in the low.
    leaders: np.ndarray  # The exact hashes of those texts.


class Copies:
    """Lays out the search. `first_look` is to be computed with what else reads the chunks."""

    def __init__(self, run: Run, chunks: list[Delayed]) -> None:
        self._run, self._chunks, self._task = (
            run,
            chunks,
            partial(run.task, "copies", priority=FIRST),
        )
        self._hashes = run.persist([self._task(_exact, chunk) for chunk in chunks])
        sampled = self._task(_followers_in_all, self._records(_SAMPLED_ONE_IN))
        self.first_look = self._task(
            _pair, self._task(_count_followers, sampled), self._n_groups(self._hashes)
        )

    def group_hashes(self, first_look: tuple[int, int], n_rows: int) -> tuple[list[Delayed], int]:
        """For each chunk, a hash per row that its group shares; and the number of groups."""
        n_sampled, n_exact_groups = first_look
        if (
            n_rows > _ALWAYS_SEARCHED_ROWS
            and n_sampled * _SAMPLED_ONE_IN < _MIN_SHARE_OF_SAMPLE * n_rows
        ):
            return self._hashes, n_exact_groups
        parts = _find_followers(self._run, self._records(1), n_rows)
        hashes = self._run.persist(
            [self._task(_followed, own, parts, chunk=n) for n, own in enumerate(self._hashes)]
        )
        return hashes, self._run.compute(self._n_groups(hashes))[0]

    def _records(self, one_in: int) -> list[Delayed]:
        numbered = enumerate(zip(self._chunks, self._hashes, strict=True))
        return [
            self._task(_records, *own, number=number, one_in=one_in) for number, own in numbered
        ]

    def _n_groups(self, hashes: list[Delayed]) -> Delayed:
        n_parts = -(-len(hashes) // _CHUNKS_PER_COUNT)
        return self._task(
            sum,
            [self._task(_count_distinct, hashes, part=n, n_parts=n_parts) for n in range(n_parts)],
        )


def _pair(first: int, second: int) -> tuple[int, int]:
    return first, second


def _exact(chunk: Chunk) -> np.ndarray:
    return exact_hashes(utf8_rows(chunk.table[TEXT].combine_chunks()))


def _count_followers(followers: Followers) -> int:
    return len(followers.places)


def _count_distinct(by_chunk: list[np.ndarray], part: int, n_parts: int) -> int:
    own = (
        by_chunk
        if n_parts == 1
        else [hashes[hashes % np.uint64(n_parts) == part] for hashes in by_chunk]
    )
    hashes = np.sort(np.concatenate(own))
    return int(np.count_nonzero(np.diff(hashes))) + (len(hashes) > 0)


def _records(chunk: Chunk, hashes: np.ndarray, number: int, one_in: int) -> np.ndarray:
    rows = np.flatnonzero(hashes % np.uint64(one_in) == 0)
    sketches, lengths = sketch(utf8_rows(chunk.table[TEXT].combine_chunks()), rows)
    labels = _label_hashes(chunk.table[LABEL].take(rows).combine_chunks())
    out = np.empty((len(rows), _WIDTH), np.uint64)
    out[:, _SKETCH], out[:, _OWN], out[:, _LEADER] = (
        sketches.view(np.uint64),
        hashes[rows],
        hashes[rows],
    )
    out[:, _LENGTH] = lengths.clip(max=0xFFFF) << np.uint64(48) | rows.view(np.uint64)
    out[:, _LABEL_AND_CHUNK] = labels << _HIGH | np.uint64(number)
    return out


def _label_hashes(labels: pa.Array) -> np.ndarray:
    nested = pa.types.is_nested(labels.type)
    coded = (labels.flatten() if nested else labels).dictionary_encode()
    hashes = utf8_rows(coded.dictionary.cast(pa.large_string())).hashes()[coded.indices.to_numpy()]
    return Ragged.from_lengths(hashes, np.diff(labels.offsets)).sums() if nested else hashes


def _find_followers(run: Run, by_chunk: list[Delayed], n_rows: int) -> list[Delayed]:
    """For each part of the corpus, from the records of each chunk."""
    n_parts, n_bytes = -(-n_rows // _ROWS_PER_PART), 8 * _WIDTH * n_rows
    task, parts = partial(run.task, "copies", priority=FIRST), by_chunk
    if n_parts <= 1:
        return [task(_followers_in_all, by_chunk)]
    for lane in range(_N_ROUNDS):
        into = Grouping(n_parts, partial(_of_part, lane=lane, n_parts=n_parts), np.concatenate)
        parts = [task(_linked, part) for part in regroup(run, "copies", parts, n_bytes, into)]
    return [task(_followers, part) for part in parts]


def _followed(own: np.ndarray, parts: list[Followers], chunk: int) -> np.ndarray:
    hashes, bounds = own.copy(), np.array([chunk, chunk + 1], np.uint64) << _HIGH
    for places, leaders in parts:
        mine = slice(*places.searchsorted(bounds))
        hashes[places[mine] & _LOW] = leaders[mine]
    return hashes


def _of_part(part: np.ndarray, target: int, lane: int, n_parts: int) -> np.ndarray:
    return part[(np.arange(256) % n_parts == target)[part.view(np.uint8)[:, lane]]]


def _followers_in_all(by_chunk: list[np.ndarray]) -> Followers:
    return _followers(_linked(np.concatenate(by_chunk)))


def _linked(part: np.ndarray) -> np.ndarray:
    """The records, shortest text first, with each near-copy following its leader."""
    labels = part[:, _LABEL_AND_CHUNK] >> 56
    ranks = part[:, _LENGTH] >> 48 << 48 | part[:, _LEADER] >> 24 << 8 | labels
    part, labels = part.take(order := ranks.argsort(), axis=0), labels[order]
    leaders = find_leaders(part[:, _SKETCH].copy().view(np.uint8), part[:, _LEADER].copy(), labels)
    followers = np.flatnonzero(leaders != np.arange(len(part)))
    led = part[leaders[followers]]
    led[:, _LENGTH] = led[:, _LENGTH] & ~_LOW | part[followers, _ROW] & _LOW
    for column in (_SKETCH, _LEADER, _LENGTH):
        part[followers, column] = led[:, column]
    return part


def _followers(part: np.ndarray) -> Followers:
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
    usual = votes["sum"].clip(upper=_LARGE_GROUP).sum() / (len(votes) + (~led).sum() or 1)
    small, dissenters = votes["sum"] < _LARGE_GROUP * max(1, usual / 2), votes["sum"] - votes["max"]
    # Small groups are judged together: to keep just the unanimous would leave the noise behind.
    agree = dissenters[small].sum() <= (1 - _MIN_AGREEMENT) * (votes["sum"][small] - 1).sum()
    trusted = np.where(small, agree, dissenters <= _MAX_DISSENTERS)
    if agree and (votes["sum"][small] - 1).sum() > RIFE * len(part):
        short = part.view(np.uint8)[:, N_MINHASHES] & SHORT != 0  # No word of these was changed.
        trusted |= votes.index.isin(leaders[short])
    kept = votes.index[trusted]
    followers = part[
        np.flatnonzero(led)[rows["leader"].isin(kept) & (rows["own"] != rows["leader"])]
    ]
    places = (followers[:, _LABEL_AND_CHUNK] & _LOW) << _HIGH | followers[:, _ROW] & _LOW
    order = places.argsort()
    return Followers(places[order], followers[order, _LEADER])
