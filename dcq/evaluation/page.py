"""A report as one self-contained page."""

import datetime as dt
import platform
from collections import defaultdict
from importlib.metadata import version
from os import PathLike
from typing import NamedTuple

import pandas as pd

import dcq
from dcq.dashboard.board import Board
from dcq.dashboard.page import render
from dcq.dashboard.state import PageState, state_of
from dcq.dashboard.tables import Cell, count, percentage, table
from dcq.evaluation import captions
from dcq.evaluation.figures import of_test
from dcq.evaluation.printing import cautions, remarks
from dcq.evaluation.scores import Scores
from dcq.support.atomic import atomic_write
from dcq.support.terminal import is_invisible

_MAX_CLASSES_IN_A_MATRIX, _MAX_CLASSES_IN_A_NARROW_MATRIX, _SHORT_NAME = 20, 5, 8
_MAX_CLASSES, _MAX_CONFUSIONS, _CONFUSIONS_OF_A_CLASS = 20_000, 10, 3
_LIBRARIES = ["dask", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "bokeh"]


class _Figure(NamedTuple):
    name: str
    value: str
    interval: str


class _ConfusionPanel(NamedTuple):
    title: str
    about: str
    width: str


def write_report(
    report: Scores, path: str | PathLike, examples: bool, data: str, model: str, training_data: str
) -> None:
    state, (confusion, confusion_panel) = _state(report, examples), _confusion(report)
    versions = {"dcq": dcq.__version__, "Python": platform.python_version()}
    tables = {
        "classes": _classes(report),
        "confusion": confusion,
        "mistakes": _mistakes(report) if examples else "",
        "cluster_scores": _cluster_scores(report),
        "settings": table([], "l", report.context.settings.items()),
        "versions": table([], "lr", (versions | {n: version(n) for n in _LIBRARIES}).items()),
    }
    state["tables"] |= tables
    state["shown"] += [name for name, content in tables.items() if content]
    state["plots"] |= {
        "precision_recall": _points(report.precision_recall_curve[["recall", "precision"]]),
        "calibration": _points(report.calibration_curve[["stated", "observed"]]),
    }
    n_classes = len(report.classes)
    page = {
        "state": state,
        "title": f"Report on {report.n_rows:,} {'held-out ' * report.is_validation}texts",
        "sources": _sources(report, data, model, training_data),
        "description": report.context.figures.get("description", ""),
        "captions": captions.of_panels(report),
        "cautions": cautions(report) + _cautions_of_training(report),
        "headline": _headline(report),
        "remarks": remarks(report),
        "classes_note": f"the worst {_MAX_CLASSES:,} of {n_classes:,},"
        if n_classes > _MAX_CLASSES
        else "",
        "confusion": confusion_panel,
    }
    with atomic_write(path) as file:
        file.write(render(page).encode(errors="replace"))


def _state(report: Scores, examples: bool) -> PageState:
    board, figures = Board(), dict(report.context.figures)
    for event in report.context.events:
        board.add(event)
    quoted = [
        run.model.figures["examples"] for run in board.started if "examples" in run.model.figures
    ]
    if examples and quoted and "tags" in figures:
        figures["examples"] = quoted[-1]
    test = None if report.is_validation else of_test(report.tally)
    return state_of(board.started, list(board.usage), figures, test, [])


def _sources(report: Scores, data: str, model: str, training_data: str) -> dict[str, str]:
    """Say which model was scored on which data, what it was trained on, and when this was."""
    training_data = training_data or report.context.figures.get("training_data") or ""
    if report.is_validation:
        training_data = training_data or data
        data = "rows of the training data that were held out for validation"
    n_classes = len(report.classes) - len(report.tally.unknown)
    size = f"{sum(report.cluster_sizes):,} rows of {n_classes:,} classes"
    return {
        "Scored on": data or "the texts that were passed to evaluate()",
        "Model": model or "a DCQClassifier",
        "Trained on": f"{size}, from {training_data or 'data whose name was not recorded'}",
        "Date": str(dt.date.today()),
    }


def _cautions_of_training(report: Scores) -> list[str]:
    """List the faults of the training data, if that is also the data that was scored."""
    faults = {
        "n_unlabelled": "Training rows that were left out because they have no label",
        "n_textless": "Training rows that have no text",
    }
    counts = report.context.figures if report.is_validation else {}
    return [f"{fault}: {counts[name]:,}." for name, fault in faults.items() if counts.get(name)]


def _headline(report: Scores) -> list[_Figure]:
    def figure(name: str, value: float, interval: tuple[float, float] | None = None) -> _Figure:
        bounds = "95% interval: {:.2%} to {:.2%}".format(*interval) if interval else ""
        return _Figure(name, f"{value:.2%}", bounds)

    accuracy = "accuracy (exact match)" if report.multilabel else "accuracy"
    figures = [figure(accuracy, report.accuracy, report.intervals["accuracy"])]
    if report.multilabel:
        figures.append(figure("micro-F1", report.micro["f1"]))
    figures += [
        figure(f"{title} ({report.scope})", getattr(report, name), report.intervals.get(name))
        for name, title in {"precision": "precision", "recall": "recall", "f1": "F1"}.items()
    ]
    if report.shared and len(report.cluster_sizes) > 1:
        figures.append(figure("accuracy of the shared model alone", report.shared["accuracy"]))
    if report.has_shared_model:
        figures.append(figure("calibration error", report.calibration_error))
    return figures


