"""Detecting each file's format, and opening it with that format's reader."""

import re
from collections.abc import Callable
from itertools import groupby

import pyarrow as pa

from dcq.files.arrow_ipc import ARROW_SUFFIXES, FILE_SIGNATURE, STREAM_SIGNATURE, read_arrow
from dcq.files.delimited import read_delimited
from dcq.files.derived import with_derived_columns
from dcq.files.fasttext import has_fasttext_label, read_fasttext
from dcq.files.finding import Paths, encoding_of, find_sources
from dcq.files.folders import labelled_by_name, read_whole_files
from dcq.files.header import head_lines, is_header
from dcq.files.hive import typed_values
from dcq.files.json_lines import read_jsonl
from dcq.files.lines import read_lines
from dcq.files.nested import names_and_paths
from dcq.files.packing import SIGNATURE_BYTES, check_content_is_no_archive
from dcq.files.parquet import read_parquet
from dcq.files.records import ShapeError
from dcq.files.source import Source
from dcq.files.table import (
    MissingColumnError,
    ReadOptions,
    Table,
    as_read,
    column_key,
    first_rows_of,
    missing_column,
)
from dcq.files.xlsx import read_xlsx
from dcq.support.columns import LABEL, TEXT
from dcq.support.errors import DCQError, check_choice
from dcq.support.process import in_threads

