"""The training corpus on the workers, as shards that are each a uniform sample of it."""

import hashlib
import math
import pickle
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from dcq.conquer.labels import Labels, Targets
from dcq.running.run import Run
from dcq.support.columns import TEXT
from dcq.support.sized import Sized, size_of
from dcq.text.batch import Annotator, Batch, Tags

SHARDS_IN_MEMORY = 12  # One task may read so many at once, of a corpus that has no more.
COUNTED_SHARDS = 14  # Statistics come from no more than these.
_MIN_SHARDS = 12
_MIN_SAMPLED_SHARDS = 12
_BYTES_PER_SHARD = 8 << 20


@dataclass(frozen=True)
class Shard(Sized):
    batch: Batch
    targets: Targets
    groups: np.ndarray  # A number that copies of one text share.
    repeats: np.ndarray | None = None  # Where rows stand for their groups, the sizes of those.
    borrows_types: bool = False  # From a shard that stays in memory, and answers for their size.
    quotable: pa.Array | None = None  # How its first texts start, for the dashboard.
    origins: np.ndarray | None = None  # Where rows stand for their groups, their earlier places.

    def __sizeof__(self) -> int:
        return super().__sizeof__() - self.borrows_types * size_of(self.batch.tokens.types)

    @classmethod
    def concatenate(cls, parts: list[Shard]) -> Shard:
        batches, targets, groups = (
            [getattr(part, f.name) for part in parts] for f in fields(cls)[:3]
        )
        repeats = [part.repeats for part in parts if part.repeats is not None]
        joined = np.concatenate(groups), np.concatenate(repeats) if repeats else None
        return cls(Batch.concatenate(batches), Targets.concatenate(targets), *joined)

    def compacted(self) -> Shard:
        return replace(self, batch=self.batch._replace(tokens=self.batch.tokens.compacted()))

    def take(self, rows: np.ndarray) -> Shard:
        repeats = None if self.repeats is None else self.repeats[rows]
        return Shard(self.batch.take(rows), self.targets.take(rows), self.groups[rows], repeats)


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
    digest: int = 0  # Of all that training reads, in whatever order and chunks.
    _whole: tuple[Corpus, list[Delayed]] | None = None  # Of a subset, with its rows there.
    _keeps_tags: bool = False
    _made: dict[bytes, Any] = field(default_factory=dict, init=False)

    @property
    def rows_per_shard(self) -> int:
        return self.n_rows // len(self.shards)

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
        n_rows, n_groups, counts = map(sum, zip(*self.run.compute(*sizes), strict=True))
        labels = replace(self.labels, counts=np.asarray(counts))
        n_bytes = self.n_bytes * n_rows // self.n_rows
        return Corpus(
            self.run, shards, labels, n_rows, n_bytes, n_rows - n_groups, _whole=(self, rows)
        )


def _first_rows(shard: Shard, n_rows: int) -> tuple[pa.Array, Targets]:
    rows = np.arange(min(n_rows, shard.batch.n_rows))
    return shard.batch.columns[TEXT].take(rows), shard.targets.take(rows)


def _count_classes(shard: Shard, n_classes: int) -> tuple[int, int, np.ndarray]:
    counts = np.bincount(shard.targets.classes.values, minlength=n_classes)
    return shard.batch.n_rows, len(np.unique(shard.groups)), counts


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
