"""Presenting several files as chunks that all have the same columns and types."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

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
from dcq.support.arrow import ArrowColumn
from dcq.support.columns import LABEL, TEXT, joined_fields
from dcq.support.errors import DCQError
from dcq.support.labels import NO, YES


@dataclass(frozen=True)
class Chunk:
    """A part of one file, with what a worker needs to load it in the dataset's schema."""

    source: Source
    part: Part
    names: dict[str, str]  # The file's name for each column.
    constants: Mapping[str, pa.Scalar]
    has_blank_rows: bool
    schema: pa.Schema
    respell_labels: bool  # Whether the files disagree on the type of their labels.
    as_written: bool
    made_of: dict[str, list[str]]  # The file's columns, for a text or labels that are in several.

    def load(self, columns: list[str] | None = None) -> tuple[pa.Table, np.ndarray | None]:
        """Load the columns, and a mask of the rows that are not blank (None if all are filled)."""
        wanted = self.schema.names if columns is None else columns
        needed = [
            file_column
            for name, file_column in self.names.items()
            if name in wanted
            or (self.has_blank_rows and name != RECORD)
            or any(file_column in self.made_of.get(role, ()) for role in wanted)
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

    def _column(self, name: str, found: dict[str, ArrowColumn], n_rows: int) -> ArrowColumn:
        kind = self.schema.field(name).type
        file_columns = self.made_of.get(name, ())
        if name == TEXT and not self.as_written:
            return joined_fields(
                [
                    texts_in(found[file_column], file_column)
                    for file_column in file_columns or [self.names[TEXT]]
                ]
            )
        if file_columns:
            return _labels_from_flags(
                {file_column: as_strings(found[file_column]) for file_column in file_columns},
                self.source,
            )
        if name not in self.names:
            return pa.nulls(n_rows, kind)
        column = _cast(found[self.names[name]], kind, self.respell_labels and name == LABEL)
        is_label = name == LABEL and not self.as_written and kind == pa.large_string()
        return pc.utf8_trim_whitespace(column) if is_label else column


class Dataset:
    """Opened files with one common schema, in which the chosen columns are "text" and "label".

    With `as_written`, every column keeps its name and its cells keep their spelling.
    """

    def __init__(
        self, opened: list[tuple[Source, Table]], options: ReadOptions, as_written: bool = False
    ) -> None:
        self._opened, tables = opened, [table for _, table in opened]
        names = [_column_names(source, table, options, as_written) for source, table in opened]
        if as_written:  # The texts make one column, however each file spells its name.
            names = _with_text_names_of_first(names, options.texts)
        self._names, self.schema = names, _common_schema(tables, names, as_written)
        label_types = {
            _type(table, file_names, LABEL, False)
            for table, file_names in zip(tables, names, strict=True)
            if LABEL in file_names
        }
        self._respell, self._as_written = len(label_types) > 1 and not as_written, as_written
        roles = {} if as_written else {TEXT: options.texts, LABEL: options.labels}
        self._several = {role: columns for role, columns in roles.items() if len(columns) > 1}
        for role in self._several:
            kind = pa.large_string() if role == TEXT else pa.list_(pa.large_string())
            self.schema = self.schema.append(pa.field(role, kind))

    @property
    def derived(self) -> set[str]:
        """The columns that were taken from fields of other columns, and are not in the files."""
        return {name for _, table in self._opened for name in table.derived}

    @property
    def metadata(self) -> dict[bytes, bytes]:
        """The entries of the schema metadata on which all files agree."""
        first, *others = (table.schema.metadata or {} for _, table in self._opened)
        return {
            key: value
            for key, value in first.items()
            if all(other.get(key) == value for other in others)
        }

    def chunks(self) -> Iterator[Chunk]:
        for (source, table), names in zip(self._opened, self._names, strict=True):
            made_of = {
                role: [find_column(name, table.schema.names) or name for name in columns]
                for role, columns in self._several.items()
            }
            common_fields = (
                names,
                table.constants,
                table.has_blank_rows,
                self.schema,
                self._respell,
                self._as_written,
                made_of,
            )
            with source.reading():
                yield from (
                    Chunk(source, part, *common_fields) for part in table.parts if part.n_rows
                )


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
        renamed.get(column) or (f"original {column}" if column in taken else column): column
        for column in columns
    }


def _with_text_names_of_first(
    names: list[dict[str, str]], texts: tuple[str, ...]
) -> list[dict[str, str]]:
    """Rename the text columns of every file to their spelling in the first file."""
    first = [find_column(text, list(names[0])) or text for text in texts]
    renamed = []
    for file_names in names:
        found = (find_column(text, list(file_names)) for text in texts)
        spellings = dict(zip(found, first, strict=True))
        renamed.append({spellings.get(name, name): name for name in file_names})
    return renamed


def _labels_from_flags(columns: dict[str, ArrowColumn], source: Source) -> pa.Array:
    """Turn a yes-or-no column for each label into a list of labels for each row.

    A row in which all the columns are blank gets null.
    """
    flags = {
        name: pc.utf8_lower(pc.utf8_trim_whitespace(column)).fill_null("")
        for name, column in columns.items()
    }
    for name, cells in flags.items():
        if others := set(cells.unique().to_pylist()) - {"", *YES, *NO}:
            raise DCQError(
                f"{source}: with a column for each label, {name!r} must hold 1 or 0, true or "
                f"false, or yes or no, but it has {min(others)!r}"
            )
    yes, blank = (
        np.column_stack(
            [pc.is_in(cells, pa.array(words, pa.large_string())) for cells in flags.values()]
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
    """Find a type for each column that holds its values in every file."""
    types: dict[str, set[pa.DataType]] = {}
    for table, file_names in zip(tables, names, strict=True):
        for name in file_names:
            types.setdefault(name, set()).add(_type(table, file_names, name, as_written))

    def common(name: str, found: set[pa.DataType]) -> pa.DataType:
        if SOFT_LABELS in found and name == LABEL and not as_written:
            return SOFT_LABELS
        if len(found) > 1 and name == LABEL and not as_written and any(map(_is_list, found)):
            return pa.list_(
                common(name, {kind.value_type if _is_list(kind) else kind for kind in found})
            )
        if MIXED in found:
            return MIXED
        try:
            schemas = [pa.schema({"": kind}) for kind in found]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowTypeError:
            return pa.large_string()

    return pa.schema({name: common(name, found) for name, found in types.items()})


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def _cast(column: ArrowColumn, target: pa.DataType, respell: bool = False) -> ArrowColumn:
    """Convert a column to the common type. With `respell`, labels 1 and 1.0 become equal."""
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
    """Flag the rows that have a cell which is not blank. None means that all rows have one."""
    blank = None
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name != RECORD:
            is_blank = pc.invert(
                pc.binary_length(pc.ascii_trim_whitespace(column)).cast(pa.bool_())
            )
            blank = is_blank if blank is None else pc.and_kleene(blank, is_blank)
            if not blank.null_count and not pc.any(blank).as_py():
                return None
    return None if blank is None else ~blank.fill_null(True).to_numpy()
