"""An n-gram scorer's weights, pruned and quantised for a small file.

Each weight is rounded to a step that causes the same mean squared error in the scores, so a common
feature's steps are fine and a rare one's are coarse. A weight is dropped if it is too small to be
worth its bits.
"""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.conquer.linear.model import LinearScorer, NgramScorer
from dcq.conquer.linear.ngrams import Ngrams
from dcq.conquer.linear.vocabulary import Vocabulary

# A feature's scale is stored as its logarithm, with this many steps to a doubling.
_SCALE_STEPS = 4
# A weight is kept if its square exceeds the first of these, and a column if the excess of its
# weights adds up to more than the second. Both are in squared steps.
_MIN_SQUARE, _COLUMN_COST = 0.8, 1.0
_MAX_STREAM_BYTES = 1 << 30


class _Entries(NamedTuple):
    """A sparse table, in order of column and then of output or node."""

    columns: np.ndarray
    places: np.ndarray
    sizes: np.ndarray  # Each weight, times its column's importance.


class SparseWeights(NamedTuple):
    """A sparse table of weights, in order of column and then of output or node."""

    columns: np.ndarray
    places: np.ndarray
    values: np.ndarray


class CommonFields(TypedDict):
    """The fields that every scorer on n-grams takes unchanged from its packed form."""

    vocabulary: Vocabulary
    document_frequency: np.ndarray
    names: dict[int, str]


@dataclass(frozen=True, kw_only=True)
class PackedScorer(ABC):
    """A compressed scorer on n-grams, as a file holds it. A stream is deflated integers."""

    ngrams: Ngrams
    step: float
    stretch: float  # Makes up for the part of a text's norm that the dropped features had.
    # Three streams with a value per column: gaps between buckets, scales and frequencies.
    columns: list[np.ndarray]
    # Three streams for each table: the number of weights in each column, the gaps between their
    # places, and their values in steps.
    tables: list[list[np.ndarray]]
    names: dict[int, str]

    @property
    def n_bytes(self) -> int:
        return sum(map(len, chain(self.columns, *self.tables)))

    @classmethod
    def unpacked(cls, **fields: Any) -> NgramScorer:
        return cls(**fields).scorer()

    def scorer(self) -> NgramScorer:
        """Unpack the scorer, which remembers this form so that it is saved as small again."""
        gaps, scale_codes, frequency_codes = map(_inflated, self.columns)
        scale_codes, frequency_codes = (
            scale_codes.astype(np.uint8),
            frequency_codes.astype(np.uint8),
        )
        steps = self.step / self.stretch / _importance(scale_codes, frequency_codes)
        scorer = self.assemble(
            (_scales(scale_codes) * self.stretch).astype(np.float32),
            [_sparse(streams, steps) for streams in self.tables],
            vocabulary=Vocabulary.from_buckets(self.ngrams, gaps.cumsum(out=gaps) - 1),
            document_frequency=np.exp2(frequency_codes, dtype=np.float32),
            names=self.names,
        )
        object.__setattr__(scorer, "saved_as", self)
        return scorer

    @abstractmethod
    def assemble(
        self,
        scales: np.ndarray,
        tables: list[tuple[Ragged, np.ndarray]],
        **common: Unpack[CommonFields],
    ) -> NgramScorer:
        """Build the scorer from each table's places and weights, and the `common` fields."""


@dataclass(frozen=True, kw_only=True)
class PackedLinear(PackedScorer):
    offsets: np.ndarray

    def assemble(
        self,
        scales: np.ndarray,
        tables: list[tuple[Ragged, np.ndarray]],
        **common: Unpack[CommonFields],
    ) -> LinearScorer:
        ((places, weights),) = tables
        table = np.zeros((len(scales), 1 + len(self.offsets)), np.float32)
        table[:, 0] = scales
        table[places.row_of_each_value(), 1 + places.values] = weights
        return LinearScorer(**common, table=table, offsets=self.offsets)


def packer_for(scorer: LinearScorer, exclusive: bool, n_bytes: int) -> Packer:
    """Prepare the weights of a linear scorer for packing."""
    weights = scorer.table[:, 1:]
    if exclusive and weights.shape[1] > 2:  # Only differences between classes count.
        weights = weights - np.median(weights, axis=1, keepdims=True)
    columns, places = (indices.astype(np.int32) for indices in np.nonzero(weights))
    table = SparseWeights(columns, places, weights[columns, places])
    return Packer(scorer, [table], partial(PackedLinear, offsets=scorer.offsets))


