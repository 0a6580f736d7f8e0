"""A report as text for a terminal, and as tables for a notebook."""

import textwrap
from html import escape

import pandas as pd

from dcq.evaluation.scores import Scores

_MAX_CLASSES_AS_A_MATRIX, _MAX_LISTED = 4, 8
_MIN_SEEN_FRACTION = 0.02
_MIN_GAIN_OF_REPEATS = 0.01  # A smaller difference in accuracy is within the noise.
_FORMAT = {"na_rep": "", "float_format": "{:.4f}".format}


def as_text(report: Scores, verbose: bool) -> str:
    def filled(remarks: list[str]) -> list[str]:
        return ["\n".join(textwrap.fill(remark, 100) for remark in remarks)] if remarks else []

    scores, *others = (
        f"{title}\n{table.to_string(index=_is_labelled(table), **_FORMAT)}"
        for title, table in _tables(report, verbose).items()
    )
    details = filled(_details(report, verbose))
    return "\n\n".join(
        [*filled(cautions(report)), scores, *filled(remarks(report)), *others, *details]
    )


def as_html(report: Scores) -> str:
    paragraphs = (f"<p>{escape(remark)}</p>" for remark in cautions(report) + remarks(report))
    tables = (
        f"<h4>{escape(title)}</h4>{table.to_html(index=_is_labelled(table), **_FORMAT)}"
        for title, table in _tables(report, False).items()
    )
    return "".join([*paragraphs, *tables])


def cautions(report: Scores) -> list[str]:
    """List what a reader must know before trusting the scores."""
    found, tally = list(report.context.notes), report.tally
    if report.seen_share >= _MIN_SEEN_FRACTION:
        found.append(
            f"About {report.seen_share:.0%} of these texts were training rows, on which a model "
            "scores far better than on new ones. For an honest score use other rows, or the "
            "validation that training gave."
        )
    if tally.n_unlabelled:
        found.append(f"Rows left out for having no label: {tally.n_unlabelled:,}")
    if tally.unknown:
        found.append(f"Labels that the model never saw, counted as errors: {tally.unknown[:20]}")
    return found


def remarks(report: Scores) -> list[str]:
    ranges = [f"{name} {low:.4f} to {high:.4f}" for name, (low, high) in report.intervals.items()]
    found = [f"95% intervals: {', '.join(ranges)}"]
    if repeats_matter(report):
        found.append(
            "These scores are for texts unlike any training text. Rows as they come often repeat "
            f"one, and for those expect an accuracy of {report.with_repeats['accuracy']:.4f}."
        )
    if report.multilabel:
        found.append("Accuracy is exact match: the share of texts with just their own labels.")
    if abstaining := report.abstaining:
        found.append(
            f"With abstentions, {abstaining['coverage']:.1%} of texts get an answer, at a "
            f"precision of {abstaining['precision']:.1%}."
        )
    if at_k := [f"{k}: {precision:.4f}" for k, precision in report.precision_at_k.items() if k % 2]:
        found.append(f"Precision at {', at '.join(at_k)}")
    if report.terms:
        found.append("Terms: {:,} before selection, {:,} after".format(*report.terms.values()))
    return found


def repeats_matter(report: Scores) -> bool:
    return abs(report.with_repeats["accuracy"] - report.accuracy) >= _MIN_GAIN_OF_REPEATS


def _is_labelled(table: pd.DataFrame) -> bool:
    return not isinstance(table.index, pd.RangeIndex)


def _tables(report: Scores, verbose: bool) -> dict[str, pd.DataFrame]:
    is_divided = verbose or len(report.cluster_sizes) > 1
    scores = {"dcq": {n: getattr(report, n) for n in ("accuracy", "precision", "recall", "f1")}}
    if report.shared and is_divided:
        scores["shared model alone"] = report.shared
    if repeats_matter(report):
        scores["with repeats"] = report.with_repeats
    if report.multilabel or (verbose and report.positive is None):
        scores["micro average"] = report.micro
    texts = "held-out texts" if report.is_validation else "texts"
    title = f"Scores on {report.n_rows:,} {texts} (precision, recall and F1: {report.scope})"
    tables, worst = {title: pd.DataFrame(scores).T}, report.worst_classes
    title = (
        "Classes, worst first"
        if len(worst) <= _MAX_LISTED
        else f"The worst {_MAX_LISTED} of {len(worst):,} classes"
    )
    tables[title] = worst[:_MAX_LISTED].reset_index()
    if len(report.classes) <= _MAX_CLASSES_AS_A_MATRIX:
        tables["Confusion matrix"] = report.confusion_matrix().rename(str).rename(columns=str)
    elif len(confusions := report.confusions[:_MAX_LISTED]):
        tables["The commonest confusions"] = confusions
    return tables | ({"Clusters": report.cluster_summary().reset_index()} if is_divided else {})


def _details(report: Scores, verbose: bool) -> list[str]:
    stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in report.seconds.items())
    choices = [f"{name} = {value}: {why}" for name, (value, why) in report.choices.items()]
    timings = f"Seconds by stage, added over cores (fit and test are on the clock): {stages}"
    return [*choices, timings] if verbose else choices
