"""Writing rows to standard output, or to a file that appears whole or not at all."""

import gzip
import lzma
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dcq.files.cells import MIXED, as_strings, spelled
from dcq.files.json_cells import json_lines
from dcq.files.packing import ARROW_CODECS, suffixes
from dcq.support.arrow import ArrowColumn, from_strings
from dcq.support.atomic import atomic_write, is_stream
from dcq.support.errors import DCQError
from dcq.support.locations import without_secrets

_FORMAT_OF_SUFFIX = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_FORMULA = r"^[=+\-@]"
_NUMBER = r"^[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?\s*$"
_GZIP_LEVEL = 3  # Higher ones take several times as long as predicting.
_PARQUET_CODECS = {".gz": "gzip", ".zst": "zstd", ".lz4": "lz4"}
_ROW_GROUP_BYTES = 16 << 20


type Content = bytes | pa.Buffer | pa.Table  # It is a table only for Parquet.


class Encoded(NamedTuple):
    """Rows that are ready to be written."""

    content: Content
    n_escaped: int = 0  # Cells that a spreadsheet would have run.


def format_of_output(path: str | Path) -> str | None:
    return _FORMAT_OF_SUFFIX.get(suffixes(str(path))[0])


def unknown_output(path: str | Path) -> DCQError:
    return DCQError(
        f"cannot tell what to write to {without_secrets(path)}; to choose a format, end its name "
        f"in one of {', '.join(_FORMAT_OF_SUFFIX)}"
    )


def checked_format(path: Path) -> str:
    """Return the format that the path's suffix names. A pipe with no such suffix gets CSV."""
    if (format := format_of_output(path)) is None and not is_stream(path):
        raise unknown_output(path)
    return format or "csv"


def write_table(table: pa.Table, path: Path, raw: bool = False) -> None:
    format = checked_format(path)
    with writing(path, header(table.schema, format, raw).content) as write:
        write(encoded(table, format, raw).content)


def header(schema: pa.Schema, format: str, raw: bool) -> Encoded:
    """Encode what comes before the rows."""
    empty = pa.Table.from_batches([], schema)
    if format in ("csv", "tsv"):
        return _delimited(empty, format, raw, with_header=True)
    return Encoded(_unmixed(empty) if format == "parquet" else b"")


def encoded(table: pa.Table, format: str, raw: bool) -> Encoded:
    """Encode rows. Unless `raw` is set, CSV and TSV cells that look like formulas are escaped."""
    if format == "parquet":
        return Encoded(_unmixed(table))
    if format == "jsonl":
        return Encoded(end_to_end(json_lines(table)))
    return _delimited(table, format, raw, with_header=False)


def end_to_end(strings: pa.Array) -> pa.Buffer | bytes:
    """Return the bytes of all the strings, one after another, without copying them."""
    if not len(strings):
        return b""
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64)[[strings.offset, strings.offset + len(strings)]]
    return data[bounds[0] : bounds[1]]


@contextmanager
def writing(path: Path | None, first: Content) -> Iterator[Callable[[Content], None]]:
    """Open an output, write the header `first`, and provide a function that writes more content.

    A `path` of None means standard output.
    """
    with ExitStack() as stack:
        file = sys.stdout.buffer if path is None else stack.enter_context(_compressing(path))
        flushes = path is None or (is_stream(path) and not suffixes(str(path))[1])

        def write(content: Content) -> None:
            view = memoryview(content)
            while view:  # Unbuffered output may take only a part.
                view = view[file.write(view) :]
            if flushes:
                file.flush()

        if isinstance(first, pa.Table):
            yield stack.enter_context(_row_groups(file, first.schema, suffixes(str(path))[1]))
        else:
            write(first)
            yield write


@contextmanager
def _compressing(path: Path) -> Iterator[BinaryIO]:
    content, codec = suffixes(str(path))
    with atomic_write(path) as file:
        if codec is None or content == ".parquet":  # Parquet packs its own pages.
            yield file
            return
        packing: pa.CompressedOutputStream | gzip.GzipFile | lzma.LZMAFile
        if codec in ARROW_CODECS:
            packing = pa.CompressedOutputStream(_LeftOpen(file), ARROW_CODECS[codec])
        elif codec == ".gz":
            packing = gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)
        else:
            kind = lzma.FORMAT_XZ if codec == ".xz" else lzma.FORMAT_ALONE
            packing = lzma.LZMAFile(file, "wb", format=kind, preset=1)  # noqa: SIM115
        with packing:
            yield cast(BinaryIO, packing)


class _LeftOpen:
    """Wraps a file so that Arrow only flushes it, where it would close it with its stream."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self.write, self.flush, self.close = file.write, file.flush, file.flush


@contextmanager
def _row_groups(
    file: BinaryIO, schema: pa.Schema, codec: str | None
) -> Iterator[Callable[[pa.Table], None]]:
    import pyarrow.parquet as pq

    waiting: list[pa.Table] = []

    def write(table: pa.Table, least_bytes: int = _ROW_GROUP_BYTES) -> None:
        waiting.append(table)
        if sum(rows.nbytes for rows in waiting) >= least_bytes:
            writer.write_table(pa.concat_tables(waiting))
            waiting.clear()

    with pq.ParquetWriter(
        file, schema, compression=_PARQUET_CODECS.get(codec or "", "snappy")
    ) as writer:
        yield write
        if waiting:
            write(waiting.pop(), 0)


def _unmixed(table: pa.Table) -> pa.Table:
    columns = [as_strings(column) if column.type == MIXED else column for column in table.columns]
    return pa.Table.from_arrays(columns, table.column_names, metadata=table.schema.metadata)


def _is_opaque(kind: pa.DataType) -> bool:
    """Tell whether Arrow's CSV writer would refuse this type, or would drop its unit."""
    is_extension = isinstance(kind, pa.BaseExtensionType)
    return is_extension or pa.types.is_fixed_size_binary(kind) or pa.types.is_duration(kind)


def _delimited(table: pa.Table, format: str, raw: bool, with_header: bool) -> Encoded:
    n_escaped = 0

    def cells(column: ArrowColumn) -> ArrowColumn:
        nonlocal n_escaped
        if pa.types.is_nested(column.type):
            column = as_strings(column)
        elif column.type in (pa.binary(), pa.large_binary()) or _is_opaque(column.type):
            values = column.to_pylist()
            column = pa.array(
                [value if value is None else spelled(value) for value in values], pa.string()
            )
        if raw or column.type not in (pa.string(), pa.large_string()):
            return column
        risky = pc.and_not(
            *(pc.match_substring_regex(column, pattern) for pattern in (_FORMULA, _NUMBER))
        )
        n_escaped += pc.sum(risky).as_py() or 0
        return pc.if_else(risky, pc.utf8_replace_slice(column, 0, 0, "'"), column)

    names = table.column_names
    names = cells(from_strings(names)).to_pylist() if with_header else names
    options = pyarrow.csv.WriteOptions(
        include_header=with_header, delimiter="\t" if format == "tsv" else ","
    )
    pyarrow.csv.write_csv(
        pa.Table.from_arrays(list(map(cells, table.columns)), names),
        file := pa.BufferOutputStream(),
        options,
    )
    return Encoded(file.getvalue(), n_escaped)
