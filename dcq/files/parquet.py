"""Reading Parquet, where a chunk is a few small row groups or a slice of a large one."""

from functools import partial
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from dcq.files.source import Source
from dcq.files.table import Part, ReadOptions, Table
from dcq.support.arrow import plain_type, without_views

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
    parts = []
    for group in groups:
        details = [parquet.metadata.row_group(number) for number in group]
        n_rows = sum(row_group.num_rows for row_group in details)
        n_slices = sum(row_group.total_byte_size for row_group in details) // options.chunk_bytes
        n_slices = max(1, min(n_slices, _MAX_SLICES))
        edges = sorted({n_rows * number // n_slices for number in range(n_slices + 1)})
        parts += [
            Part(partial(_load, source, group, start, stop), stop - start)
            for start, stop in pairwise(edges)
        ]
    return Table(plain_schema(parquet.schema_arrow), parts)


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """Remove view types, dictionary encoding, and pandas' metadata and unnamed index columns."""

    def decoded(kind: pa.DataType) -> pa.DataType:
        return plain_type(kind.value_type if pa.types.is_dictionary(kind) else kind)

    fields = [field for field in schema if not field.name.startswith("__index_level_")]
    metadata = {key: value for key, value in (schema.metadata or {}).items() if key != b"pandas"}
    return pa.schema([(field.name, decoded(field.type)) for field in fields], metadata)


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
