"""Parquet, a few small row groups or a slice of a large one at a time."""

from functools import partial
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from dcq.files.cells import ColumnSurvey, as_column
from dcq.files.source import Source
from dcq.files.table import Part, ReadOptions, Table, find_column
from dcq.support.arrow_views import plain_type, without_views

# A slice is reached by decoding all before it, so the time grows with the number of slices.
_MAX_SLICES = 64
_BATCH_ROWS = 8192


def read_parquet(source: Source, options: ReadOptions) -> Table:
    source = source.rereadable()
    with source.open() as file:
        parquet = pq.ParquetFile(file)
    groups: list[list[int]] = []
    size = options.chunk_bytes
    for number in range(parquet.num_row_groups):
        group_bytes = parquet.metadata.row_group(number).total_byte_size
        if max(size, group_bytes) >= options.chunk_bytes:
            groups, size = [*groups, []], 0
        groups[-1].append(number)
        size += group_bytes
    schema = pa.schema(
        (field.name, plain_type(_decoded(field.type)))
        for field in parquet.schema_arrow
        if not field.name.startswith("__index_level_")
    )
    parts = []
    for group in groups:
        details = [parquet.metadata.row_group(number) for number in group]
        n_rows = sum(each.num_rows for each in details)
        n_slices = sum(each.total_byte_size for each in details) // options.chunk_bytes
        n_slices = max(1, min(n_slices, _MAX_SLICES))
        edges = sorted({n_rows * number // n_slices for number in range(n_slices + 1)})
        parts += [Part(partial(_load, source, group, a, b), b - a) for a, b in pairwise(edges)]
    label = find_column(options.label, schema.names)
    if label and isinstance(schema.field(label).type, pa.StructType | pa.MapType):
        return _with_dictionaries_read(Table(schema, parts), label)
    return Table(schema, parts)


def _with_dictionaries_read(table: Table, label: str) -> Table:
    survey = ColumnSurvey(label)
    for part in table.parts:
        survey.add(label, _dictionaries(part.load([label])[label]))
    survey.add(label, [])
    field, at = survey.schema().field(label), table.schema.get_field_index(label)
    parts = [part._replace(load=partial(_load_with_labels, part, field)) for part in table.parts]
    return Table(table.schema.set(at, field), parts)


def _dictionaries(column: pa.ChunkedArray) -> list:
    return [cell if cell is None else dict(cell) for cell in column.to_pylist()]


def _load_with_labels(part: Part, label: pa.Field, columns: list[str]) -> pa.Table:
    table = part.load(columns)
    if label.name not in columns:
        return table
    labels = as_column(_dictionaries(table[label.name]), label.type, is_label=True)
    return table.set_column(table.column_names.index(label.name), label, labels)


def _decoded(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _load(source: Source, groups: list[int], start: int, stop: int, columns: list[str]) -> pa.Table:
    if not columns:
        return pa.table({})
    kept, at = [], 0
    with source.open() as file:
        parquet = pq.ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
        for batch in parquet.iter_batches(_BATCH_ROWS, groups, columns, use_threads=False):
            if at + len(batch) > start:
                kept.append(batch[max(0, start - at) : stop - at])
            at += len(batch)
            if at >= stop:
                break
    table = pa.Table.from_batches(kept)
    return pa.table(list(map(without_views, table.columns)), table.column_names)
