"""Texts with no labels on the workers: in their given order, with their groups of duplicates."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.corpus.chunks import TextChunk, chunked
from dcq.corpus.duplicates import exact_groups
from dcq.corpus.pairing import check_length, paired_chunks
from dcq.running.events import log_metrics
from dcq.running.run import Run
from dcq.text.inputs import as_arrow, is_blank, text_table


class TextCorpus(NamedTuple):
    """The client's handle on the chunks."""

    run: Run
    chunks: list[Delayed]  # Each gives a `TextChunk`.
    groups: list[Delayed]  # For each chunk, a hash of each row's group of duplicates.
    bounds: list[int]  # The position of each chunk's first row, and then the number of rows.
    n_textless: int


def load_texts(run: Run, texts: object, values: Mapping[str, object]) -> TextCorpus:
    """Read and check the texts. Only identical texts and retweets make a group, which is quick.

    The chunks also get a column for each of `values`, which have a value for each text.
    """
    chunks = run.persist(read_chunks(run, texts, (), values))
    groups = [run.task("copies", exact_groups, chunk) for chunk in chunks]
    measured = run.compute(*(run.task("read", _measure, chunk) for chunk in chunks))
    sizes, n_textless = zip(*measured, strict=True)
    return TextCorpus(run, chunks, groups, list(accumulate(sizes, initial=0)), sum(n_textless))


def read_chunks(
    run: Run, texts: object, columns: Sequence[str], values: Mapping[str, object]
) -> list[Delayed]:
    """Make a task for each `TextChunk`, which also has `values` and the `columns` of a frame."""
    pairs = paired_chunks(run, chunked(texts, columns), *values.values())
    return [run.task("read", _read, pair, columns=columns, names=list(values)) for pair in pairs]


def _read(pair: Iterable[object], columns: Sequence[str], names: list[str]) -> TextChunk:
    texts, *others = pair
    table = text_table(texts, columns)
    for name, given in zip(names, others, strict=True):
        check_length(len(column := as_arrow(given, "groups")), len(table))
        table = table.append_column(name, column)
    log_metrics(rows=len(table))
    return TextChunk(table.combine_chunks())


def _measure(chunk: TextChunk) -> tuple[int, int]:
    return len(chunk.table), int(np.count_nonzero(is_blank(chunk.table)))
