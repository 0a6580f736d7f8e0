"""The training corpus on the workers, as shards that are each a uniform sample of it."""

import hashlib
import math
import pickle
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from dcq.corpus.labels import Labels, Targets
from dcq.corpus.soft_labels import SoftLabels
from dcq.running.run import Run
from dcq.support.bases import Sized, size_of
from dcq.support.columns import TEXT
from dcq.text.batch import Annotator, Batch, Tags

SHARDS_IN_MEMORY = 12  # One task may read so many at once, of a corpus that has no more.
COUNTED_SHARDS = 14  # Statistics come from no more than these.
_MIN_SHARDS = 12
_MIN_SAMPLED_SHARDS = 12
_BYTES_PER_SHARD = 8 << 20
_PSEUDO_TEXTS = (
    5  # With no copies. A shard that has little but one template then still stresses it.
)


class Repeats(NamedTuple):
    """What each row stands for, once a group of copies has been thinned to a few rows."""

    shares: np.ndarray  # Its part of its group. These add up to 1 in each.
    sizes: np.ndarray  # The number of rows that its group had.
    counts: np.ndarray  # The representative rows with its label that it stands for.

    def take(self, rows: np.ndarray) -> Repeats:
        return Repeats._make(values[rows] for values in self)


@dataclass(frozen=True)
class Shard(Sized):
    batch: Batch
    targets: Targets
    groups: np.ndarray  # Rows with the same number stay on one side of a held-out split.
    given_copies: np.ndarray | None = None  # See `copies`.
    representative: np.ndarray | None = None  # None if all the rows are.
    soft: SoftLabels | None = None
    given_repeats: Repeats | None = None  # See `repeats`.
    borrows_types: bool = False  # From a shard that stays in memory, and answers for their size.
    quotable: pa.Array | None = None  # How its first texts start, for the dashboard.

    def __sizeof__(self) -> int:
        return super().__sizeof__() - self.borrows_types * size_of(self.batch.tokens.types)

    @property
    def copies(self) -> np.ndarray:
        """A number that the copies of a text share. It is their group, unless groups are given."""
        return self.groups if self.given_copies is None else self.given_copies

    @property
    def repeats(self) -> Repeats:
        return self.given_repeats or Repeats(*[np.ones(self.batch.n_rows, np.float32)] * 3)

    @property
    def emphasis(self) -> np.ndarray:
        """How much more than a usual text each row's group counts for in the linear scorer.

        It is the root of the group's size: enough for a repeated text to be learnt against the
        evidence of its words, and too little for it to drown the others.
        """
        shares, sizes, _ = self.repeats
        if self.given_repeats is None:
            return sizes
        usual = np.exp((shares * np.log(sizes)).sum() / (shares.sum() + _PSEUDO_TEXTS))
        return np.sqrt(sizes / usual).clip(1)

    @property
    def n_representative(self) -> int:
        return self.batch.n_rows if self.representative is None else int(self.representative.sum())

    @classmethod
    def concatenate(cls, parts: list[Shard]) -> Shard:
        """Without any soft labels or flags."""
        batch = Batch.concatenate([part.batch for part in parts])
        targets = Targets.concatenate([part.targets for part in parts])
        groups = np.concatenate([part.groups for part in parts])
        copies = np.concatenate([part.copies for part in parts])
        repeats = Repeats(*map(np.concatenate, zip(*(part.repeats for part in parts), strict=True)))
        return cls(batch, targets, groups, copies, given_repeats=repeats)

    def compacted(self) -> Shard:
        return replace(self, batch=self.batch._replace(tokens=self.batch.tokens.compacted()))

    def take(self, rows: np.ndarray) -> Shard:
        optional = self.given_copies, self.representative, self.soft, self.given_repeats
        taken: list[Any] = [None if values is None else values.take(rows) for values in optional]
        return Shard(self.batch.take(rows), self.targets.take(rows), self.groups[rows], *taken)


