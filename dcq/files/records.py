"""Cutting a text file into chunks between its records, never inside a quoted field.

One quick pass also checks every record's shape, so that no row is lost later in silence, and learns
whether the labels are integers, so that their type does not depend on the chunk.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcq.compiled import inlined, kernel, simd
from dcq.files.source import MAX_RECORD_BYTES, Source
from dcq.files.table import OR_SKIP
from dcq.support.arrow import strings_at
from dcq.support.errors import DCQError

CHUNK_BYTES = 6 << 20
NO_QUOTE = 0xFF  # A byte that UTF-8 never has.
_CR, _LF, _SPACE, _TAB, _ZERO = b"\r\n \t0"
_FINE, WRONG_WIDTH, STRAY_QUOTE = range(3)
_LINE_BREAK = re.compile(rb"[\r\n]")
_NO_STARTS = np.empty(0, np.int64)


class ShapeError(DCQError):
    """A record has the wrong number of fields, or is otherwise malformed."""


class QuotingError(ShapeError):
    """A record's quotes do not pair up, or it is unclear whether the file uses quotes."""


class Dialect(NamedTuple):
    """How a delimited file is written. The separator and the quote are byte values."""

    separator: int
    quote: int
    n_columns: int
    label_column: int  # -1 if there is none.
    skips_spaces: bool = False  # Whether to ignore spaces at the start of a field.


class BadLine(NamedTuple):
    number: int
    start: int  # Within its span.
    stop: int


@dataclass(frozen=True)
class Span:
    """A range of bytes that holds whole records."""

    start: int
    stop: int
    n_records: int
    first_line: int
    content: memoryview | None  # Kept only if the source is read once.
    bad_lines: tuple[BadLine, ...] = ()

    def read(self, source: Source) -> bytes | memoryview:
        """Return the bytes of the span, without its bad lines."""
        content = source.read(self.start, self.stop) if self.content is None else self.content
        if not self.bad_lines:
            return content
        bounds = [0, *(at for bad in self.bad_lines for at in (bad.start, bad.stop)), len(content)]
        return b"".join(content[start:stop] for start, stop in batched(bounds, 2, strict=True))


class _Measured(NamedTuple):
    """Where a block's whole records end, and how many records and lines they make."""

    end: int
    n_records: int
    n_lines: int
    bad_lines: tuple[BadLine, ...] = ()


class Cutter:
    """Cuts a delimited file into spans, and learns whether every label is an integer or blank.

    A faulty record is left out if its fault is listed in `skips`, and is otherwise an error.
    """

    def __init__(
        self, source: Source, dialect: Dialect, header: bytes, skips: tuple[int, ...] = ()
    ) -> None:
        self.source, self.dialect, self.header, self.skips = source, dialect, header, skips
        self.integers, self.n_lines = True, 0

    def spans(self, start: int, chunk_bytes: int) -> Iterator[Span]:
        return (span for span, _ in _walk(self.source, start, chunk_bytes, self._measure))

    def _measure(self, block: bytes, line: int, last: bool) -> _Measured:
        data = np.frombuffer(block + b"\n" if last else block, np.uint8)
        data = data[: len(data) - (not last and block.endswith(b"\r"))]  # It may be half of a CRLF.
        header, bad_lines = np.frombuffer(self.header, np.uint8), []
        at = n_records = n_lines = 0
        while True:
            end, records, lines, self.integers, fault, width, stop = _scan(
                data[at:], self.dialect, self.integers, header, _NO_STARTS
            )
            at, stop, n_records, n_lines = at + end, at + stop, n_records + records, n_lines + lines
            is_endless = len(data) - at > MAX_RECORD_BYTES and STRAY_QUOTE in self.skips
            fault = fault or STRAY_QUOTE * (is_endless or (last and at < len(data)))
            if not fault:
                break
            if fault not in self.skips:
                check_utf8(memoryview(block)[:at], self.source, line)
                raise self._refusal(fault, line + n_lines, width)
            if fault == STRAY_QUOTE:  # Such a record has no end, so only its first line is lost.
                found = _LINE_BREAK.search(data.data, at)
                stop = found.end() if found else len(data)
            stop += block[stop - 1 : stop + 1] == b"\r\n"
            bad_lines.append(BadLine(line + n_lines, at, min(stop, len(block))))
            at, n_lines = stop, n_lines + block.count(b"\n", at, stop)
        self.n_lines += n_lines
        return _Measured(min(at, len(block)), n_records, n_lines, tuple(bad_lines))

    def _refusal(self, fault: int, line: int, width: int) -> ShapeError:
        source, dialect = self.source, self.dialect
        if fault == WRONG_WIDTH:
            return ShapeError(
                f"{source}, line {line}: {width} fields, but there are {dialect.n_columns} "
                f"columns; a text that holds {chr(dialect.separator)!r} must be in double quotes, "
                f"or name another quote character with quote= or --quote{OR_SKIP}"
            )
        kind = "double quote" if dialect.quote == ord('"') else "quote"
        return QuotingError(
            f"{source}, line {line}: a field opens with a {kind} but does not close with one; "
            f"inside such a field, a quote is written {chr(dialect.quote) * 2}. If no field is "
            f"quoted, pass quote= or --quote none{OR_SKIP}"
        )


