"""The training corpus on the workers: shuffled out of core into shards, and tokenised once.

A row's place depends only on its text and the seed. So shards are uniform samples, copies of a
text share a shard, and nothing downstream depends on the file's order or on how it was chunked.
"""

import hashlib
import math
import pickle
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from dcq.compiled.hashing import hash_byte_rows, salt
from dcq.corpus.chunks import Chunk, chunked, labelled_chunk, paired_chunks
from dcq.corpus.weights import Weighting, class_weights, weightless_labels
from dcq.errors import DCQError
from dcq.inputs import LABEL, TEXT, WEIGHT
from dcq.labels import Labels, Survey, Targets
from dcq.running.events import mention
from dcq.running.regroup import regroup
from dcq.running.run import FIRST, Run, Sized
from dcq.text.batch import Annotator, Batch, Tags
from dcq.text.tokens import utf8_rows

MIN_SHARDS = 12
COUNTED_SHARDS = 14  # Statistics come from no more than these.
_BYTES_PER_SHARD = 8 << 20
_KEY = "shuffle key"


@dataclass(frozen=True)
class Shard(Sized):
    batch: Batch
    targets: Targets

    def take(self, rows: np.ndarray) -> "Shard":
        return Shard(self.batch.take(rows), self.targets.take(rows))


