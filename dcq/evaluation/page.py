"""A report as one self-contained page."""

import platform
from importlib.metadata import version
from os import PathLike
from typing import Any

import pandas as pd

import dcq
from dcq.dashboard.board import Board
from dcq.dashboard.page import render
from dcq.dashboard.state import state_of
from dcq.evaluation.report import Report
from dcq.support.atomic import atomic_write

_MAX_CLASSES_IN_A_MATRIX = 8
_LIBRARIES = ["dask", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "bokeh"]


def write_report(report: Report, path: str | PathLike) -> None:
    board = Board()
    for event in report.context.events:
        board.add(event)
    state = state_of(board)
    state["status"]["text"] = f"Report on {report.n_rows:,} texts"
    versions = [["dcq", dcq.__version__], ["Python", platform.python_version()]]
    state["plots"] |= {
        "precision_recall": _points(report.precision_recall_curve[["recall", "precision"]]),
        "calibration": _points(report.calibration_curve[["stated", "observed"]]),
    }
    state["tables"] |= {
        "confusion": _confusion(report),
        "classes": _classes(report),
        "cluster_scores": _table(report.cluster_summary()),
        "settings": {
            "columns": [],
            "align": "l",
            "rows": [
                *map(list, report.context.settings.items()),
                *([name, f"{value}: {why}"] for name, (value, why) in report.choices.items()),
            ],
        },
        "versions": {
            "columns": [],
            "align": "lr",
            "rows": versions + [[n, version(n)] for n in _LIBRARIES],
        },
    }
    headline = {"accuracy": report.accuracy}
    headline |= {
        f"{name} ({report.scope})": getattr(report, name) for name in ("precision", "recall", "f1")
    }
    if report.shared:
        headline["accuracy of the shared model alone"] = report.shared["accuracy"]
    headline |= {f"precision at {k}": p for k, p in report.precision_at_k.items() if k % 2}
    headline["calibration error"] = report.calibration_error
    many = len(report.classes) > _MAX_CLASSES_IN_A_MATRIX
    state |= {
        "headline": [[name, f"{figure:.2%}"] for name, figure in headline.items()],
        "confusion_note": ""
        if report.multilabel
        else "the commonest errors"
        if many
        else "true labels down",
        "curve_note": "as the threshold of probability falls",
    }
    with atomic_write(path) as file:
        file.write(render(state).encode())


def _points(frame: pd.DataFrame) -> dict[str, list]:
    return dict(zip("xy", frame.to_numpy().T.tolist(), strict=True))


def _table(frame: pd.DataFrame, align: str = "lr") -> dict[str, Any]:
    def cell(value: Any) -> str:
        return (
            f"{value:.1%}"
            if isinstance(value, float)
            else f"{value:,}"
            if type(value) is int
            else value
        )

    rows = [[str(name), *map(cell, cells)] for name, *cells in frame.astype(object).itertuples()]
    return {
        "columns": [frame.index.name or "", *map(str, frame.columns)],
        "align": align,
        "rows": rows,
    }


def _confusion(report: Report) -> dict[str, Any]:
    if not report.multilabel and len(report.classes) > _MAX_CLASSES_IN_A_MATRIX:
        return _table(report.confusions[:100].astype({"predicted": str}).set_index("truth"), "llr")
    matrix = report.confusion_matrix()
    if report.multilabel:
        return _table(matrix.set_axis(["TP", "FP", "FN", "TN"], axis=1))
    table = _table(matrix)
    for row, counts in zip(table["rows"], matrix.to_numpy().tolist(), strict=True):
        row[1:] = [{"text": f"{count:,}", "shade": count / max(1, sum(counts))} for count in counts]
    return table


def _classes(report: Report) -> dict[str, Any]:
    frame, terms = report.per_class, report.context.top_terms
    if terms is not None:
        joined = terms.groupby("label")["term"].agg("  ·  ".join)
        frame["strongest terms"] = joined.reindex(frame.index, fill_value="")
    return _table(frame, "lrrrrl")
