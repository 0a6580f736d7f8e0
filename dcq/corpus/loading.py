"""Reading labelled rows into a `Corpus`: shuffled out of core into shards, and tokenised once.

A row's place depends only on the texts and the seed. So shards are uniform samples, duplicates of a
text share a shard, and nothing downstream depends on the file's order or on how it was chunked. If
the user gives groups, the rows of each group share a shard instead.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from copy import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from dcq.compiled.hashing import hash_byte_rows
from dcq.corpus.chunks import LabelledChunk, LabelledRows, chunked, labelled_chunk
from dcq.corpus.duplicates import DuplicateSearch
from dcq.corpus.groups import Placement, TooFewRepresentativeError, warn_of_too_few
from dcq.corpus.label_survey import (
    LabelSurvey,
    check_not_flags,
    find_classes,
    with_lists_of_flags_read,
    with_new_classes,
)
from dcq.corpus.labels import Labels, Targets
from dcq.corpus.pairing import paired_chunks
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard, shards_for, turn
from dcq.corpus.soft_labels import SoftLabels, are_exclusive
from dcq.corpus.weights import Weighting, class_weights, weightless_labels
from dcq.running.events import log_metrics
from dcq.running.regroup import Grouping, regroup
from dcq.running.run import FIRST, Run
from dcq.support.columns import (
    GROUP,
    LABEL,
    QUOTED_CHARACTERS,
    REPRESENTATIVE,
    ROW,
    SOFT_LABEL,
    TEXT,
    WEIGHT,
)
from dcq.support.errors import DCQError
from dcq.text.batch import Batch
from dcq.text.tokens import utf8_rows

_QUOTABLE_ROWS = 2_000
_FEWEST_REPRESENTATIVE = 20
_KEY = "shuffle key"  # One for each set of rows that must stay on one side of a held-out split.
_DUPLICATES = "copies key"  # One for each group of duplicates.


class LoadOptions(NamedTuple):
    columns: Sequence[str]
    seed: int
    separator: str | None
    class_weight: str | dict | None
    classes: Any = None  # Fixes the classes: a list of them, or the `Labels` of a trained model.
    digest: bool = False
    fold_width: bool = True


class _Measures(NamedTuple):
    """What the client must know of a chunk."""

    survey: LabelSurvey
    weightless_labels: set[str]
    greatest_weight: float
    group_sizes: pd.Series | None
    n_rows: int
    n_bytes: int
    n_unlabelled: int
    n_weightless: int
    n_representative: int
    digest: int


class _Reading(NamedTuple):
    chunks: list[Delayed]
    duplicates: DuplicateSearch
    first_look: tuple
    measures: list[_Measures]

    def total(self, name: str) -> int:
        return sum(getattr(chunk, name) for chunk in self.measures)

    @property
    def soft_kinds(self) -> list[np.ndarray]:
        found = (chunk.survey.soft_kinds for chunk in self.measures)
        return [kinds for kinds in found if kinds is not None]


def load_corpus(run: Run, rows: LabelledRows, options: LoadOptions) -> Corpus:
    """Read and check the rows, find their classes and duplicates, and shuffle them into shards."""
    if rows.labels is None:
        raise DCQError("training requires y to be passed, but the target y is None")
    rows = rows._replace(labels=with_lists_of_flags_read(rows.labels))
    pairs = paired_chunks(run, chunked(rows.texts, options.columns), *rows[1:])
    updating = isinstance(options.classes, Labels)
    read = _read_all(run, pairs, options, exclusive=updating and not options.classes.multilabel)
    if not updating and read.soft_kinds and are_exclusive(np.sum(read.soft_kinds, axis=0)):
        # It takes all the rows to tell that the classes are exclusive.
        read = _read_all(run, pairs, options, exclusive=True)
    n_rows, n_bytes = read.total("n_rows"), read.total("n_bytes")
    if read.total("n_weightless") and not n_rows:
        raise DCQError(
            "the weights of all labelled rows are zero, so there is nothing to train on; check "
            "sample_weight and class_weight"
        )
    surveys = [chunk.survey for chunk in read.measures]
    if (n_textless := sum(survey.n_textless for survey in surveys)) == n_rows > 0:
        raise DCQError("no labelled row has any text; is this the right column of texts?")
    if updating:
        labels = with_new_classes(options.classes, surveys)
    else:
        labels = find_classes(surveys, options.separator, options.classes)
        check_not_flags(labels, n_rows)
    n_representative = None if rows.representative is None else read.total("n_representative")
    if (
        not updating
        and n_representative is not None
        and n_representative < min(_FEWEST_REPRESENTATIVE, n_rows)
    ):
        if n_representative:  # As in a first small batch of `suggest`.
            warn_of_too_few(n_representative)
            return load_corpus(run, rows._replace(representative=None), options)
        raise TooFewRepresentativeError(
            f"only {n_representative} labelled rows are marked as representative, too few to set "
            "the calibration; mark a random sample of 100 or more, or leave representative out"
        )

    weighting = None
    if rows.weights is not None or options.class_weight is not None:
        # A first fit refuses a label that no row has, as it is likely to be misspelt.
        met = set().union(*(chunk.weightless_labels for chunk in read.measures))
        gone = weightless_labels(options.class_weight) if updating else met
        greatest = max(chunk.greatest_weight for chunk in read.measures)
        weighting = Weighting(labels, class_weights(options.class_weight, labels, gone), greatest)
        weighting = _normalised(run, weighting, read.chunks, n_rows)

    hashes, n_distinct = read.duplicates.group_hashes(read.first_look, n_rows)
    n_shards, placement = shards_for(n_bytes), Placement(options.seed)
    if rows.groups is not None:
        sizes = [chunk.group_sizes for chunk in read.measures]
        placement = Placement.of_groups(sizes, n_shards, options.seed)
    key = partial(run.task, "shuffle", _keyed, placement=placement, priority=FIRST)
    lengths = (chunk.n_rows + chunk.n_unlabelled + chunk.n_weightless for chunk in read.measures)
    keyed = [
        key(*chunk_and_hashes, first_row=first)
        for *chunk_and_hashes, first in zip(
            read.chunks, hashes, accumulate(lengths, initial=0), strict=False
        )
    ]
    into = Grouping(n_shards, partial(_rows_of_shard, n_shards=n_shards), _concatenate, turn)
    corpus = Corpus(
        run,
        regroup(run, "shuffle", keyed, n_bytes, into),
        labels,
        n_rows,
        n_bytes,
        n_copies=n_rows - n_distinct,
        n_unlabelled=read.total("n_unlabelled"),
        n_textless=n_textless,
        n_groups=placement.n_groups,
        n_representative=n_representative,
        has_soft_labels=bool(read.soft_kinds),
        digest=read.total("digest") % 2**64,
    )
    shard = partial(
        _shard, options=options._replace(classes=None), labels=labels, weighting=weighting
    )
    shards = corpus.map("tokenise", shard, corpus.shards, priority=FIRST)
    if n_shards <= SHARDS_IN_MEMORY and not options.digest:  # A resumed run may need no tokens.
        shards = run.persist(shards)  # The workers then have work while the client lays out more.
    return replace(corpus, shards=shards)


def _read_all(run: Run, pairs: list, options: LoadOptions, exclusive: bool) -> _Reading:
    read = partial(
        _read,
        columns=options.columns,
        separator=options.separator,
        exclusive=exclusive,
        weightless=weightless_labels(options.class_weight),
    )
    chunks = run.persist([run.task("read", read, pair) for pair in pairs])
    duplicates = DuplicateSearch(run, chunks)
    measures = (run.task("read", _measure, chunk, digest=options.digest) for chunk in chunks)
    first_look, *measured = run.compute(duplicates.first_look, *measures)
    return _Reading(chunks, duplicates, first_look, measured)


def _normalised(run: Run, weighting: Weighting, chunks: list[Delayed], n_rows: int) -> Weighting:
    """Scale the weighting so that the mean weight of a row is 1."""

    def of_each(measure: Callable[[pa.Table], float]) -> tuple:
        return run.compute(
            *(run.task("read", _of_table, chunk, measure=measure) for chunk in chunks)
        )

    if weighting.by_class is not None:
        weighting = replace(weighting, greatest=max(of_each(weighting.greatest_in)))
    return weighting.with_total(sum(of_each(weighting.total_in)), n_rows)


def _of_table(chunk: LabelledChunk, measure: Callable[[pa.Table], float]) -> float:
    return measure(chunk.table) if len(chunk.table) else 0


def _read(pair: Iterable[object], **options: Any) -> LabelledChunk:
    chunk = labelled_chunk(pair, **options)
    log_metrics(rows=len(chunk.table))
    return chunk


def _keyed(
    chunk: LabelledChunk, hashes: np.ndarray, placement: Placement, first_row: int
) -> pa.Table:
    """Add the column of keys that assign rows to shards, and sort the rows by it."""
    table, groups = chunk.table, None
    if GROUP in table.column_names:
        table, groups = table.append_column(_DUPLICATES, pa.array(hashes)), table[GROUP].to_numpy()
    keys = placement.keys(hashes, groups)
    if ROW in table.column_names:
        table = table.set_column(table.column_names.index(ROW), ROW, pc.add(table[ROW], first_row))
    return table.append_column(_KEY, pa.array(keys)).take(keys.argsort())


def _text_hashes(table: pa.Table) -> np.ndarray:
    hashes = np.empty(len(table), np.uint64)
    hash_byte_rows(*utf8_rows(table[TEXT].combine_chunks()), hashes)
    return hashes


def _measure(chunk: LabelledChunk, digest: bool) -> _Measures:
    n_bytes, total = len(utf8_rows(chunk.table[TEXT].combine_chunks()).values), 0
    if digest:
        cells = chunk.table.drop_columns(TEXT).to_pandas().assign(text=_text_hashes(chunk.table))
        nested = [field.name for field in chunk.table.schema if pa.types.is_nested(field.type)]
        cells = cells.assign(
            **{name: list(map(repr, chunk.table[name].to_pylist())) for name in nested}
        )
        total = int(pd.util.hash_pandas_object(cells, index=False).to_numpy().sum())
    given = chunk.table.column_names
    return _Measures(
        chunk.survey,
        chunk.weightless_labels,
        (pc.max(chunk.table[WEIGHT]).as_py() or 0.0) if WEIGHT in given else 0.0,
        chunk.table[GROUP].to_pandas().value_counts() if GROUP in given else None,
        len(chunk.table),
        n_bytes,
        chunk.n_unlabelled,
        chunk.n_weightless,
        int(chunk.table[REPRESENTATIVE].to_numpy().sum()) if REPRESENTATIVE in given else 0,
        total,
    )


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
    """Put a shard's rows in a reproducible random order, and tokenise them."""
    classes, _ = labels.encode(table[LABEL].combine_chunks())
    weights = weighting.of(table, classes) if weighting else np.ones(len(table), np.float32)
    more = {
        name: table[name].to_numpy()
        for name in (_KEY, _DUPLICATES, REPRESENTATIVE)
        if name in table.column_names
    }
    # Only equal rows tie on this, so that nothing is left of the order that they came in.
    odd_weights = 2 * weights.view(np.uint32).astype(np.uint64) + 1
    ranks, soft = _text_hashes(table) + classes.hashes() * odd_weights, None
    ranks += more[_KEY] if _DUPLICATES in more else 0
    ranks += more.get(REPRESENTATIVE, 0)
    if SOFT_LABEL in table.column_names:
        soft = SoftLabels.of(table[SOFT_LABEL].combine_chunks(), labels)
        chances = soft.probabilities
        ranks += chances._replace(values=chances.values.view(np.int64)).hashes()
    order = ranks.argsort()
    # Duplicates must not be adjacent.
    order = order[np.random.default_rng(0).permutation(len(order))]
    texts = table.select({TEXT, *options.columns}).take(order)
    batch = Batch.from_table(texts, options.columns, options.fold_width)
    quotable = pc.utf8_slice_codeunits(
        texts[TEXT][:_QUOTABLE_ROWS], 0, QUOTED_CHARACTERS
    ).combine_chunks()
    more = {name: values[order] for name, values in more.items()}
    return Shard(
        batch,
        Targets(classes, weights).take(order),
        more[_KEY],
        more.get(_DUPLICATES),
        more.get(REPRESENTATIVE),
        soft and soft.take(order),
        quotable=quotable,
    )
