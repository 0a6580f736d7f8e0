"""Tables as HTML, in which all that comes from users stays text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple


class Cell(NamedTuple):
    text: str
    style: str = ""
    value: float | None = None  # To sort by.


def share(value: float | None) -> Cell:
    """None and NaN are a score that no text bears on."""
    return (
        Cell("–")
        if value is None or value != value
        else Cell(f"{value:.1%}", value=round(value, 5))
    )


def count(value: int) -> Cell:
    return Cell(f"{value:,}", value=value)


def table(columns: Sequence[str], align: str, rows: Iterable[Sequence[Any]]) -> str:
    """`align` has an l or an r for each column, and its last goes for any more. No rows give ""."""

    def line(cells: Sequence[Any], tag: str) -> str:
        sides = align.ljust(len(cells), align[-1])
        inside = (_cell(own, tag, side) for own, side in zip(cells, sides, strict=False))
        return f"<tr>{''.join(inside)}</tr>"

    body = "".join(line(cells, "td") for cells in rows)
    head = f"<thead>{line(columns, 'th')}</thead>" if columns else ""
    return body and f"{head}<tbody>{body}</tbody>"


def _cell(content: Any, tag: str, side: str) -> str:
    text, style, value = content if isinstance(content, Cell) else Cell(str(content))
    about = (
        ' class="r"' * (side == "r")
        + f' style="{style}"' * bool(style)
        + f' data-value="{value}"' * (value is not None)
    )
    return f"<{tag}{about}>{escape(text)}</{tag}>"