def records_of(content: bytes | memoryview, dialect: Dialect, n_records: int) -> pa.Array:
    """Split a chunk into its records as they are written, each with its line break."""
    data = _with_line_break(content)
    starts = np.full(n_records + 1, len(data), np.int64)
    _scan(data, dialect, False, np.frombuffer(b"", np.uint8), starts)
    return strings_at(data, starts)


def lines_of(content: bytes | memoryview) -> pa.Array:
    """Split a chunk into its lines, each with its line break."""
    data = _with_line_break(content)
    return strings_at(data, np.append(0, np.flatnonzero(_ends_a_line(data)) + 1))


def _with_line_break(content: bytes | memoryview) -> np.ndarray:
    return np.frombuffer(content if content[-1] in b"\r\n" else bytes(content) + b"\n", np.uint8)


def _ends_a_line(data: np.ndarray) -> np.ndarray:
    ends = data == _LF
    returns = np.flatnonzero(data == _CR)
    ends[returns] = ~ends.take(returns + 1, mode="clip")
    return ends


def cut_lines(source: Source, chunk_bytes: int) -> Iterator[tuple[Span, memoryview]]:
    """Cut a file into chunks of whole lines, and yield each span with its bytes."""

    def measure(block: bytes, line: int, last: bool) -> _Measured:
        if line == 1 and b"\0" in block[:2]:
            raise not_utf8(source)
        end = block.rfind(b"\n") + 1  # A CR at the very end may be the first half of a CRLF.
        end = len(block) if last else max(end, block.rfind(b"\r", end, -1) + 1)
        whole = _with_line_break(memoryview(block)[:end]) if end else np.empty(0, np.uint8)
        n_lines = int(np.count_nonzero(_ends_a_line(whole)))
        return _Measured(end, n_lines, n_lines)

    start = len(codecs.BOM_UTF8) if source.read(0, 3) == codecs.BOM_UTF8 else 0
    return _walk(source, start, chunk_bytes, measure)


def _walk(
    source: Source,
    start: int,
    chunk_bytes: int,
    measure: Callable[[bytes, int, bool], _Measured],
) -> Iterator[tuple[Span, memoryview]]:
    """Read the source block by block, and yield spans that end where `measure` says.

    `measure` takes a block, the number of its first line, and whether it is the last block.
    """
    line, n_left_over, last = 1 + source.read(0, start).count(b"\n"), 0, False
    with source.forwards() as read:
        while not last:
            block = read(start, start + n_left_over + max(chunk_bytes, n_left_over))
            last = len(block) == n_left_over
            end, n_records, n_lines, bad_lines = measure(block, line, last)
            check_utf8(content := memoryview(block)[:end], source, line)
            if n_records or bad_lines:
                kept = content if source.once else None
                yield Span(start, start + end, n_records, line, kept, bad_lines), content
            start, line, n_left_over = start + end, line + n_lines, len(block) - end
            if n_left_over > MAX_RECORD_BYTES:
                raise QuotingError(
                    f"{source}, line {line}: a row is over the limit of {MAX_RECORD_BYTES >> 20} "
                    "MB; is a quote left open, or are line breaks missing?"
                )


def not_utf8(source: Source) -> DCQError:
    return DCQError(
        f"{source} is not UTF-8 text; if it is UTF-16, say so with encoding= or --encoding"
    )


@lru_cache(maxsize=1 << 13)
def is_integer_label(spelling: str) -> bool:
    """Apply the CSV reader's test for integer labels to a string. A blank label passes."""
    return _is_integer_or_blank(np.frombuffer(spelling.encode(), np.uint8), ord('"'))


def check_utf8(data: bytes | memoryview, source: Source, first_line: int) -> None:
    with suppress(pa.ArrowInvalid):  # Arrow is quicker, but does not say where.
        return strings_at(data, np.array([0, len(data)], np.int64)).validate(full=True)
    try:
        str(data, "utf-8")
    except UnicodeDecodeError as error:
        line = first_line + bytes(data[: error.start]).count(b"\n")
        raise DCQError(
            f"{source}, line {line}: byte {data[error.start]:#x} is not UTF-8; name the file's "
            "encoding with encoding= or --encoding, such as cp1252 or utf-16"
        ) from None


