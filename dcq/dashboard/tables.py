"""Tables as HTML, in which all that comes from users stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    style: str = ""
    value: float | None = None  # To sort by.


def percentage(value: float | None) -> Cell:
    """Format a fraction as a percentage. None and NaN, an undefined score, give a dash."""
    return (
        Cell("–")
        if value is None or value != value
        else Cell(f"{value:.1%}", value=round(value, 5))
    )


def count(value: int) -> Cell:
    return Cell(f"{value:,}", value=value)


def table(columns: Sequence[str], align: str, rows: Iterable[Sequence[object]]) -> str:
    """Render the inside of a table, or give "" if there are no rows.

    `align` has an l or an r for each column, and its last letter also applies to any further ones.
    """

    def line(cells: Sequence[object], tag: str) -> str:
        sides = align.ljust(len(cells), align[-1])
        inside = (_cell(cell, tag, side) for cell, side in zip(cells, sides, strict=False))
        return f"<tr>{''.join(inside)}</tr>"

    body = "".join(line(cells, "td") for cells in rows)
    head = f"<thead>{line(columns, 'th')}</thead>" if columns else ""
    return body and f"{head}<tbody>{body}</tbody>"


def _cell(content: object, tag: str, side: str) -> str:
    text, style, value = content if isinstance(content, Cell) else Cell(str(content))
    about = (
        ' class="r"' * (side == "r")
        + f' style="{style}"' * bool(style)
        + f' data-value="{value}"' * (value is not None)
    )
    return f"<{tag}{about}>{escape(text)}</{tag}>"
