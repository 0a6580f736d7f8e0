"""Texts with no labels on the workers: in their given order, with their groups of duplicates."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.corpus.chunks import TextChunk, chunked
from dcq.corpus.duplicates import DuplicateSearch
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
    n_groups: int
    n_textless: int

    @property
    def n_rows(self) -> int:
        return self.bounds[-1]


def load_texts(
    run: Run, texts: object, columns: Sequence[str] = (), values: Mapping[str, object] | None = None
) -> TextCorpus:
    """Read and check the texts, and find their duplicates.

    The chunks also get the `columns` of a frame of texts, and a column for each of `values`, which
    have a value for each text.
    """
    chunks = run.persist(read_chunks(run, texts, columns, values or {}))
    search = DuplicateSearch(run, chunks)
    measures = (run.task("read", _measure, chunk) for chunk in chunks)
    first_look, *measured = run.compute(search.first_look, *measures)
    sizes, n_textless = zip(*measured, strict=True)
    groups, n_groups = search.group_hashes(first_look, sum(sizes))
    bounds = list(accumulate(sizes, initial=0))
    return TextCorpus(run, chunks, groups, bounds, n_groups, sum(n_textless))


def read_chunks(
    run: Run, texts: object, columns: Sequence[str], values: Mapping[str, object]
) -> list[Delayed]:
    """Make the tasks that give the chunks of `load_texts`, for a job that reads them just once."""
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
