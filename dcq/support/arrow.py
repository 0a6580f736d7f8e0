"""Arrow, imported on first use, and arrays built straight from their buffers.

A predictor that labels single texts never uses Arrow, so it should not pay for the import.
`pa.array` and `pa.scalar` are avoided because they import pandas, which takes longer than labelling
a small file.
"""

from collections.abc import Iterable
from importlib import import_module
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np


class _OnFirstUse:
    """A stand-in for a module, which imports it when one of its attributes is first read."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, value := getattr(import_module(self._module), name))
        return value


if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc
else:
    pa, pc = _OnFirstUse("pyarrow"), _OnFirstUse("pyarrow.compute")

type ArrowColumn = pa.Array | pa.ChunkedArray


def strings_at(data: bytes | memoryview | np.ndarray, bounds: np.ndarray) -> pa.Array:
    """View UTF-8 bytes as an array of strings, cut at the int64 offsets in `bounds`."""
    return pa.LargeStringArray.from_buffers(len(bounds) - 1, *map(pa.py_buffer, (bounds, data)))


def from_strings(strings: Iterable[str]) -> pa.Array:
    encoded = list(map(str.encode, strings))
    bounds = np.fromiter(accumulate(map(len, encoded), initial=0), np.int64)
    return strings_at(b"".join(encoded), bounds)


def from_numpy(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """Convert numbers or booleans to Arrow, with nulls where `present` is False."""

    def bits(flags: np.ndarray) -> pa.Buffer:
        return pa.py_buffer(np.packbits(flags, bitorder="little"))

    data = bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    buffers = [None if present is None else bits(present), data]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Replace each view type within the type, at any depth, by its ordinary counterpart."""
    if kind == pa.string_view():
        return pa.large_string()
    if kind == pa.binary_view():
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, plain_type(kind.value_type), kind.ordered)
    if pa.types.is_map(kind):
        return pa.map_(_plain(kind.key_field), _plain(kind.item_field), kind.keys_sorted)
    if pa.types.is_struct(kind):
        return pa.struct(map(_plain, kind))
    if pa.types.is_list(kind) or pa.types.is_list_view(kind):
        return pa.list_(_plain(kind.value_field))
    if pa.types.is_large_list(kind) or pa.types.is_large_list_view(kind):
        return pa.large_list(_plain(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain(kind.value_field), kind.list_size)
    return kind


def without_views(array: ArrowColumn) -> ArrowColumn:
    """Convert the array to the type that `plain_type` gives."""
    kind = plain_type(array.type)
    if kind == array.type:
        return array
    if "list_view<" in str(array.type):  # Arrow's cast of one gives invalid offsets, in silence.
        return pa.array(array.to_pylist(), kind)
    return array.cast(kind)


def _plain(field: pa.Field) -> pa.Field:
    return field.with_type(plain_type(field.type))
