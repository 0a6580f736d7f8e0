"""What every file format gives the reader: columns, and chunks that workers can load."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from dcq.support.columns import LABEL
from dcq.support.errors import DCQError, check_count

HEAD_LINES = 50  # How far down a header may be.
RECORD = "\0record"  # A column of each row's own bytes, which a table with a `layout` can load.
OR_SKIP = ". To go on without such lines, pass skip_bad_lines=True or --skip-bad-lines"
NO_HEADER = ", or if it has no header, name its columns with columns= or --columns A,B"


class MissingColumnError(DCQError):
    """A file lacks a column that the user named."""


class BadLines:
    """Collects the file and number of each skipped line. When pickled, it arrives empty."""

    def __init__(self) -> None:
        self._lines: set[tuple[str, int]] = set()  # A line may be met more than once.

    def __reduce__(self) -> tuple[type, tuple]:
        return BadLines, ()

    def add(self, source: object, number: int) -> None:
        self._lines.add((str(source), number))

    def warn(self) -> None:
        if n_lines := len(self._lines):
            where, line = min(self._lines)
            count = "1 bad line was" if n_lines == 1 else f"{n_lines:,} bad lines were"
            warnings.warn(f"{count} skipped, starting with line {line} of {where}", stacklevel=3)


class ReadOptions(NamedTuple):
    """The names of the columns that the user is after, and how to split a line into them."""

    texts: tuple[str, ...]
    labels: tuple[str, ...]  # Several names mean a yes-or-no column for each label.
    chunk_bytes: int
    sep: str | None = None
    quote: str | None = None
    columns: tuple[str, ...] | None = None  # The column names of a file with no header.
    # If given, JSON Lines will pass through as they are, and only the texts and these are parsed.
    only_fields: tuple[str, ...] | None = None
    others: tuple[str, ...] = ()  # Further columns that the user named, such as those to group by.
    bad_lines: BadLines | None = None  # If given, such lines are noted here, and are no error.

    @classmethod
    def of(
        cls,
        text: str | Iterable[str],
        label: str | Iterable[str] | None,
        chunk_bytes: int,
        sep: str | None = None,
        quote: str | None = None,
        columns: str | Iterable[str] | None = None,
    ) -> ReadOptions:
        """Check and normalise a user's options. Names may be a list, and `columns` also "a,b,c"."""
        check_count("chunk_bytes", chunk_bytes)
        sep = None if sep is None else sep.replace("\\t", "\t")
        if sep is not None and (len(sep.encode()) != 1 or sep in f"\r\n{quote or chr(34)}"):
            raise DCQError(
                "the separator must be one ASCII character other than a quote or a line break, "
                f"not {sep!r}"
            )
        if quote not in (None, "none") and (
            len(str(quote).encode()) != 1 or not str(quote).strip()
        ):
            raise DCQError(f'the quote must be one ASCII character, or "none", not {quote!r}')
        texts, labels = _names("text", text), _names("label", label)
        if not texts:
            raise DCQError("name at least one column of texts")
        if isinstance(columns, str):
            columns = [name.strip() for name in columns.split(",")]
        named = None if columns is None else tuple(unique_names(list(map(str, columns))))
        return cls(texts, labels, chunk_bytes, sep, quote, named)

    @property
    def text(self) -> str:
        return self.texts[0]

    @property
    def label(self) -> str | None:
        """The column that holds each row's labels, if one does."""
        return self.labels[0] if len(self.labels) == 1 else None


def _names(role: str, given: str | Iterable[str] | None) -> tuple[str, ...]:
    names = () if given is None else (given,) if isinstance(given, str) else tuple(given)
    if len(set(names)) < len(names):
        raise DCQError(f"a {role} column is named twice: {', '.join(names)}; name each column once")
    return names


class Part(NamedTuple):
    """A chunk of a file. `load(columns)` gives its `n_rows` rows, some of which may be blank."""

    load: Callable[[list[str]], pa.Table]
    n_rows: int


