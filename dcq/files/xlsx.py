"""Excel workbooks. A sheet cannot be read in separate chunks, so it is read whole, once."""

import datetime as dt
import io
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

from dcq.files.cells import table_in_memory
from dcq.files.source import Source
from dcq.files.table import (
    HEAD_LINES,
    NO_HEADER,
    ReadOptions,
    Table,
    as_read,
    check_is_below_titles,
    column_key,
    find_column,
    header_merit,
    missing_column,
    unique_names,
)
from dcq.support.errors import DCQError

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet


def read_xlsx(source: Source, options: ReadOptions) -> Table:
    import openpyxl

    source = source.rereadable()
    with source.unpacking(), source.open() as file, warnings.catch_warnings():
        # They are about styles and extensions that would be lost if the workbook were saved.
        warnings.filterwarnings("ignore", module="openpyxl")
        data = io.BytesIO(file.read())
        try:
            with closing(openpyxl.load_workbook(data, read_only=True, data_only=True)) as book:
                header, rows = _find_sheet(book, source, options)
        except (KeyError, ParseError, OSError) as error:
            raise DCQError(f"{source} is not an xlsx workbook, or is damaged: {error}") from None

    width = max(map(len, [header, *rows]))
    named = {
        at: header[at] if at < len(header) else ""
        for at in range(width)
        if any(header[at : at + 1]) or any(_cell(row, at) is not None for row in rows)
    }
    names = unique_names(list(named.values()))
    columns = {
        name: [_cell(row, at) for row in rows] for name, at in zip(names, named, strict=True)
    }
    label = find_column(options.label, names)
    for name, cells in columns.items():
        cells[:] = [
            (None if name == label else str(cell)) if isinstance(cell, _Error) else cell
            for cell in cells
        ]
    return table_in_memory(columns, options)


class _Error(str):
    """An error value such as #N/A, which must not be taken for a label."""


def _find_sheet(
    book: Workbook, source: Source, options: ReadOptions
) -> tuple[list[str], list[list]]:
    """Return the header and rows of the first sheet with the text column. Hidden ones come last."""
    seen, first = list[str](), list[list]()
    for sheet in sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible"):
        rows = _rows(sheet)
        head = list(islice(rows, HEAD_LINES))
        if options.columns and head:
            return _named(options.columns, [*head, *rows], source)
        headers = [["" if cell is None else str(cell) for cell in row] for row in head]
        merits = [header_merit(list(filter(None, names)), options) for names in headers]
        if merits:
            at = merits.index(max(merits))
            if find_column(options.text, headers[at]) is not None:
                width = max(n + 1 for n, name in enumerate(headers[at]) if name)
                *above, names = ([*row, *[""] * width][:width] for row in headers[: at + 1])
                check_is_below_titles(above, names, options, source)
                return headers[at], [*head[at + 1 :], *rows]
            seen, first = [*seen, *filter(None, headers[at])], first or head
    if not seen:
        raise DCQError(f"{source} is empty")
    raise missing_column("text", options.text, seen, source, NO_HEADER + as_read(first))


def _named(
    names: tuple[str, ...], rows: list[list], source: Source
) -> tuple[list[str], list[list]]:
    """Use the user's column names as the header. A first row with the same names is skipped."""
    if any(cell is not None for row in rows for cell in row[len(names) :]):
        raise DCQError(
            f"{source} has more columns than the {len(names)} that are named{as_read(rows)}"
        )
    is_header = list(map(column_key, rows[0][: len(names)])) == list(map(column_key, names))
    return list(names), rows[is_header:]


def _rows(sheet: ReadOnlyWorksheet) -> Iterator[list]:
    """Yield the values of each row that is not blank."""
    from openpyxl.utils.escape import unescape

    def value(cell: ReadOnlyCell) -> object:
        found = cell.value
        if isinstance(found, str):
            return _Error(found) if cell.data_type == "e" else unescape(found) or None
        is_day = isinstance(found, dt.datetime) and found.time() == dt.time()
        return found.date() if is_day else found

    sheet.reset_dimensions()  # Some programs state them wrongly, which would cut the sheet short.
    for cells in sheet.iter_rows():
        row = list(map(value, cells))
        if any(cell is not None and str(cell).strip() for cell in row):
            yield row


def _cell(row: list, at: int) -> object:
    return row[at] if at < len(row) else None
