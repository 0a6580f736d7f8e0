"""Reading JSON Lines.

For training, every key becomes a column. For `dcq predict` and `dcq filter`, only the fields that
the model needs are parsed, and each line passes through as it is written.
"""

import codecs
import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from dcq.files.cells import MIXED, ColumnSurvey, as_column, as_mixed
from dcq.files.json_document import MAX_DOCUMENT_BYTES, read_json_document, without_half_characters
from dcq.files.line_records import Content, Parse, parsed, surveyed_parts
from dcq.files.nested import field_of, paths_in, text_of
from dcq.files.records import Span, check_utf8, cut_lines, lines_of
from dcq.files.source import MAX_RECORD_BYTES, Source
from dcq.files.table import (
    OR_SKIP,
    RECORD,
    BadLines,
    Part,
    ReadOptions,
    Table,
    find_column,
    missing_column,
)
from dcq.support.errors import DCQError

_SAMPLED_LINES = 64
_FIRST_BYTES, _HEAD_BYTES = 1 << 12, 1 << 20


def read_jsonl(source: Source, options: ReadOptions) -> Table:
    if _is_one_document(source, options):
        return read_json_document(source, options)
    if options.only_fields is not None:
        return _passing_through(source, options, options.only_fields)
    survey = ColumnSurvey()
    parts = surveyed_parts(source, options, _JsonLines(options.bad_lines), survey)
    if not parts:
        for name in options.texts:
            survey.add(name, [""])
    return survey.table(parts, typed_strings=True)


def _is_one_document(source: Source, options: ReadOptions) -> bool:
    """Tell from its start whether the file is one JSON document, and not a row on each line."""
    head = source.read(0, _HEAD_BYTES)
    first, *others = head.removeprefix(codecs.BOM_UTF8).strip().splitlines() or [b""]
    if first.startswith(b"["):
        return (
            source.suffix not in (".jsonl", ".ndjson")
            or bool(options.columns)
            or not others
            or not first.endswith(b"]")
        )
    if not first.startswith(b"{") or not (source.suffix == ".json" or first == b"{"):
        return False
    try:
        row = parse_json(first.decode())
    except DCQError, UnicodeError:
        # The line starts a document, unless it is a lone line in a file too large to be one.
        return bool(others) or not source.read(MAX_DOCUMENT_BYTES, MAX_DOCUMENT_BYTES + 1)
    return not others and not isinstance(field_of(row, options.text), str)


def parse_json(line: str) -> dict:
    advice = f"JSON Lines has one whole {{...}} object on each line{OR_SKIP}"
    try:
        row = json.loads(without_half_characters(line.removeprefix("\ufeff")), strict=False)
    except (ValueError, RecursionError) as error:
        raise DCQError(f"not valid JSON ({getattr(error, 'msg', error)}); {advice}") from None
    if not isinstance(row, dict):
        raise DCQError(f"not a JSON object; {advice}")
    return row


def _passing_through(source: Source, options: ReadOptions, fields: tuple[str, ...]) -> Table:
    """Open the file without a survey, to parse only the texts and these fields."""
    texts = [_key_of_text(source, name, options) for name in options.texts]
    types = dict.fromkeys(fields, MIXED) | dict.fromkeys(texts, pa.large_string())
    parts = (
        Part(partial(_load_fields, source, span, types, options.bad_lines), span.n_records)
        for span, _ in cut_lines(source, options.chunk_bytes)
    )
    return Table(pa.schema(types), parts, layout="jsonl")


def _key_of_text(source: Source, name: str, options: ReadOptions) -> str:
    """Find how the first row with a text spells its key. Of a pipe, only the start is searched."""
    keys: dict[str, None] = {}
    chunks: Iterable[tuple[int, memoryview]]
    if source.is_pipe:
        head = source.read(0, MAX_RECORD_BYTES)
        chunks = [(1, memoryview(head))] if head else []
    else:
        chunks = ((span.first_line, content) for span, content in cut_lines(source, _FIRST_BYTES))
    for first_line, content in chunks:
        check_utf8(content, source, first_line)
        rows, _ = parsed(source, parse_json, content, first_line, options.bad_lines)
        for row in rows:
            key = find_column(name, list(row))
            if text_of(field_of(row, name), name) is not None or key is not None:
                return key or name
        keys |= dict.fromkeys(paths_in(rows))
    if keys and (name == options.text or not source.is_pipe):
        raise missing_column("text", name, list(keys), source)
    return name


