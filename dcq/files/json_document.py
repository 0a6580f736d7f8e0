"""A JSON file that is one document, and not a row on each line. It is read whole."""

import json
import re
from itertools import chain, takewhile

from dcq.files.cells import as_json, table_in_memory
from dcq.files.nested import field_of
from dcq.files.records import check_utf8
from dcq.files.source import Source
from dcq.files.table import NO_HEADER, ReadOptions, Table, as_read, check_keys_alike, find_column
from dcq.support.errors import DCQError

MAX_DOCUMENT_BYTES = 1 << 30
_BLOCK_BYTES = 1 << 24
_ESCAPE = re.compile(r"\\(?:\\|u(?i:d[89ab]..\\ud[c-f]..|(?P<half>d[89a-f][0-9a-f]{2})))")
_SPACE = re.compile(r"[\s\ufeff]*")


def read_json_document(source: Source, options: ReadOptions) -> Table:
    source = source.rereadable()
    if source.read(MAX_DOCUMENT_BYTES, MAX_DOCUMENT_BYTES + 1):
        raise DCQError(
            f"{source} is over the limit of 1 GB for one JSON document; save it as JSON Lines"
        )
    starts = range(0, MAX_DOCUMENT_BYTES, _BLOCK_BYTES)
    content = b"".join(takewhile(bool, (source.read(at, at + _BLOCK_BYTES) for at in starts)))
    check_utf8(content, source, 1)
    rows = [
        row
        for value in _values(without_half_characters(content.decode()), source)
        for row in _rows(value, options)
    ]
    if odd := [row for row in rows if not isinstance(row, dict)]:
        advice = NO_HEADER.removeprefix(", or") * isinstance(odd[0], list)
        shown = as_read(row if isinstance(row, list) else [row] for row in odd)
        raise DCQError(
            f"{source} has rows that are not JSON objects{';' * bool(advice)}{advice}{shown}"
        )
    names = list(dict.fromkeys(chain.from_iterable(rows))) or list(options.texts)
    check_keys_alike(names, options, source)
    columns = {name: [row.get(name) for row in rows] for name in names}
    return table_in_memory(columns, options, typed_strings=True)


def without_half_characters(text: str) -> str:
    """Put U+FFFD for each escape of half a surrogate pair, as where an emoji was cut in two."""
    return _ESCAPE.sub(lambda escape: r"\ufffd" if escape["half"] else escape[0], text)


def _values(text: str, source: Source) -> list:
    """Parse the JSON values in the text. There may be several, one after another."""
    values, at, decoder = [], 0, json.JSONDecoder(strict=False)
    try:
        while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, at = decoder.raw_decode(text, at)
            values.append(value)
    except json.JSONDecodeError as error:
        raise DCQError(f"{source}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError) as error:
        raise DCQError(f"{source}: not valid JSON ({error})") from None
    return values


def _rows(value: object, options: ReadOptions) -> list:
    """Find the rows in an array, in an object around one, or in any layout that pandas writes."""
    if isinstance(value, list):
        if options.columns and value and not isinstance(value[0], list | dict):
            return [_named(value, options.columns)]
        return [_named(row, options.columns) for row in value]
    if not isinstance(value, dict):
        return [value]
    texts = value.get(find_column(options.text, list(value)))
    if isinstance(texts, dict) and all(isinstance(column, dict) for column in value.values()):
        return [{name: column.get(key) for name, column in value.items()} for key in texts]
    if isinstance(texts, list) and all(
        isinstance(column, list) and len(column) == len(texts) for column in value.values()
    ):
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    if texts is not None or isinstance(field_of(value, options.text), str):
        return [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [_named(row, tuple(map(str, value["columns"]))) for row in value["data"]]
    arrays = [
        name
        for name, member in value.items()
        if isinstance(member, list) and member and isinstance(member[0], dict)
    ]
    if len(arrays) > 1:
        raise DCQError(
            f"the arrays {arrays} could each be the rows; save each in a file of its own"
        )
    if arrays:
        return value[arrays[0]]
    return list(value.values()) if all(isinstance(row, dict) for row in value.values()) else [value]


def _named(row: object, names: tuple[str, ...] | None) -> object:
    """Turn a row that is a list into a dictionary, if the columns have names."""
    if names is None or not isinstance(row, list):
        return row
    if len(row) != len(names):
        raise DCQError(
            f"a row has {len(row)} values, but {len(names)} columns are named: {as_json(row)[:80]}"
        )
    return dict(zip(names, row, strict=True))
