"""Arrow's files and streams: Feather, and what Hugging Face's `save_to_disk` writes.

A stream cannot be entered midway, and a batch may be of any size. So the rows are first copied
into a file whose batches are the chunks.
"""

from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa

from dcq.files.local_copy import LocalCopy, kept
from dcq.files.parquet import plain_schema
from dcq.files.source import Source
from dcq.files.table import Part, ReadOptions, Table
from dcq.support.arrow import without_views

ARROW_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
FILE_SIGNATURE, STREAM_SIGNATURE = b"ARROW1", b"\xff\xff\xff\xff"


def read_arrow(source: Source, options: ReadOptions) -> Table:
    source = source.rereadable()
    with _in_chunks(source, options.chunk_bytes).open() as file:
        reader = pa.ipc.open_file(file)
        sizes = [len(reader.get_batch(number)) for number in range(reader.num_record_batches)]
    load = partial(_load, source, options.chunk_bytes)
    return Table(reader.schema, [Part(partial(load, at), size) for at, size in enumerate(sizes)])


def _load(source: Source, chunk_bytes: int, number: int, columns: list[str]) -> pa.Table:
    with _in_chunks(source, chunk_bytes).open() as file:
        return pa.table(pa.ipc.open_file(file).get_batch(number)).select(columns)


def _in_chunks(source: Source, chunk_bytes: int) -> LocalCopy:
    """Return the local copy whose batches are the chunks, and make it if there is none yet."""
    write = partial(_write_chunks, source, chunk_bytes)
    return kept((source, chunk_bytes), lambda: LocalCopy(write), source.copies)


def _write_chunks(source: Source, chunk_bytes: int, copy: BinaryIO) -> None:
    with source.unpacking(), source.open() as file:
        if source.head(len(FILE_SIGNATURE)) == FILE_SIGNATURE:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(file)
        schema = plain_schema(reader.schema)
        with pa.ipc.new_file(copy, schema) as writer:
            for table in _gathered(batches, chunk_bytes):
                table.validate(full=True)  # These formats have no checksums.
                columns = [without_views(table[field.name]).cast(field.type) for field in schema]
                rows = pa.Table.from_arrays(columns, schema=schema).combine_chunks()
                writer.write_table(rows, max(1, len(rows) // max(1, rows.nbytes // chunk_bytes)))


def _gathered(batches: Iterator[pa.RecordBatch], least_bytes: int) -> Iterator[pa.Table]:
    """Join consecutive batches into tables of at least `least_bytes`, but for the last."""
    waiting, size = [], 0
    for batch in filter(len, batches):
        waiting.append(batch)
        if (size := size + batch.nbytes) >= least_bytes:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)
