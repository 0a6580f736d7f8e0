"""Files of texts as a Dask DataFrame."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcq.corpus.frames import to_pandas
from dcq.files.cells import MIXED, as_column, as_strings, as_values
from dcq.files.delimited import first_lines, is_header, read_delimited
from dcq.files.finding import find_sources
from dcq.files.hive import typed_values
from dcq.files.lines import FASTTEXT_PREFIX, read_fasttext, read_jsonl, read_lines
from dcq.files.packing import SIGNATURE_BYTES, check_content_is_no_archive
from dcq.files.parquet import read_parquet
from dcq.files.records import CHUNK_BYTES
from dcq.files.source import Source
from dcq.files.table import Part, ReadOptions, Table, column_key, find_column, missing_column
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


def read_corpus(
    path: Any,
    text: str = TEXT,
    label: str | None = LABEL,
    *,
    format: str | None = None,
    sep: str | None = None,
    encoding: str | None = None,
    chunk_bytes: int = CHUNK_BYTES,
    storage_options: dict | None = None,
) -> dd.DataFrame:
    """Open a corpus, to be read in chunks by whichever workers need them.

    Parameters
    ----------
    path : path, URL, folder, glob or a list of those
    text, label : str
        The columns that become "text" and "label". Case and spaces in the header do not matter. A
        file may lack a column called "label". Other columns keep their names.
    format : str, optional
        One of `FORMATS`. By default the file's suffix decides, and the first line of a .txt file.
    sep : str, optional
        By default, whichever of comma, semicolon, tab and bar the header uses.
    encoding : str, optional
        By default UTF-8, and latin-1 for "sentiment140".
    chunk_bytes : int
        Roughly how much of the file makes a partition. Results never depend on it.
    storage_options : dict, optional
        For fsspec, with a URL.
    """
    sources = open_sources(path, format, encoding, storage_options)
    if format == "sentiment140":
        sources = training_sources(sources)
    return read_sources(sources, format, ReadOptions(text, label, sep, chunk_bytes))


def open_sources(
    path: Any, format: str | None, encoding: str | None, storage_options: dict | None = None
) -> list[Source]:
    usual = "latin-1" if format == "sentiment140" else "utf-8"
    return find_sources(path, encoding or usual, storage_options)


def training_sources(sources: list[Source]) -> list[Source]:
    """Sentiment140's official archive holds the manual test set as well."""
    return [s for s in sources if s.member is None or "training" in s.member] or sources


def read_sources(
    sources: list[Source], format: str | None, options: ReadOptions, as_written: bool = False
) -> dd.DataFrame:
    """With `as_written`, every column keeps its name and its cells their spelling."""
    if format is not None:
        check_choice("format", format, FORMATS)
    check_count("chunk_bytes", options.chunk_bytes)
    if not sources:
        raise DCQError("there are no files to read")
    formats = [_format_of(source, format, options) for source in sources]
    if "lines" in formats and len(set(formats)) > 1:  # Such as a README.txt beside the data.
        raise DCQError(
            f"{sources[formats.index('lines')]} is plain text with no header, unlike the files "
            "beside it; name only the data, or give format= or --format"
        )
    partitions = typed_values([source.partition for source in sources])
    tables = []
    for source, its_format, partition in zip(sources, formats, partitions, strict=True):
        with source.reading():
            tables.append(_with_constants(_READERS[its_format](source, options), partition))
    names = [
        _column_names(t.schema.names, options, s, as_written)
        for s, t in zip(sources, tables, strict=True)
    ]
    if as_written:  # The texts make one column, however each file spells its name.
        text = find_column(options.text, list(names[0])) or TEXT
        names = [
            {text if n == find_column(options.text, list(own)) else n: n for n in own}
            for own in names
        ]
    schema = _common_schema(tables, names, as_written)
    meta = to_pandas(schema.empty_table(), as_written)

    label_types = {
        _type(t, n, LABEL, False) for t, n in zip(tables, names, strict=True) if LABEL in n
    }
    respell = len(label_types) > 1 and not as_written
    chunks = [
        _Chunk(
            source, part, own, table.constants, table.has_blank_rows, schema, as_written, respell
        )
        for source, table, own in zip(sources, tables, names, strict=True)
        for part in table.parts
        if part.n_rows
    ]
    starts = list(accumulate((chunk.part.n_rows for chunk in chunks), initial=0))
    with dask.config.set({"dataframe.convert-string": False}):
        if not chunks:
            return dd.from_pandas(meta, npartitions=1)
        return dd.from_map(
            _load,
            chunks,
            starts[:-1],
            meta=meta,
            label="read",
            divisions=[*starts[:-1], starts[-1] - 1],
            enforce_metadata=False,
        )


def _format_of(source: Source, given: str | None, options: ReadOptions) -> str:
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
    return "csv" if source.suffix != ".txt" or (first and is_header(first, options)) else "lines"


