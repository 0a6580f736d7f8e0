"""Columns from formats that type each cell on its own: JSON Lines, xlsx and fastText.

A first pass over every row, the survey, infers each column's type, so that the type never depends
on how the file is cut into chunks.
"""

import base64
import datetime as dt
import json
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.files.records import is_integer_label
from dcq.files.table import Part, ReadOptions, Table, find_column
from dcq.support.arrow import ArrowColumn, from_numpy
from dcq.support.labels import probabilities_in, without_decimals

# What the survey infers for a cell or a column. It is a Python type; "long" for an integer that a
# float cannot hold; `(list, item kind)`; `(keys, *value kinds)` for a dict; or `object` if mixed.
type _Kind = type | str | tuple

# The type of a column that no Arrow type holds exactly. Each cell is a string, or else is in JSON.
MIXED = pa.struct({"spelling": pa.large_string(), "is spelled in JSON": pa.bool_()})
SOFT_LABELS = pa.map_(pa.large_string(), pa.float64())
_SCALARS: dict[_Kind, pa.DataType] = {
    type(None): pa.null(),
    str: pa.large_string(),
    bool: pa.bool_(),
    int: pa.int64(),
    "long": pa.int64(),
    float: pa.float64(),
    dt.date: pa.date32(),
    dt.time: pa.time64("us"),
    dt.datetime: pa.timestamp("us"),
}
_WIDER: dict[frozenset, _Kind] = {
    frozenset({int, float}): float,
    frozenset({int, "long"}): "long",
    frozenset({dt.date, dt.datetime}): dt.datetime,
}
_EMPTY: _Kind = type(None)
_BYTES_PER_CELL = 50  # An assumed size, to turn the bytes of a chunk into a number of rows.


