"""Several files as chunks of one set of columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.files.cells import MIXED, as_column, as_strings, as_values
from dcq.files.source import Source
from dcq.files.table import RECORD, Part, ReadOptions, Table, find_column, missing_column
from dcq.support.columns import LABEL, TEXT


@dataclass(frozen=True)
class Chunk:
    source: Source
    part: Part
    names: dict[str, str]  # The file's name for each column.
    constants: Mapping[str, pa.Scalar]
    has_blank_rows: bool
    schema: pa.Schema
    respell_labels: bool  # The files disagree on their type.

    def load(self, columns: list[str] | None = None) -> tuple[pa.Table, np.ndarray | None]:
        """The columns, and flags for the rows that are not blank, if any is."""
        schema = pa.schema(
            map(self.schema.field, self.schema.names if columns is None else columns)
        )
        needed = [
            own
            for name, own in self.names.items()
            if name in schema.names or (self.has_blank_rows and name != RECORD)
        ]
        with self.source.reading():
            table = self.part.load([name for name in needed if name not in self.constants])
        n_rows = len(table) if table.num_columns else self.part.n_rows
        found = {
            name: pa.repeat(self.constants[name], n_rows) if name in self.constants else table[name]
            for name in needed
        }
        arrays = [
            _cast(found[self.names[name]], kind, self.respell_labels and name == LABEL)
            if name in self.names
            else pa.nulls(n_rows, kind)
            for name, kind in zip(schema.names, schema.types, strict=True)
        ]
        return pa.Table.from_arrays(arrays, schema=schema), _not_blank(
            table
        ) if self.has_blank_rows else None


class Dataset:
    """With `as_written`, every column keeps its name and its cells their spelling."""

    def __init__(
        self, opened: list[tuple[Source, Table]], options: ReadOptions, as_written: bool = False
    ) -> None:
        self._opened, tables = opened, [table for _, table in opened]
        names = [_column_names(t.schema.names, options, s, as_written) for s, t in opened]
        if as_written:  # The texts make one column, however each file spells its name.
            text = find_column(options.text, list(names[0])) or TEXT
            names = [
                {text if n == find_column(options.text, list(own)) else n: n for n in own}
                for own in names
            ]
        self._names, self.schema = names, _common_schema(tables, names, as_written)
        label_types = {
            _type(t, n, LABEL, False) for t, n in zip(tables, names, strict=True) if LABEL in n
        }
        self._respell = len(label_types) > 1 and not as_written

    def chunks(self) -> Iterator[Chunk]:
        for (source, table), names in zip(self._opened, self._names, strict=True):
            about = names, table.constants, table.has_blank_rows, self.schema, self._respell
            with source.reading():
                yield from (Chunk(source, part, *about) for part in table.parts if part.n_rows)


def _column_names(
    columns: list[str], options: ReadOptions, source: Source, as_written: bool
) -> dict[str, str]:
    """Map each column of the frame to the file's name for it."""
    roles = {}
    for role, name in ((TEXT, options.text), (LABEL, options.label)):
        column = find_column(name, columns)
        if column is not None:
            roles[column] = role
        elif name is not None and (role, name) != (LABEL, LABEL):
            raise missing_column(role, name, columns, source)
    if as_written:
        return {column: column for column in columns}
    displaced = {role: f"original {role}" for role in roles.values()}
    return {roles.get(column) or displaced.get(column, column): column for column in columns}


def _type(table: Table, names: dict[str, str], name: str, as_written: bool) -> pa.DataType:
    found = table.schema.field(names[name]).type
    if as_written:
        return found
    if name == LABEL and table.integer_labels:
        return pa.list_(pa.int64()) if _is_list(found) else pa.int64()
    if found == MIXED or (name == TEXT and not pa.types.is_nested(found)):
        return pa.large_string()
    return found


def _common_schema(tables: list[Table], names: list[dict[str, str]], as_written: bool) -> pa.Schema:
    types: dict[str, set[pa.DataType]] = {}
    for table, own in zip(tables, names, strict=True):
        for name in own:
            types.setdefault(name, set()).add(_type(table, own, name, as_written))

    def common(name: str, found: set[pa.DataType]) -> pa.DataType:
        if len(found) > 1 and name == LABEL and not as_written and any(map(_is_list, found)):
            return pa.list_(common(name, {t.value_type if _is_list(t) else t for t in found}))
        if MIXED in found:
            return MIXED
        try:
            schemas = [pa.schema({"": each}) for each in found]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowTypeError:
            return pa.large_string()

    return pa.schema({name: common(name, found) for name, found in types.items()})


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def _cast(column: Any, target: pa.DataType, respell: bool = False) -> Any:
    if column.type == target and not respell:
        return column
    if target == MIXED:
        return as_column(as_values(column), MIXED)
    if respell and _is_list(target):
        column = as_column(column.to_pylist(), pa.list_(pa.large_string()), is_label=True)
    elif respell and target == pa.large_string():
        return as_column(column.to_pylist(), target, is_label=True)
    if _is_list(target) and _is_list(column.type):
        lists = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        offsets = pc.subtract(lists.offsets, lists.offsets[0])
        values = _cast(lists.flatten(), target.value_type)
        column = type(lists).from_arrays(offsets, values, mask=lists.is_null())
    elif target == pa.large_string():
        return as_strings(column)
    elif column.type == pa.large_string() and target in (pa.int64(), pa.float64()):
        cells = pc.utf8_trim(column, ' "')
        column = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
    return column.cast(target)


def _not_blank(table: pa.Table) -> np.ndarray | None:
    blank = None
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name != RECORD:
            own = pc.invert(pc.binary_length(pc.ascii_trim_whitespace(column)).cast(pa.bool_()))
            blank = own if blank is None else pc.and_kleene(blank, own)
            if not blank.null_count and not pc.any(blank).as_py():
                return None
    return None if blank is None else ~blank.fill_null(True).to_numpy()
