"""CSV and TSV, with the irregularities of real exports. Every cell is read as a string."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dcq.files.header import NO_SEPARATOR, Header, cells_of, find_header, first_rows, given_header
from dcq.files.records import (
    NO_QUOTE,
    STRAY_QUOTE,
    WRONG_WIDTH,
    Cutter,
    Dialect,
    QuotingError,
    ShapeError,
    Span,
    records_of,
)
from dcq.files.source import Source
from dcq.files.table import RECORD, Part, ReadOptions, Table, as_read, find_column
from dcq.support.arrow import from_strings
from dcq.support.errors import DCQError


def read_delimited(source: Source, options: ReadOptions) -> Table:
    columns = options.columns
    header = (
        find_header(source, options) if columns is None else given_header(source, options, columns)
    )
    names, separator, start, line = header
    label = find_column(options.label, names)
    dialect = Dialect(
        ord(separator),
        NO_QUOTE if options.quote == "none" else ord(options.quote or '"'),
        len(names),
        -1 if label is None else names.index(label),
        skips_spaces=len(names) > 1
        and separator != " "
        and line.count(f"{separator} ") >= line.count(separator) > 0,
    )
    # Files that were joined end to end repeat this line.
    repeat = line.encode() if start > len(codecs.BOM_UTF8) and len(names) > 1 else b""
    _check_quotes(source, options, header)
    with _showing_rows(source, options, header):
        cutter, spans = _cut(source, dialect, repeat, start, options)
    written = cells_of(line, separator, options) if repeat else None
    load = partial(_load, cutter.source, names, cutter.dialect, written)

    def cut_into_parts() -> Iterator[Part]:
        for span in spans:
            if options.bad_lines is not None:
                for bad in span.bad_lines:
                    options.bad_lines.add(source, bad.number)
            if span.n_records:
                yield Part(partial(load, span), span.n_records)

    parts = cut_into_parts()
    return Table(
        pa.schema(dict.fromkeys(names, pa.large_string())),
        parts if cutter.source.once else list(parts),
        cutter.integers and label is not None,
        has_blank_rows=len(names) > 1,
        layout="tsv" if separator == "\t" else "csv",
        preamble=source.read(0, start),
    )


def _check_quotes(source: Source, options: ReadOptions, header: Header) -> None:
    """Refuse a column whose cells are all in single quotes, which would be kept as text."""
    rows = first_rows(source, options, header.separator, header.end)
    if options.quote is None and len(rows) > 1 and len(header.names) > 1:
        for column in zip(*rows, strict=False):
            if all(len(cell) > 1 and cell[0] == cell[-1] == "'" for cell in column):
                raise DCQError(
                    f'{source} has cells in single quotes; pass quote= or --quote "\'" to remove '
                    f"them, or --quote '\"' if they are part of the text{as_read(rows)}"
                )


@contextmanager
def _showing_rows(source: Source, options: ReadOptions, header: Header) -> Iterator[None]:
    """Add the file's first rows, as they were read, to any `ShapeError` in the block."""
    try:
        yield
    except ShapeError as error:
        rows = first_rows(source, options, header.separator, header.end)
        raise ShapeError(f"{error}{as_read(rows)}") from None


def _cut(
    source: Source, dialect: Dialect, header: bytes, start: int, options: ReadOptions
) -> tuple[Cutter, Iterable[Span]]:
    """Cut the file into spans of whole records, and decide whether it uses quotes.

    Many tools write TSV with no quoting at all, which only a pass over the whole file can show.
    """
    size, skips = (
        options.chunk_bytes,
        () if options.bad_lines is None else (WRONG_WIDTH, STRAY_QUOTE),
    )
    may_be_unquoted = options.quote is None and chr(dialect.separator) in ("\t", NO_SEPARATOR)
    if source.once and (source.is_pipe or not may_be_unquoted):
        cutter = Cutter(source, dialect, header, skips)
        return cutter, cutter.spans(start, size)
    source = source.rereadable()
    quoted = Cutter(source, dialect, header, skips[:1] if may_be_unquoted else skips)
    unquoted = Cutter(source, dialect._replace(quote=NO_QUOTE), header, skips)
    try:
        spans = list(quoted.spans(start, size))
    except QuotingError:
        if not may_be_unquoted:
            raise
        return unquoted, list(unquoted.spans(start, size))
    n_rows, n_lines = sum(span.n_records for span in spans), 0
    if may_be_unquoted and dialect.n_columns > 1 and quoted.n_lines > n_rows + 1:
        with suppress(ShapeError):
            strict = Cutter(source, unquoted.dialect, header)
            n_lines = sum(span.n_records for span in strict.spans(start, size))
    if n_lines > n_rows:
        raise QuotingError(
            f"{source} has {n_lines:,} rows if its double quotes are just text, and {n_rows:,} if "
            "they enclose cells; pass quote= or --quote none if they are text, or --quote '\"' if "
            "they enclose cells"
        )
    return quoted, spans


def _load(
    source: Source,
    names: list[str],
    dialect: Dialect,
    header: list[str] | None,
    span: Span,
    columns: list[str],
) -> pa.Table:
    data = content = span.read(source)
    if dialect.skips_spaces:
        data = _without_leading_spaces(data, dialect)
    if span.start and data[:3] == codecs.BOM_UTF8:
        data = b"\n" + data  # Arrow would drop it, but only from a chunk's first row.
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=chr(dialect.separator),
            quote_char=dialect.quote != NO_QUOTE and chr(dialect.quote),
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip",  # `Cutter` saw that these are blank.
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=[name for name in columns if name != RECORD],
            column_types=dict.fromkeys(names, pa.large_string()),
        ),
    )
    if header is not None:
        table = _without_headers(table, dict(zip(names, header, strict=False)))
    elif dialect.label_column >= 0 and (label := names[dialect.label_column]) in columns:
        bare = pc.replace_substring_regex(table[label], "^__label__", "")  # As fastText has them.
        table = table.set_column(table.column_names.index(label), label, bare)
    if RECORD in columns:
        return table.append_column(RECORD, records_of(content, dialect, span.n_records))
    return table


def _without_leading_spaces(data: bytes | memoryview, dialect: Dialect) -> bytes:
    sep, quote = (re.escape(bytes([byte])) for byte in dialect[:2])
    quoted = b"%s[^%s]*(?:%s%s[^%s]*)*%s" % ((quote,) * 6)
    return re.sub(rb"(?<![^%s\r\n])(?: *(%s)| +)" % (sep, quoted), rb"\1", data)


def _without_headers(table: pa.Table, header: dict[str, str]) -> pa.Table:
    """Blank any row that repeats the header, as in files that were joined end to end."""
    repeats = None
    for name in table.column_names[::-1]:
        spellings = from_strings([header.get(name, ""), "\ufeff" + header.get(name, "")])
        found = pc.is_in(table[name], spellings)
        repeats = found if repeats is None else pc.and_(repeats, found)
        if not pc.any(repeats).as_py():
            return table
    return pa.table(
        [pc.if_else(repeats, None, column) for column in table.columns], table.column_names
    )
