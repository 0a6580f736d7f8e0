"""Formats with a row on each line: plain texts, fastText's labelled texts, and JSON Lines."""

import json
import re
from collections.abc import Callable
from functools import partial
from itertools import chain

import pyarrow as pa

from dcq.files.cells import ColumnSurvey, as_column, as_json
from dcq.files.records import Span, cut_lines, split_lines
from dcq.files.source import Source
from dcq.files.table import Part, ReadOptions, Table, column_key
from dcq.support.columns import LABEL
from dcq.support.errors import DCQError

FASTTEXT_PREFIX = "__label__"
_FASTTEXT_LABEL = re.compile(rf"(?<![^ \t]){FASTTEXT_PREFIX}([^ \t]*)[ \t]?")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")

_Parse = Callable[[str], dict]


def read_lines(source: Source, options: ReadOptions) -> Table:
    """A blank line is a text too, so that line numbers are row numbers."""
    parts = [
        Part(partial(_load_texts, source, span, options.text), span.n_records)
        for span, _, _ in cut_lines(source, options.chunk_bytes)
    ]
    return Table(pa.schema({options.text: pa.large_string()}), parts)


def read_fasttext(source: Source, options: ReadOptions) -> Table:
    label = options.label or LABEL
    survey = ColumnSurvey(label)
    for name in (options.text, label):
        survey.add(name, [])
    parse = partial(_parse_fasttext, options.text, label)
    return survey.table(_parts(source, options, parse, survey))


def read_jsonl(source: Source, options: ReadOptions) -> Table:
    survey = ColumnSurvey()
    parts = _parts(source, options, _parse_json, survey)
    if not parts:
        survey.add(options.text, [""])
    return survey.table(parts, typed_strings=True)


def _parse_fasttext(text: str, label: str, line: str) -> dict:
    """As in fastText, a label may stand anywhere on the line."""
    pieces = _FASTTEXT_LABEL.split(line)
    labels = pieces[1::2]
    return {text: "".join(pieces[::2]), label: labels if labels[1:] else next(iter(labels), None)}


def _parse_json(line: str) -> dict:
    advice = "JSON Lines has one whole {...} object on each line"
    try:
        row = json.loads(line.removeprefix("\ufeff"), strict=False)
        if _ESCAPED_SURROGATE.search(line):
            as_json(row).encode()
    except UnicodeError:
        raise DCQError("a \\u escape is half of a surrogate pair, and so no character") from None
    except (ValueError, RecursionError) as error:
        raise DCQError(f"not valid JSON ({getattr(error, 'msg', error)}); {advice}") from None
    if not isinstance(row, dict):
        raise DCQError(f"not a JSON object; {advice}")
    return row


def _parts(source: Source, options: ReadOptions, parse: _Parse, survey: ColumnSurvey) -> list[Part]:
    """Parse every line once, so that a bad one is named now and `survey` sees all cells."""
    chunks = []
    for span, first_line, lines in cut_lines(source, options.chunk_bytes):
        rows = _rows(source, parse, lines, first_line)
        for name in dict.fromkeys(chain.from_iterable(rows)):
            if survey.label is None and options.label and _alike(name, options.label):
                survey.label = name
            survey.add(name, [row.get(name) for row in rows])
        chunks.append((span, len(rows)))
    for role in filter(None, (options.text, options.label)):
        if len(names := [name for name in survey.kinds if _alike(name, role)]) > 1:
            raise DCQError(f"{source}: the keys {names} could all be {role!r}; spell them alike")
    load = partial(_load_rows, source, parse, survey.schema(), survey.label)
    return [Part(partial(load, span), n_rows) for span, n_rows in chunks if n_rows]


def _alike(name: str, other: str) -> bool:
    return column_key(name) == column_key(other)


def _rows(source: Source, parse: _Parse, lines: list[str], first_line: int = 1) -> list[dict]:
    rows = []
    for number, line in enumerate(lines, first_line):
        if line.strip():
            try:
                rows.append(parse(line))
            except DCQError as error:
                raise DCQError(f"{source}, line {number}: {error}") from None
    return rows


def _lines(source: Source, span: Span) -> list[str]:
    return split_lines(source.read(span.start, span.stop).decode())


def _load_texts(source: Source, span: Span, name: str, columns: list[str]) -> pa.Table:
    return pa.table({name: pa.array(_lines(source, span), pa.large_string())})


def _load_rows(
    source: Source,
    parse: _Parse,
    schema: pa.Schema,
    label: str | None,
    span: Span,
    columns: list[str],
) -> pa.Table:
    rows = _rows(source, parse, _lines(source, span))
    arrays = [
        as_column([row.get(name) for row in rows], schema.field(name).type, name == label)
        for name in columns
    ]
    return pa.table(arrays, columns)
