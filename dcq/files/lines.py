"""Formats with a row on each line: plain texts, and fastText's labelled texts."""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from dcq.files.cells import ColumnSurvey, as_column
from dcq.files.header import head_lines
from dcq.files.records import Span, cut_lines, lines_of
from dcq.files.source import Source
from dcq.files.table import RECORD, Part, ReadOptions, Table, check_keys_alike, column_key
from dcq.support.columns import LABEL
from dcq.support.errors import DCQError

_FASTTEXT_LABEL = re.compile(r"(?<![^ \t])__label__([^ \t]*)[ \t]?")
_AS_A_TABLE = "read it as a table, with columns= or --columns label,text"

_Parse = Callable[[str], dict]


def read_lines(source: Source, options: ReadOptions) -> Table:
    """A blank line is a text too, so that line numbers are row numbers."""
    parts = (
        Part(partial(_load_texts, source, span, options.text), span.n_records)
        for span, _ in cut_lines(source, options.chunk_bytes)
    )
    return Table(
        pa.schema({options.text: pa.large_string()}),
        parts if source.once else list(parts),
        layout="lines",
    )


def read_fasttext(source: Source, options: ReadOptions) -> Table:
    label = options.label or LABEL
    survey = ColumnSurvey(label)
    for name in (options.text, label):
        survey.add(name, [])
    parse = partial(_parse_fasttext, options.text, label)
    _check_is_no_table(source)
    parts = surveyed_parts(
        source, options, parse, survey, _CheckedForCutTexts(parse, options.text, label)
    )
    return survey.table(parts)._replace(layout="lines")


def has_fasttext_label(line: str) -> bool:
    return bool(_FASTTEXT_LABEL.search(line))


def _check_is_no_table(source: Source) -> None:
    lines = head_lines(source)
    labels = [found[1] for found in map(_FASTTEXT_LABEL.search, lines) if found]
    joined = [label for label in labels if re.search("[,;|].", label)]
    if joined and (
        len(joined) > len(labels) / 2 or any(re.search('[,;|]"', own) for own in joined)
    ):
        raise DCQError(
            f"{source}: a comma or the like joins the label {joined[0]!r} to its text, where "
            f"fastText's format has a space; {_AS_A_TABLE}"
        )


class _CheckedForCutTexts:
    """Parses lines in order, and refuses a quoted text that goes on in a line with no label."""

    def __init__(self, parse: _Parse, text: str, label: str) -> None:
        self._parse, self._text, self._label, self._is_open = parse, text, label, False

    def __call__(self, line: str) -> dict:
        row = self._parse(line)
        if self._is_open and row[self._label] is None:
            raise DCQError(
                "a quoted text goes on over a line break, which fastText's format cannot hold; "
                f"{_AS_A_TABLE}"
            )
        text = row[self._text].lstrip()
        self._is_open = (
            row[self._label] is not None and text[:1] == '"' and text.count('"') % 2 == 1
        )
        return row


def _parse_fasttext(text: str, label: str, line: str) -> dict:
    """As in fastText, a label may stand anywhere on the line."""
    pieces = _FASTTEXT_LABEL.split(line)
    labels = pieces[1::2]
    return {text: "".join(pieces[::2]), label: labels if labels[1:] else next(iter(labels), None)}


def surveyed_parts(
    source: Source,
    options: ReadOptions,
    parse: _Parse,
    survey: ColumnSurvey,
    check: _Parse | None = None,
) -> list[Part]:
    """Parse every line once, so that a bad one is named now and `survey` sees all cells."""
    source, chunks = source.rereadable(), []
    for span, content in cut_lines(source, options.chunk_bytes):
        rows, _ = parsed(source, check or parse, content, span.first_line)
        for name in dict.fromkeys(chain.from_iterable(rows)):
            if survey.label is None and options.label and _alike(name, options.label):
                survey.label = name
            survey.add(name, [row.get(name) for row in rows])
        chunks.append((span, len(rows)))
    check_keys_alike(survey.kinds, options, source)
    load = partial(_load_rows, source, parse, survey.schema(), survey.label)
    return [Part(partial(load, span), n_rows) for span, n_rows in chunks if n_rows]


def _alike(name: str, other: str) -> bool:
    return column_key(name) == column_key(other)


def parsed(
    source: Source, parse: _Parse, content: bytes | memoryview, first_line: int
) -> tuple[list[dict], list[int]]:
    """The lines that are not blank as rows, and their places among all."""
    rows, places = [], []
    for place, line in enumerate(_texts(lines_of(content)).to_pylist()):
        if line.strip():
            try:
                rows.append(parse(line))
            except DCQError as error:
                raise DCQError(f"{source}, line {first_line + place}: {error}") from None
            places.append(place)
    return rows, places


def _texts(lines: pa.Array) -> pa.Array:
    return pc.ascii_rtrim(lines, "\r\n")


def _load_texts(source: Source, span: Span, name: str, columns: list[str]) -> pa.Table:
    lines = lines_of(span.read(source))
    return pa.Table.from_arrays([_texts(lines), lines], [name, RECORD])


def _load_rows(
    source: Source,
    parse: _Parse,
    schema: pa.Schema,
    label: str | None,
    span: Span,
    columns: list[str],
) -> pa.Table:
    rows, places = parsed(source, parse, content := span.read(source), span.first_line)
    arrays = [
        lines_of(content).take(places)
        if name == RECORD
        else as_column([row.get(name) for row in rows], schema.field(name).type, name == label)
        for name in columns
    ]
    return pa.table(arrays, columns)