class Packer:
    """Packs a scorer's `tables` at any quantisation step.

    `left_out` names the parts of the scorer that are not among the tables.
    """

    def __init__(
        self,
        scorer: NgramScorer,
        tables: list[SparseWeights],
        build: Callable[..., PackedScorer],
        left_out: Sequence[str] = (),
    ) -> None:
        self.left_out, self._build = left_out, partial(build, ngrams=scorer.vocabulary.ngrams)
        self._buckets = scorer.vocabulary.buckets()
        scales, frequencies = scorer.table[:, 0], scorer.document_frequency
        self._scale_codes = np.rint(_SCALE_STEPS * np.log2(scales.clip(1))).astype(np.uint8)
        self._frequency_codes = np.rint(np.log2(frequencies.clip(1))).astype(np.uint8)
        self._squares = frequencies * scales**2
        factors = (
            scales
            / _scales(self._scale_codes)
            * _importance(self._scale_codes, self._frequency_codes)
        )
        self._tables = [
            _Entries(columns, places, (weights * factors[columns]).astype(np.float32))
            for columns, places, weights in tables
        ]
        greatest = max(float(abs(entries.sizes).max(initial=1e-9)) for entries in self._tables)
        self.empty = self._pack(
            2 * greatest, [_passing(entries, np.inf) for entries in self._tables]
        )

    def within(self, n_bytes: int) -> PackedScorer:
        """Pack at the finest step that fits in `n_bytes`, or with no weights if none does.

        The step is found by bisection on a logarithmic scale.
        """
        best, coarse, tables = self.empty, self.empty.step, self._tables
        fine = coarse * 2.0**-24
        for _ in range(13):
            step = (fine * coarse) ** 0.5
            passing = [_passing(entries, step) for entries in tables]
            hopeless = sum(len(entries.sizes) for entries in passing) > 8 * n_bytes
            if not hopeless and (packed := self._pack(step, passing)).n_bytes <= n_bytes:
                coarse, best = step, packed
            else:  # No later step is finer, so the weights that this one drops can be forgotten.
                fine, tables = step, passing
        return best

    def _pack(self, step: float, tables: list[_Entries]) -> PackedScorer:
        n_columns = len(self._buckets)
        worth = sum(
            np.bincount(entries.columns, (entries.sizes / step) ** 2 - _MIN_SQUARE, n_columns)
            for entries in tables
        )
        kept, streams = np.asarray(worth > _COLUMN_COST), []
        for entries in tables:
            columns, places, sizes = (part[kept[entries.columns]] for part in entries)
            gaps = np.where(
                np.diff(columns, prepend=-1) > 0, places, np.diff(places, prepend=0) - 1
            )
            levels = np.rint(sizes / step).astype(np.int64)
            parts = (
                np.bincount(columns, minlength=n_columns)[kept],
                gaps,
                2 * abs(levels) - (levels < 0),
            )
            streams.append(list(map(_deflated, parts)))
        by_column = (
            np.diff(self._buckets[kept], prepend=-1),
            self._scale_codes[kept],
            self._frequency_codes[kept],
        )
        return self._build(
            step=step,
            stretch=float(self._squares.sum() / self._squares[kept].sum()) ** 0.5
            if kept.any()
            else 1.0,
            columns=list(map(_deflated, by_column)),
            tables=streams,
            names={},
        )


def with_names_kept(packed: PackedScorer, names: dict[int, str]) -> PackedScorer:
    """Add the names of those buckets that survived the packing."""
    kept = np.isin(list(names), _inflated(packed.columns[0]).cumsum() - 1)
    return replace(packed, names=dict(compress(names.items(), kept)))


def _passing(entries: _Entries, step: float) -> _Entries:
    """Keep the entries that are large enough to be worth storing at this step."""
    kept = np.flatnonzero(abs(entries.sizes) > step * _MIN_SQUARE**0.5)
    return _Entries._make(part[kept] for part in entries)


def _scales(codes: np.ndarray) -> np.ndarray:
    return np.exp2(codes / _SCALE_STEPS, dtype=np.float32)


def _importance(scale_codes: np.ndarray, frequency_codes: np.ndarray) -> np.ndarray:
    """Give how much an error in each column's weights matters to the scores."""
    return _scales(scale_codes) * np.exp2(frequency_codes / 2, dtype=np.float32)


def _sparse(streams: list[np.ndarray], steps: np.ndarray) -> tuple[Ragged, np.ndarray]:
    """Decode one table into the places of each column's weights, and those weights."""
    counts, gaps, codes = map(_inflated, streams)
    if len(counts) != len(steps) or not counts.sum() == len(gaps) == len(codes):
        raise ValueError("the streams of its packed weights differ in length")
    # Sums may wrap around, but their differences within a column are right.
    ends = Ragged.from_lengths(np.insert((gaps + 1).cumsum(dtype=np.int32), 0, 0), counts)
    places = ends.values[1:] - 1 - ends.values[ends.offsets[:-1]].repeat(counts)
    levels = ((codes + 1 >> 1) * (1 - 2 * (codes & 1))).astype(np.float32)
    return Ragged(places, ends.offsets), levels * steps.repeat(counts)


def _deflated(numbers: np.ndarray) -> np.ndarray:
    """Compress integers by byte planes: all their first bytes, then their second, and so on.

    The stream starts with the number of planes.
    """
    width = (int(numbers.max(initial=1) or 1).bit_length() + 7) // 8
    planes = numbers.astype("<u4").view(np.uint8).reshape(-1, 4).T[:width]
    deflating = zlib.compressobj(memLevel=9, strategy=zlib.Z_RLE)
    content = b"".join(
        deflating.compress(plane.tobytes()) + deflating.flush(zlib.Z_BLOCK) for plane in planes
    )
    return np.frombuffer(bytes([width]) + content + deflating.flush(), np.uint8)


def _inflated(stream: np.ndarray) -> np.ndarray:
    content = zlib.decompressobj().decompress(stream[1:].data, _MAX_STREAM_BYTES)
    planes = np.frombuffer(content, np.uint8).reshape(int(stream[0]), -1)
    numbers = planes[0].astype(np.int32)
    for number, plane in enumerate(planes[1:4], 1):
        numbers |= plane.astype(np.int32) << 8 * number
    return numbers
