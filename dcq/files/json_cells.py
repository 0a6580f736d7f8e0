"""Writing columns as the members of JSON objects. The output is always valid JSON."""

import json
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dcq.files.cells import as_json, as_values
from dcq.files.table import unique_names
from dcq.support.arrow import from_strings

_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]|\\.)*"|-?Infinity|NaN')
_CONTROL = r"[\x00-\x1f]"


def json_lines(table: pa.Table) -> pa.Array:
    """Write each row as a line that holds one JSON object."""
    return _joined("{", *_members(table), "}\n")


def extended(lines: pa.Array, defaults: pa.Table, added: pa.Table) -> pa.Array:
    """Append the columns of `defaults` and `added` to the JSON object on each line.

    If a line has a key already, the column of `defaults` is left out, and the column of `added`
    gets a numbered name.
    """
    bare = pc.ascii_trim_whitespace(lines)
    both = pa.Table.from_arrays(
        defaults.columns + added.columns, unique_names(defaults.column_names + added.column_names)
    )
    names = "|".join(re.escape(as_json(name)) for name in both.column_names)
    # Most lines only need text added before their closing brace. These need parsing.
    irregular = pc.match_substring_regex(bare, rf"{names}|NaN|Infinity|{_CONTROL}|^[^{{]|^{{\s*}}")
    result = _joined(pc.utf8_slice_codeunits(bare, 0, -1), ", ", *_members(both), "}\n")
    if not pc.any(irregular).as_py():
        return result
    cells = zip(
        *(_cells(column).to_pylist() for column in both.filter(irregular).columns), strict=True
    )
    mended = [
        _extended(line, defaults.column_names, added.column_names, row_cells)
        for line, row_cells in zip(bare.filter(irregular).to_pylist(), cells, strict=True)
    ]
    return pc.replace_with_mask(result, irregular, pa.array(mended, pa.large_string()))


def _extended(line: str, defaults: list[str], added: list[str], cells: Sequence[str]) -> str:
    line = _valid(line.removeprefix("\ufeff"))
    keys = list(json.loads(line))
    absent = [name for name in defaults if name not in keys]
    values = dict(zip(defaults, cells, strict=False))
    names = unique_names([*keys, *absent, *added])[len(keys) :]
    new = zip(names, [*map(values.get, absent), *cells[len(defaults) :]], strict=True)
    members = ", ".join(f"{as_json(name)}: {cell}" for name, cell in new)
    return f"{line[:-1]}{', ' * bool(keys)}{members}}}\n"


def _valid(text: str) -> str:
    """Make Python's lenient JSON valid, with null for NaN and escapes for control characters."""

    def mended(found: re.Match) -> str:
        if not found[0].startswith('"'):
            return "null"
        return re.sub(_CONTROL, lambda control: json.dumps(control[0])[1:-1], found[0])

    return _STRING_OR_CONSTANT.sub(mended, text)


def _members(table: pa.Table) -> list[str | pa.Array]:
    parts: list[str | pa.Array] = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        parts += [f"{', ' * bool(parts)}{as_json(name)}: ", _cells(column)]
    return parts


def _cells(chunks: pa.ChunkedArray) -> pa.Array:
    """Write each cell of the column as a JSON value."""
    column, string = chunks.combine_chunks(), pa.large_string()
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        cells = column.cast(string)
    elif column.type == pa.float64():
        cells = pc.replace_substring_regex(column.cast(string), r"^-?\d+$", r"\0.0")
        cells = pc.if_else(pc.is_finite(column), cells, _scalar("null"))
    elif column.type in (pa.string(), string):
        cells = column.cast(string)
        for special in '\\"':
            cells = pc.replace_substring(cells, special, "\\" + special)
        if pc.any(pc.match_substring_regex(cells, _CONTROL)).as_py():
            for control in map(chr, range(32)):
                cells = pc.replace_substring(cells, control, json.dumps(control)[1:-1])
        cells = _joined('"', cells, '"')
    else:
        cells = pa.array([_valid(as_json(value)) for value in as_values(column)], string)
    return pc.coalesce(cells, _scalar("null")) if cells.null_count else cells


def _joined(*parts: str | pa.Array) -> pa.Array:
    pieces = (_scalar(part) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*pieces)


def _scalar(text: str) -> pa.Scalar:
    return from_strings([text])[0]
