"""`dcq audit`: rank the rows whose labels are probably wrong."""

from argparse import ArgumentParser, Namespace

import pyarrow as pa

import dcq
from dcq.cli import option_groups
from dcq.cli.common import say
from dcq.cli.estimator_runs import classifier_for_corpus, running
from dcq.cli.loading import read_rows
from dcq.files.writing import checked_format, write_table
from dcq.support.columns import LABEL, TEXT
from dcq.support.locations import location
from dcq.support.terminal import printable

_SUSPECTS_PRINTED = 20


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_training(parser)
    option_groups.add_corpus(parser)
    option_groups.add_reading(parser)
    option_groups.add_label(parser)
    parser.add_argument("data", nargs="+", help="the labelled texts: files, folders, globs or URLs")
    parser.add_argument(
        "-o",
        "--output",
        metavar="SUSPECTS",
        help=f"write all the suspect rows to this file; by default the first {_SUSPECTS_PRINTED} "
        "are printed",
    )
    parser.add_argument(
        "--max-rows",
        type=int,
        default=100_000,
        metavar="N",
        help="the most suspect rows to list; by default 100,000",
    )
    parser.add_argument(
        "--raw",
        action="store_true",
        help="do not escape CSV cells that a spreadsheet would run as formulas",
    )


def run(options: Namespace) -> None:
    if options.output:
        checked_format(location(options.output))
    model, rows = classifier_for_corpus(options), read_rows(options, options.label or LABEL)
    model.set_params(n_clusters=options.clusters or 1)
    with running(options, rows):
        found = dcq.suspect_labels(rows.frame[TEXT], rows.labels, model, max_rows=options.max_rows)
        if options.output:
            write_table(
                pa.Table.from_pandas(found.reset_index()), location(options.output), options.raw
            )
        elif len(found):
            first = found[:_SUSPECTS_PRINTED].reset_index()
            print(
                printable(
                    first.to_string(index=False, max_colwidth=60, float_format="{:.4f}".format)
                )
            )
        say(
            f"For {len(found):,} rows, a model that was not trained on them preferred another "
            "label."
        )
