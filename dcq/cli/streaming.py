"""Streaming rows from files, through a job, to an output.

The rows keep their order. All cores work, and only a few chunks are in memory at a time.
"""

import queue
import threading
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcq.cli.jobs import AddAnswers, Job, KeepRows, Rows
from dcq.files.dataset import Chunk, Dataset
from dcq.files.derived import with_every_class_named
from dcq.files.formats import open_tables
from dcq.files.json_cells import extended
from dcq.files.nested import texts_in
from dcq.files.source import Source
from dcq.files.table import RECORD, ReadOptions, Table, find_column, unique_names
from dcq.files.writing import Encoded, encoded, end_to_end, header, writing
from dcq.support.arrow import from_numpy, from_strings
from dcq.support.columns import TEXT, joined_fields
from dcq.support.errors import DCQError
from dcq.text.inputs import is_blank, text_table


class Counts(NamedTuple):
    """How many rows were read, were kept and had no text, and how many cells were escaped."""

    read: int = 0
    kept: int = 0
    escaped: int = 0
    textless: int = 0

    def plus(self, other: Counts) -> Counts:
        return Counts(*(a + b for a, b in zip(self, other, strict=True)))


class Stream:
    """Opened input files, and the plan for writing their rows.

    The `job` is either to add answers to each row or to keep some rows. `reading` holds the input
    format and the read options. If `format` is None, the output format follows the inputs. With
    `raw`, cells that look like spreadsheet formulas are not escaped.
    """

    def __init__(
        self,
        job: Job,
        sources: list[Source],
        reading: tuple[str | None, ReadOptions],
        format: str | None,
        raw: bool,
    ) -> None:
        given, options = reading
        fields = tuple(name for name in job.needs.columns if name != TEXT)
        options = options._replace(only_fields=fields if format in (None, "jsonl") else None)
        opened = open_tables(sources, given, options)
        if job.needs.reads_twice:
            opened = [_with_listed_parts(*pair) for pair in opened]
        shapes = {(table.layout, table.preamble) for _, table in opened}
        layouts, filters = {layout for layout, _ in shapes}, isinstance(job, KeepRows)
        layout, preamble = opened[0][1].layout, opened[0][1].preamble
        verbatim = filters and len(shapes) == 1 and layout is not None and format in (None, layout)
        delimited, self.reads_json_lines = layouts <= {"csv", "tsv"}, layouts == {"jsonl"}
        self.format = format or (layout if layout and (verbatim or delimited) else "jsonl")
        if self.format == "lines" and not verbatim:
            raise DCQError(
                "cannot tell what to write to a .txt file, as the input is not plain lines; give "
                "the output a name that ends in .csv, .tsv, .jsonl or .parquet"
            )
        raw |= filters and delimited  # Filtering adds no cell that a spreadsheet did not have.
        metadata = [table.schema.metadata or {} for _, table in opened]
        if (
            self.format != "parquet"
            or len({entries.get(b"huggingface") for entries in metadata}) > 1
        ):
            opened = [(source, with_every_class_named(table, source)) for source, table in opened]
        self._jobs: list[tuple[Dataset, _Work]] = []
        # A file whose records pass through as they are written makes a dataset by itself.
        for passes_through, pairs in groupby(
            opened, lambda pair: verbatim or pair[1].layout == "jsonl"
        ):
            for group in (
                [[_with_records(*pair)] for pair in pairs] if passes_through else [list(pairs)]
            ):
                dataset = Dataset(group, options, as_written=True)
                texts = [find_column(name, dataset.schema.names) or name for name in options.texts]
                work = _Work(job, texts, self.format, raw, dataset.derived, dataset.metadata)
                self._jobs.append((dataset, work))
        dataset, work = self._jobs[0]
        self._header = Encoded(preamble) if verbatim else work.header(dataset.schema)

    def tasks(self, function: Callable[[Rows], object]) -> Iterator[tuple]:
        """Yield a task for each chunk, for `in_order`, which applies `function` to its rows."""
        return ((work.apply, function, chunk, key) for work, chunk, key in self._chunks())

    def _chunks(self) -> Iterator[tuple[_Work, Chunk, Hashable]]:
        for dataset, work in self._jobs:
            for number, chunk in enumerate(dataset.chunks()):
                yield work, chunk, (dataset, number)

    def write(
        self,
        paths: Sequence[Path | None],
        pool: Executor,
        ahead: int,
        report: Callable[[Counts], None],
    ) -> Counts:
        """Write all rows to the first path, where None means standard output.

        A second path gets the rows that a filter rejects. Up to `ahead` chunks wait to be written.
        """
        tasks = ((work.outputs, chunk, key, len(paths)) for work, chunk, key in self._chunks())
        total = Counts(escaped=self._header.n_escaped)
        with ExitStack() as stack:
            writers = [stack.enter_context(writing(path, self._header.content)) for path in paths]
            for contents, counts in stack.enter_context(closing(in_order(tasks, pool, ahead))):
                for write, content in zip(writers, contents, strict=True):
                    write(content)
                report(counts)
                total = total.plus(counts)
        return total


