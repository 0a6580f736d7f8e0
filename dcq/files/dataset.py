"""Several files as chunks of one set of columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.files.cells import MIXED, SOFT_LABELS, as_column, as_strings, as_values
from dcq.files.nested import names_and_paths, texts_in
from dcq.files.source import Source
from dcq.files.table import (
    RECORD,
    Part,
    ReadOptions,
    Table,
    find_column,
    first_rows_of,
    missing_column,
)
from dcq.support.columns import LABEL, TEXT, joined_fields
from dcq.support.errors import DCQError
from dcq.support.labels import NO, YES


@dataclass(frozen=True)
class Chunk:
    source: Source
    part: Part
    names: dict[str, str]  # The file's name for each column.
    constants: Mapping[str, pa.Scalar]
    has_blank_rows: bool
    schema: pa.Schema
    respell_labels: bool  # The files disagree on their type.
    as_written: bool
    made_of: dict[str, list[str]]  # The file's columns, for a text or labels that are in several.

    def load(self, columns: list[str] | None = None) -> tuple[pa.Table, np.ndarray | None]:
        """The columns, and flags for the rows that are not blank, if any is."""
        wanted = self.schema.names if columns is None else columns
        needed = [
            own
            for name, own in self.names.items()
            if name in wanted
            or (self.has_blank_rows and name != RECORD)
            or any(own in self.made_of.get(role, ()) for role in wanted)
        ]
        with self.source.reading():
            table = self.part.load([name for name in needed if name not in self.constants])
        n_rows = len(table) if table.num_columns else self.part.n_rows
        found = {
            name: pa.repeat(self.constants[name], n_rows) if name in self.constants else table[name]
            for name in needed
        }
        arrays = [self._column(name, found, n_rows) for name in wanted]
        loaded = pa.Table.from_arrays(arrays, schema=pa.schema(map(self.schema.field, wanted)))
        return loaded, _not_blank(table) if self.has_blank_rows else None

    def _column(self, name: str, found: dict[str, Any], n_rows: int) -> Any:
        kind = self.schema.field(name).type
        several = self.made_of.get(name, ())
        if name == TEXT and not self.as_written:
            return joined_fields(
                [texts_in(found[own], own) for own in several or [self.names[TEXT]]]
            )
        if several:
            return _flagged({own: as_strings(found[own]) for own in several}, self.source)
        if name not in self.names:
            return pa.nulls(n_rows, kind)
        column = _cast(found[self.names[name]], kind, self.respell_labels and name == LABEL)
        is_label = name == LABEL and not self.as_written and kind == pa.large_string()
        return pc.utf8_trim_whitespace(column) if is_label else column


class Dataset:
    """With `as_written`, every column keeps its name and its cells their spelling."""

    def __init__(
        self, opened: list[tuple[Source, Table]], options: ReadOptions, as_written: bool = False
    ) -> None:
        self._opened, tables = opened, [table for _, table in opened]
        names = [_column_names(*own, options, as_written) for own in opened]
        if as_written:  # The texts make one column, however each file spells its name.
            first = [find_column(name, list(names[0])) or name for name in options.texts]
            usual = [
                dict(
                    zip(
                        (find_column(name, list(own)) for name in options.texts), first, strict=True
                    )
                )
                for own in names
            ]
            names = [
                {same.get(n, n): n for n in own} for own, same in zip(names, usual, strict=True)
            ]
        self._names, self.schema = names, _common_schema(tables, names, as_written)
        label_types = {
            _type(t, n, LABEL, False) for t, n in zip(tables, names, strict=True) if LABEL in n
        }
        self._respell, self._as_written = len(label_types) > 1 and not as_written, as_written
        roles = {} if as_written else {TEXT: options.texts, LABEL: options.labels}
        self._several = {role: own for role, own in roles.items() if len(own) > 1}
        for role in self._several:
            kind = pa.large_string() if role == TEXT else pa.list_(pa.large_string())
            self.schema = self.schema.append(pa.field(role, kind))

    @property
    def derived(self) -> set[str]:
        """The columns that are fields of others, and so none of a file's own."""
        return {name for _, table in self._opened for name in table.derived}

    @property
    def metadata(self) -> dict[bytes, bytes]:
        """That on which all files agree."""
        first, *others = (table.schema.metadata or {} for _, table in self._opened)
        return {
            key: value for key, value in first.items() if all(o.get(key) == value for o in others)
        }

    def chunks(self) -> Iterator[Chunk]:
        for (source, table), names in zip(self._opened, self._names, strict=True):
            made_of = {
                role: [find_column(name, table.schema.names) or name for name in own]
                for role, own in self._several.items()
            }
            about = (
                names,
                table.constants,
                table.has_blank_rows,
                self.schema,
                self._respell,
                self._as_written,
                made_of,
            )
            with source.reading():
                yield from (Chunk(source, part, *about) for part in table.parts if part.n_rows)


def _column_names(
    source: Source, table: Table, options: ReadOptions, as_written: bool
) -> dict[str, str]:
    """Map each column of the frame to the file's name for it."""
    columns, renamed, taken = table.schema.names, dict[str, str](), set()
    for role, names in ((TEXT, options.texts), (LABEL, options.labels)):
        for name in names:
            if (column := find_column(name, columns)) is not None:
                renamed |= {column: role} if len(names) == 1 else {}
                taken.add(role)
            elif names != (LABEL,) or role != LABEL:
                raise missing_column(
                    role, name, names_and_paths(table), source, first_rows_of(table)
                )
    if as_written:
        return {column: column for column in columns}
    return {
        renamed.get(own) or (f"original {own}" if own in taken else own): own for own in columns
    }


def _flagged(columns: dict[str, Any], source: Source) -> pa.Array:
    """Each row's labels: the names of the columns that say yes. None if all of them are blank."""
    says = {
        name: pc.utf8_lower(pc.utf8_trim_whitespace(own)).fill_null("")
        for name, own in columns.items()
    }
    for name, cells in says.items():
        if others := set(cells.unique().to_pylist()) - {"", *YES, *NO}:
            raise DCQError(
                f"{source}: with a column for each label, {name!r} must hold 1 or 0, true or "
                f"false, or yes or no, but it has {min(others)!r}"
            )
    yes, blank = (
        np.column_stack(
            [pc.is_in(own, pa.array(words, pa.large_string())) for own in says.values()]
        )
        for words in (YES, [""])
    )
    names = pa.array(list(columns), pa.large_string()).take(np.nonzero(yes)[1])
    bounds = np.append(0, yes.sum(axis=1).cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(bounds, names, mask=pa.array(blank.all(axis=1)))


def _type(table: Table, names: dict[str, str], name: str, as_written: bool) -> pa.DataType:
    found = table.schema.field(names[name]).type
    if as_written:
        return found
    if name == LABEL and table.integer_labels:
        return pa.list_(pa.int64()) if _is_list(found) else pa.int64()
    if found == MIXED or name == TEXT:
        return pa.large_string()
    return found


def _common_schema(tables: list[Table], names: list[dict[str, str]], as_written: bool) -> pa.Schema:
    types: dict[str, set[pa.DataType]] = {}
    for table, own in zip(tables, names, strict=True):
        for name in own:
            types.setdefault(name, set()).add(_type(table, own, name, as_written))

    def common(name: str, found: set[pa.DataType]) -> pa.DataType:
        if SOFT_LABELS in found and name == LABEL and not as_written:
            return SOFT_LABELS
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
    if column.type == target and (not respell or target == SOFT_LABELS):
        return column
    if target == SOFT_LABELS:
        return as_column(column.to_pylist(), target, is_label=True)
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
