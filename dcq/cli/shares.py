"""`dcq shares`: estimate class prevalence in unlabelled texts."""

from argparse import ArgumentParser, Namespace

import pyarrow as pa

from dcq.analyses.prevalence import WITHOUT_LABELS
from dcq.cli import option_groups
from dcq.cli.batches import as_filled_in, read_as_batches
from dcq.cli.common import say
from dcq.cli.estimator_runs import running
from dcq.cli.loading import read_rows
from dcq.estimators.classifier import DCQClassifier
from dcq.estimators.saved import load
from dcq.files.writing import checked_format, write_table
from dcq.support.columns import LABEL
from dcq.support.locations import location
from dcq.support.terminal import printable


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_model_and_data(parser)
    option_groups.add_reading(parser)
    option_groups.add_label(parser)
    option_groups.add_groups(parser, "estimate separately")
    parser.add_argument(
        "--labelled",
        nargs="+",
        action="extend",
        metavar="DATA",
        help="a labelled random sample of the texts, which narrows the confidence intervals; of "
        "batches from dcq suggest, only the representative rows are used",
    )
    parser.add_argument(
        "-o", "--output", help="write the table to this file; by default it is printed"
    )


def run(options: Namespace) -> None:
    if options.output:
        checked_format(location(options.output))
    model = load(options.model, options.trust, kind=DCQClassifier)
    rows = read_rows(options, None, model)
    sample = None
    if options.labelled:
        label, paths = options.label or LABEL, options.labelled
        sample = read_as_batches(options, paths, rows.text_columns, label)
        sample = sample or read_rows(options, label, model, paths)
        sample = as_filled_in(sample, model.model_.labels.separator)
    names = [rows.column("by", name).name for name in options.by]
    labelled = sample and sample.frame.assign(**{name: sample.column("by", name) for name in names})
    by = rows.frame[list(dict.fromkeys(names))] if names else None
    with running(options, rows, sample):
        table = model.estimate_shares(
            rows.inputs(model), by, every=options.every, labelled=labelled
        )
        if options.output:
            write_table(pa.Table.from_pandas(table), location(options.output))
        else:
            print(printable(table.to_string(index=False, float_format="{:.4f}".format)), flush=True)
        if sample is None:
            say(f"{WITHOUT_LABELS} Give one with --labelled.")
