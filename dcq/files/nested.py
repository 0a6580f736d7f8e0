"""Fields inside objects and lists, named by a dotted path such as data.text."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from dcq.files.cells import MIXED, as_json, as_strings, as_values, spelled
from dcq.files.table import RECORD, Table, find_column
from dcq.support.arrow import ArrowColumn
from dcq.support.errors import DCQError

_MAX_PATHS = 30


def split_path(name: str, columns: Sequence[str]) -> tuple[str, str] | None:
    """Split a dotted path into the column it starts with and the rest. Names may contain dots."""
    cuts = (at for at in reversed(range(len(name))) if name[at] == ".")
    found = ((find_column(name[:at], columns), name[at + 1 :]) for at in cuts)
    return next(((column, rest) for column, rest in found if column is not None), None)


def field_of(value: object, path: str) -> object:
    """Follow a dotted path into a value, and return None if it leads nowhere.

    At a list, a number picks one item. Any other key gives a flat list of what all the items hold.

    >>> row = {"turns": [{"says": "hi"}, {"says": "bye"}, {}]}
    >>> field_of(row, "turns.says"), field_of(row, "turns.-2.says"), field_of(row, "other")
    (['hi', 'bye'], 'bye', None)
    """
    if isinstance(value, dict):
        if path in value:
            return value[path]
        if (key := find_column(path, keys := list(value))) is not None:
            return value[key]
        split = split_path(path, keys)
        return split and field_of(value[split[0]], split[1])
    if not isinstance(value, list):
        return None
    first, _, rest = path.partition(".")
    if first.removeprefix("-").isdecimal():
        item = value[int(first)] if -len(value) <= int(first) < len(value) else None
        return field_of(item, rest) if rest else item
    if value and isinstance(value[0], tuple):  # Arrow gives a map as pairs.
        return field_of(dict(value), path)
    return Gathered(_flat([field_of(item, path) for item in value]))


class Gathered(list):
    """What a path found in the items of a list."""


def fields_of(column: ArrowColumn, path: str) -> list:
    """Follow the path in each cell. A gathered list of one distinct value becomes that value."""

    def alone(found: object) -> object:
        if not isinstance(found, Gathered):
            return found
        distinct = list({repr(value): value for value in found}.values())
        return distinct if len(distinct) > 1 else next(iter(distinct), None)

    return [alone(field_of(cell, path)) for cell in as_values(column)]


def texts_in(column: ArrowColumn, name: str, path: str = "") -> ArrowColumn:
    """Return the texts in the column, or in its field at `path`. `name` is for error messages."""
    if path and pa.types.is_struct(column.type):
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):  # This works if all levels are structs.
            column, path = pc.struct_field(column, path.split(".")), ""
    if not pa.types.is_nested(column.type):
        return pa.nulls(len(column), pa.large_string()) if path else as_strings(column)
    if column.type == MIXED and not path and not pc.any(pc.struct_field(column, [1])).as_py():
        return as_strings(column)
    cells = (field_of(cell, path) if path else cell for cell in as_values(column))
    return pa.array([text_of(cell, name) for cell in cells], pa.large_string())


def text_of(value: object, name: str) -> str | None:
    """Convert a value to a text. A list's items become its lines, and an object is refused."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        # A chat's content may be a list of parts, each with a type, of which some have a text.
        items = (
            item.get("text") if isinstance(item, dict) and _is_part(item) else item
            for item in value
        )
        return "\n".join(filter(None, (text_of(item, name) for item in items))) or None
    if not isinstance(value, dict):
        return as_json(value) if isinstance(value, int | float) else spelled(value)
    paths = ", ".join(paths_in([value], f"{name}."))
    raise DCQError(
        f"{name!r} holds objects, and not texts; pass text= or --text with the path of one of "
        f"their fields: {paths}"
    )


def _is_part(item: dict) -> bool:
    return item.get("type") in ("text", "input_text", "output_text", "image", "image_url")


def names_and_paths(table: Table) -> list[str]:
    """List the columns for an error message, with the dotted paths into nested ones."""
    names = []
    for field in table.schema:
        is_loadable = isinstance(table.parts, list) and table.parts and field.name != RECORD
        if is_loadable and pa.types.is_nested(field.type):
            cells = next(iter(table.parts)).load([field.name])[field.name]
            names += paths_in(as_values(cells[:100]), f"{field.name}.")
        else:
            names.append(field.name)
    return list(dict.fromkeys(names))


def paths_in(rows: Sequence[object], prefix: str = "") -> list[str]:
    """List the first few dotted paths that lead to plain values."""

    def paths(value: object, start: str) -> Iterator[str]:
        for item in _flat([value]) or [None]:
            if isinstance(item, dict) and item:
                for key, inner in item.items():
                    yield from paths(inner, f"{start}{key}.")
            else:
                yield start.removesuffix(".")

    return list(dict.fromkeys(paths(list(rows), prefix)))[:_MAX_PATHS]


def _flat(values: list) -> list:
    """Flatten nested lists, and drop nulls."""
    inner = (_flat(value) if isinstance(value, list) else [value] for value in values)
    return [item for items in inner for item in items if item is not None]
