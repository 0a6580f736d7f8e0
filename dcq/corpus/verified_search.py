"""The search for duplicates whose results may be used to drop rows.

Training's search, in `duplicates`, trusts small sketches and lets the labels catch its mistakes.
This one proposes pairs by MinHash and locality-sensitive hashing (Broder, 1997), and verifies each
on the texts' wording. It needs neither Dask nor pandas, so `dcq dedupe` starts quickly. The texts
and their wording wait in temporary files.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import batched
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from dcq.compiled.hashing import hash_byte_rows
from dcq.compiled.ragged import Ragged
from dcq.corpus import joining
from dcq.corpus.joining import Groups
from dcq.corpus.resemblance import Texts
from dcq.support.arrow import pa
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError
from dcq.support.process import in_threads
from dcq.text import ellipses
from dcq.text.inputs import is_blank
from dcq.text.tokens import utf8_rows
from dcq.text.wording import Wording, wording_of

# With this many bands of four MinHashes, two texts become a candidate pair with a probability of
# 99% if the Jaccard similarity of their words is 0.7, and of 89% if it is 0.6.
_N_BANDS = 16
_BANDS_AT_A_TIME = 2  # Each takes 8 bytes for every distinct text.


class Fingerprints(NamedTuple):
    """What the search needs of a chunk of texts. The exact search needs only the first two."""

    hashes: np.ndarray
    is_blank: np.ndarray
    texts: Ragged | None = None
    wording: Wording | None = None

    @classmethod
    def of(cls, table: pa.Table, exact: bool) -> Fingerprints:
        column = table[TEXT].combine_chunks()
        texts, hashes = utf8_rows(column), np.empty(len(table), np.uint64)
        hash_byte_rows(*texts, hashes)
        return cls(hashes, is_blank(table), *(() if exact else (texts, wording_of(column))))


class _Spool:
    """An array that grows in a temporary file."""

    def __init__(self, stack: ExitStack, dtype: DTypeLike) -> None:
        self._file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._dtype, self._sizes = np.dtype(dtype), list[int]()
        self.size = 0

    def append(self, values: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(values, self._dtype).data)
        self._sizes.append(len(values))
        self.size += len(values)

    def whole(self) -> np.ndarray:
        """Map the file into memory, from which the system may drop its pages at any time."""
        self._file.flush()
        if not self.size:
            return np.empty(0, self._dtype)
        return np.asarray(np.memmap(self._file, self._dtype, "r+"))

    def parts(self) -> Iterator[np.ndarray]:
        """Read back the arrays that were appended, one at a time."""
        self._file.seek(0)
        for size in self._sizes:
            yield np.frombuffer(self._file.read(size * self._dtype.itemsize), self._dtype)


class VerifiedSearch:
    """Takes the fingerprints of a corpus chunk by chunk, and finds its groups of duplicates."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        spool = partial(_Spool, self._stack)
        self._hashes, self._is_blank = spool(np.uint64), spool(bool)
        self._bytes, self._byte_offsets = spool(np.uint8), spool(np.int64)
        self._units, self._unit_offsets = spool(np.int64), spool(np.int64)
        self._letters = spool(np.uint64)
        self._unit_offsets.append(np.zeros(1, np.int64))
        self._cuts: list[ellipses.Cuts] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add(self, chunk: Fingerprints) -> None:
        if self._hashes.size + len(chunk.hashes) > joining.MAX_ROWS:
            raise DCQError(
                f"cannot search more than {joining.MAX_ROWS:,} rows at once; split the corpus"
            )
        if chunk.texts is not None and chunk.wording is not None:
            cuts = ellipses.cuts_of(chunk.texts)
            self._cuts.append(cuts._replace(rows=cuts.rows + self._hashes.size))
            self._bytes.append(chunk.texts.values)
            self._byte_offsets.append(chunk.texts.offsets)
            self._unit_offsets.append(chunk.wording.units.offsets[1:] + self._units.size)
            self._units.append(chunk.wording.units.values)
            self._letters.append(chunk.wording.letters)
        self._hashes.append(chunk.hashes)
        self._is_blank.append(chunk.is_blank)

    def first_rows(self) -> np.ndarray:
        """Return for each row the position of the first row in its group."""
        firsts, blank = first_equal(self._hashes.whole()), self._is_blank.whole()
        firsts[blank] = np.flatnonzero(blank)
        if not self._letters.size:  # The search is exact, or there are no rows.
            return firsts
        distinct = np.flatnonzero((firsts == np.arange(len(firsts))) & ~blank)
        units = Ragged(self._units.whole(), self._unit_offsets.whole())
        texts = Texts.of(units, self._letters.whole(), distinct)
        groups = Groups.of(units)
        by_letters = joining.sorted_by(texts.letters[distinct], distinct)
        joining.join_copies(texts, by_letters, True, groups)
        for bands in batched(range(_N_BANDS), _BANDS_AT_A_TIME, strict=False):
            for entries in in_threads(partial(joining.sorted_by_band, units, distinct), bands):
                joining.join_copies(texts, entries, False, groups)
        self._join_cuts(texts, firsts, groups)
        return groups.firsts[firsts]

    def _join_cuts(self, texts: Texts, first_identical: np.ndarray, groups: Groups) -> None:
        """Put each text that was cut short in the group of the longest text that it begins."""
        rows = np.concatenate([cuts.rows for cuts in self._cuts])
        if not len(rows):
            return
        table, start, found = ellipses.table_of(self._cuts), 0, []
        for values, offsets in zip(self._bytes.parts(), self._byte_offsets.parts(), strict=True):
            chunk = Ragged(values, offsets.copy())  # The kernel is compiled for writable offsets.
            wholes, hashes = ellipses.openings(chunk, table)
            found.append((hashes, chunk.lengths[wholes], wholes + start))
            start += chunk.n_rows
        hashes, lengths, wholes = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((wholes, -lengths, hashes))
        sought = np.concatenate([cuts.hashes[:, 0] for cuts in self._cuts])
        begins = np.isin(sought, hashes)
        wholes = wholes[order[hashes[order].searchsorted(sought[begins])]]
        joining.join_cuts(
            texts, first_identical[rows[begins]], first_identical[wholes], rows, groups
        )


def first_equal(keys: np.ndarray) -> np.ndarray:
    """Return for each of some well-mixed 64-bit hashes the position of the first that equals it."""
    firsts = np.empty(len(keys), np.int64)
    joining.find_first_equal(keys, np.zeros(2 << len(keys).bit_length(), np.uint32), firsts)
    return firsts
