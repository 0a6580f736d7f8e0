"""Columns computed from those in a file: nested fields, and labels as tools export them."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.files.cells import SOFT_LABELS, ColumnSurvey, as_column, as_strings, as_values
from dcq.files.nested import field_of, fields_of, paths_in, split_path, texts_in
from dcq.files.table import RECORD, Part, ReadOptions, Table, find_column, missing_column
from dcq.support.arrow import ArrowColumn
from dcq.support.columns import REPRESENTATIVE
from dcq.support.errors import DCQError
from dcq.support.labels import filled, one_hot_matrix


def with_derived_columns(table: Table, options: ReadOptions, where: object) -> Table:
    """Add the nested fields that the options name, and decode exported labels."""
    for role, names in ("text", options.texts), ("label", options.labels), ("by", options.others):
        for name in names:
            table = _with_field(table, role, name, name == options.label, where)
    if options.labels:
        table = _with_flags_beside(table, options.text)
    for name in filter(None, (options.label, *options.others)):
        if column := find_column(name, table.schema.names):
            table = _with_class_names(table, column, where)
    if label := find_column(options.label, table.schema.names):
        table = _with_positions(_with_dictionaries_read(table, label), label)
        table = _with_accepted_labels(table, label, where)
    return table


def _with_column(table: Table, field: pa.Field, inputs: list[str], make: Callable) -> Table:
    """Add or replace a column, which `make` computes from the columns named in `inputs`."""
    parts = (
        part._replace(load=partial(_load, part, field.name, inputs, make)) for part in table.parts
    )
    at, schema = table.schema.get_field_index(field.name), table.schema
    return table._replace(
        schema=schema.append(field) if at < 0 else schema.set(at, field),
        parts=list(parts) if isinstance(table.parts, list) else parts,
        derived=table.derived + (field.name,) * (at < 0),
    )


def _load(part: Part, name: str, inputs: list[str], make: Callable, columns: list[str]) -> pa.Table:
    if name not in columns:
        return part.load(columns)
    others = [column for column in columns if column != name]
    loaded = part.load(list(dict.fromkeys(others + inputs)))
    made = make(*(loaded[column] for column in inputs))
    return pa.table([*(loaded[column] for column in others), made], [*others, name])


def _cells(table: Table, name: str) -> Iterator[ArrowColumn]:
    """Load the column from each part in turn."""
    return (part.load([name])[name] for part in table.parts)


def _with_field(table: Table, role: str, name: str, is_label: bool, where: object) -> Table:
    """Add a column for `name`, if it is a dotted path into a nested column."""
    columns = [column for column in table.schema.names if column != RECORD]
    if find_column(name, columns) or not (split := split_path(name, columns)):
        return table
    column, path = split
    if not pa.types.is_nested(table.schema.field(column).type):
        return table
    if not any(_has_field(cells, path) for cells in _cells(table, column)):
        first = as_values(next(_cells(table, column), pa.nulls(0))[:100])
        raise missing_column(role, name, paths_in(first, f"{column}."), where)
    if role == "text":
        make = partial(texts_in, name=name, path=path)
        return _with_column(table, pa.field(name, pa.large_string()), [column], make)
    is_label = is_label and _class_names(table, name) is None  # Its numbers are named later.
    return _with_surveyed(table, name, column, partial(fields_of, path=path), is_label)


def _with_flags_beside(table: Table, text: str) -> Table:
    """Add the representative flags of a batch that a labelling tool has nested, with its texts."""
    columns, path = table.schema.names, f"{text.rpartition('.')[0]}.{REPRESENTATIVE}"
    if text not in table.derived or find_column(REPRESENTATIVE, columns):
        return table
    if not isinstance(table.parts, list) or not (split := split_path(path, columns)):
        return table
    column, rest = split
    if not _has_field(next(_cells(table, column), pa.nulls(0))[:100], rest):
        return table
    return _with_surveyed(table, REPRESENTATIVE, column, partial(fields_of, path=rest), False)


def _has_field(cells: ArrowColumn, path: str) -> bool:
    values = (as_values(cells[start : start + 100]) for start in range(0, len(cells), 100))
    return any(field_of(value, path) not in (None, []) for some in values for value in some)


def _with_surveyed(
    table: Table, name: str, column: str, values_of: Callable[[ArrowColumn], list], is_label: bool
) -> Table:
    """Add a column whose type is inferred from all its values, and not chunk by chunk."""
    survey = ColumnSurvey(name if is_label else None)
    survey.add(name, [])
    for cells in _cells(table, column):
        survey.add(name, values_of(cells))
    field = survey.schema().field(name)
    make = partial(_surveyed_column, values_of, field.type, is_label)
    integers = survey.table([], typed_strings=True).integer_labels or table.integer_labels
    return _with_column(table, field, [column], make)._replace(integer_labels=integers)


def _surveyed_column(
    values_of: Callable, kind: pa.DataType, is_label: bool, cells: ArrowColumn
) -> pa.Array:
    return as_column(values_of(cells), kind, is_label)


def _with_dictionaries_read(table: Table, label: str) -> Table:
    """Read labels that are Parquet or Arrow structs or maps as dictionaries of probabilities.

    Dictionaries from JSON have been read already, and have the type `SOFT_LABELS`.
    """
    kind = table.schema.field(label).type
    if kind == SOFT_LABELS or not isinstance(kind, pa.StructType | pa.MapType):
        return table
    return _with_surveyed(table, label, label, _dictionaries, is_label=True)


def _dictionaries(cells: ArrowColumn) -> list:
    return [cell if cell is None else dict(cell) for cell in cells.to_pylist()]


def with_every_class_named(table: Table, where: object) -> Table:
    """Replace class numbers by names, for an output that cannot carry the names as metadata."""
    for column in table.schema.names:
        table = _with_class_names(table, column, where)
    return table


def _class_names(table: Table, path: str) -> pa.Array | None:
    """Return the class names of a Hugging Face ClassLabel column, or None for another column.

    Such a column holds a number, or -1 for no label, and the names are in the schema's metadata.
    """
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        feature = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"]
        for key in [path] if path in feature else path.split("."):
            feature = feature[key]
            feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return pa.array(feature["names"], pa.large_string())
    return None


def _with_class_names(table: Table, column: str, where: object) -> Table:
    names = _class_names(table, column)
    kind = table.schema.field(column).type
    is_list = hasattr(kind, "value_type")
    if names is None or not pa.types.is_integer(kind.value_type if is_list else kind):
        return table
    field = pa.field(column, pa.list_(names.type) if is_list else names.type)
    return _with_column(table, field, [column], partial(_named, names=names, where=str(where)))


def _named(numbers: ArrowColumn, names: pa.Array, where: str) -> ArrowColumn:
    if pa.types.is_nested(numbers.type):
        lists = numbers.combine_chunks()
        offsets = np.append(0, np.cumsum(pc.list_value_length(lists).fill_null(0)))
        values = _named(lists.flatten(), names, where)
        return pa.ListArray.from_arrays(offsets.astype(np.int32), values, mask=lists.is_null())
    if (greatest := pc.max(numbers).as_py() or 0) >= len(names):
        raise DCQError(
            f"{where} has class number {greatest}, but its metadata names only {len(names)} "
            "classes; correct that label, or export the labels as text"
        )
    return names.take(pc.if_else(pc.less(numbers, 0), None, numbers))


def _with_positions(table: Table, label: str) -> Table:
    """If all labels are equally long lists of 0s and 1s, use the positions of the 1s."""
    kind = table.schema.field(label).type
    if not hasattr(kind, "value_type") or pa.types.is_map(kind):
        return table
    widths, most = set[int](), 0
    for cells in _cells(table, label):
        if len(lists := cells.combine_chunks().filter(filled(cells))):
            if (matrix := one_hot_matrix(lists)) is None:
                return table
            widths, most = widths | {matrix.shape[1]}, max(most, matrix.sum(axis=1).max())
    if len(widths) != 1:
        return table
    field = pa.field(label, pa.list_(pa.int64()) if most > 1 else pa.int64())
    make = partial(_positions, several=most > 1)
    return _with_column(table, field, [label], make)._replace(integer_labels=False)


def _positions(cells: ArrowColumn, several: bool) -> pa.Array:
    lists = cells.combine_chunks()
    found = one_hot_matrix(lists.filter(given := filled(lists)))
    matrix = np.zeros((len(lists), 1 if found is None else found.shape[1]), bool)
    matrix[given] = False if found is None else found
    if not several:
        return pa.array(matrix.argmax(axis=1), mask=~matrix.any(axis=1))
    offsets = np.append(0, matrix.sum(axis=1).cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, np.nonzero(matrix)[1], mask=lists.is_null())


def _with_accepted_labels(table: Table, label: str, where: object) -> Table:
    """In an export from Prodigy, keep only the labels that were accepted.

    Prodigy keeps the label that it proposed, and says in `answer` whether it was right.
    """
    names = set(table.schema.names)
    if label == "answer" or "answer" not in names or not names & {"_input_hash", "_task_hash"}:
        return table
    warnings.warn(
        f"{where} is from Prodigy, so only rows whose 'answer' is 'accept' have a label",
        stacklevel=2,
    )
    return _with_column(table, table.schema.field(label), [label, "answer"], _accepted)


def _accepted(labels: ArrowColumn, answers: ArrowColumn) -> ArrowColumn:
    accepted = pc.equal(as_strings(answers), "accept").fill_null(False).to_numpy()
    return labels.take(pa.array(np.arange(len(labels)), mask=~accepted))
