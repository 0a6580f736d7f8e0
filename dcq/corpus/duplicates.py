"""Laying out the tasks that find the groups of duplicates in a corpus, out of core.

Exact duplicates and retweets always make a group. The modules `near_duplicates` and `cut_short` say
when other texts do. This search is quick, and its mistakes cost little. That of `verified_search`
is for when rows are to be dropped.
"""

from functools import partial
from operator import itemgetter

import numpy as np
from dask.delayed import Delayed

from dcq.corpus import cut_short, near_duplicates
from dcq.corpus.chunks import TextChunk
from dcq.running.regroup import Grouping, regroup
from dcq.running.run import FIRST, Run
from dcq.support.columns import TEXT
from dcq.text.ellipses import table_of
from dcq.text.sketches import exact_hashes
from dcq.text.tokens import utf8_rows

# A larger corpus is searched only if near-duplicates are common enough to show in a sample.
_ALWAYS_SEARCHED_ROWS, _SAMPLED_ONE_IN, _MIN_FRACTION_OF_SAMPLE = 200_000, 16, 0.005
# It is also searched if this fraction of its texts end in an ellipsis, which is twice as many as do
# by habit.
_MIN_FRACTION_CUT_SHORT = 0.1
_CHUNKS_PER_COUNT = 25
_ROWS_PER_PART, _MAX_PARTS = 300_000, 256
# A corpus in several parts is redistributed this many times, each time by another MinHash. Two
# near-duplicates meet in a pass if that MinHash of theirs is equal.
_N_PASSES = 3


