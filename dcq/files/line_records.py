"""Reading formats that have a record on each line and a type for each cell: JSON Lines, fastText.

There are two parsers, which give the same rows. Arrow's is about ten times as fast, and is tried
first on each chunk. But it takes only regular lines and columns of one type, and cannot name a bad
line. So any other chunk is parsed line by line in Python.
"""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple, Protocol

import pyarrow as pa

from dcq.files.cells import ColumnSurvey, as_column, as_labels, examples_of, one_of_each
from dcq.files.lines import without_line_breaks
from dcq.files.records import Span, cut_lines, lines_of
from dcq.files.source import Source
from dcq.files.table import RECORD, BadLines, Part, ReadOptions, check_keys_alike, column_key
from dcq.support.errors import DCQError
from dcq.support.process import in_threads

Parse = Callable[[str], dict]
Content = bytes | memoryview


class LineFormat(Protocol):
    """The two parsers of one format."""

    @property
    def bad_lines(self) -> BadLines | None: ...

    def parse(self, line: str) -> dict:
        """Parse one line into a row, or raise `DCQError`."""

    def checker(self, previous: str) -> Parse:
        """Return a `parse` for the lines after `previous`, which may check them in sequence."""

    def by_arrow(
        self, content: Content, lines: pa.Array, schema: pa.Schema | None
    ) -> pa.Table | None:
        """Parse all lines at once, or return None to have them parsed one by one.

        The table has the columns of `schema`, or all columns if that is None.
        """


class _Findings(NamedTuple):
    cells: dict[str, list]  # For each column, some of every kind, and every distinct label.
    n_rows: int


def surveyed_parts(
    source: Source, options: ReadOptions, format: LineFormat, survey: ColumnSurvey
) -> list[Part]:
    """Read every line once, so that a bad one is named now and `survey` knows all cells."""
    source, chunks, previous, sizes = source.rereadable(), [], "", []
    for span, content in cut_lines(source, options.chunk_bytes):
        chunks.append((span, previous))
        previous = _last_line(content) or previous
    label = survey.label or options.label
    for cells, n_rows in in_threads(partial(_survey_chunk, source, format, label), chunks):
        for name, examples in cells.items():
            if survey.label is None and _is_named(name, label):
                survey.label = name
            survey.add(name, examples)
        sizes.append(n_rows)
    check_keys_alike(survey.kinds, options, source)
    load = partial(_load, source, format, survey.schema(), survey.written_types(), survey.label)
    return [
        Part(partial(load, span), size)
        for (span, _), size in zip(chunks, sizes, strict=True)
        if size
    ]


def parsed(
    source: Source, parse: Parse, content: Content, first_line: int, bad_lines: BadLines | None
) -> tuple[list[dict], list[int]]:
    """Parse the lines that are not blank, and return the rows and their positions in the chunk."""
    rows, places = [], []
    for place, line in enumerate(without_line_breaks(lines_of(content)).to_pylist()):
        if line.strip():
            try:
                rows.append(parse(line))
            except DCQError as error:
                if bad_lines is None:
                    raise DCQError(f"{source}, line {first_line + place}: {error}") from None
                bad_lines.add(source, first_line + place)
            else:
                places.append(place)
    return rows, places


def _last_line(content: Content) -> str:
    text = bytes(content).rstrip()
    start = text.rfind(b"\n") + 1
    return text[max(start, text.rfind(b"\r", start) + 1) :].decode()


def _is_named(column: str, name: str | None) -> bool:
    return name is not None and column_key(column) == column_key(name)


def _survey_chunk(
    source: Source, format: LineFormat, label: str | None, chunk: tuple[Span, str]
) -> _Findings:
    span, previous = chunk
    content = span.read(source)
    if (table := format.by_arrow(content, lines_of(content), None)) is not None:
        cells = {
            name: examples_of(table[name].combine_chunks(), _is_named(name, label))
            for name in table.column_names
        }
        if all(cells.values()):
            return _Findings(cells, len(table))
    rows, _ = parsed(source, format.checker(previous), content, span.first_line, format.bad_lines)
    cells = {
        name: one_of_each([row.get(name) for row in rows], _is_named(name, label))
        for name in dict.fromkeys(chain.from_iterable(rows))
    }
    return _Findings(cells, len(rows))


def _load(
    source: Source,
    format: LineFormat,
    schema: pa.Schema,
    written: dict[str, pa.DataType],
    label: str | None,
    span: Span,
    columns: list[str],
) -> pa.Table:
    lines, table = lines_of(content := span.read(source)), None
    types = {name: schema.field(name).type for name in columns if name != RECORD}
    if types and types.keys() <= written.keys():
        table = format.by_arrow(content, lines, pa.schema({name: written[name] for name in types}))
    if table is None:
        rows, places = parsed(source, format.parse, content, span.first_line, format.bad_lines)
        found = {
            name: as_column([row.get(name) for row in rows], kind, name == label)
            for name, kind in types.items()
        }
        lines = lines.take(places) if RECORD in columns else lines
    else:
        found = {name: table[name].combine_chunks() for name in types}
        if label in found:
            found[label] = as_labels(found[label], types[label])
    return pa.table([lines if name == RECORD else found[name] for name in columns], columns)