class ColumnSurvey:
    """Infers the type of each column from the cells that it is shown."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self.kinds: dict[str, _Kind] = {}
        self._labels: set[tuple[type, str]] = set()
        self._lists = self._soft = False

    def add(self, name: str, cells: list) -> None:
        cells = list(map(_hard_label_if_certain, cells)) if name == self.label else cells
        kinds = set(map(type, cells))
        found = kinds if kinds <= {str, _EMPTY} else dict.fromkeys(map(_kind, cells))
        self.kinds[name] = reduce(_merge, found, self.kinds.get(name, _EMPTY))
        if name == self.label:
            self._lists |= list in kinds
            self._soft |= dict in kinds
            cells = [cell for cell in cells if not isinstance(cell, dict)]
            labels = (label for cell in cells for label in _listed(cell))
            self._labels |= {(type(label), _label(label) or "") for label in labels}

    def schema(self) -> pa.Schema:
        types = dict.fromkeys(self.kinds, MIXED) | self.written_types()
        if (
            self.label is not None
            and self.label in types
            and self.kinds[self.label] not in (bool, _EMPTY)
        ):
            types[self.label] = pa.list_(pa.large_string()) if self._lists else pa.large_string()
            types[self.label] = SOFT_LABELS if self._soft else types[self.label]
        return pa.schema(types)

    def written_types(self) -> dict[str, pa.DataType]:
        """Return the types of those columns whose cells, as they are written, all fit one type."""
        types = {name: _arrow_type(kind) for name, kind in self.kinds.items()}
        return {name: kind for name, kind in types.items() if kind is not None}

    def table(self, parts: list[Part], typed_strings: bool = False) -> Table:
        """Make a table of these parts with the inferred schema.

        With `typed_strings`, labels that are all strings stay strings, even if they are digits.
        """
        integers = any(spelling for _, spelling in self._labels) and all(
            is_integer_label(spelling) for _, spelling in self._labels
        )
        numbers = any(kind in (int, float) for kind, _ in self._labels)
        return Table(
            self.schema(), parts, integers and (numbers or not typed_strings) and not self._soft
        )


def table_in_memory(
    columns: dict[str, list], options: ReadOptions, typed_strings: bool = False
) -> Table:
    """Make a table from whole columns, for a format that cannot be read in separate chunks."""
    survey, parts = ColumnSurvey(find_column(options.label, list(columns))), []
    for name, cells in columns.items():
        survey.add(name, cells)
    step = max(1, options.chunk_bytes // (_BYTES_PER_CELL * len(columns)))
    for start in range(0, len(columns[name]), step):
        arrays = [
            as_column(
                columns[field.name][start : start + step], field.type, field.name == survey.label
            )
            for field in survey.schema()
        ]
        parts.append(
            Part(partial(pa.Table.select, pa.table(arrays, list(columns))), len(arrays[0]))
        )
    return survey.table(parts, typed_strings)


def as_column(cells: list, kind: pa.DataType, is_label: bool = False) -> pa.Array:
    """Convert Python values to an array of the type that the survey inferred."""
    cells = list(map(_hard_label_if_certain, cells)) if is_label else cells
    if is_label and kind == SOFT_LABELS:
        cells = list(map(_soft_label, cells))
    elif is_label and pa.types.is_list(kind):
        cells = [cell if cell is None else list(map(_label, _listed(cell))) for cell in cells]
    elif is_label and kind == pa.large_string():
        cells = list(map(_label, cells))
    elif kind == MIXED:
        cells = [cell if cell is None else _mixed(cell) for cell in cells]
    elif pa.types.is_timestamp(kind):
        cells = [
            dt.datetime.combine(cell, dt.time()) if type(cell) is dt.date else cell
            for cell in cells
        ]
    return pa.array(cells, kind)


def as_labels(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert labels as `as_column` does, but convert each distinct label only once."""
    if kind == SOFT_LABELS or pa.types.is_struct(cells.type):
        return as_column(cells.to_pylist(), kind, is_label=True)
    is_list = pa.types.is_list(cells.type)
    if not is_list and not pa.types.is_list(kind):
        coded = cells.dictionary_encode()
        return as_column(coded.dictionary.to_pylist(), kind, is_label=True).take(coded.indices)
    values = cells.flatten() if is_list else cells.drop_null()
    lengths = pc.list_value_length(cells).fill_null(0) if is_list else cells.is_valid()
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return pa.ListArray.from_arrays(
        offsets, as_labels(values, kind.value_type), mask=cells.is_null()
    )


def one_of_each(cells: list, every_value: bool) -> list:
    """Pick one cell of each kind, or of each value, which tell a survey as much as all would."""
    return list(dict(zip(map(repr if every_value else _kind, cells), cells, strict=True)).values())


def examples_of(cells: pa.Array, every_value: bool) -> list:
    """Do as `one_of_each` does, for cells that Arrow parsed.

    The result is empty if Arrow's conversion may have hidden what the cells were.
    """
    kind = cells.type
    if pa.types.is_list(kind):
        inner = examples_of(cells.flatten(), every_value)
        return [inner] if inner else []
    if pa.types.is_struct(kind):  # A null member may have been missing.
        members = cells.drop_null().flatten()
        found = [[] if member.null_count else examples_of(member, False) for member in members]
        if every_value or not found or not all(found):
            return []
        return [
            dict(zip(kind.names, (examples[at] for examples in found), strict=True))
            for at in (0, -1)
        ]
    if pa.types.is_floating(kind) and not (pc.max(pc.abs(cells)).as_py() or 0) < 1 << 53:
        return []  # It may have been an integer that no float holds.
    if pa.types.is_temporal(kind):
        return [] if every_value else [""]
    if pa.types.is_null(kind):
        return [None]
    return cells.unique().to_pylist() if every_value else list(pc.min_max(cells).as_py().values())


