"""Writing tables, chunk after chunk, to a file that appears whole or not at all."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from dcq.files.cells import MIXED, as_json, as_strings, as_values, spelled
from dcq.support.atomic import atomic_write
from dcq.support.errors import DCQError

SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl")
_FORMULA = r"^[=+\-@]"
_NUMBER = r"^[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?%?\s*$"


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise DCQError(f"cannot tell what to write to {path}; end it in {', '.join(SUFFIXES)}")


def write_tables(tables: Iterable[pa.Table], path: Path, raw: bool = False) -> int:
    """Return the number of cells that were escaped so that a spreadsheet cannot run them."""
    check_suffix(path)
    rest, suffix = iter(tables), path.suffix.lower()
    with atomic_write(path) as file:
        first = next(rest)
        tables = chain([first], rest)
        if suffix == ".parquet":
            with pyarrow.parquet.ParquetWriter(file, _unmixed(first).schema) as writer:
                for table in tables:
                    writer.write_table(_unmixed(table))
        elif suffix == ".jsonl":
            for batch in (batch for table in tables for batch in table.to_batches(10_000)):
                names, rows = batch.schema.names, zip(*map(as_values, batch.columns), strict=True)
                lines = (as_json(dict(zip(names, row, strict=True))) + "\n" for row in rows)
                file.write("".join(lines).encode())
        else:
            return _write_delimited(tables, file, "\t" if suffix == ".tsv" else ",", raw)
    return 0


def _unmixed(table: pa.Table) -> pa.Table:
    columns = [as_strings(each) if each.type == MIXED else each for each in table.columns]
    return pa.table(columns, table.column_names)


def _is_opaque(kind: pa.DataType) -> bool:
    """Arrow would refuse to write these, or would drop the unit."""
    is_extension = isinstance(kind, pa.BaseExtensionType)
    return is_extension or pa.types.is_fixed_size_binary(kind) or pa.types.is_duration(kind)


def _write_delimited(tables: Iterable[pa.Table], file: BinaryIO, separator: str, raw: bool) -> int:
    n_escaped = 0

    def cells(column: pa.Array) -> pa.Array:
        nonlocal n_escaped
        if pa.types.is_nested(column.type):
            column = as_strings(column)
        elif column.type in (pa.binary(), pa.large_binary()) or _is_opaque(column.type):
            values = column.to_pylist()
            column = pa.array([v if v is None else spelled(v) for v in values], pa.string())
        if raw or column.type not in (pa.string(), pa.large_string()):
            return column
        risky = pc.and_not(*(pc.match_substring_regex(column, p) for p in (_FORMULA, _NUMBER)))
        n_escaped += pc.sum(risky).as_py() or 0
        return pc.if_else(risky, pc.utf8_replace_slice(column, 0, 0, "'"), column)

    for number, table in enumerate(tables):
        names = (
            cells(pa.array(table.column_names)).to_pylist() if number == 0 else table.column_names
        )
        options = pyarrow.csv.WriteOptions(include_header=number == 0, delimiter=separator)
        pyarrow.csv.write_csv(pa.table(list(map(cells, table.columns)), names), file, options)
    return n_escaped
