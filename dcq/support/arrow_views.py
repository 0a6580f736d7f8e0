"""Arrow's view types as the plain types of the same values, since few kernels take a view."""

from typing import Any

from dcq.support.arrow import pa


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type with no view in it, at any depth."""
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


def without_views(array: Any) -> Any:
    """Of an array, chunked or not."""
    kind = plain_type(array.type)
    if kind == array.type:
        return array
    if "list_view<" in str(array.type):  # Arrow's cast of one gives invalid offsets, in silence.
        return pa.array(array.to_pylist(), kind)
    return array.cast(kind)


def _plain(field: pa.Field) -> pa.Field:
    return field.with_type(plain_type(field.type))
