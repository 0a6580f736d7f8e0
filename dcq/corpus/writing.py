"""Writing tables, chunk after chunk, to a file that appears whole or not at all."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from dcq.atomic import atomic_write
from dcq.errors import DCQError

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
            with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
                for table in tables:
                    writer.write_table(table)
        elif suffix == ".jsonl":
            for batch in (batch for table in tables for batch in table.to_batches(10_000)):
                file.write("".join(f"{_json(row)}\n" for row in batch.to_pylist()).encode())
        else:
            return _write_delimited(tables, file, "\t" if suffix == ".tsv" else ",", raw)
    return 0


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _write_delimited(tables: Iterable[pa.Table], file: BinaryIO, separator: str, raw: bool) -> int:
    n_escaped = 0

    def cells(column: pa.Array) -> pa.Array:
        nonlocal n_escaped
        if pa.types.is_nested(column.type):
            return pa.array([row if row is None else _json(row) for row in column.to_pylist()])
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
