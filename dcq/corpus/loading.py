"""Reading labelled rows into a `Corpus`: shuffled out of core into shards, and tokenised once.

A row's place depends only on the texts and the seed. So shards are uniform samples, copies of a
text share a shard, and nothing downstream depends on the file's order or on how it was chunked.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from copy import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from dcq.compiled.hashing import hash_byte_rows, salt
from dcq.conquer.labels import Labels, Targets
from dcq.corpus.chunks import Chunk, chunked, labelled_chunk
from dcq.corpus.copies import Copies
from dcq.corpus.label_survey import LabelSurvey, find_classes, with_new_classes
from dcq.corpus.pairing import paired_chunks
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard, shards_for, turn
from dcq.corpus.weights import Weighting, class_weights, weightless_labels
from dcq.running.events import log_metrics
from dcq.running.regroup import Grouping, regroup
from dcq.running.run import FIRST, Run
from dcq.support.columns import LABEL, QUOTED_CHARACTERS, ROW, TEXT, WEIGHT
from dcq.support.errors import DCQError
from dcq.text.batch import Batch
from dcq.text.tokens import utf8_rows

_QUOTABLE_ROWS = 2_000
_KEY = "shuffle key"  # One for each group of copies.


class LabelledRows(NamedTuple):
    """As the user gave them."""

    texts: Any
    labels: Any
    weights: Any = None


class LoadOptions(NamedTuple):
    columns: Sequence[str]
    seed: int
    separator: str | None
    class_weight: str | dict | None
    classes: Any = None  # Fixes the classes: a list of them, or the `Labels` of a trained model.
    digest: bool = False
    fold_width: bool = True


def load_corpus(run: Run, rows: LabelledRows, options: LoadOptions) -> Corpus:
    if rows.labels is None:
        raise DCQError("training requires y to be passed, but the target y is None")
    weightless = weightless_labels(options.class_weight)
    pairs = paired_chunks(run, chunked(rows.texts, options.columns), rows.labels, rows.weights)
    read = partial(
        _read, columns=options.columns, separator=options.separator, weightless=weightless
    )
    chunks = run.persist([run.task("read", read, pair) for pair in pairs])
    copies = Copies(run, chunks)
    measures = (run.task("read", _measure, c, digest=options.digest) for c in chunks)
    first_look, *measured = run.compute(copies.first_look, *measures)
    surveys, met, greatest, *sizes = zip(*measured, strict=True)
    n_rows, n_bytes, n_unlabelled, n_weightless, total = map(sum, sizes)
    if n_weightless and not n_rows:
        raise DCQError("the weights of all labelled rows are zero, so there is nothing to train on")
    if updating := isinstance(options.classes, Labels):
        labels = with_new_classes(options.classes, list(surveys))
    else:
        labels = find_classes(list(surveys), options.separator, options.classes)

    weighting = None
    if rows.weights is not None or options.class_weight is not None:
        # A first fit refuses a label that no row has, as it is likely to be misspelt.
        gone = weightless if updating else set().union(*met)
        weighting = Weighting(
            labels, class_weights(options.class_weight, labels, gone), max(greatest)
        )
        weighting = _normalised(run, weighting, chunks, n_rows)

    hashes, n_groups = copies.group_hashes(first_look, n_rows)
    key = partial(run.task, "shuffle", _keyed, seed=options.seed, priority=FIRST)
    firsts = accumulate(map(sum, zip(sizes[0], sizes[2], sizes[3], strict=True)), initial=0)
    keyed = [
        key(*own, first_row=first) for *own, first in zip(chunks, hashes, firsts, strict=False)
    ]
    n_shards = shards_for(n_bytes)
    into = Grouping(n_shards, partial(_rows_of_shard, n_shards=n_shards), _concatenate, turn)
    tables = regroup(run, "shuffle", keyed, n_bytes, into)
    corpus = Corpus(
        run, tables, labels, n_rows, n_bytes, n_rows - n_groups, n_unlabelled, total % 2**64
    )
    shard = partial(
        _shard, options=options._replace(classes=None), labels=labels, weighting=weighting
    )
    shards = corpus.map("tokenise", shard, tables, priority=FIRST)
    if n_shards <= SHARDS_IN_MEMORY and not options.digest:  # A resumed run may need no tokens.
        shards = run.persist(shards)  # The workers then have work while the client lays out more.
    return replace(corpus, shards=shards)


def _normalised(run: Run, weighting: Weighting, chunks: list[Delayed], n_rows: int) -> Weighting:
    def of_each(measure: Callable[[pa.Table], Any]) -> tuple:
        return run.compute(*(run.task("read", _of_table, c, measure=measure) for c in chunks))

    if weighting.by_class is not None:
        weighting = replace(weighting, greatest=max(of_each(weighting.greatest_in)))
    return weighting.with_total(sum(of_each(weighting.total_in)), n_rows)


def _of_table(chunk: Chunk, measure: Callable[[pa.Table], Any]) -> Any:
    return measure(chunk.table) if len(chunk.table) else 0


def _read(pair: Any, **options: Any) -> Chunk:
    chunk = labelled_chunk(pair, **options)
    log_metrics(rows=len(chunk.table))
    return chunk


def _keyed(chunk: Chunk, hashes: np.ndarray, seed: int, first_row: int) -> pa.Table:
    keys = np.empty_like(hashes)
    salt(hashes, seed, keys)
    table = chunk.table
    if ROW in table.column_names:
        table = table.set_column(table.column_names.index(ROW), ROW, pc.add(table[ROW], first_row))
    return table.append_column(_KEY, pa.array(keys)).take(keys.argsort())


def _text_hashes(table: pa.Table) -> np.ndarray:
    hashes = np.empty(len(table), np.uint64)
    hash_byte_rows(*utf8_rows(table[TEXT].combine_chunks()), hashes)
    return hashes


def _measure(
    chunk: Chunk, digest: bool
) -> tuple[LabelSurvey, set[str], float, int, int, int, int, int]:
    n_bytes, total = len(utf8_rows(chunk.table[TEXT].combine_chunks()).values), 0
    if digest:
        cells = chunk.table.drop_columns(TEXT).to_pandas().assign(text=_text_hashes(chunk.table))
        nested = [field.name for field in chunk.table.schema if pa.types.is_nested(field.type)]
        cells = cells.assign(
            **{name: list(map(repr, chunk.table[name].to_pylist())) for name in nested}
        )
        total = int(pd.util.hash_pandas_object(cells, index=False).to_numpy().sum())
    weighted = WEIGHT in chunk.table.column_names and len(chunk.table)
    greatest = pc.max(chunk.table[WEIGHT]).as_py() if weighted else 0.0
    sizes = len(chunk.table), n_bytes, chunk.n_unlabelled, chunk.n_weightless, total
    return chunk.survey, chunk.weightless_labels, greatest, *sizes


def _rows_of_shard(table: pa.Table, target: int, n_shards: int) -> pa.Table:
    keys = memoryview(table[_KEY].to_numpy().view(np.uint8)).cast("Q")
    start, stop = (bisect_left(keys, (shard << 64) // n_shards) for shard in (target, target + 1))
    return table.slice(start, stop - start)


def _concatenate(tables: list[pa.Table]) -> pa.Table:
    tables = [table for table in tables if len(table)] or tables[:1]
    return pa.concat_tables(tables, promote_options="permissive").combine_chunks()


def _shard(
    table: pa.Table, options: LoadOptions, labels: Labels, weighting: Weighting | None
) -> Shard:
    classes, _ = labels.encode(table[LABEL].combine_chunks())
    weights = weighting.of(table, classes) if weighting else np.ones(len(table), np.float32)
    # Only equal rows tie on this, so that nothing is left of the order that they came in.
    odd_weights = 2 * weights.view(np.uint32).astype(np.uint64) + 1
    order = (_text_hashes(table) + classes.hashes() * odd_weights).argsort()
    order = order[np.random.default_rng(0).permutation(len(order))]  # Copies must not be adjacent.
    texts = table.select({TEXT, *options.columns}).take(order)
    batch = Batch.from_table(texts, options.columns, options.fold_width)
    quotable = pc.utf8_slice_codeunits(
        texts[TEXT][:_QUOTABLE_ROWS], 0, QUOTED_CHARACTERS
    ).combine_chunks()
    targets, groups = Targets(classes, weights).take(order), table[_KEY].to_numpy()[order]
    return Shard(batch, targets, groups, quotable=quotable)
