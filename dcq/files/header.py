"""The first lines of a delimited file: which is the header, and how they split into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from dcq.files.pipe import LivePipe
from dcq.files.records import check_utf8, not_utf8
from dcq.files.source import Source
from dcq.files.table import (
    HEAD_LINES,
    NO_HEADER,
    ReadOptions,
    as_read,
    check_is_below_titles,
    column_key,
    find_column,
    header_merit,
    missing_column,
    unique_names,
)
from dcq.support.errors import DCQError

NO_SEPARATOR = "\x1f"
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 16
_OPEN_QUOTE = re.compile(r'(^|[,;\t|])"([^"]|"")*\Z')
_SEPARATOR_HINT = re.compile(r"sep=.\s*")  # Excel's, on a line of its own.


class Header(NamedTuple):
    names: list[str]
    separator: str
    end: int
    line: str  # As it is written.


def find_header(source: Source, options: ReadOptions) -> Header:
    """Find the header and the separator.

    The header is the first line that has the most of the named columns. The separator is the one
    that splits it into the most cells.
    """

    def merit(header: Header) -> tuple[int, bool, bool, int, int]:
        whole = not _OPEN_QUOTE.search(header.line)
        return *header_merit(header.names, options), whole, -header.end, len(header.names)

    while isinstance(source.file, LivePipe) and _lacks_header(source, options):
        if not source.file.wait_for_more():
            break
    candidates = [
        split for line, end in first_lines(source) for split in _splits(line, end, options)
    ]
    if not candidates:
        raise DCQError(f"{source} is empty")
    header = max(candidates, key=merit)
    if find_column(options.text, unique_names(header.names)) is None:
        rows = first_rows(source, options, _likeliest_separator(source, options))
        names = (
            header.names if merit(header)[0] else next((row for row in rows if row[1:]), rows[0])
        )
        quoted = all(len(name) > 1 and name[0] == name[-1] == "'" for name in names)
        advice = ', or its quote with quote= or --quote "\'"' if quoted else NO_HEADER
        raise missing_column("text", options.text, names, source, advice + as_read(rows))
    _check_is_no_data(header, candidates, source, options)
    separator = header.separator if len(header.names) > 1 or options.sep else NO_SEPARATOR
    end = next(
        (candidate.end for candidate in candidates if _ends_a_survey_header(candidate)), header.end
    )
    return Header(unique_names(header.names), separator, max(end, header.end), header.line)


def _check_is_no_data(
    header: Header, candidates: list[Header], source: Source, options: ReadOptions
) -> None:
    """Refuse a supposed header if the lines above it look like data and not like titles.

    Every separator that splits the header is tried, because the wrong one may have found the
    column's name inside a cell.
    """

    def is_prose(row: Header) -> bool:
        return _is_spaced(row) and not _is_spaced(header)

    above = [row for row in candidates if row.end < header.end and row.line not in header.line]
    for split in _splits(header.line, header.end, options):
        if split.separator == header.separator or len(split.names) > 1:
            rows = [row for row in above if row.separator == split.separator and not is_prose(row)]
            names = [row.names if len(split.names) > 1 else [row.line] for row in rows]
            check_is_below_titles(names, split.names, options, source)


def _is_spaced(row: Header) -> bool:
    """Tell whether a space follows every separator, as it follows the commas of prose."""
    return row.line.count(f"{row.separator} ") == row.line.count(row.separator) > 0


def _ends_a_survey_header(row: Header) -> bool:
    """Recognise the row of JSON identifiers that Qualtrics puts below its header and questions."""
    return all(name.startswith('{"ImportId":') for name in row.names)


def given_header(source: Source, options: ReadOptions, names: tuple[str, ...]) -> Header:
    """Make a header from the user's column names. A first line with the same names is skipped."""
    separator = _likeliest_separator(source, options, len(names))
    if len(names) == 1 and not options.sep:
        separator = NO_SEPARATOR
    start = 3 * (source.read(0, 3) == b"\xef\xbb\xbf")
    first, end = next(first_lines(source), ("", 0))
    for split in _splits(first, end, options._replace(sep=separator)):
        if list(map(column_key, split.names)) == list(map(column_key, names)):
            start = end
    return Header(list(names), separator, start, first)


def is_header(line: str, options: ReadOptions) -> bool:
    """Whether the line names the text column."""
    return any(
        find_column(options.text, split.names) is not None for split in _splits(line, 0, options)
    )


def first_rows(
    source: Source, options: ReadOptions, separator: str, start: int = 0
) -> list[list[str]]:
    """Split the first lines into cells, taking each line for a row even if a quote is open."""
    rows = (cells_of(line, separator, options) for line in head_lines(source, start))
    return list(filter(None, rows))


def cells_of(line: str, separator: str, options: ReadOptions) -> list[str]:
    """Split one line, or give no cells if it cannot be split."""
    return next((split.names for split in _splits(line, 0, options._replace(sep=separator))), [])


def _likeliest_separator(source: Source, options: ReadOptions, width: int | None = None) -> str:
    """Choose the separator that gives the most lines `width` cells, or else the same number.

    A tab wins a tie, because it is the least likely to be part of a text.
    """

    def merit(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in first_rows(source, options, separator) if row[1:])
        return widths[width or 0], max(widths.values(), default=0)

    return options.sep or max("\t|;,", key=merit)


def _splits(line: str, end: int, options: ReadOptions) -> Iterator[Header]:
    """Split the line by each possible separator."""
    quote = None if options.quote == "none" else options.quote or '"'
    for sep in options.sep or _SEPARATORS.replace(quote or " ", ""):
        with suppress(csv.Error):  # By this separator, a line break is outside the quotes.
            cells = csv.reader([line], delimiter=sep, quotechar=quote, skipinitialspace=sep != " ")
            yield Header(next(cells), sep, end, line)


def _lacks_header(source: Source, options: ReadOptions) -> bool:
    """Tell whether a pipe has given no header so far, but still might."""
    if source.read(0, _HEAD_BYTES).count(b"\n") >= HEAD_LINES:
        return False
    return not any(is_header(line, options) for line, _ in first_lines(source))


def head_lines(source: Source, start: int = 0) -> list[str]:
    """Return the lines of `first_lines` that end past byte `start`, without joining any."""
    return list({end: line for line, end in first_lines(source) if end > start}.values())


def first_lines(source: Source) -> Iterator[tuple[str, int]]:
    """Yield each line that could be the header, and the byte at which it ends."""
    lines = source.read(0, _HEAD_BYTES).splitlines(keepends=True)[:HEAD_LINES]
    end, text = 0, ""
    for number, line in enumerate(lines, 1):
        end += len(line)
        if end == _HEAD_BYTES:  # The line may be cut short.
            return
        check_utf8(line, source, number)
        if b"\0" in line and number == 1:
            raise not_utf8(source)
        decoded = line.decode("utf-8-sig")
        text = text + decoded if _OPEN_QUOTE.search(text) else decoded
        # A name may hold a line break, or a title an odd quote, so both readings are offered.
        for reading in dict.fromkeys(candidate.rstrip("\r\n") for candidate in (text, decoded)):
            if reading.strip() and not _SEPARATOR_HINT.fullmatch(reading):
                yield reading, end