class DuplicateSearch:
    """Finds the groups of duplicates in two steps.

    The caller computes the task `first_look` along with its other tasks that read the chunks, and
    passes the result to `group_hashes`.
    """

    def __init__(self, run: Run, chunks: list[Delayed]) -> None:
        self._run, self._chunks = run, chunks
        self._task = partial(run.task, "copies", priority=FIRST)
        self._hashes = run.persist([self._task(exact_groups, chunk) for chunk in chunks])
        numbered = enumerate(zip(chunks, self._hashes, strict=True))
        samples = [self._task(_sample, *pair, number=number) for number, pair in numbered]
        self.first_look = self._task(
            tuple, [self._task(_first_look, samples), self._n_groups(self._hashes)]
        )

    def group_hashes(self, first_look: tuple, n_rows: int) -> tuple[list[Delayed], int]:
        """Return a hash of each row's group, chunk by chunk, and the number of groups."""
        (fraction_of_sample, n_cuts), n_exact_groups = first_look
        if (
            n_rows > _ALWAYS_SEARCHED_ROWS
            and fraction_of_sample < _MIN_FRACTION_OF_SAMPLE
            and n_cuts < _MIN_FRACTION_CUT_SHORT * n_rows
        ):
            return self._hashes, n_exact_groups
        links = _find_links(self._run, self._records(), n_rows)
        follow = partial(self._task, near_duplicates.followed)
        hashes = [follow(exact, *links, chunk=number) for number, exact in enumerate(self._hashes)]
        hashes = self._run.persist(self._with_reposts(hashes))
        return hashes, self._run.compute(self._n_groups(hashes))[0]

    def _with_reposts(self, hashes: list[Delayed]) -> list[Delayed]:
        """Put each text that was cut short in the group of the whole text."""
        cuts = [self._task(cut_short.find_cuts, chunk) for chunk in self._chunks]
        table = self._task(table_of, cuts)
        search = partial(self._task, cut_short.whole_texts)
        found = [search(*pair, table) for pair in zip(self._chunks, hashes, strict=True)]
        whole = self._run.reduce("copies", cut_short.longest, found, priority=FIRST)
        join = partial(self._task, cut_short.regrouped)
        return [join(*pair, whole) for pair in zip(hashes, cuts, strict=True)]

    def _records(self) -> list[Delayed]:
        task = partial(self._task, near_duplicates.records, one_in=1)
        numbered = enumerate(zip(self._chunks, self._hashes, strict=True))
        return [task(*chunk_and_hashes, number=number) for number, chunk_and_hashes in numbered]

    def _n_groups(self, hashes: list[Delayed]) -> Delayed:
        n_bits = (len(hashes) // _CHUNKS_PER_COUNT).bit_length()
        count = partial(self._task, _count_distinct, hashes, n_bits=n_bits)
        return self._task(sum, [count(part=part) for part in range(1 << n_bits)])


def exact_groups(chunk: TextChunk) -> np.ndarray:
    """Hash each row, so that identical texts and their retweets get one hash."""
    return exact_hashes(utf8_rows(chunk.table[TEXT].combine_chunks()))


def _sample(chunk: TextChunk, hashes: np.ndarray, number: int) -> tuple[np.ndarray, int]:
    """Return the records of a sample of the texts, and how many of those end in an ellipsis."""
    rows = np.flatnonzero(hashes % np.uint64(_SAMPLED_ONE_IN) == 0)
    return near_duplicates.records(chunk, hashes, number, _SAMPLED_ONE_IN), cut_short.count_cuts(
        chunk, rows
    )


def _first_look(samples: list[tuple[np.ndarray, int]]) -> tuple[float, int]:
    """Estimate the fraction of near-duplicates, and the number of texts that were cut short."""
    records, n_cuts = zip(*samples, strict=True)
    fraction = near_duplicates.fraction_of_followers(list(records), _ROWS_PER_PART)
    return fraction, _SAMPLED_ONE_IN * sum(n_cuts)


def _count_distinct(by_chunk: list[np.ndarray], part: int, n_bits: int) -> int:
    """Count the distinct hashes whose lowest `n_bits` bits equal `part`."""
    mask = np.uint64((1 << n_bits) - 1)
    hashes = np.sort(
        np.concatenate([chunk[chunk & mask == part] if mask else chunk for chunk in by_chunk])
    )
    return int(np.count_nonzero(np.diff(hashes))) + (len(hashes) > 0)


def _find_links(run: Run, by_chunk: list[Delayed], n_rows: int) -> tuple[list[Delayed], Delayed]:
    """Lay out the search, and return the links that `near_duplicates.followed` takes.

    After the first pass, a whole group travels as one record.
    """
    task = partial(run.task, "copies", priority=FIRST)
    n_parts = min(_MAX_PARTS, -(-n_rows // _ROWS_PER_PART))

    def redistributed(parts: list[Delayed], minhash: int) -> list[Delayed]:
        ordered = [task(_by_part, part, minhash=minhash, n_parts=n_parts) for part in parts]
        into = Grouping(n_parts, _of_part, np.concatenate)
        return regroup(run, "copies", ordered, near_duplicates.RECORD_BYTES * n_rows, into)

    parts = redistributed(by_chunk, 0) if n_parts > 1 else [task(np.concatenate, by_chunk)]
    pairs = [task(near_duplicates.grouped, part) for part in parts]
    followers, groups = ([task(itemgetter(n), pair) for pair in pairs] for n in (0, 1))
    for minhash in range(1, _N_PASSES if n_parts > 1 else 1):
        groups = [task(near_duplicates.linked, part) for part in redistributed(groups, minhash)]
    last = [task(near_duplicates.trusted, part) for part in groups]
    return followers, task(near_duplicates.Links.concatenate, last)


def _by_part(records: np.ndarray, minhash: int, n_parts: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort the records by their parts, and return them with the start of each part."""
    parts = near_duplicates.part_of_each(records, minhash, n_parts)
    starts = np.append(0, np.bincount(parts, minlength=n_parts).cumsum())
    return records.take(parts.argsort(kind="stable"), axis=0), starts


def _of_part(ordered: tuple[np.ndarray, np.ndarray], target: int) -> np.ndarray:
    records, starts = ordered
    return records[starts[target] : starts[target + 1]]
