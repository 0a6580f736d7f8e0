"""Streaming rows from files, through a model, to an output.

The rows keep their order. All cores work, and only a few chunks are in memory at a time.
"""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcq.files.cells import MIXED, as_values
from dcq.files.dataset import Chunk, Dataset
from dcq.files.derived import with_every_class_named
from dcq.files.formats import open_tables
from dcq.files.json_cells import extended
from dcq.files.nested import texts_in
from dcq.files.source import Source
from dcq.files.table import RECORD, ReadOptions, Table, find_column, unique_names
from dcq.files.writing import Encoded, encoded, end_to_end, header, writing
from dcq.pipeline.answers import Answers
from dcq.pipeline.model import Model
from dcq.pipeline.outputs import predict_rows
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


class Keep(NamedTuple):
    """A filter that keeps the rows in which one of `classes` has a probability over `above`."""

    classes: list[int]
    above: float
    writes_others: bool = False  # Whether the rejected rows go to a second output.

    def flags(self, model: Model, table: pa.Table) -> np.ndarray:
        prediction = model.predict_unrouted(table)
        return (
            np.max([prediction.of_class(number, model.labels) for number in self.classes], 0)
            > self.above
        )


class Stream:
    """Opened input files, and the plan for writing their rows.

    The `job` is either to add answers to each row or to keep some rows. `reading` holds the input
    format and the read options. If `format` is None, the output format follows the inputs. With
    `raw`, cells that look like spreadsheet formulas are not escaped.
    """

    def __init__(
        self,
        model: Model,
        job: Answers | Keep,
        sources: list[Source],
        reading: tuple[str | None, ReadOptions],
        format: str | None,
        raw: bool,
    ) -> None:
        given, options = reading
        fields = tuple(name for name in model.columns if name != TEXT)
        options = options._replace(only_fields=fields if format in (None, "jsonl") else None)
        opened = open_tables(sources, given, options)
        shapes = {(table.layout, table.preamble) for _, table in opened}
        layouts, filters = {layout for layout, _ in shapes}, isinstance(job, Keep)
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
                work = _Work(model, job, texts, self.format, raw, dataset.derived, dataset.metadata)
                self._jobs.append((dataset, work))
        dataset, work = self._jobs[0]
        self._header = Encoded(preamble) if verbatim else work.header(dataset.schema)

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
        tasks = ((work, chunk) for dataset, work in self._jobs for chunk in dataset.chunks())
        total = Counts(escaped=self._header.n_escaped)
        with ExitStack() as stack:
            writers = [stack.enter_context(writing(path, self._header.content)) for path in paths]
            for contents, counts in stack.enter_context(closing(in_order(tasks, pool, ahead))):
                for write, content in zip(writers, contents, strict=True):
                    write(content)
                report(counts)
                total = total.plus(counts)
        return total


def _with_records(source: Source, table: Table) -> tuple[Source, Table]:
    """Add the column that holds each row as it is written in the file."""
    return source, table._replace(schema=table.schema.append(pa.field(RECORD, pa.large_string())))


@dataclass(frozen=True)
class _Work:
    """The function that a worker thread applies to each chunk."""

    model: Model
    job: Answers | Keep
    texts: list[str]
    format: str
    raw: bool
    derived: set[str]
    metadata: dict[bytes, bytes]

    def __call__(self, chunk: Chunk) -> tuple[list, Counts]:
        """Return what the chunk adds to each output, and its counts."""
        needed = {*self.texts, RECORD, *self.model.columns, *chunk.constants}
        rows, present = chunk.load(
            [name for name in chunk.names if name in needed] if RECORD in chunk.names else None
        )
        rows = rows if present is None else rows.filter(from_numpy(present))
        inputs = self._inputs(rows)
        textless = is_blank(inputs)
        if isinstance(self.job, Answers):
            kept, answers = ~np.zeros_like(textless), self._answers(self.job, inputs, textless)
            outputs = [self._encoded(rows, answers, chunk)]
        else:
            kept = predict_rows(self.model, inputs, self.job.flags) & ~textless
            sides = (kept, ~kept) if self.job.writes_others else (kept,)
            outputs = [self._encoded(rows.filter(from_numpy(side)), None, chunk) for side in sides]
        n_escaped = sum(output.n_escaped for output in outputs)
        counts = Counts(len(rows), int(kept.sum()), n_escaped, int(textless.sum()))
        return [output.content for output in outputs], counts

    def header(self, schema: pa.Schema) -> Encoded:
        if self.format == "jsonl":
            return Encoded(b"")
        rows, answers = pa.Table.from_batches([], schema), None
        if isinstance(self.job, Answers):
            answers = self._answers(self.job, self._inputs(rows), np.zeros(0, bool))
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

    def _answers(self, job: Answers, inputs: pa.Table, textless: np.ndarray) -> pa.Table:
        """Predict the columns to add. They are null for a row with no text."""
        batches = self.model.batches(inputs)
        table = pa.concat_tables(
            job.columns(self.model.predict_unrouted(batch)) for batch in batches
        )
        return table.take(from_numpy(np.arange(len(table)), ~textless)) if textless.any() else table

    def _inputs(self, rows: pa.Table) -> pa.Table:
        columns = {name: rows[name] for name in self.model.columns if name in rows.column_names}
        columns = {
            name: pa.array(as_values(column)) if column.type == MIXED and name != TEXT else column
            for name, column in columns.items()
        }
        columns[TEXT] = (
            joined_fields([texts_in(rows[name], name) for name in self.texts])
            if len(rows)
            else from_strings([])
        )
        return text_table(
            pa.Table.from_arrays(list(columns.values()), list(columns)), self.model.columns
        )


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
