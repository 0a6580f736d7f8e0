"""Laying out the tasks that find the groups of copies in a corpus, out of core.

Exact copies and retweets always make a group, and `near_copies` and `cut_short` say when others do.
"""

from functools import partial
from operator import itemgetter

import numpy as np
from dask.delayed import Delayed

from dcq.corpus import cut_short, near_copies
from dcq.corpus.chunks import Chunk
from dcq.running.regroup import Grouping, regroup
from dcq.running.run import FIRST, Run
from dcq.support.columns import TEXT
from dcq.text.sketches import exact_hashes
from dcq.text.tokens import utf8_rows

# A larger corpus is searched only if near-copies are common enough in it to show in a sample.
_ALWAYS_SEARCHED_ROWS, _SAMPLED_ONE_IN, _MIN_SHARE_OF_SAMPLE = 200_000, 16, 0.005
_MIN_SHARE_CUT_SHORT = 0.1  # Or if so many texts end in an ellipsis, twice as many as do by habit.
_CHUNKS_PER_COUNT = 25
_ROWS_PER_PART, _MAX_PARTS = 300_000, 256
_N_ROUNDS = 3  # Of a corpus in several parts. Near-copies meet in a round if one MinHash is equal.


class Copies:
    """`first_look` is to be computed with what else reads the chunks."""

    def __init__(self, run: Run, chunks: list[Delayed]) -> None:
        self._run, self._chunks = run, chunks
        self._task = partial(run.task, "copies", priority=FIRST)
        self._hashes = run.persist([self._task(_exact, chunk) for chunk in chunks])
        numbered = enumerate(zip(chunks, self._hashes, strict=True))
        samples = [self._task(_sample, *pair, number=number) for number, pair in numbered]
        self.first_look = self._task(
            tuple, [self._task(_first_look, samples), self._n_groups(self._hashes)]
        )

    def group_hashes(self, first_look: tuple, n_rows: int) -> tuple[list[Delayed], int]:
        """For each chunk, a hash per row that its group shares; and the number of groups."""
        (share_of_sample, n_cuts), n_exact_groups = first_look
        if (
            n_rows > _ALWAYS_SEARCHED_ROWS
            and share_of_sample < _MIN_SHARE_OF_SAMPLE
            and n_cuts < _MIN_SHARE_CUT_SHORT * n_rows
        ):
            return self._hashes, n_exact_groups
        links = _find_links(self._run, self._records(), n_rows)
        follow = partial(self._task, near_copies.followed)
        hashes = [follow(own, *links, chunk=n) for n, own in enumerate(self._hashes)]
        hashes = self._run.persist(self._with_reposts(hashes))
        return hashes, self._run.compute(self._n_groups(hashes))[0]

    def _with_reposts(self, hashes: list[Delayed]) -> list[Delayed]:
        cuts = [self._task(cut_short.find_cuts, chunk) for chunk in self._chunks]
        table = self._task(cut_short.table_of, cuts)
        search = partial(self._task, cut_short.whole_texts)
        found = [search(*pair, table) for pair in zip(self._chunks, hashes, strict=True)]
        whole = self._run.reduce("copies", cut_short.longest, found, priority=FIRST)
        join = partial(self._task, cut_short.regrouped)
        return [join(*pair, whole) for pair in zip(hashes, cuts, strict=True)]

    def _records(self) -> list[Delayed]:
        task = partial(self._task, near_copies.records, one_in=1)
        numbered = enumerate(zip(self._chunks, self._hashes, strict=True))
        return [task(*own, number=number) for number, own in numbered]

    def _n_groups(self, hashes: list[Delayed]) -> Delayed:
        n_bits = (len(hashes) // _CHUNKS_PER_COUNT).bit_length()
        count = partial(self._task, _count_distinct, hashes, n_bits=n_bits)
        return self._task(sum, [count(part=part) for part in range(1 << n_bits)])


def _exact(chunk: Chunk) -> np.ndarray:
    return exact_hashes(utf8_rows(chunk.table[TEXT].combine_chunks()))


def _sample(chunk: Chunk, hashes: np.ndarray, number: int) -> tuple[np.ndarray, int]:
    """The records of a sample of the texts, and how many of those end in an ellipsis."""
    rows = np.flatnonzero(hashes % np.uint64(_SAMPLED_ONE_IN) == 0)
    return near_copies.records(chunk, hashes, number, _SAMPLED_ONE_IN), cut_short.count_cuts(
        chunk, rows
    )


def _first_look(samples: list[tuple[np.ndarray, int]]) -> tuple[float, int]:
    records, n_cuts = zip(*samples, strict=True)
    share = near_copies.share_of_followers(list(records), _ROWS_PER_PART)
    return share, _SAMPLED_ONE_IN * sum(n_cuts)


def _count_distinct(by_chunk: list[np.ndarray], part: int, n_bits: int) -> int:
    mask = np.uint64((1 << n_bits) - 1)
    hashes = np.sort(np.concatenate([own[own & mask == part] if mask else own for own in by_chunk]))
    return int(np.count_nonzero(np.diff(hashes))) + (len(hashes) > 0)


def _find_links(run: Run, by_chunk: list[Delayed], n_rows: int) -> tuple[list[Delayed], Delayed]:
    """What `near_copies.followed` takes. After the first round, a group travels as one record."""
    task = partial(run.task, "copies", priority=FIRST)
    n_parts = min(_MAX_PARTS, -(-n_rows // _ROWS_PER_PART))

    def dealt(parts: list[Delayed], lane: int) -> list[Delayed]:
        ordered = [task(_by_part, part, lane=lane, n_parts=n_parts) for part in parts]
        into = Grouping(n_parts, _of_part, np.concatenate)
        return regroup(run, "copies", ordered, near_copies.RECORD_BYTES * n_rows, into)

    parts = dealt(by_chunk, 0) if n_parts > 1 else [task(np.concatenate, by_chunk)]
    pairs = [task(near_copies.grouped, part) for part in parts]
    followers, groups = ([task(itemgetter(n), pair) for pair in pairs] for n in (0, 1))
    for lane in range(1, _N_ROUNDS if n_parts > 1 else 1):
        groups = [task(near_copies.linked, part) for part in dealt(groups, lane)]
    last = [task(near_copies.trusted, part) for part in groups]
    return followers, task(near_copies.Links.concatenate, last)


def _by_part(records: np.ndarray, lane: int, n_parts: int) -> tuple[np.ndarray, np.ndarray]:
    """The records in the order of their parts, and where each of those starts."""
    parts = near_copies.part_of_each(records, lane, n_parts)
    starts = np.append(0, np.bincount(parts, minlength=n_parts).cumsum())
    return records.take(parts.argsort(kind="stable"), axis=0), starts


def _of_part(ordered: tuple[np.ndarray, np.ndarray], target: int) -> np.ndarray:
    records, starts = ordered
    return records[starts[target] : starts[target + 1]]