@dataclass
class Corpus:
    """The client's handle on the shards."""

    run: Run
    shards: list[Delayed]
    labels: Labels
    n_rows: int
    n_bytes: int
    n_copies: int = 0  # The rows less the groups that they make.
    n_unlabelled: int = 0
    n_textless: int = 0
    n_groups: int | None = None  # If the user gave groups.
    n_representative: int | None = None  # If the user flagged such rows.
    has_soft_labels: bool = False
    digest: int = 0  # Of all that training reads, in whatever order and chunks.
    _whole: tuple[Corpus, list[Delayed]] | None = None  # Of a subset, with its rows there.
    _keeps_tags: bool = False
    _made: dict[bytes, Any] = field(default_factory=dict, init=False)

    @property
    def rows_per_shard(self) -> int:
        return self.n_rows // len(self.shards)

    @property
    def n_scorable_rows(self) -> int:
        """Those that may be scored when they are held out."""
        return self.n_rows if self.n_representative is None else self.n_representative

    @property
    def priors(self) -> np.ndarray:
        """The share of the rows in which each output is positive."""
        return ((self.labels.counts + 0.5) / (self.n_rows + 1))[-self.labels.n_outputs :]

    def map(
        self, stage: str, function: Any, *inputs: Any, priority: int = 0, **settings: Any
    ) -> list[Delayed]:
        """A task per shard. An input that is a list has an item per shard; others are common."""
        columns = [each if isinstance(each, list) else [each] * len(self.shards) for each in inputs]
        task = partial(self.run.task, stage, function, rows=self.rows_per_shard, **settings)
        by_shard = enumerate(zip(*columns, strict=True))
        return [task(*own, priority=priority + turn(number)) for number, own in by_shard]

    def sample(
        self, stage: str, function: Any, *inputs: list, n_rows: int, **settings: Any
    ) -> list[Delayed]:
        """Call `function` on enough shards for a sample, with the `share` of each to take."""
        n_shards = min(
            len(self.shards), max(_MIN_SAMPLED_SHARDS, 1 + n_rows // max(1, self.rows_per_shard))
        )
        share = n_rows / self.n_rows * len(self.shards) / n_shards
        first = zip(*(each[:n_shards] for each in inputs), strict=True)
        return [self.run.task(stage, function, *own, share=share, **settings) for own in first]

    def once(self, make: Callable[[], Any], *settings: Any) -> Any:
        """The tasks that `make` lays out, shared with all who ask with equal `settings`."""
        key = hashlib.sha1(pickle.dumps(settings)).digest()
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def annotated(self, annotator: Annotator) -> tuple[Delayed, list[Delayed]]:
        """The annotator on the workers, and each shard's tags."""

        def make() -> tuple[Delayed, list[Delayed]]:
            if self._whole is not None:
                shared, tags = self._whole[0].annotated(annotator)
                return shared, self.map("split", Tags.take, tags, self._whole[1])
            shared = self.run.share(annotator)
            tags = self.map("tag", _annotate, shared, self.shards)
            return shared, self.run.persist(tags) if self._keeps_tags else tags

        return self.once(make, annotator)

    def first_rows(self, counts: dict[int, int]) -> list[tuple[pa.Array, Targets]]:
        """For the client: so many raw texts of each of these shards, with their targets."""
        task = partial(self.run.task, "sample", _first_rows)
        return list(
            self.run.compute(*(task(self.shards[n], n_rows=own) for n, own in counts.items()))
        )

    def persisted(self) -> Corpus:
        """For training several times: tokens and tags stay on the workers."""
        return replace(self, shards=self.run.persist(self.shards), _keeps_tags=True)

    def subset(self, rows: list[Delayed]) -> Corpus:
        """Some rows of each shard, with the tokens and tags that they already have."""
        shards = self.map("split", Shard.take, self.shards, rows)
        sizes = self.map("split", _count_classes, shards, n_classes=len(self.labels.classes))
        n_rows, n_groups, n_representative, counts = map(
            sum, zip(*self.run.compute(*sizes), strict=True)
        )
        is_grouped = self.n_groups is not None
        n_distinct = self._count_distinct(shards) if is_grouped else n_groups
        return Corpus(
            self.run,
            shards,
            replace(self.labels, counts=np.asarray(counts)),
            n_rows,
            self.n_bytes * n_rows // self.n_rows,
            n_copies=n_rows - n_distinct,
            n_groups=n_groups if is_grouped else None,
            n_representative=self.n_representative and n_representative,
            has_soft_labels=self.has_soft_labels,
            _whole=(self, rows),
        )

    def distinct_copies(self, shards: list[Delayed]) -> Delayed:
        """The numbers of the groups of copies that these shards have."""
        return self.run.task("split", _distinct, self.map("split", attrgetter("copies"), shards))

    def _count_distinct(self, shards: list[Delayed]) -> int:
        return self.run.compute(self.run.task("split", len, self.distinct_copies(shards)))[0]


def _distinct(parts: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate(parts))


def _first_rows(shard: Shard, n_rows: int) -> tuple[pa.Array, Targets]:
    rows = np.arange(min(n_rows, shard.batch.n_rows))
    return shard.batch.columns[TEXT].take(rows), shard.targets.take(rows)


def _count_classes(shard: Shard, n_classes: int) -> tuple[int, int, int, np.ndarray]:
    counts = np.bincount(shard.targets.classes.values, minlength=n_classes)
    return shard.batch.n_rows, len(np.unique(shard.groups)), shard.n_representative, counts


def shards_for(n_bytes: int) -> int:
    return max(_MIN_SHARDS, n_bytes // _BYTES_PER_SHARD)


def turn(shard: int) -> int:
    """A priority that takes shards past the first few one by one, so that memory stays level."""
    return -100 * max(0, shard + 1 - COUNTED_SHARDS)


def share_of(n_rows: int, share: float) -> int:
    """Shards are shuffled, so that this many first rows of each are a sample of the corpus."""
    return min(n_rows, math.ceil(n_rows * share))


def _annotate(annotator: Annotator, shard: Shard) -> Tags:
    return annotator.annotate(shard.batch)