def _points(frame: pd.DataFrame) -> dict[str, list]:
    return dict(zip("xy", frame.to_numpy().T.tolist(), strict=True))


def _classes(report: Scores) -> str:
    frame = report.per_class.reset_index()
    more: dict[str, list] = {}
    if report.multilabel:
        matrix = report.confusion_matrix()
        more["missed"] = list(map(count, matrix["false negative"]))
        more["wrongly given"] = list(map(count, matrix["false positive"]))
    else:
        more["taken for"] = _taken_for(report)
    if (terms := report.context.top_terms) is not None and len(terms):
        joined = (
            terms.groupby("label")["term"]
            .agg(lambda group: " · ".join(map(_visible, group)))
            .to_dict()
        )
        more["strongest terms"] = [joined.get(label, "") for label in report.classes]
    order = frame.sort_values(["f1", "support"], ascending=[True, False], kind="stable")[
        :_MAX_CLASSES
    ]
    rows = (
        [label, count(support), *map(percentage, scores), *(column[at] for column in more.values())]
        for at, label, *scores, support in order.itertuples()
    )
    columns = ["class", "texts", "precision", "recall", "F1", *more]
    return table(columns, "lrrrr" + "rr" * report.multilabel + "l", rows)


def _visible(term: str) -> str:
    """Write as its code each word that would show as nothing, such as a variation selector."""

    def shown(word: str) -> str:
        if is_invisible(word):
            return "".join(f"U+{ord(character):04X}" for character in word)
        return word

    return " ".join(map(shown, term.split(" ")))


def _taken_for(report: Scores) -> list[str]:
    """List, for each class, the classes that it was most often mistaken for."""
    by_class = defaultdict(list)
    for truth, predicted, n_texts in report.confusions.itertuples(index=False):
        by_class[truth].append((predicted, n_texts))

    def listed(pairs: list[tuple]) -> str:
        first, rest = pairs[:_CONFUSIONS_OF_A_CLASS], pairs[_CONFUSIONS_OF_A_CLASS:]
        others = [f"{len(rest):,} more ({sum(n for _, n in rest):,})"] * bool(rest)
        return "\n".join([*(f"{label} ({n:,})" for label, n in first), *others])

    return [listed(by_class[label]) for label in report.classes]


def _confusion(report: Scores) -> tuple[str, _ConfusionPanel]:
    """Give the table of confusions, and what its panel says of it."""
    names = list(map(str, report.classes))
    if report.multilabel or len(names) > _MAX_CLASSES_IN_A_MATRIX:
        pairs = report.confusions
        rows = ([a, b, count(n)] for a, b, n in pairs[:_MAX_CONFUSIONS].itertuples(index=False))
        about = (
            "Each row counts the texts of one true class that were given one wrong class. Pairs "
            f"shown: {min(len(pairs), _MAX_CONFUSIONS)} of the {len(pairs):,} that occurred."
        )
        panel = _ConfusionPanel("The commonest confusions", about, "whole")
        return table(["truth", "predicted", "texts"], "llr", rows), panel
    is_narrow = len(names) <= _MAX_CLASSES_IN_A_NARROW_MATRIX
    headings = names
    if max(map(len, names)) > (_SHORT_NAME if is_narrow else 3):  # Then columns go by number.
        headings = [str(n) for n in range(1, len(names) + 1)]
        names = [f"{n}. {name}" for n, name in zip(headings, names, strict=True)]

    def shaded(counts: list[int]) -> list[Cell]:
        total = max(1, sum(counts))
        return [
            Cell(f"{n:,}", f"background: rgba(58, 134, 200, {0.6 * (n / total) ** 0.5:.2f})")
            for n in counts
        ]

    matrix = zip(names, report.confusion_matrix().to_numpy().tolist(), strict=True)
    html = table(["truth", *headings], "lr", ([name, *shaded(row)] for name, row in matrix))
    about = (
        "Each row is a true class and each column a predicted class, so the diagonal counts the "
        "right answers. A darker cell holds more of its row."
    ) + " The columns are numbered as the rows are." * (headings != names)
    return html, _ConfusionPanel("Confusion matrix", about, "narrow" if is_narrow else "whole")


def _mistakes(report: Scores) -> str:
    rows = (
        [
            mistake.text,
            *(", ".join(map(str, side)) for side in mistake[2:]),
            percentage(mistake.probability),
        ]
        for mistake in report.tally.mistakes
    )
    return table(["text", "label", "predicted", "probability"], "lllr", rows)


def _cluster_scores(report: Scores) -> str:
    if len(report.cluster_sizes) == 1:
        return ""
    frame = report.cluster_summary().drop(columns="training rows")
    rows = (
        [
            cluster,
            *(percentage(value) if isinstance(value, float) else count(value) for value in cells),
        ]
        for cluster, *cells in frame.astype(object).itertuples()
    )
    return table(["cluster", *frame.columns], "lr", rows)