_SENTIMENT140_COLUMNS = (LABEL, "id", "date", "query", "user", TEXT)
_READERS: dict[str, Callable[[Source, ReadOptions], Table]] = {
    "csv": read_delimited,
    "tsv": lambda source, options: read_delimited(
        source, options._replace(sep=options.sep or "\t")
    ),
    "json": read_jsonl,
    "jsonl": read_jsonl,
    "parquet": read_parquet,
    "arrow": read_arrow,
    "xlsx": read_xlsx,
    "fasttext": read_fasttext,
    "lines": read_lines,
    "sentiment140": lambda source, options: read_delimited(
        source,
        options._replace(
            columns=_SENTIMENT140_COLUMNS, sep=options.sep or ",", quote=options.quote or '"'
        ),
    ),
}
FORMATS = (*_READERS, "folders")
_STARTS_AS_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?{\s*("|}|$)|\[\s*$')
_AS_FOLDERS = ". If the names of files or folders are the labels, pass format= or --format folders"
_FORMAT_OF_SUFFIX = {
    ".parquet": "parquet",
    ".pq": "parquet",
    **dict.fromkeys(ARROW_SUFFIXES, "arrow"),
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}


def open_sources(
    path: Paths, format: str | None, encoding: str | None, storage_options: dict | None = None
) -> list[Source]:
    return find_sources(path, format, encoding_of(format, encoding), storage_options)


def open_tables(
    sources: list[Source], format: str | None, options: ReadOptions
) -> list[tuple[Source, Table]]:
    """Open each source with the reader of `format`, or of the format that is detected for it."""
    if format is not None:
        check_choice("format", format, FORMATS)
    if not sources:
        raise DCQError("there are no files to read")
    if format == "folders":
        return _open_folders(sources, options)
    formats = [format_of(source, format, options) for source in sources]
    if "lines" in formats and len(set(formats)) > 1:  # Such as a README.txt beside the data.
        raise DCQError(
            f"{sources[formats.index('lines')]} is plain text with no header, unlike the files "
            "beside it; name only the data files, or give format= or --format"
        )
    _check_options_apply(sources[0], set(formats), options)
    partitions = typed_values([source.partition for source in sources])

    def opened(number: int) -> tuple[Source, Table]:
        source = sources[number]
        try:
            table = _read(source, formats[number], options)
        except (MissingColumnError, ShapeError) as error:
            if source.suffix in (".csv", ".tsv"):
                raise
            advice = _AS_FOLDERS * (len(sources) > 1)
            if format is None and formats[number] == "csv":
                raise type(error)(_guessed_as_csv(source, error, advice)) from None
            raise type(error)(f"{error}{advice}") from None
        return source, _with_constants(table, partitions[number])

    return list(in_threads(opened, range(len(sources))))


def _guessed_as_csv(source: Source, error: DCQError, advice: str) -> str:
    """Word the refusal of a file that was read as CSV only because its name gives no format.

    A file that lacks the column of texts may be no table at all, so the other formats come first.
    A file with a malformed row is probably a table, so that row comes first.
    """
    other_formats = (
        "If each line is one text, pass format= or --format lines; the formats that dcq reads are "
        f"{', '.join(FORMATS)}{advice}"
    )
    if isinstance(error, MissingColumnError):
        return (
            f"cannot tell the format of {source} from its name. {other_formats}. "
            f"Reading it as CSV failed: {error}"
        )
    return f"{error}. It was read as CSV, as its name gives no format. {other_formats}"


def _read(source: Source, format: str, options: ReadOptions) -> Table:
    with source.reading():
        return with_derived_columns(_READERS[format](source, options), options, source)


def _check_options_apply(source: Source, formats: set[str], options: ReadOptions) -> None:
    delimited = formats & {"csv", "tsv", "sentiment140"}
    named = formats & {"csv", "tsv", "xlsx", "json", "jsonl"}
    for name, takers in (("sep", delimited), ("quote", delimited), ("columns", named)):
        if getattr(options, name) is not None and not takers:
            raise DCQError(
                f"{name}= or --{name} does not apply to {source}, which is read as {min(formats)}"
            )


def _open_folders(sources: list[Source], options: ReadOptions) -> list[tuple[Source, Table]]:
    """Open a corpus whose labels are the names of its folders or files."""
    sources, in_folders = labelled_by_name(sources, options.label or LABEL)
    labels, opened = typed_values([source.partition for source in sources]), []
    for label, group in groupby(zip(sources, labels, strict=True), lambda pair: pair[1]):
        texts = []
        for source, _ in group:
            is_table = source.suffix in (".csv", ".tsv", *_FORMAT_OF_SUFFIX)
            if in_folders and not is_table:
                texts.append(source)
                continue
            table = _read(
                source, format_of(source, None if is_table else "lines", options), options
            )
            table = table._replace(has_blank_rows=table.has_blank_rows or not is_table)
            opened.append((source, _with_constants(table, label)))
        if texts:
            opened.append((texts[0], _with_constants(read_whole_files(texts, options), label)))
    return opened


def format_of(source: Source, given: str | None, options: ReadOptions) -> str:
    """Return the given format, or else detect one from the suffix and the first bytes."""
    if given is None and source.suffix in (".xls", ".ods"):
        raise DCQError(f"cannot read {source}; save it as .xlsx or .csv")
    format = given or _FORMAT_OF_SUFFIX.get(source.suffix)
    with source.reading():
        head = source.head(SIGNATURE_BYTES)
        if format != "xlsx":  # A workbook is a zip archive.
            check_content_is_no_archive(head, source)
        if format is not None or options.columns:
            return format or "csv"
        if source.suffix not in (".csv", ".tsv", ".txt") and _STARTS_AS_JSON.match(head):
            return "jsonl"
        if head.startswith((b"PAR1\x15", FILE_SIGNATURE + b"\0", STREAM_SIGNATURE)):
            return "parquet" if head.startswith(b"PAR1") else "arrow"
        lines = head_lines(source)
    names_text = bool(lines) and is_header(lines[0], options)
    if (
        lines
        and has_fasttext_label(lines[0])
        and (not names_text or lines[0].lstrip().startswith("__"))
    ):
        return "fasttext"
    if names_text or options.sep or not (source.suffix == ".txt" or source.is_nameless):
        return "csv"
    tabs = {line.strip().count("\t") for line in lines}
    if len(lines) > 1 and not source.is_nameless and len(tabs) == 1 and 0 not in tabs:
        raise DCQError(
            f"{source} has tabs between its cells, but no header; name its columns with "
            "columns= or --columns A,B, or pass format= or --format lines if each line is one text"
            + as_read(line.split("\t") for line in lines)
        )
    return "lines"


def no_labels(opened: list[tuple[Source, Table]], name: str) -> DCQError:
    """Make the error for files that lack this column of labels."""
    source, table = opened[0]
    shown = first_rows_of(table)
    if table.layout != "lines":
        return missing_column(
            LABEL, name, names_and_paths(table), source, _AS_FOLDERS * (len(opened) > 1) + shown
        )
    advice = (
        _AS_FOLDERS
        if len(opened) > 1
        else ". If it is a table with no header, name its columns with --columns A,B"
    )
    return DCQError(f"{source} was read as one text on each line, with no labels{advice}{shown}")


def _with_constants(table: Table, values: dict[str, pa.Scalar]) -> Table:
    """Add columns that have one value for the whole file, unless the file has them already."""
    existing = set(map(column_key, table.schema.names))
    constants = {name: value for name, value in values.items() if column_key(name) not in existing}
    added = [pa.field(name, value.type) for name, value in constants.items()]
    schema = pa.schema([*table.schema, *added], table.schema.metadata)
    return table._replace(schema=schema, constants=constants)