def as_values(column: ArrowColumn) -> list:
    """Convert a column to Python values. This is the inverse of `as_column`."""
    if column.type != MIXED:
        return column.to_pylist()
    pairs = (cell.values() if cell else ("null", True) for cell in column.to_pylist())
    return [json.loads(spelling) if in_json else spelling for spelling, in_json in pairs]


def as_strings(column: ArrowColumn) -> ArrowColumn:
    """Convert a column of any type to strings, with nested values in JSON."""
    if column.type == MIXED:
        return pa.table({"": column}).flatten().column(0)
    if pa.types.is_nested(column.type):
        cells = [cell if cell is None else as_json(cell) for cell in column.to_pylist()]
        return pa.array(cells, pa.large_string())
    return column.cast(pa.large_string())


def as_mixed(column: pa.ChunkedArray) -> pa.Array:
    """Convert a column of strings or of integers to `MIXED`."""
    cells = column.combine_chunks()
    in_json = from_numpy(np.full(len(cells), pa.types.is_integer(cells.type)))
    fields = [cells.cast(pa.large_string()), in_json]
    return pa.StructArray.from_arrays(fields, fields=list(MIXED), mask=cells.is_null())


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=spelled)


def spelled(value: object) -> str:
    """Write a value that JSON has no type for as a string. Bytes become base64."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _mixed(cell: object) -> tuple[str, bool]:
    in_json = isinstance(cell, int | float | list | dict)
    return as_json(cell) if in_json else spelled(cell), in_json


def _hard_label_if_certain(cell: object) -> object:
    """Replace a dictionary of probabilities by its class, if it is certain of just one."""
    if not isinstance(cell, dict):
        return cell
    probabilities = probabilities_in(cell)
    return next(iter(probabilities)) if list(probabilities.values()) == [1] else probabilities


def _soft_label(cell: object) -> list[tuple] | None:
    if cell is None:
        return None
    pairs = cell.items() if isinstance(cell, dict) else ((label, 1.0) for label in _listed(cell))
    return [(name, value) for label, value in pairs if (name := _label(label))]


def _listed(cell: object) -> list:
    return cell if isinstance(cell, list) else [cell]


def _label(cell: object) -> str | None:
    """Write a label as a string, in the same way for 1, 1.0 and "1.0". NaN becomes None."""
    if cell is None or cell != cell:
        return None
    written = _mixed(cell)[0]
    return (
        without_decimals(written.strip(' "'))
        if "." in written and is_integer_label(written)
        else written
    )


def _kind(cell: Any) -> _Kind:
    """Infer the kind of one cell."""
    kind = type(cell)
    if kind is int and abs(cell) > 1 << 53:  # Too long for a float.
        return "long" if -(1 << 63) <= cell < 1 << 63 else object
    if kind is list:
        return list, reduce(_merge, map(_kind, cell), _EMPTY)
    if kind is dict:
        return (tuple(cell), *map(_kind, cell.values())) if cell else object
    return kind


def _merge(one: _Kind, other: _Kind) -> _Kind:
    """Return the narrowest kind that holds both, which is `object` if no other does."""
    if one == other or _EMPTY in (one, other):
        return other if one is _EMPTY else one
    if isinstance(one, tuple) and isinstance(other, tuple):
        if one[0] is other[0] is list:
            return list, _merge(one[1], other[1])
        if list not in (one[0], other[0]) and set(one[0]) == set(other[0]):
            members = dict(zip(other[0], other[1:], strict=True))
            return (one[0], *map(_merge, one[1:], map(members.__getitem__, one[0]), strict=True))
    return _WIDER.get(frozenset({one, other}), object)


def _arrow_type(kind: _Kind) -> pa.DataType | None:
    if not isinstance(kind, tuple):
        return _SCALARS.get(kind)
    inner = list(map(_arrow_type, kind[1:]))
    if any(inner_type is None for inner_type in inner):
        return None
    return pa.list_(inner[0]) if kind[0] is list else pa.struct(zip(kind[0], inner, strict=True))
