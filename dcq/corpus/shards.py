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

SHARDS_IN_MEMORY = 12  # One task may read all the shards of a corpus that has no more than this.
COUNTED_SHARDS = 14  # Statistics are counted on at most this many shards.
_MIN_SHARDS = 12
_MIN_SAMPLED_SHARDS = 12
_BYTES_PER_SHARD = 8 << 20
# The usual size of a group is averaged as if there were this many more texts with no duplicates.
# A shard that holds little but one template then still gives that template extra weight.
_PSEUDO_TEXTS = 5


class Repeats(NamedTuple):
    """What each row stands for, once a group of duplicates has been thinned to a few rows."""

    fractions: np.ndarray  # The fraction of its group. These add up to 1 in each group.
    sizes: np.ndarray  # The number of rows that its group had.
    counts: np.ndarray  # The representative rows with its label that it stands for.

    def take(self, rows: np.ndarray) -> Repeats:
        return Repeats._make(values[rows] for values in self)


@dataclass(frozen=True)
class Shard(Sized):
    batch: Batch
    targets: Targets
    groups: np.ndarray  # Rows with the same number stay on one side of a held-out split.
    given_duplicates: np.ndarray | None = None  # See `copies`.
    representative: np.ndarray | None = None  # None if all the rows are.
    soft: SoftLabels | None = None
    given_repeats: Repeats | None = None  # See `repeats`.
    # If True, its table of token types belongs to a shard that stays in memory, and counts towards
    # that shard's size.
    borrows_types: bool = False
    quotable: pa.Array | None = None  # How its first texts start, for the dashboard.

    def __sizeof__(self) -> int:
        return super().__sizeof__() - self.borrows_types * size_of(self.batch.tokens.types)

    @property
    def copies(self) -> np.ndarray:
        """A number that a text's duplicates share. It is their group, unless groups are given."""
        return self.groups if self.given_duplicates is None else self.given_duplicates

    @property
    def repeats(self) -> Repeats:
        return self.given_repeats or Repeats(*[np.ones(self.batch.n_rows, np.float32)] * 3)

    @property
    def emphasis(self) -> np.ndarray:
        """How much more than a usual text each row's group counts for in the linear scorer.

        It is the square root of the group's size: enough for a repeated text to be learnt against
        the evidence of its words, and too little for it to drown the others.
        """
        fractions, sizes, _ = self.repeats
        if self.given_repeats is None:
            return sizes
        usual = np.exp((fractions * np.log(sizes)).sum() / (fractions.sum() + _PSEUDO_TEXTS))
        return np.sqrt(sizes / usual).clip(1)

    @property
    def n_representative(self) -> int:
        return self.batch.n_rows if self.representative is None else int(self.representative.sum())

    @classmethod
    def concatenate(cls, parts: list[Shard]) -> Shard:
        """Join shards, dropping any soft labels and flags of representative rows."""
        batch = Batch.concatenate([part.batch for part in parts])
        targets = Targets.concatenate([part.targets for part in parts])
        groups = np.concatenate([part.groups for part in parts])
        duplicates = np.concatenate([part.copies for part in parts])
        repeats = Repeats(*map(np.concatenate, zip(*(part.repeats for part in parts), strict=True)))
        return cls(batch, targets, groups, duplicates, given_repeats=repeats)

    def compacted(self) -> Shard:
        return replace(self, batch=self.batch._replace(tokens=self.batch.tokens.compacted()))

    def take(self, rows: np.ndarray) -> Shard:
        optional = self.given_duplicates, self.representative, self.soft, self.given_repeats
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
    n_copies: int = 0  # This is the number of rows less the number of groups of duplicates.
    n_unlabelled: int = 0
    n_textless: int = 0
    n_groups: int | None = None  # If the user gave groups.
    n_representative: int | None = None  # If the user flagged such rows.
    has_soft_labels: bool = False
    digest: int = 0  # This hashes all that training reads, whatever its order and chunks.
    # A subset keeps the corpus that it came from, and its rows in that corpus.
    _whole: tuple[Corpus, list[Delayed]] | None = None
    _keeps_tags: bool = False
    _made: dict[bytes, Any] = field(default_factory=dict, init=False)

    @property
    def rows_per_shard(self) -> int:
        return self.n_rows // len(self.shards)

    @property
    def n_scorable_rows(self) -> int:
        """The number of rows that may be scored when they are held out."""
        return self.n_rows if self.n_representative is None else self.n_representative

    @property
    def priors(self) -> np.ndarray:
        """The prevalence of each output: the smoothed fraction of rows in which it is positive."""
        return ((self.labels.counts + 0.5) / (self.n_rows + 1))[-self.labels.n_outputs :]

    def map(
        self,
        stage: str,
        function: Callable[..., object],
        *inputs: object,
        priority: int = 0,
        **settings: Any,
    ) -> list[Delayed]:
        """Make a task per shard. A list input has an item per shard; other inputs are common."""
        columns = [
            given if isinstance(given, list) else [given] * len(self.shards) for given in inputs
        ]
        task = partial(self.run.task, stage, function, rows=self.rows_per_shard, **settings)
        by_shard = enumerate(zip(*columns, strict=True))
        return [
            task(*arguments, priority=priority + turn(number)) for number, arguments in by_shard
        ]

    def sample(
        self,
        stage: str,
        function: Callable[..., object],
        *inputs: list,
        n_rows: int,
        **settings: Any,
    ) -> list[Delayed]:
        """Call `function` on enough shards for a sample of `n_rows`.

        Its argument `fraction` says how much of the shard to take.
        """
        n_shards = min(
            len(self.shards), max(_MIN_SAMPLED_SHARDS, 1 + n_rows // max(1, self.rows_per_shard))
        )
        fraction = n_rows / self.n_rows * len(self.shards) / n_shards
        first = zip(*(by_shard[:n_shards] for by_shard in inputs), strict=True)
        return [
            self.run.task(stage, function, *arguments, fraction=fraction, **settings)
            for arguments in first
        ]

    def once[T](self, make: Callable[[], T], *settings: object) -> T:
        """Call `make` once for equal `settings`, so that all callers share its tasks."""
        key = hashlib.sha1(pickle.dumps(settings)).digest()
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def annotated(self, annotator: Annotator) -> tuple[Delayed, list[Delayed]]:
        """Return the annotator, broadcast to the workers, and each shard's tags."""

        def make() -> tuple[Delayed, list[Delayed]]:
            if self._whole is not None:
                shared, tags = self._whole[0].annotated(annotator)
                return shared, self.map("split", Tags.take, tags, self._whole[1])
            shared = self.run.broadcast(annotator)
            tags = self.map("tag", _annotate, shared, self.shards)
            return shared, self.run.persist(tags) if self._keeps_tags else tags

        return self.once(make, annotator)

    def first_rows(self, counts: dict[int, int]) -> list[tuple[pa.Array, Targets]]:
        """Fetch the first raw texts of some shards, with their targets.

        `counts` maps a shard's number to the number of rows that are wanted from it.
        """
        task = partial(self.run.task, "sample", _first_rows)
        return list(
            self.run.compute(
                *(task(self.shards[shard], n_rows=count) for shard, count in counts.items())
            )
        )

    def persisted(self) -> Corpus:
        """Return a corpus whose tokens and tags stay on the workers, for training several times."""
        return replace(self, shards=self.run.persist(self.shards), _keeps_tags=True)

    def subset(self, rows: list[Delayed]) -> Corpus:
        """Return a corpus of some rows of each shard, which reuses their tokens and tags."""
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

    def duplicate_groups(self, shards: list[Delayed]) -> Delayed:
        """Return a task that lists the groups of duplicates that these shards have."""
        return self.run.task("split", _distinct, self.map("split", attrgetter("copies"), shards))

    def _count_distinct(self, shards: list[Delayed]) -> int:
        return self.run.compute(self.run.task("split", len, self.duplicate_groups(shards)))[0]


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
    """Return a shard's priority. After the first few they go one by one, to keep memory level."""
    return -100 * max(0, shard + 1 - COUNTED_SHARDS)


def n_sampled_rows(n_rows: int, fraction: float) -> int:
    """Return how many rows make this fraction of a shard.

    Shards are shuffled, so that many first rows of each are a sample of the corpus.
    """
    return min(n_rows, math.ceil(n_rows * fraction))


def _annotate(annotator: Annotator, shard: Shard) -> Tags:
    return annotator.annotate(shard.batch)
