"""CSV and TSV as people save them. Every cell is read as the text that it is."""

import codecs
import csv
import re
from collections import Counter
from functools import partial

import pyarrow as pa
import pyarrow.csv

from dcq.corpus.records import NO_QUOTE, Dialect, QuotingError, Span, check_utf8, cut
from dcq.corpus.source import Source
from dcq.corpus.table import Part, Table, Wanted, column_key, find_column, missing_column
from dcq.errors import DCQError

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_HEAD_BYTES, _HEAD_LINES = 1 << 16, 50
_SEPARATOR_HINT = re.compile(r"sep=.\s*")  # Excel's, on a line of its own.


def read_delimited(source: Source, wanted: Wanted, names: list[str] | None = None) -> Table:
    """`names` are those of the columns, for a file with no header."""
    separator, start = wanted.sep or ",", 0
    if names is None:
        names, separator, start = _find_header(source, wanted)
    label = find_column(wanted.label, names)
    dialect = Dialect(
        ord(separator), ord('"'), len(names), -1 if label is None else names.index(label)
    )
    try:
        spans, integers = cut(source, start, dialect, wanted.chunk_bytes)
    except QuotingError:
        if separator not in ("\t", _NO_SEPARATOR):
            raise
        dialect = dialect._replace(quote=NO_QUOTE)  # Many tools write TSV with no quoting at all.
        spans, integers = cut(source, start, dialect, wanted.chunk_bytes)
    parts = [
        Part(partial(_load, source, span, span is spans[-1], names, dialect), span.n_records)
        for span in spans
    ]
    schema = pa.schema(dict.fromkeys(names, pa.large_string()))
    return Table(schema, parts, integers and label is not None, has_blank_rows=len(names) > 1)


def _find_header(source: Source, wanted: Wanted) -> tuple[list[str], str, int]:
    """Return the names, the separator and the end of the first line that best names the columns."""
    separators = _SEPARATORS if wanted.sep is None else wanted.sep.replace("\\t", "\t")
    if wanted.sep is not None and len(separators.encode()) != 1:
        raise DCQError(f"the separator must be one ASCII character, not {wanted.sep!r}")
    with source.open() as file:
        lines = file.read(_HEAD_BYTES).splitlines(keepends=True)[:_HEAD_LINES]
    keys = {column_key(name) for name in (wanted.text, wanted.label) if name is not None}
    candidates, end = [], 0
    for number, line in enumerate(lines, 1):
        end += len(line)
        if end == _HEAD_BYTES:
            break
        text = check_utf8(line.removeprefix(codecs.BOM_UTF8), source, number).rstrip("\r\n")
        if "\0" in text and number == 1:
            raise DCQError(
                f"{source} is not UTF-8 text; if it is UTF-16, say so with encoding= or --encoding"
            )
        for separator in separators if text.strip() and not _SEPARATOR_HINT.fullmatch(text) else "":
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            found = keys.intersection(map(column_key, cells))
            candidates.append(
                (len(found), len(cells) > 1, -number, len(cells), cells, separator, end)
            )
    if not candidates:
        raise DCQError(f"{source} is empty")
    n_found, _, _, _, names, separator, end = max(candidates, key=lambda c: c[:4])
    if n_found:  # Below a header of one column, a line such as "text, please" is a row.
        first = min((c for c in candidates if c[0] == n_found), key=lambda c: (-c[2], -c[3]))
        names, separator, end = first[4:]
    names = unique_names(names)
    if find_column(wanted.text, names) is None:
        raise missing_column("text", wanted.text, names, source)
    return names, separator if len(names) > 1 or wanted.sep else _NO_SEPARATOR, end


def unique_names(names: list[str]) -> list[str]:
    """Number repeats as pandas does: a, a.1."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        unique.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique


def _load(
    source: Source,
    span: Span,
    is_last: bool,
    names: list[str],
    dialect: Dialect,
    columns: list[str],
) -> pa.Table:
    data = source.read(span.start, span.stop, is_last)
    return pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=chr(dialect.separator),
            quote_char=dialect.quote != NO_QUOTE and '"',
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip",  # `cut` has made sure that these are blank.
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=columns, column_types=dict.fromkeys(names, pa.large_string())
        ),
    )
