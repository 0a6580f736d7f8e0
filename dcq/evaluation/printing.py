"""A report as text for a terminal, and as tables for a notebook."""

import textwrap
from html import escape

import pandas as pd

from dcq.evaluation.choices import in_words
from dcq.evaluation.scores import Scores

_MAX_CLASSES_AS_A_MATRIX, _MAX_LISTED = 4, 8
_MAX_UNKNOWN_LISTED, _WIDTH = 20, 100
_MIN_SEEN_FRACTION = 0.02
_MIN_GAIN_OF_REPEATS = 0.01  # A smaller difference in accuracy is within the noise.
_FORMAT = {"na_rep": "", "float_format": "{:.4f}".format}


def as_text(report: Scores, verbose: bool) -> str:
    """Give the scores and the worst classes. `verbose` adds confusions, clusters and settings."""

    def filled(sentences: list[str]) -> list[str]:
        return ["\n".join(textwrap.fill(line, _WIDTH) for line in sentences)] if sentences else []

    scores, *others = (
        f"{title}\n{table.to_string(index=_is_labelled(table), **_FORMAT)}"
        for title, table in _tables(report, verbose).items()
    )
    below_scores = filled([_intervals(report), *remarks(report)])
    details = _details(report) if verbose else []
    return "\n\n".join([*filled(cautions(report)), scores, *below_scores, *others, *details])


def as_html(report: Scores) -> str:
    sentences = [*cautions(report), _intervals(report), *remarks(report)]
    tables = (
        f"<h4>{escape(title)}</h4>{table.to_html(index=_is_labelled(table), **_FORMAT)}"
        for title, table in _tables(report, False).items()
    )
    return "".join([*(f"<p>{escape(sentence)}</p>" for sentence in sentences), *tables])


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
    if n_unknown := len(tally.unknown):
        listed = ", ".join(map(repr, tally.unknown[:_MAX_UNKNOWN_LISTED]))
        if n_unknown > _MAX_UNKNOWN_LISTED:
            listed += f" and {n_unknown - _MAX_UNKNOWN_LISTED:,} more"
        found.append(f"Texts count as errors if the model never saw their label: {listed}.")
    return found


def remarks(report: Scores) -> list[str]:
    """Say what the scores count, wherever that could surprise."""
    found = []
    if repeats_matter(report):
        found.append(
            "The main scores are for texts unlike any training text. Many of your rows repeat "
            "another, so on more rows from the same source expect the accuracy with repeats, "
            f"{report.with_repeats['accuracy']:.1%}."
        )
    if report.multilabel:
        found.append(
            "A text can have several labels, so accuracy is exact match: the fraction of texts "
            "that get all of their labels and no others."
        )
    if report.positive is None:
        found += _about_absent_classes(report)
    if abstaining := report.abstaining:
        found.append(
            f"The model abstains when it is unsure. It answers {abstaining['coverage']:.1%} of "
            f"the texts, and {abstaining['precision']:.1%} of the labels that it gives are right. "
            "The other scores are as if it had answered every text."
        )
    if report.multilabel and (at_k := report.precision_at_k):
        listed = ", ".join(f"{at_k[k]:.1%} at {k}" for k in at_k if k % 2)
        found.append(
            f"Precision at k, the fraction of a text's k likeliest labels that are true, "
            f"is {listed}."
        )
    elif at_k := report.precision_at_k:
        k = max(at_k)
        found.append(f"The true class is among the {k} likeliest for {k * at_k[k]:.1%} of texts.")
    if report.terms:
        found.append(
            "Of {:,} terms, {:,} were selected as features.".format(*report.terms.values())
        )
    return found


def repeats_matter(report: Scores) -> bool:
    return abs(report.with_repeats["accuracy"] - report.accuracy) >= _MIN_GAIN_OF_REPEATS


def _intervals(report: Scores) -> str:
    names = {"accuracy": "accuracy", "f1": "F1"}
    ranges = (f"{names[n]} {low:.4f} to {high:.4f}" for n, (low, high) in report.intervals.items())
    return f"95% intervals: {', '.join(ranges)}."


def _about_absent_classes(report: Scores) -> list[str]:
    absent = report.per_class.query("support == 0")
    if absent.empty:
        return []
    n_predicted = int(absent["precision"].notna().sum())
    sentence = f"Classes that none of these texts has: {len(absent):,}."
    if not n_predicted:
        return [f"{sentence} The macro averages leave them out."]
    return [
        f"{sentence} The model predicted {n_predicted:,} of them, which count as 0 in the macro "
        "averages. Any others are left out."
    ]


def _is_labelled(table: pd.DataFrame) -> bool:
    return not isinstance(table.index, pd.RangeIndex)


def _tables(report: Scores, verbose: bool) -> dict[str, pd.DataFrame]:
    scores = {"model": {n: getattr(report, n) for n in ("accuracy", "precision", "recall", "f1")}}
    if report.shared and verbose and len(report.cluster_sizes) > 1:
        scores["without clusters"] = report.shared
    if repeats_matter(report):
        scores["with repeats"] = report.with_repeats
    if report.multilabel or (verbose and report.positive is None):
        scores["micro average"] = report.micro
    texts = "held-out texts" if report.is_validation else "texts"
    scope = "macro averages" if report.positive is None else f"those of {report.scope}"
    title = f"Scores on {report.n_rows:,} {texts} (precision, recall and F1 are {scope})"
    if "micro average" in scores:
        title = title.replace("averages)", "averages, but in the last row)")
    tables, worst = {title: pd.DataFrame(scores).T}, report.worst_classes
    title = (
        "Classes, worst first"
        if len(worst) <= _MAX_LISTED
        else f"The worst {_MAX_LISTED} of {len(worst):,} classes"
    )
    tables[title] = worst[:_MAX_LISTED].reset_index()
    if not verbose:
        return tables
    if len(report.classes) <= _MAX_CLASSES_AS_A_MATRIX:
        tables["Confusion matrix"] = report.confusion_matrix().rename(str).rename(columns=str)
    elif len(confusions := report.confusions[:_MAX_LISTED]):
        tables["The commonest confusions"] = confusions
    title = "Clusters: groups of similar texts, each of which may adjust the shared model's scores"
    if len(report.cluster_sizes) == 1:
        title = "Clusters: there is only one, so all texts are treated alike"
    elif not report.has_shared_model:
        title = "Clusters: groups of similar texts, each with an estimator of its own"
    names = {"rows": "rows scored", "changed": "answers it changed"}
    return tables | {title: report.cluster_summary().reset_index().rename(columns=names)}


def _details(report: Scores) -> list[str]:
    choices = [
        textwrap.fill(f"{title}: {value}. {reason}", _WIDTH, subsequent_indent="    ")
        for title, value, reason in in_words(report.choices)
    ]
    by_stage = dict(report.seconds)
    runs = {run: by_stage.pop(run) for run in ("fit", "update", "test") if run in by_stage}
    stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in by_stage.items())
    timings = f"Seconds by stage, summed over cores (docs/method.md explains them): {stages}."
    timings += "".join(f" The whole {run} took {seconds:.1f} s." for run, seconds in runs.items())
    sections = ["\n".join(["What training chose", *choices])] if choices else []
    return [*sections, textwrap.fill(timings, _WIDTH)]
