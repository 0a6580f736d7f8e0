"""`dcq filter`: keep the rows in which a class is likely.

So that it starts quickly, it must not import Dask, pandas or scikit-learn.
"""

from argparse import ArgumentParser, Namespace

import dcq
from dcq.cli import option_groups
from dcq.cli.common import say
from dcq.cli.row_writer import RowWriter, start_workers
from dcq.cli.streaming import Keep
from dcq.files.table import BadLines
from dcq.support.errors import check_fraction


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_model_and_data(parser)
    option_groups.add_reading(parser)
    option_groups.add_output(parser)
    parser.add_argument(
        "--keep",
        action="append",
        required=True,
        metavar="CLASS",
        help="keep the rows that are likely to be of this class; repeat it for several",
    )
    parser.add_argument(
        "--above",
        type=float,
        default=0.5,
        metavar="P",
        help="keep a row if the class's probability is above this; by default 0.5",
    )
    parser.add_argument(
        "--rejected",
        metavar="OUT",
        help="write the rows that are not kept to this file or folder; by default they are dropped",
    )


def run(options: Namespace) -> None:
    check_fraction("--above", options.above)
    model = dcq.load_predictor(options.model, options.trust).model_
    keep = Keep(model.labels.numbers(options.keep), options.above, options.rejected is not None)
    with start_workers(options) as workers:
        counts = RowWriter(options, model, keep, workers, BadLines()).write()
        say(
            f"Read {counts.read:,} rows, kept {counts.kept:,} "
            f"({counts.kept / max(1, counts.read):.1%})"
        )
