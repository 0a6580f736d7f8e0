"""A report as text for a terminal, and as tables for a notebook."""

import textwrap
from html import escape

import pandas as pd

from dcq.evaluation.report import Report

_MAX_CLASSES_PRINTED = 10
_FORMAT = {"na_rep": "", "float_format": "{:.4f}".format}


def as_text(report: Report) -> str:
    tables = [
        f"{title}\n{table.to_string(index=title != 'Clusters', **_FORMAT)}"
        for title, table in _tables(report).items()
    ]
    return "\n\n".join([*tables, *(textwrap.fill(remark, 100) for remark in _remarks(report))])


def as_html(report: Report) -> str:
    tables = [
        f"<h4>{escape(title)}</h4>{table.to_html(index=title != 'Clusters', **_FORMAT)}"
        for title, table in _tables(report).items()
    ]
    return "".join([*tables, *(f"<p>{escape(remark)}</p>" for remark in _remarks(report))])


def _tables(report: Report) -> dict[str, pd.DataFrame]:
    scores = {"dcq": {n: getattr(report, n) for n in ("accuracy", "precision", "recall", "f1")}}
    if report.shared:
        scores["shared model alone"] = report.shared
    if report.positive is None:
        scores["micro average"] = report.micro
    title = f"Scores on {report.n_rows:,} texts (precision, recall and F1: {report.scope})"
    tables = {title: pd.DataFrame(scores).T}
    if len(report.classes) <= _MAX_CLASSES_PRINTED:
        tables["Confusion matrix"] = report.confusion_matrix()
    return tables | {"Clusters": report.cluster_summary().reset_index()}


def _remarks(report: Report) -> list[str]:
    remarks, tally = [], report.tally
    if at_k := [f"{k}: {share:.4f}" for k, share in report.precision_at_k.items() if k % 2]:
        remarks.append(f"Precision at {', at '.join(at_k)}")
    remarks += [f"{name} = {value}: {why}" for name, (value, why) in report.choices.items()]
    if report.terms:
        remarks.append("Terms: {:,} before selection, {:,} after".format(*report.terms.values()))
    if tally.n_unlabelled:
        remarks.append(f"Rows left out for having no label: {tally.n_unlabelled:,}")
    if tally.unknown:
        remarks.append(f"Labels that the model never saw, counted as errors: {tally.unknown[:20]}")
    stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in report.seconds.items())
    return [
        *remarks,
        f"Seconds by stage, added over cores (fit and test are on the clock): {stages}",
    ]
