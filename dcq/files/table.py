"""What every file format gives the reader: columns, and chunks that workers can load."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from dcq.support.errors import DCQError

HEAD_LINES = 50  # How far down a header may be.
RECORD = "\0record"  # A column of each row's own bytes, which a table with a `layout` can load.


class MissingColumnError(DCQError):
    pass


class ReadOptions(NamedTuple):
    """The names of the columns that the user is after, and how to split a line into them."""

    text: str
    label: str | None
    sep: str | None
    chunk_bytes: int
    # If given, JSON Lines will pass through as they are, and only the text and these are parsed.
    only_fields: tuple[str, ...] | None = None


class Part(NamedTuple):
    """`load(columns)` gives those columns of `n_rows` rows, some of which may be blank."""

    load: Callable[[list[str]], pa.Table]
    n_rows: int


class Table(NamedTuple):
    schema: pa.Schema
    parts: Iterable[Part]  # Those of a source that is read once are found as they are taken.
    integer_labels: bool = False  # Of a format that holds only strings.
    has_blank_rows: bool = False  # Whether a row of blank cells is only spacing.
    constants: Mapping[str, pa.Scalar] = {}  # Columns of the schema that no part loads.
    layout: str | None = None  # The format of a file that holds its records as they are,
    preamble: bytes = b""  # and what comes before them.


def column_key(name: object) -> str:
    return " ".join(str(name).split()).casefold()


def find_column(name: str | None, columns: Sequence[str]) -> str | None:
    """The column of that name, or else the one that differs only in case or spaces."""
    if name is None or name in columns:
        return name
    matches = [column for column in columns if column_key(column) == column_key(name)]
    if len(matches) > 1:
        raise DCQError(f"the columns {matches} could all be {name!r}; name one exactly")
    return matches[0] if matches else None


def header_merit(names: list[str], options: ReadOptions) -> tuple[int, bool]:
    """The header is the first of the rows with the most merit."""
    keys = {column_key(name) for name in (options.text, options.label) if name is not None}
    n_found = len(keys.intersection(map(column_key, names)))
    # With no match, the error should list the columns rather than a title above them.
    return n_found, n_found > 0 or len(names) > 1


def unique_names(names: list[str]) -> list[str]:
    """Number repeats as pandas does: a, a.1."""
    unique: dict[str, None] = {}
    given = set(names)
    for name in names:
        free, number = name, 0
        while free in unique or (number and free in given):
            number += 1
            free = f"{name}.{number}"
        unique[free] = None
    return list(unique)


def missing_column(role: str, name: str, columns: Sequence[str], where: object) -> DCQError:
    found = ", ".join(repr(column[:40]) for column in columns[:30])
    return MissingColumnError(
        f"{where} has no column {name!r}; its columns are {found}. "
        f"Name the right one with {role}= or --{role}"
    )