def _with_constants(table: Table, values: dict[str, pa.Scalar]) -> Table:
    """A column that the file has itself is left as it is."""
    own = set(map(column_key, table.schema.names))
    constants = {name: value for name, value in values.items() if column_key(name) not in own}
    added = [pa.field(name, value.type) for name, value in constants.items()]
    return table._replace(schema=pa.schema([*table.schema, *added]), constants=constants)


def _column_names(
    columns: list[str], options: ReadOptions, source: Source, as_written: bool
) -> dict[str, str]:
    """Map each column of the frame to the file's name for it."""
    roles = {}
    for role, name in ((TEXT, options.text), (LABEL, options.label)):
        column = find_column(name, columns)
        if column is not None:
            roles[column] = role
        elif name is not None and (role, name) != (LABEL, LABEL):
            raise missing_column(role, name, columns, source)
    if as_written:
        return {column: column for column in columns}
    displaced = {role: f"original {role}" for role in roles.values()}
    return {roles.get(column) or displaced.get(column, column): column for column in columns}


def _type(table: Table, names: dict[str, str], name: str, as_written: bool) -> pa.DataType:
    found = table.schema.field(names[name]).type
    if as_written:
        return found
    if name == LABEL and table.integer_labels:
        return pa.list_(pa.int64()) if _is_list(found) else pa.int64()
    if found == MIXED or (name == TEXT and not pa.types.is_nested(found)):
        return pa.large_string()
    return found


def _common_schema(tables: list[Table], names: list[dict[str, str]], as_written: bool) -> pa.Schema:
    types: dict[str, set[pa.DataType]] = {}
    for table, own in zip(tables, names, strict=True):
        for name in own:
            types.setdefault(name, set()).add(_type(table, own, name, as_written))

    def common(name: str, found: set[pa.DataType]) -> pa.DataType:
        if len(found) > 1 and name == LABEL and not as_written and any(map(_is_list, found)):
            return pa.list_(common(name, {t.value_type if _is_list(t) else t for t in found}))
        if MIXED in found:
            return MIXED
        try:
            schemas = [pa.schema({"": each}) for each in found]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowTypeError:
            return pa.large_string()

    return pa.schema({name: common(name, found) for name, found in types.items()})


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


@dataclass(frozen=True)
class _Chunk:
    source: Source
    part: Part
    names: dict[str, str]
    constants: Mapping[str, pa.Scalar]
    has_blank_rows: bool
    schema: pa.Schema
    as_written: bool
    respell_labels: bool  # The files disagree on their type.


def _load(chunk: _Chunk, start: int, columns: list[str] | None = None) -> pd.DataFrame:
    """Dask passes the `columns` that are needed. The index is the row's number in the corpus."""
    schema = pa.schema(map(chunk.schema.field, chunk.schema.names if columns is None else columns))
    needed = [
        own for name, own in chunk.names.items() if chunk.has_blank_rows or name in schema.names
    ]
    with chunk.source.reading():
        table = chunk.part.load([name for name in needed if name not in chunk.constants])
    found = {
        name: pa.repeat(chunk.constants[name], chunk.part.n_rows)
        if name in chunk.constants
        else table[name]
        for name in needed
    }
    arrays = [
        _cast(found[chunk.names[name]], kind, chunk.respell_labels and name == LABEL)
        if name in chunk.names
        else pa.nulls(chunk.part.n_rows, kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    ]
    frame = to_pandas(pa.table(arrays, schema), chunk.as_written)
    frame = frame.reindex(pd.RangeIndex(chunk.part.n_rows)) if not arrays else frame
    frame.index = pd.RangeIndex(start, start + chunk.part.n_rows)
    return _without_blank_rows(frame, table) if chunk.has_blank_rows else frame


def _cast(column: Any, target: pa.DataType, respell: bool = False) -> Any:
    if column.type == target and not respell:
        return column
    if target == MIXED:
        return as_column(as_values(column), MIXED)
    if respell and _is_list(target):
        column = as_column(column.to_pylist(), pa.list_(pa.large_string()), is_label=True)
    elif respell and target == pa.large_string():
        return as_column(column.to_pylist(), target, is_label=True)
    if _is_list(target) and _is_list(column.type):
        lists = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        offsets = pc.subtract(lists.offsets, lists.offsets[0])
        values = _cast(lists.flatten(), target.value_type)
        column = type(lists).from_arrays(offsets, values, mask=lists.is_null())
    elif target == pa.large_string():
        return as_strings(column)
    elif column.type == pa.large_string() and target in (pa.int64(), pa.float64()):
        cells = pc.utf8_trim(column, ' "')
        column = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
    return column.cast(target)


def _without_blank_rows(frame: pd.DataFrame, table: pa.Table) -> pd.DataFrame:
    blank = pa.scalar(True)
    for column in table.columns:
        blank = pc.and_(
            blank, pc.or_(pc.equal(column, ""), pc.ascii_is_space(column)).fill_null(True)
        )
        if not pc.any(blank).as_py():
            return frame
    return frame[~blank.to_numpy()]