@dataclass
class Corpus:
    """The client's handle on the shards."""

    run: Run
    shards: list[Delayed]
    labels: Labels
    n_rows: int
    n_bytes: int
    n_unlabelled: int
    digest: int  # Of all that training reads, in whatever order and chunks.
    _whole: "tuple[Corpus, list[Delayed]] | None" = None  # Of a subset, with its rows there.
    _keeps_tags: bool = False
    _made: dict[bytes, Any] = field(default_factory=dict, init=False)

    @property
    def rows_per_shard(self) -> int:
        return self.n_rows // len(self.shards)

    def map(
        self, stage: str, function: Any, *inputs: Any, priority: int = 0, **settings: Any
    ) -> list[Delayed]:
        """A task per shard. An input that is a list has an item per shard; others are common."""
        columns = [each if isinstance(each, list) else [each] * len(self.shards) for each in inputs]
        return [
            self.run.task(
                stage, function, *own, rows=self.rows_per_shard, priority=priority + turn(number),
                **settings,
            )
            for number, own in enumerate(zip(*columns, strict=True))
        ]  # fmt: skip

    def sample(
        self, stage: str, function: Any, *inputs: list, n_rows: int, **settings: Any
    ) -> list[Delayed]:
        """Call `function` on enough shards for a sample, with the `share` of each to take."""
        n_shards = min(len(self.shards), max(MIN_SHARDS, 1 + n_rows // max(1, self.rows_per_shard)))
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

    def persisted(self) -> "Corpus":
        """For training several times: tokens and tags stay on the workers."""
        return replace(self, shards=self.run.persist(self.shards), _keeps_tags=True)

    def subset(self, rows: list[Delayed]) -> "Corpus":
        """Some rows of each shard, with the tokens and tags that they already have."""
        shards = self.map("split", Shard.take, self.shards, rows)
        sizes = self.map("split", _count_classes, shards, n_classes=len(self.labels.classes))
        n_rows, counts = (
            np.sum(each, axis=0) for each in zip(*self.run.compute(*sizes), strict=True)
        )
        labels, n_bytes = (
            replace(self.labels, counts=counts),
            self.n_bytes * int(n_rows) // self.n_rows,
        )
        return Corpus(self.run, shards, labels, int(n_rows), n_bytes, 0, 0, (self, rows))


def _count_classes(shard: Shard, n_classes: int) -> tuple[int, np.ndarray]:
    return shard.batch.n_rows, np.bincount(shard.targets.classes.values, minlength=n_classes)


def turn(shard: int) -> int:
    """A priority that takes shards past the first few one by one, so that memory stays level."""
    return -100 * max(0, shard + 1 - COUNTED_SHARDS)


def share_of(n_rows: int, share: float) -> int:
    """Shards are shuffled, so that this many first rows of each are a sample of the corpus."""
    return min(n_rows, math.ceil(n_rows * share))


def load_corpus(
    run: Run, texts: Any, labels: Any, weights: Any, *, columns: Sequence[str], seed: int,
    separator: str | None, class_weight: Any = None, classes: Any = None, digest: bool = False,
) -> Corpus:  # fmt: skip
    """`classes` fixes the classes: as a list of them, or as the `Labels` of a trained model."""
    if labels is None:
        raise DCQError("training requires y to be passed, but the target y is None")
    weightless = weightless_labels(class_weight)
    pairs = paired_chunks(run, chunked(texts, columns), labels, weights)
    read = partial(_keyed, columns=columns, separator=separator, weightless=weightless, seed=seed)
    chunks = run.persist([run.task("read", read, pair) for pair in pairs])
    surveys, met, greatest, *sizes = zip(
        *run.compute(*(run.task("read", _measure, c, digest=digest) for c in chunks)), strict=True
    )
    n_rows, n_bytes, n_unlabelled, n_weightless, total = map(sum, sizes)
    if n_weightless and not n_rows:
        raise DCQError("the weights of all labelled rows are zero, so there is nothing to train on")
    if isinstance(classes, Labels):
        known = classes.recounted(list(surveys))
    else:
        known = Labels.from_surveys(list(surveys), separator, classes)

    weighting = None
    if weights is not None or class_weight is not None:
        # A first fit refuses a label that no row has, as it is likely to be misspelt.
        gone = weightless if isinstance(classes, Labels) else set().union(*met)
        weighting = Weighting(known, class_weights(class_weight, known, gone), max(greatest))
        weighting = _normalised(run, weighting, chunks, n_rows)

    n_shards = max(MIN_SHARDS, n_bytes // _BYTES_PER_SHARD)
    pick = partial(_rows_of_shard, n_shards=n_shards)
    tables = regroup(run, "shuffle", chunks, n_bytes, n_shards, pick, _concatenate, turn)
    corpus = Corpus(run, tables, known, n_rows, n_bytes, n_unlabelled, total % 2**64)
    shard = partial(_shard, columns=columns, labels=known, weighting=weighting)
    return replace(corpus, shards=corpus.map("tokenise", shard, tables, priority=FIRST))


def _normalised(run: Run, weighting: Weighting, chunks: list[Delayed], n_rows: int) -> Weighting:
    def of_each(measure: Callable[[pa.Table], Any]) -> tuple:
        return run.compute(*(run.task("read", _of_table, c, measure=measure) for c in chunks))

    if weighting.by_class is not None:
        weighting = replace(weighting, greatest=max(of_each(weighting.greatest_in)))
    return weighting.with_total(sum(of_each(weighting.total_in)), n_rows)


def _of_table(chunk: Chunk, measure: Callable[[pa.Table], Any]) -> Any:
    return measure(chunk.table) if len(chunk.table) else 0


def _keyed(
    pair: Any, columns: Sequence[str], separator: str | None, weightless: frozenset[str], seed: int
) -> Chunk:
    chunk = labelled_chunk(pair, columns, separator, weightless)
    mention(rows=len(chunk.table))
    keys = np.empty(len(chunk.table), np.uint64)
    hash_byte_rows(*utf8_rows(chunk.table[TEXT].combine_chunks()), keys)
    salt(keys, seed, keys)
    return replace(
        chunk, table=chunk.table.append_column(_KEY, pa.array(keys)).take(keys.argsort())
    )


def _measure(chunk: Chunk, digest: bool) -> tuple[Survey, set[str], float, int, int, int, int, int]:
    n_bytes, total = len(utf8_rows(chunk.table[TEXT].combine_chunks()).values), 0
    if digest:
        cells = chunk.table.drop_columns(TEXT).to_pandas()  # The key stands for the text.
        nested = [field.name for field in chunk.table.schema if pa.types.is_nested(field.type)]
        cells = cells.assign(
            **{name: list(map(repr, chunk.table[name].to_pylist())) for name in nested}
        )
        total = int(pd.util.hash_pandas_object(cells, index=False).to_numpy().sum())
    weighted = WEIGHT in chunk.table.column_names and len(chunk.table)
    greatest = pc.max(chunk.table[WEIGHT]).as_py() if weighted else 0.0
    sizes = len(chunk.table), n_bytes, chunk.n_unlabelled, chunk.n_weightless, total
    return chunk.survey, chunk.weightless_labels, greatest, *sizes


def _rows_of_shard(chunk: Chunk, target: int, n_shards: int) -> pa.Table:
    keys = memoryview(chunk.table[_KEY].to_numpy().view(np.uint8)).cast("Q")
    start, stop = (bisect_left(keys, (shard << 64) // n_shards) for shard in (target, target + 1))
    return chunk.table.slice(start, stop - start)


def _concatenate(tables: list[pa.Table]) -> pa.Table:
    tables = [table for table in tables if len(table)] or tables[:1]
    return pa.concat_tables(tables, promote_options="permissive").combine_chunks()


def _shard(
    table: pa.Table, columns: Sequence[str], labels: Labels, weighting: Weighting | None
) -> Shard:
    classes, _ = labels.encode(table[LABEL].combine_chunks())
    weights = weighting.of(table, classes) if weighting else np.ones(len(table), np.float32)
    # Only equal rows tie on this, so that nothing is left of the order that they came in.
    odd_weights = 2 * weights.view(np.uint32).astype(np.uint64) + 1
    order = (table[_KEY].to_numpy() + classes.hashes() * odd_weights).argsort()
    order = order[np.random.default_rng(0).permutation(len(order))]  # Copies must not be adjacent.
    batch = Batch.from_table(table.select({TEXT, *columns}).take(order), columns)
    return Shard(batch, Targets(classes, weights).take(order))


def _annotate(annotator: Annotator, shard: Shard) -> Tags:
    return annotator.annotate(shard.batch)
