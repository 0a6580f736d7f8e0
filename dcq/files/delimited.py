"""CSV and TSV as people save them. Every cell is read as the text that it is."""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from dcq.files.records import NO_QUOTE, Dialect, QuotingError, Span, check_utf8, cut, not_utf8
from dcq.files.source import Source
from dcq.files.table import (
    HEAD_LINES,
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
    try:
        spans, integers = cut(source, start, dialect, options.chunk_bytes)
    except QuotingError:
        if separator not in ("\t", _NO_SEPARATOR):
            raise
        dialect = dialect._replace(quote=NO_QUOTE)  # Many tools write TSV with no quoting at all.
        spans, integers = cut(source, start, dialect, options.chunk_bytes)
    parts = [Part(partial(_load, source, span, names, dialect), span.n_records) for span in spans]
    schema = pa.schema(dict.fromkeys(names, pa.large_string()))
    return Table(schema, parts, integers and label is not None, has_blank_rows=len(names) > 1)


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
    span: Span,
    names: list[str],
    dialect: Dialect,
    columns: list[str],
) -> pa.Table:
    data = source.read(span.start, span.stop)
    if span.start and data.startswith(codecs.BOM_UTF8):
        data = b"\n" + data  # Arrow would drop it, but only from a chunk's first row.
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=chr(dialect.separator),
            quote_char=dialect.quote != NO_QUOTE and '"',
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip",  # `cut` has made sure that these are blank.
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=columns, column_types=dict.fromkeys(names, pa.large_string())
        ),
    )
