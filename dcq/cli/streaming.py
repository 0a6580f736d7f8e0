"""From files, through a model, to a file: in order, on every core, a few chunks at a time."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcq.files.cells import MIXED, as_strings, as_values
from dcq.files.dataset import Chunk, Dataset
from dcq.files.formats import open_tables
from dcq.files.json_cells import extended
from dcq.files.source import Source
from dcq.files.table import RECORD, ReadOptions, Table, find_column, unique_names
from dcq.files.writing import Encoded, encoded, end_to_end, header, unknown_output, writing
from dcq.model.answers import Answers
from dcq.model.model import Model
from dcq.model.outputs import predict_rows
from dcq.support.arrow_buffers import from_numpy, from_strings
from dcq.support.columns import TEXT
from dcq.support.fields import joined_fields
from dcq.text.inputs import text_table


class Counts(NamedTuple):
    read: int = 0
    kept: int = 0
    escaped: int = 0  # Cells.

    def plus(self, other: Counts) -> Counts:
        return Counts(*(a + b for a, b in zip(self, other, strict=True)))


class Keep(NamedTuple):
    """The rows in which one of these classes has a probability over `above`."""

    classes: list[int]
    above: float

    def flags(self, model: Model, table: pa.Table) -> np.ndarray:
        prediction = model.predict_unrouted(table)
        return np.max([prediction.of_class(n, model.labels) for n in self.classes], 0) > self.above


class Stream:
    """Opened files, and how their rows will be written. With no `format`, that follows the files.

    The job is to add answers to each row, or to keep some rows.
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
            raise unknown_output("a .txt file, as the input is not plain lines")
        raw |= filters and delimited  # Filtering adds no cell that a spreadsheet did not have.
        self._jobs: list[tuple[Dataset, _Work]] = []
        for passes, run in groupby(opened, lambda own: verbatim or own[1].layout == "jsonl"):
            for group in [[_with_records(*own)] for own in run] if passes else [list(run)]:
                dataset = Dataset(group, options, as_written=True)
                texts = [find_column(name, dataset.schema.names) or name for name in options.texts]
                self._jobs.append((dataset, _Work(model, job, texts, self.format, raw)))
        dataset, work = self._jobs[0]
        self._header = Encoded(preamble) if verbatim else work.header(dataset.schema)

    def write(
        self, path: Path | None, pool: Executor, ahead: int, report: Callable[[Counts], None]
    ) -> Counts:
        tasks = ((work, chunk) for dataset, work in self._jobs for chunk in dataset.chunks())
        total = Counts(escaped=self._header.n_escaped)
        with (
            writing(path, self._header.content) as write,
            closing(in_order(tasks, pool, ahead)) as results,
        ):
            for content, counts in results:
                write(content)
                report(counts)
                total = total.plus(counts)
        return total


def _with_records(source: Source, table: Table) -> tuple[Source, Table]:
    return source, table._replace(schema=table.schema.append(pa.field(RECORD, pa.large_string())))


@dataclass(frozen=True)
class _Work:
    model: Model
    job: Answers | Keep
    texts: list[str]
    format: str
    raw: bool

    def __call__(self, chunk: Chunk) -> tuple[Any, Counts]:
        passes = RECORD in chunk.names
        needed = {*self.texts, RECORD, *self.model.columns, *chunk.constants}
        rows, kept = chunk.load(
            [name for name in chunk.names if name in needed] if passes else None
        )
        rows = rows if kept is None else rows.filter(from_numpy(kept))
        n_read = len(rows)
        if isinstance(self.job, Keep):
            rows = rows.filter(
                from_numpy(predict_rows(self.model, self._inputs(rows), self.job.flags))
            )
        if not passes:
            content, n_escaped = encoded(self._answered(rows), self.format, self.raw)
            return content, Counts(n_read, len(rows), n_escaped)
        lines = rows[RECORD].combine_chunks()
        if isinstance(self.job, Answers):
            lines = extended(
                lines, rows.select(list(chunk.constants)), self._answers(self.job, rows)
            )
        return end_to_end(lines), Counts(n_read, len(rows))

    def header(self, schema: pa.Schema) -> Encoded:
        if self.format == "jsonl":
            return Encoded(b"")
        return header(
            self._answered(pa.Table.from_batches([], schema)).schema, self.format, self.raw
        )

    def _answered(self, rows: pa.Table) -> pa.Table:
        if isinstance(self.job, Keep):
            return rows
        answers = self._answers(self.job, rows)
        names = unique_names(rows.column_names + answers.column_names)
        return pa.Table.from_arrays(rows.columns + answers.columns, names)

    def _answers(self, job: Answers, rows: pa.Table) -> pa.Table:
        batches = self.model.batches(self._inputs(rows))
        return pa.concat_tables(job.columns(self.model.predict_unrouted(own)) for own in batches)

    def _inputs(self, rows: pa.Table) -> pa.Table:
        columns = {name: rows[name] for name in self.model.columns if name in rows.column_names}
        columns = {
            name: pa.array(as_values(own)) if own.type == MIXED and name != TEXT else own
            for name, own in columns.items()
        }
        columns[TEXT] = (
            joined_fields([as_strings(rows[name]) for name in self.texts])
            if len(rows)
            else from_strings([])
        )
        return text_table(
            pa.Table.from_arrays(list(columns.values()), list(columns)), self.model.columns
        )


def in_order(tasks: Iterable[tuple], pool: Executor, ahead: int) -> Generator:
    """The result of each function and its arguments.

    A thread takes the tasks, so that waiting for input never holds back an answer.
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
