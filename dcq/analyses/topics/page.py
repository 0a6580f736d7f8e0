"""A model's topics as one self-contained page."""

import datetime as dt
from collections.abc import Hashable
from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd

import dcq
from dcq.analyses.topics import trends
from dcq.analyses.topics.counting import COLUMNS, TOPIC
from dcq.analyses.topics.summary import Summary
from dcq.dashboard.tables import Cell, count, table
from dcq.dashboard.templates import template
from dcq.support.atomic import atomic_write
from dcq.support.columns import FIELD_BREAK, QUOTED_CHARACTERS
from dcq.support.errors import DCQError

_MAX_BARS, _MAX_GROUPS, _MAX_CHANGES = 120, 20, 8
_WIDEST_GAP = 3  # In bars.
_TERMS_IN_A_NAME = 3
_NO_VALUE = "(none)"


class _Bar(NamedTuple):
    """A bar of a chart, placed in fractions of the chart's width and height."""

    left: float
    width: float
    height: float
    tip: str


class _Chart(NamedTuple):
    bars: list[_Bar]
    top: str  # What the tallest bar stands for.


def write_page(
    path: str | PathLike, summary: Summary, counts: pd.DataFrame | None, data: str
) -> None:
    sizes, tables = np.array(summary.sizes), {}
    if counts is not None:
        _check_counts(counts, len(sizes))
        sizes = np.bincount(counts[TOPIC], counts["size"], len(sizes)).astype(int)
        tables = trends.tables_by_column(counts)
    names = [
        f"{topic}: {', '.join(terms[:_TERMS_IN_A_NAME])}"
        for topic, terms in enumerate(summary.terms)
    ]
    timeline = None
    if dated := trends.over_time(tables):
        del tables[dated[0]]
        timeline = _timeline(*dated, n_undated=sizes.sum() - dated[1].to_numpy().sum())
    page = template("topics.html").render(
        summary=summary,
        sizes=sizes.tolist(),
        n_texts=max(1, sizes.sum()),
        names=names,
        examples=[list(map(_quoted, texts)) for texts in summary.examples],
        timeline=timeline,
        groupings=[_grouping(column, by_group, names) for column, by_group in tables.items()],
        data=data or "the texts that were passed to dcq",
        date=dt.date.today(),
        version=dcq.__version__,
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _check_counts(counts: pd.DataFrame, n_topics: int) -> None:
    has_columns = isinstance(counts, pd.DataFrame) and {*COLUMNS} <= {*counts.columns}
    if not has_columns or {*counts[TOPIC].unique()} != {*range(n_topics)}:
        raise DCQError("counts must be what this model's count method gave, with every topic")


def _quoted(text: str) -> str:
    return text[:QUOTED_CHARACTERS].replace(FIELD_BREAK, "|") + "…" * (
        len(text) > QUOTED_CHARACTERS
    )


def _timeline(column: Hashable, by_period: pd.DataFrame, n_undated: int) -> dict[str, object]:
    """Give a chart for each topic and one for all the texts, and the clearest changes."""
    periods, found = by_period.index, trends.changes(by_period.to_numpy())
    step = -(-len(periods) // _MAX_BARS)
    starts = periods[::step]
    sizes = np.add.reduceat(by_period.to_numpy(), np.arange(0, len(periods), step))
    totals, labels = sizes.sum(axis=1), trends.period_names(starts)
    # A time with no texts shows as a gap. A long one is shortened, or one wrong date would squash
    # all the other bars.
    steps = np.diff((starts - starts[0]).total_seconds())
    places = np.cumsum([0, *(steps / steps.min(initial=np.inf)).clip(max=1 + _WIDEST_GAP)])
    lefts, width = places / (places[-1] + 1), 1 / (places[-1] + 1)

    def chart(values: np.ndarray, tips: list[str], top: str) -> _Chart:
        heights = values / (values.max() or 1)
        bars = zip(lefts, heights, labels, tips, strict=True)
        return _Chart(
            [_Bar(left, width, height, f"{label}: {tip}") for left, height, label, tip in bars], top
        )

    def of_topic(n_texts: np.ndarray) -> _Chart:
        shares = n_texts / totals
        tips = [f"{share:.1%} ({n:,})" for share, n in zip(shares, n_texts, strict=True)]
        return chart(shares, tips, f"{shares.max():.1%}")

    return {
        "column": column,
        "span": trends.period_names(periods[[0, -1]]),
        "periods_per_bar": step,
        "n_undated": n_undated,
        "volume": chart(totals, [f"{n:,} texts" for n in totals], f"{totals.max():,}"),
        "charts": list(map(of_topic, sizes.T)),
        "changes": [(change.topic, change.sentence(periods)) for change in found[:_MAX_CHANGES]],
        "n_changes": len(found),
    }


def _grouping(column: Hashable, by_group: pd.DataFrame, names: list[str]) -> dict[str, object]:
    """Tabulate each topic's share within the largest groups."""
    totals = by_group.to_numpy().sum(axis=1)
    largest = np.sort(np.argsort(-totals, kind="stable")[:_MAX_GROUPS])
    shares = by_group.to_numpy()[largest] / totals[largest, None]
    lifts = shares / (by_group.to_numpy().sum(axis=0) / totals.sum()).clip(1e-12)

    def shaded(share: float, lift: float) -> Cell:
        return Cell(
            f"{share:.1%}", f"background: rgba(58, 134, 200, {np.clip((lift - 1) / 4, 0, 0.6):.2f})"
        )

    rows = [
        ["All texts", *map(count, totals[largest].tolist())],
        *(
            [name, *map(shaded, *figures, strict=True)]
            for name, *figures in zip(names, shares.T, lifts.T, strict=True)
        ),
    ]
    headings = [
        _NO_VALUE if pd.isna(value) else str(value)[:QUOTED_CHARACTERS]
        for value in by_group.index[largest]
    ]
    return {
        "column": column,
        "table": table(["topic", *headings], "lr", rows),
        "n_left_out": len(totals) - len(largest),
    }
