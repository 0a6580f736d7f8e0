"""`dcq predict`: add a model's predictions to each row.

So that it starts quickly, it must not import Dask, pandas or scikit-learn.
"""

from argparse import ArgumentParser, Namespace

import dcq
from dcq.cli import option_groups
from dcq.cli.common import say
from dcq.cli.jobs import AddAnswers, Needs
from dcq.cli.row_writer import RowWriter, start_workers
from dcq.files.table import BadLines
from dcq.pipeline.answers import Answers
from dcq.pipeline.outputs import threshold
from dcq.support.errors import check_count, check_fraction
from dcq.support.locations import without_secrets


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_model_and_data(parser)
    option_groups.add_reading(parser)
    option_groups.add_output(parser)
    parser.add_argument(
        "--min-probability",
        type=float,
        metavar="P",
        help="give no label where the probability is below this; by default every text gets one, "
        "unless the model was trained with --min-precision",
    )
    parser.add_argument(
        "--score",
        action="append",
        default=[],
        metavar="CLASS",
        help="add a column with the probability of this class; repeat it for several",
    )
    parser.add_argument(
        "--top", type=int, metavar="K", help="add the K likeliest labels to each row"
    )


def run(options: Namespace) -> None:
    check_fraction("--min-probability", options.min_probability or 0)
    check_count("--top", 1 if options.top is None else options.top)
    model = dcq.load_predictor(options.model, options.trust).model_
    answers = Answers.of(
        model.labels, threshold(model, options.min_probability), options.score, options.top or 0
    )
    with start_workers(options) as workers:
        job = AddAnswers(Needs.of(model), model, answers)
        counts = RowWriter(options, job, workers, BadLines()).write()
        if counts.textless:
            say(f"Rows that have no text, and so got no label: {counts.textless:,}")
        if options.output != "-":
            say(f"Wrote {without_secrets(options.output)}")
