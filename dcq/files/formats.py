"""Telling each file's format, and opening it with that format's reader."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from dcq.files.delimited import first_lines, is_header, read_delimited
from dcq.files.finding import encoding_of, find_sources
from dcq.files.hive import typed_values
from dcq.files.json_lines import is_json_object, read_jsonl
from dcq.files.lines import FASTTEXT_PREFIX, read_fasttext, read_lines
from dcq.files.packing import SIGNATURE_BYTES, check_content_is_no_archive
from dcq.files.parquet import read_parquet
from dcq.files.source import Source
from dcq.files.table import ReadOptions, Table, column_key
from dcq.files.xlsx import read_xlsx
from dcq.support.checks import check_choice, check_count
from dcq.support.columns import LABEL, TEXT
from dcq.support.errors import DCQError

_SENTIMENT140_COLUMNS = [LABEL, "id", "date", "query", "user", TEXT]
_READERS: dict[str, Callable[[Source, ReadOptions], Table]] = {
    "csv": read_delimited,
    "tsv": lambda source, options: read_delimited(
        source, options._replace(sep=options.sep or "\t")
    ),
    "jsonl": read_jsonl,
    "parquet": read_parquet,
    "xlsx": read_xlsx,
    "fasttext": read_fasttext,
    "lines": read_lines,
    "sentiment140": lambda source, options: read_delimited(source, options, _SENTIMENT140_COLUMNS),
}
FORMATS = tuple(_READERS)
_FORMAT_OF_SUFFIX = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}


def open_sources(
    path: Any, format: str | None, encoding: str | None, storage_options: dict | None = None
) -> list[Source]:
    return find_sources(path, encoding_of(format, encoding), storage_options)


def open_tables(
    sources: list[Source], format: str | None, options: ReadOptions
) -> list[tuple[Source, Table]]:
    if format is not None:
        check_choice("format", format, FORMATS)
    check_count("chunk_bytes", options.chunk_bytes)
    if not sources:
        raise DCQError("there are no files to read")
    formats = [format_of(source, format, options) for source in sources]
    if "lines" in formats and len(set(formats)) > 1:  # Such as a README.txt beside the data.
        raise DCQError(
            f"{sources[formats.index('lines')]} is plain text with no header, unlike the files "
            "beside it; name only the data, or give format= or --format"
        )
    partitions, opened = typed_values([source.partition for source in sources]), []
    for source, its_format, partition in zip(sources, formats, partitions, strict=True):
        with source.reading():
            table = _READERS[its_format](source, options)
        opened.append((source, _with_constants(table, partition)))
    return opened


def format_of(source: Source, given: str | None, options: ReadOptions) -> str:
    if given is None and source.suffix in (".xls", ".ods"):
        raise DCQError(f"cannot read {source}; save it as .xlsx or .csv")
    format = given or _FORMAT_OF_SUFFIX.get(source.suffix)
    with source.reading():
        if format != "xlsx":  # A workbook is a zip archive.
            check_content_is_no_archive(source.head(SIGNATURE_BYTES), source)
        if format is not None:
            return format
        first, _ = next(first_lines(source), ("", 0))
    if first.lstrip().startswith(FASTTEXT_PREFIX):
        return "fasttext"
    if source.is_pipe and is_json_object(first):
        return "jsonl"
    may_be_plain = source.suffix == ".txt" or source.is_pipe
    return "csv" if not may_be_plain or (first and is_header(first, options)) else "lines"


def _with_constants(table: Table, values: dict[str, pa.Scalar]) -> Table:
    """A column that the file has itself is left as it is."""
    own = set(map(column_key, table.schema.names))
    constants = {name: value for name, value in values.items() if column_key(name) not in own}
    added = [pa.field(name, value.type) for name, value in constants.items()]
    return table._replace(schema=pa.schema([*table.schema, *added]), constants=constants)
