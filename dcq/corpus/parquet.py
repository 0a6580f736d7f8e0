"""Parquet, a few row groups at a time."""

from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from dcq.corpus.source import Source
from dcq.corpus.table import Part, Table, Wanted


def read_parquet(source: Source, wanted: Wanted) -> Table:
    with source.open() as file:
        parquet = pq.ParquetFile(file)
    groups: list[list[int]] = []
    size = wanted.chunk_bytes
    for number in range(parquet.num_row_groups):
        if size >= wanted.chunk_bytes:
            groups, size = [*groups, []], 0
        groups[-1].append(number)
        size += parquet.metadata.row_group(number).total_byte_size
    schema = pa.schema(
        (field.name, field.type.value_type if pa.types.is_dictionary(field.type) else field.type)
        for field in parquet.schema_arrow
        if not field.name.startswith("__index_level_")
    )
    parts = [
        Part(
            partial(_load, source, group),
            sum(parquet.metadata.row_group(g).num_rows for g in group),
        )
        for group in groups
    ]
    return Table(schema, parts)


def _load(source: Source, groups: list[int], columns: list[str]) -> pa.Table:
    with source.open() as file:
        return pq.ParquetFile(file).read_row_groups(groups, columns, use_threads=False)