class Table(NamedTuple):
    """An opened file: its schema, and parts that load its rows on demand."""

    schema: pa.Schema
    parts: Iterable[Part]  # A generator if the source is read only once, and otherwise a list.
    integer_labels: bool = False  # Whether labels that load as strings are all integers.
    has_blank_rows: bool = False  # Whether a row of blank cells is only spacing.
    constants: Mapping[str, pa.Scalar] = {}  # Columns of the schema that no part loads.
    layout: str | None = None  # The file's format, if its records can be copied as they are.
    preamble: bytes = b""  # What comes before those records, such as a header.
    derived: tuple[str, ...] = ()  # Columns of the schema that were taken from within others.


def column_key(name: object) -> str:
    """Normalise a column's name, so that letter case and extra spaces do not matter."""
    return " ".join(str(name).split()).casefold()


def find_column(name: str | None, columns: Sequence[str]) -> str | None:
    """Find the column of that name, or else one that differs only in case or spaces."""
    if name is None or name in columns:
        return name
    matches = [column for column in columns if column_key(column) == column_key(name)]
    if len(matches) > 1:
        raise DCQError(f"the columns {matches} could all be {name!r}; name one exactly")
    return matches[0] if matches else None


def check_keys_alike(keys: Collection[str], options: ReadOptions, where: object) -> None:
    """Refuse rows that spell a wanted key in two ways, which would split it over two columns."""
    for role in options.texts + options.labels:
        if len(alike := [key for key in keys if column_key(key) == column_key(role)]) > 1:
            raise DCQError(f"{where}: the keys {alike} could all be {role!r}; spell them alike")


def header_merit(names: list[str], options: ReadOptions) -> tuple[int, bool]:
    """Score a row as a possible header. The first row with the highest score is the header."""
    keys = {column_key(name) for name in options.texts + options.labels}
    n_found = len(keys.intersection(map(column_key, names)))
    # With no match, the error should list the columns rather than a title above them.
    return n_found, n_found > 0 or len(names) > 1


def check_is_below_titles(
    above: list[list[str]], names: list[str], options: ReadOptions, where: object
) -> None:
    """Refuse a supposed header if the rows above it could be the start of the same table.

    They could if one has a cell wherever the header has, but for the first column, which pandas
    leaves nameless. In a single column any line has, so one line is allowed for a title. A row
    that names both texts and labels is a header in any case.
    """
    known = {column_key(name) for name in (*options.texts, *options.labels, LABEL)}
    if len(known.intersection(map(column_key, names))) > 1:
        return
    needed = [at for at, name in enumerate(names) if at and name.strip()] or [0]
    full = [
        row for row in above if len(row) == len(names) and all(row[at].strip() for at in needed)
    ]
    if len(full) > (len(names) == 1):
        advice = (
            f". A later row has the cell {options.text!r}, but the rows above it look like data; "
            "if they are titles, delete them"
        )
        raise missing_column("text", options.text, full[0], where, advice)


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


def missing_column(
    role: str, name: str, columns: Sequence[str], where: object, advice: str = ""
) -> DCQError:
    found = ", ".join(repr(column[:40]) for column in columns[:30])
    return MissingColumnError(
        f"{where} has no column {name!r}; its columns are {found}. "
        f"Name the right one with {role}= or --{role}{advice}"
    )


def as_read(rows: Iterable[Iterable]) -> str:
    """Show the first rows as they were parsed, in a sentence to append to an error message."""

    def shown(cell: object) -> str:
        text = "" if cell is None else str(cell)
        return repr(text[:30] + "..." * (len(text) > 30))

    lines = (f"[{', '.join(map(shown, islice(row, 8)))}]" for row in islice(rows, 3))
    return f". Its first rows were read as {' '.join(lines)}"


def first_rows_of(table: Table) -> str:
    """Apply `as_read` to a table, unless its parts are a generator, which that would use up."""
    names = [name for name in table.schema.names if name not in table.constants and name != RECORD]
    if not (isinstance(table.parts, list) and table.parts):
        return ""
    return as_read(row.values() for row in table.parts[0].load(names).select(names)[:3].to_pylist())