def _with_listed_parts(source: Source, table: Table) -> tuple[Source, Table]:
    """Find all the parts now, as a generator of them would be empty in a second pass."""
    with source.reading():
        return source, table._replace(parts=list(table.parts))


def _with_records(source: Source, table: Table) -> tuple[Source, Table]:
    """Add the column that holds each row as it is written in the file."""
    return source, table._replace(schema=table.schema.append(pa.field(RECORD, pa.large_string())))


@dataclass(frozen=True)
class _Work:
    """What a worker thread does with each chunk."""

    job: Job
    texts: list[str]
    format: str
    raw: bool
    derived: set[str]
    metadata: dict[bytes, bytes]

    def apply(self, function: Callable[[Rows], object], chunk: Chunk, key: Hashable) -> object:
        return function(self._for_job(self._load(chunk, self._columns_read(chunk)), key))

    def outputs(self, chunk: Chunk, key: Hashable, n_outputs: int) -> tuple[list, Counts]:
        """Return what the chunk adds to each output, and its counts."""
        needed = {*self._columns_read(chunk), RECORD, *chunk.constants}
        rows = self._load(chunk, needed if RECORD in chunk.names else None)
        for_job = self._for_job(rows, key)
        textless = for_job.textless
        if isinstance(self.job, AddAnswers):
            kept = ~np.zeros_like(textless)
            outputs = [self._encoded(rows, self.job.columns(for_job), chunk)]
        else:
            kept = self.job.flags(for_job)
            sides = (kept, ~kept)[:n_outputs]
            outputs = [self._encoded(rows.filter(from_numpy(side)), None, chunk) for side in sides]
        n_escaped = sum(output.n_escaped for output in outputs)
        counts = Counts(len(rows), int(kept.sum()), n_escaped, int(textless.sum()))
        return [output.content for output in outputs], counts

    def header(self, schema: pa.Schema) -> Encoded:
        if self.format == "jsonl":
            return Encoded(b"")
        rows, answers = pa.Table.from_batches([], schema), None
        if isinstance(self.job, AddAnswers):
            answers = self.job.columns(self._for_job(rows, None))
        return header(self._as_table(rows, answers).schema, self.format, self.raw)

    def _encoded(self, rows: pa.Table, answers: pa.Table | None, chunk: Chunk) -> Encoded:
        if RECORD not in chunk.names:
            return encoded(self._as_table(rows, answers), self.format, self.raw)
        lines = rows[RECORD].combine_chunks()
        if answers is not None:
            lines = extended(lines, rows.select(list(chunk.constants)), answers)
        return Encoded(end_to_end(lines))

    def _as_table(self, rows: pa.Table, answers: pa.Table | None) -> pa.Table:
        tables = [rows.drop_columns(list(self.derived))] + ([] if answers is None else [answers])
        names = unique_names([name for table in tables for name in table.column_names])
        columns = [column for table in tables for column in table.columns]
        return pa.Table.from_arrays(columns, names, metadata=self.metadata or None)

    def _columns_read(self, chunk: Chunk) -> set[str]:
        return {*self.texts, *self._job_columns(chunk.schema.names).values()}

    def _job_columns(self, names: list[str]) -> dict[str, str]:
        """Map each of the job's columns that is among `names` to its spelling there."""
        found = {name: find_column(name, names) for name in self.job.needs.columns}
        return {name: spelling for name, spelling in found.items() if spelling}

    @staticmethod
    def _load(chunk: Chunk, columns: set[str] | None) -> pa.Table:
        rows, present = chunk.load(
            None if columns is None else [name for name in chunk.schema.names if name in columns]
        )
        return rows if present is None else rows.filter(from_numpy(present))

    def _for_job(self, rows: pa.Table, key: Hashable) -> Rows:
        spellings = self._job_columns(rows.column_names)
        columns = {name: rows[spelling] for name, spelling in spellings.items()}
        columns[TEXT] = (
            joined_fields([texts_in(rows[name], name) for name in self.texts])
            if len(rows)
            else from_strings([])
        )
        inputs = pa.Table.from_arrays(list(columns.values()), list(columns))
        inputs = inputs.set_column(list(columns).index(TEXT), TEXT, text_table(inputs)[TEXT])
        return Rows(inputs, is_blank(inputs), key)


def in_order(tasks: Iterable[tuple], pool: Executor, ahead: int) -> Generator:
    """Run each task, a tuple of a function and its arguments, and yield the results in order.

    A separate thread submits the tasks, so that waiting for input never holds back a result.
    """
    futures: queue.Queue[Future | BaseException | None] = queue.Queue(ahead)
    stopped = threading.Event()

    def submit_all() -> None:
        try:
            for task in tasks:
                futures.put(pool.submit(*task))
                if stopped.is_set():
                    return
            futures.put(None)
        except BaseException as error:
            futures.put(error)

    threading.Thread(target=submit_all, daemon=True).start()
    try:
        while (future := futures.get()) is not None:
            if isinstance(future, BaseException):
                raise future
            yield future.result()
    finally:
        stopped.set()
        with suppress(queue.Empty):
            futures.get_nowait()  # Makes room, should the thread be waiting for some.
