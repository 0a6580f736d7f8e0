"""Formats with a row on each line: plain texts, fastText's labelled texts, and JSON Lines."""

import json
import re
from collections.abc import Callable
from functools import partial
from itertools import chain

import pyarrow as pa

from dcq.corpus.cells import Survey, as_column, as_json
from dcq.corpus.records import Span, cut_lines, split_lines
from dcq.corpus.source import Source
from dcq.corpus.table import Part, Table, Wanted, column_key
from dcq.errors import DCQError
from dcq.inputs import LABEL

FASTTEXT_PREFIX = "__label__"
_FASTTEXT_LABEL = re.compile(rf"(?<![^ \t]){FASTTEXT_PREFIX}([^ \t]*)[ \t]?")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")

_Parse = Callable[[str], dict]


def read_lines(source: Source, wanted: Wanted) -> Table:
    """A blank line is a text too, so that line numbers are row numbers."""
    parts = [
        Part(partial(_load_texts, source, span, wanted.text), span.n_records)
        for span, _, _ in cut_lines(source, wanted.chunk_bytes)
    ]
    return Table(pa.schema({wanted.text: pa.large_string()}), parts)


def read_fasttext(source: Source, wanted: Wanted) -> Table:
    label = wanted.label or LABEL
    survey = Survey(label)
    for name in (wanted.text, label):
        survey.add(name, [])
    parse = partial(_parse_fasttext, wanted.text, label)
    return survey.table(_parts(source, wanted, parse, survey))


def read_jsonl(source: Source, wanted: Wanted) -> Table:
    survey = Survey()
    parts = _parts(source, wanted, _parse_json, survey)
    if not parts:
        survey.add(wanted.text, [""])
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


def _parts(source: Source, wanted: Wanted, parse: _Parse, survey: Survey) -> list[Part]:
    """Parse every line once, so that a bad one is named now and `survey` sees all cells."""
    chunks = []
    for span, first_line, lines in cut_lines(source, wanted.chunk_bytes):
        rows = _rows(source, parse, lines, first_line)
        for name in dict.fromkeys(chain.from_iterable(rows)):
            if survey.label is None and wanted.label and _alike(name, wanted.label):
                survey.label = name
            survey.add(name, [row.get(name) for row in rows])
        chunks.append((span, len(rows)))
    for role in filter(None, (wanted.text, wanted.label)):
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
    source: Source, parse: _Parse, schema: pa.Schema, label: str | None, span: Span,
    columns: list[str],
) -> pa.Table:  # fmt: skip
    rows = _rows(source, parse, _lines(source, span))
    arrays = [
        as_column([row.get(name) for row in rows], schema.field(name).type, name == label)
        for name in columns
    ]
    return pa.table(arrays, columns)