def _load_fields(
    source: Source, span: Span, types: dict, bad_lines: BadLines | None, columns: list[str]
) -> pa.Table:
    content = span.read(source)
    lines = lines_of(content)
    fields = [name for name, kind in types.items() if kind == MIXED]
    for kind in (pa.large_string(), pa.int64())[: 1 + bool(fields)]:
        table = _fields_by_arrow(content, lines, types | dict.fromkeys(fields, kind), fields)
        if table is not None:
            return table.append_column(RECORD, lines)
    rows, places = parsed(source, parse_json, content, span.first_line, bad_lines)
    found = {}
    for name, kind in types.items():
        cells = [field_of(row, name) for row in rows]
        found[name] = as_column(
            cells if kind == MIXED else [text_of(cell, name) for cell in cells], kind
        )
    return pa.table(found | {RECORD: lines.take(pa.array(places, pa.int64()))})


def _fields_by_arrow(
    content: Content, lines: pa.Array, types: dict[str, pa.DataType], mixed: list[str]
) -> pa.Table | None:
    """Parse fields of these types with Arrow, which is quick, or return None if it may be wrong.

    The fields named in `mixed` are given as `MIXED`, and a row may lack them.
    """
    table = _JsonLines.by_arrow(content, lines, pa.schema(_nested(types)))
    while table is not None and any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    if table is None or set(table.column_names) != set(types):
        return None
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count:  # The key may be spelled in another way, which Arrow does not find.
            if name not in mixed or not (name.isascii() and name.isalnum()):
                return None
            key, lacking = rf'" *{name} *"', lines.filter(column.is_null().combine_chunks())
            if pc.any(pc.match_substring_regex(lacking, key, ignore_case=True)).as_py():
                return None
        if name in mixed:
            table = table.set_column(table.column_names.index(name), name, as_mixed(column))
    return table


def _nested(types: dict[str, pa.DataType]) -> dict[str, pa.DataType]:
    """Build the types of objects that have a value of the given type at each dotted path."""
    inner: dict[str, dict[str, pa.DataType]] = defaultdict(dict)
    for path, kind in types.items():
        key, _, rest = path.partition(".")
        inner[key][rest] = kind
    return {
        key: pa.struct(_nested(rests)) if all(rests) else rests[""] for key, rests in inner.items()
    }


class _JsonLines(NamedTuple):
    bad_lines: BadLines | None

    def parse(self, line: str) -> dict:
        return parse_json(line)

    def checker(self, previous: str) -> Parse:
        return parse_json

    @staticmethod
    def by_arrow(content: Content, lines: pa.Array, schema: pa.Schema | None) -> pa.Table | None:
        """Parse with Arrow if each line is one object and each column has one type."""
        bare = pc.ascii_trim_whitespace(lines)
        if not pc.all(pc.and_(pc.starts_with(bare, "{"), pc.ends_with(bare, "}"))).as_py():
            return None
        with suppress(pa.ArrowInvalid, DCQError):
            first = {} if schema else parse_json(lines[0].as_py())
            if not schema and not _has_even_types(lines):
                return None
            # Arrow would take some strings for dates.
            strings = {
                name: pa.large_string() for name, value in first.items() if type(value) is str
            }
            table = pyarrow.json.read_json(
                pa.BufferReader(content),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
                pyarrow.json.ParseOptions(
                    explicit_schema=schema or pa.schema(strings),
                    unexpected_field_behavior="ignore" if schema else "infer",
                ),
            )
            table.validate(full=True)
            if len(table) == len(lines):
                return table.select(list(dict.fromkeys([*first, *table.column_names])))
        return None


def _has_even_types(lines: pa.Array) -> bool:
    """Tell whether each column has one type in a sample of the lines.

    This keeps from Arrow the objects whose keys vary freely, as it would fill a column for every
    key.
    """
    survey = ColumnSurvey()
    for at in range(0, len(lines), 1 + len(lines) // _SAMPLED_LINES):
        for name, cell in parse_json(lines[at].as_py()).items():
            survey.add(name, [cell])
    return len(survey.written_types()) == len(survey.kinds)
