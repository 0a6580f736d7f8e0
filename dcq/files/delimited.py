"""CSV and TSV as people save them. Every cell is read as the text that it is."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from dcq.files.pipe import StandardInput
from dcq.files.records import (
    NO_QUOTE,
    Cutter,
    Dialect,
    QuotingError,
    Span,
    check_utf8,
    not_utf8,
    records_of,
)
from dcq.files.source import Source
from dcq.files.table import (
    HEAD_LINES,
    RECORD,
    Part,
    ReadOptions,
    Table,
    find_column,
    header_merit,
    missing_column,
    unique_names,
)
from dcq.support.errors import DCQError

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_HEAD_BYTES = 1 << 16
_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"([^"]|"")*\Z')
_SEPARATOR_HINT = re.compile(r"sep=.\s*")  # Excel's, on a line of its own.


class _Header(NamedTuple):
    names: list[str]
    separator: str
    end: int
    whole: bool  # Whether its quotes are closed.


def read_delimited(source: Source, options: ReadOptions, names: list[str] | None = None) -> Table:
    """`names` are those of the columns, for a file with no header."""
    if options.sep is not None:
        options = options._replace(sep=options.sep.replace("\\t", "\t"))
    separator, start = "," if options.sep is None else options.sep, 0
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise DCQError(
            "the separator must be one ASCII character other than a quote or a line break, "
            f"not {separator!r}"
        )
    if names is None:
        names, separator, start, _ = _find_header(source, options)
    label = find_column(options.label, names)
    dialect = Dialect(
        ord(separator), ord('"'), len(names), -1 if label is None else names.index(label)
    )
    cutter, spans = _cut(source, start, dialect, options.chunk_bytes)
    load = partial(_load, cutter.source, names, cutter.dialect)
    return Table(
        pa.schema(dict.fromkeys(names, pa.large_string())),
        (Part(partial(load, span), span.n_records) for span in spans),
        cutter.integers and label is not None,
        has_blank_rows=len(names) > 1,
        layout="tsv" if separator == "\t" else "csv",
        preamble=source.read(0, start),
    )


def _cut(
    source: Source, start: int, dialect: Dialect, chunk_bytes: int
) -> tuple[Cutter, Iterable[Span]]:
    """Many tools write TSV with no quoting at all, which only the whole file can show."""
    may_be_unquoted = chr(dialect.separator) in ("\t", _NO_SEPARATOR) and not source.is_pipe
    cutter = Cutter(source, dialect)
    if source.once and not may_be_unquoted:
        return cutter, cutter.spans(start, chunk_bytes)
    cutter = Cutter(source.rereadable(), dialect)
    try:
        return cutter, list(cutter.spans(start, chunk_bytes))
    except QuotingError:
        if not may_be_unquoted:
            raise
        cutter = Cutter(cutter.source, dialect._replace(quote=NO_QUOTE))
        return cutter, list(cutter.spans(start, chunk_bytes))


def is_header(line: str, options: ReadOptions) -> bool:
    """Whether the line names the text column."""
    splits = _splits(line, 0, options.sep and options.sep.replace("\\t", "\t")[0])
    return any(find_column(options.text, header.names) is not None for header in splits)


def _splits(line: str, end: int, separators: str | None) -> Iterator[_Header]:
    for sep in separators or _SEPARATORS:
        with suppress(csv.Error):  # By this separator, a line break is outside the quotes.
            names = next(csv.reader([line], delimiter=sep, skipinitialspace=True))
            yield _Header(names, sep, end, not _OPEN_QUOTE.search(line))


def _find_header(source: Source, options: ReadOptions) -> _Header:
    """The first line with the most of the named columns, by the separator that splits it most."""

    def merit(header: _Header) -> tuple[int, bool, bool, int, int]:
        return *header_merit(header.names, options), header.whole, -header.end, len(header.names)

    while isinstance(source.file, StandardInput) and _lacks_header(source, options):
        if not source.file.wait_for_more():
            break
    candidates = [
        header for line, end in first_lines(source) for header in _splits(line, end, options.sep)
    ]
    if not candidates:
        raise DCQError(f"{source} is empty")
    header = max(candidates, key=merit)
    names = unique_names(header.names)
    if find_column(options.text, names) is None:
        raise missing_column("text", options.text, names, source)
    separator = header.separator if len(names) > 1 or options.sep else _NO_SEPARATOR
    return header._replace(names=names, separator=separator)


def _lacks_header(source: Source, options: ReadOptions) -> bool:
    """So far, of a pipe that may still bring one."""
    if source.read(0, _HEAD_BYTES).count(b"\n") >= HEAD_LINES:
        return False
    return not any(is_header(line, options) for line, _ in first_lines(source))


def first_lines(source: Source) -> Iterator[tuple[str, int]]:
    """Each line that could be the header, and the byte where it ends."""
    lines = source.read(0, _HEAD_BYTES).splitlines(keepends=True)[:HEAD_LINES]
    end, text = 0, ""
    for number, line in enumerate(lines, 1):
        end += len(line)
        if end == _HEAD_BYTES:  # The line may be cut short.
            return
        check_utf8(line, source, number)
        if b"\0" in line and number == 1:
            raise not_utf8(source)
        own = line.decode("utf-8-sig")
        text = text + own if _OPEN_QUOTE.search(text) else own
        # A name may hold a line break, or a title an odd quote, so both readings are offered.
        for reading in dict.fromkeys(each.rstrip("\r\n") for each in (text, own)):
            if reading.strip() and not _SEPARATOR_HINT.fullmatch(reading):
                yield reading, end


def _load(
    source: Source,
    names: list[str],
    dialect: Dialect,
    span: Span,
    columns: list[str],
) -> pa.Table:
    data = content = span.read(source)
    if span.start and data[:3] == codecs.BOM_UTF8:
        data = b"\n" + data  # Arrow would drop it, but only from a chunk's first row.
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=chr(dialect.separator),
            quote_char=dialect.quote != NO_QUOTE and '"',
            newlines_in_values=True,
            invalid_row_handler=lambda row: (
                "skip"
            ),  # The cutter has made sure that these are blank.
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=[name for name in columns if name != RECORD],
            column_types=dict.fromkeys(names, pa.large_string()),
        ),
    )
    if RECORD in columns:
        return table.append_column(RECORD, records_of(content, dialect, span.n_records))
    return table
