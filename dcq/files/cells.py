"""Columns from formats that type each cell on its own: JSON Lines, xlsx and fastText.

A survey of every row settles each column's type, so that it never depends on the chunk.
"""

import base64
import datetime as dt
import json
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from dcq.files.records import is_integer_label
from dcq.files.table import Part, ReadOptions, Table, find_column
from dcq.support.label_dictionaries import labels_in
from dcq.support.spelling import without_decimals

# Cells that no one Arrow type holds exactly. Each is a string, or else spelled in JSON.
MIXED = pa.struct({"spelling": pa.large_string(), "is spelled in JSON": pa.bool_()})
_SCALARS = {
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
_WIDER: dict[frozenset, Any] = {
    frozenset({int, float}): float,
    frozenset({int, "long"}): "long",
    frozenset({dt.date, dt.datetime}): dt.datetime,
}
_EMPTY = type(None)
_BYTES_PER_CELL = 50


class ColumnSurvey:
    """What the cells of each column have been so far."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self.kinds: dict[str, Any] = {}
        self._labels: set[tuple[type, str]] = set()
        self._lists = False

    def add(self, name: str, cells: list) -> None:
        cells = list(map(_undictionaried, cells)) if name == self.label else cells
        kinds = set(map(type, cells))
        kinds = kinds if kinds <= {str, _EMPTY} else set(map(_kind, cells))
        self.kinds[name] = reduce(_merge, kinds, self.kinds.get(name, _EMPTY))
        if name == self.label:
            self._lists |= list in map(type, cells)
            labels = (each for cell in cells for each in _listed(cell))
            self._labels |= {(type(each), _label(each) or "") for each in labels}

    def schema(self) -> pa.Schema:
        types = {name: _arrow_type(kind) for name, kind in self.kinds.items()}
        types = {name: MIXED if each is None else each for name, each in types.items()}
        if self.label in types and self.kinds[self.label] not in (bool, _EMPTY):
            types[self.label] = pa.list_(pa.large_string()) if self._lists else pa.large_string()
        return pa.schema(types)

    def table(self, parts: list[Part], typed_strings: bool = False) -> Table:
        """With `typed_strings`, labels that are all strings stay so, even if they are digits."""
        integers = any(spelling for _, spelling in self._labels) and all(
            is_integer_label(spelling) for _, spelling in self._labels
        )
        numbers = any(kind in (int, float) for kind, _ in self._labels)
        return Table(self.schema(), parts, integers and (numbers or not typed_strings))


def table_in_memory(
    columns: dict[str, list], options: ReadOptions, typed_strings: bool = False
) -> Table:
    """For a format that cannot be entered midway."""
    survey, parts = ColumnSurvey(find_column(options.label, list(columns))), []
    for name, cells in columns.items():
        survey.add(name, cells)
    step = max(1, options.chunk_bytes // (_BYTES_PER_CELL * len(columns)))
    for start in range(0, len(columns[name]), step):
        arrays = [
            as_column(columns[f.name][start : start + step], f.type, f.name == survey.label)
            for f in survey.schema()
        ]
        parts.append(
            Part(partial(pa.Table.select, pa.table(arrays, list(columns))), len(arrays[0]))
        )
    return survey.table(parts, typed_strings)


def as_column(cells: list, kind: pa.DataType, is_label: bool = False) -> pa.Array:
    cells = list(map(_undictionaried, cells)) if is_label else cells
    if is_label and pa.types.is_list(kind):
        cells = [cell if cell is None else list(map(_label, _listed(cell))) for cell in cells]
    elif is_label and kind == pa.large_string():
        cells = list(map(_label, cells))
    elif kind == MIXED:
        cells = [cell if cell is None else _mixed(cell) for cell in cells]
    elif pa.types.is_timestamp(kind):
        cells = [dt.datetime.combine(c, dt.time()) if type(c) is dt.date else c for c in cells]
    return pa.array(cells, kind)


def as_values(column: Any) -> list:
    """The inverse of `as_column`."""
    if column.type != MIXED:
        return column.to_pylist()
    pairs = (cell.values() if cell else ("null", True) for cell in column.to_pylist())
    return [json.loads(spelling) if in_json else spelling for spelling, in_json in pairs]


def as_strings(column: Any) -> Any:
    if column.type == MIXED:
        return pa.table({"": column}).flatten().column(0)
    if pa.types.is_nested(column.type):
        cells = [cell if cell is None else as_json(cell) for cell in column.to_pylist()]
        return pa.array(cells, pa.large_string())
    return column.cast(pa.large_string())


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=spelled)


def spelled(value: object) -> str:
    """For values that JSON has no type for."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _mixed(cell: object) -> tuple[str, bool]:
    in_json = isinstance(cell, int | float | list | dict)
    return as_json(cell) if in_json else spelled(cell), in_json


def _undictionaried(cell: Any) -> Any:
    if not isinstance(cell, dict):
        return cell
    return labels[0] if len(labels := labels_in(cell)) == 1 else labels


def _listed(cell: object) -> list:
    return cell if isinstance(cell, list) else [cell]


def _label(cell: Any) -> str | None:
    """One spelling for 1, 1.0 and "1.0"."""
    if cell is None or cell != cell:
        return None
    written = _mixed(cell)[0]
    return (
        without_decimals(written.strip(' "'))
        if "." in written and is_integer_label(written)
        else written
    )


def _kind(cell: Any) -> Any:
    """A type, or a container's type paired with the kinds inside; `object` if they are mixed."""
    kind = type(cell)
    if kind is int and abs(cell) > 1 << 53:  # Too long for a float.
        return "long" if -(1 << 63) <= cell < 1 << 63 else object
    if kind is list:
        return list, reduce(_merge, map(_kind, cell), _EMPTY)
    if kind is dict:
        return (tuple(cell), *map(_kind, cell.values())) if cell else object
    return kind


def _merge(one: Any, other: Any) -> Any:
    if one == other or _EMPTY in (one, other):
        return other if one is _EMPTY else one
    if isinstance(one, tuple) and isinstance(other, tuple) and one[0] == other[0]:
        return (one[0], *map(_merge, one[1:], other[1:]))
    return _WIDER.get(frozenset({one, other}), object)


def _arrow_type(kind: Any) -> pa.DataType | None:
    if not isinstance(kind, tuple):
        return _SCALARS.get(kind)
    inner = list(map(_arrow_type, kind[1:]))
    if any(each is None for each in inner):
        return None
    return pa.list_(inner[0]) if kind[0] is list else pa.struct(zip(kind[0], inner, strict=True))
