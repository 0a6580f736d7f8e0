"""Plain text, with one text on each line."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dcq.files.records import Span, cut_lines, lines_of
from dcq.files.source import Source
from dcq.files.table import RECORD, Part, ReadOptions, Table


def read_lines(source: Source, options: ReadOptions) -> Table:
    """Read each line as a text. Blank lines count too, so that line numbers are row numbers."""
    parts = (
        Part(partial(_load, source, span, options.text), span.n_records)
        for span, _ in cut_lines(source, options.chunk_bytes)
    )
    schema = pa.schema({options.text: pa.large_string()})
    return Table(schema, parts if source.once else list(parts), layout="lines")


def without_line_breaks(lines: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(lines, "\r\n")


def _load(source: Source, span: Span, name: str, columns: list[str]) -> pa.Table:
    lines = lines_of(span.read(source))
    return pa.Table.from_arrays([without_line_breaks(lines), lines], [name, RECORD])
