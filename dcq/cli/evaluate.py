"""`dcq evaluate`: score a saved model on labelled texts."""

from argparse import ArgumentParser, Namespace

import dask
import pandas as pd

from dcq.cli import option_groups
from dcq.cli.batches import as_filled_in
from dcq.cli.common import say
from dcq.cli.estimator_runs import running, show_report
from dcq.cli.loading import InputRows, read_rows
from dcq.cli.provenance import provenance_of, recording_warnings
from dcq.estimators.classifier import DCQClassifier
from dcq.estimators.saved import load
from dcq.support.columns import LABEL, REPRESENTATIVE, TEXT
from dcq.text.inputs import is_blank, is_dask, text_table


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_model_and_data(parser)
    option_groups.add_reading(parser)
    option_groups.add_label(parser)
    option_groups.add_report(parser)


def run(options: Namespace) -> None:
    with recording_warnings(options):
        model = load(options.model, options.trust, kind=DCQClassifier)
    rows = read_rows(options, options.label or LABEL, model)
    rows = as_filled_in(rows, model.model_.labels.separator)
    with running(options, rows):
        rows = _with_texts_only(_representative_only(rows, options), options)
        show_report(
            model.evaluate(rows.inputs(model), rows.labels, options.positive_label), options
        )


def _representative_only(rows: InputRows, options: Namespace) -> InputRows:
    """Drop the rows of a batch that were chosen for being hard, which would lower the scores."""
    if REPRESENTATIVE not in rows.frame.columns:
        return rows
    flags = rows.frame[REPRESENTATIVE]
    n_flagged, n_others = dask.compute(flags.sum(), (~flags).sum())
    if not n_others:
        return rows
    note = f"Rows left out for not being representative: {n_others:,}"
    if not n_flagged:
        note = "No row is representative, so the scores may not hold for other texts."
    say(note)
    provenance_of(options).warnings.append(note)
    return rows._replace(frame=rows.frame[flags]) if n_flagged else rows


def _with_texts_only(rows: InputRows, options: Namespace) -> InputRows:
    """Drop the rows with no text. `dcq predict` gives them no label, so they cannot be scored."""
    texts = rows.frame[TEXT]
    blank = (
        texts.map_partitions(_flag_blank, meta=(TEXT, bool))
        if is_dask(texts)
        else _flag_blank(texts)
    )
    if not (n_blank := dask.compute(blank.sum())[0]):
        return rows
    say(note := f"Rows left out for having no text: {n_blank:,}")
    provenance_of(options).warnings.append(note)
    return rows._replace(frame=rows.frame[~blank])


def _flag_blank(texts: pd.Series) -> pd.Series:
    return pd.Series(is_blank(text_table(texts)), texts.index, name=TEXT)