@kernel
def _is_integer_or_blank(field: np.ndarray, quote: int) -> bool:
    """Accept integers as pandas and spreadsheets write them: 4, -1 or 1.0, but not the code 007."""
    start, stop = 0, len(field)
    while start < stop and (field[start] == _SPACE or field[start] == quote):
        start += 1
    while start < stop and (field[stop - 1] == _SPACE or field[stop - 1] == quote):
        stop -= 1
    if start == stop:
        return True
    start += field[start] == ord("-")
    at = start
    while at < stop and _ZERO <= field[at] <= _ZERO + 9:
        at += 1
    if not 0 < at - start < 16 or (field[start] == _ZERO and at - start > 1):
        return False
    if at + 1 < stop and field[at] == ord("."):
        at += 1
        while at < stop and field[at] == _ZERO:
            at += 1
    return at == stop


@inlined
def _is_blank(record: np.ndarray, dialect: Dialect) -> bool:
    for byte in record:
        if byte != _SPACE and byte != _TAB and byte != dialect.separator and byte != dialect.quote:
            return False
    return True


@inlined
def _repeats(record: np.ndarray, header: np.ndarray) -> bool:
    """Tell whether the record is the header again, after any byte order mark."""
    start = 3 * (len(record) > 3 and record[0] == 0xEF and record[1] == 0xBB and record[2] == 0xBF)
    if not 0 < len(header) <= len(record) - start:
        return False
    for at in range(len(header)):
        if record[start + at] != header[at]:
            return False
    end = start + len(header)
    return end == len(record) or record[end] == _CR or record[end] == _LF


@inlined
def _find(data: np.ndarray, at: np.uint64, a: int, b: int, c: int) -> np.uint64:
    """Find the first of three bytes from `at` on, or return a position past the last byte."""
    size, width = np.uint64(len(data)), np.uint64(simd.VECTOR_BYTES)
    while at + width <= size:
        step = np.uint64(simd.first_among(simd.load(data, at), a, b, c))
        at += step
        if step < width:
            return at
    while at < size and data[at] != a and data[at] != b and data[at] != c:
        at += np.uint64(1)
    return at


@kernel
def _scan(
    data: np.ndarray, dialect: Dialect, integers: bool, header: np.ndarray, starts: np.ndarray
) -> tuple[np.int64, int, int, bool, int, int, np.int64]:
    """Scan whole records up to the first faulty one, and fill `starts` as far as it has room.

    Return, in order: the byte at which those records end, their number, their number of lines,
    whether all their labels are integers, the fault, and the faulty record's number of fields and
    the byte at which it ends.
    """
    separator, quote = dialect.separator, dialect.quote
    size, one = np.uint64(len(data)), np.uint64(1)
    at = end = np.uint64(0)
    n_records = n_lines = line = column = 0
    integers_before = integers  # A record that is faulty or cut short must not count.
    while at < size:
        start = at
        while dialect.skips_spaces and at + one < size and data[at] == _SPACE:
            at += one
        if data[at] == quote:
            # A doubled quote closes the field and reopens it.
            while at < size and data[at] == quote:
                at = _find(data, at + one, quote, _LF, _LF)
                while at < size and data[at] == _LF:
                    at, line = _find(data, at + one, quote, _LF, _LF), line + 1
                at += one
            while at < size and data[at] == _SPACE:
                at += one
            if at < size and data[at] != separator and data[at] != _LF and data[at] != _CR:
                return (
                    np.int64(end),
                    n_records,
                    n_lines,
                    integers_before,
                    STRAY_QUOTE,
                    column,
                    np.int64(at),
                )
        at = _find(data, at, separator, _LF, _CR)
        if at >= size:
            break
        if integers and column == dialect.label_column:
            integers = _is_integer_or_blank(data[start:at], quote) or _repeats(data[end:], header)
        column += 1
        if data[at] != separator:
            if column == dialect.n_columns:
                if at > end and n_records < len(starts):
                    starts[n_records] = end
                n_records += 1 if at > end else 0
            elif not _is_blank(data[end:at], dialect):
                stop = np.int64(at + one)
                return np.int64(end), n_records, n_lines, integers_before, WRONG_WIDTH, column, stop
            line += data[at] == _LF
            end, n_lines, column, integers_before = at + one, line, 0, integers
        at += one
    return np.int64(end), n_records, n_lines, integers_before, _FINE, column, np.int64(at)
