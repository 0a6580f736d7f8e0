"""`dcq filter`: keep the rows in which a class is likely.

So that it starts quickly, it must not import Dask, pandas or scikit-learn.
"""

from argparse import ArgumentParser, Namespace

import numpy as np
import pyarrow as pa

import dcq
from dcq.cli import option_groups
from dcq.cli.common import say
from dcq.cli.jobs import KeepRows, Needs, Rows, model_inputs
from dcq.cli.row_writer import RowWriter, start_workers
from dcq.files.table import BadLines
from dcq.pipeline.model import Model
from dcq.pipeline.outputs import predict_rows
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
    keep = _KeepLikely(model, model.labels.numbers(options.keep), options.above)
    with start_workers(options) as workers:
        counts = RowWriter(options, keep, workers, BadLines()).write()
        if counts.textless:
            say(f"Rows that have no text, and so were not kept: {counts.textless:,}")
        say(
            f"Read {counts.read:,} rows, kept {counts.kept:,} "
            f"({counts.kept / max(1, counts.read):.1%})"
        )


class _KeepLikely(KeepRows):
    """Keeps the rows in which one of `classes` has a probability over `above`."""

    def __init__(self, model: Model, classes: list[int], above: float) -> None:
        self.needs = Needs.of(model)
        self._model, self._classes, self._above = model, classes, above

    def flags(self, rows: Rows) -> np.ndarray:
        inputs = model_inputs(self._model, rows)
        return predict_rows(self._model, inputs, self._is_likely) & ~rows.textless

    def _is_likely(self, model: Model, table: pa.Table) -> np.ndarray:
        prediction = model.predict_unrouted(table)
        probabilities = [prediction.of_class(number, model.labels) for number in self._classes]
        return np.max(probabilities, 0) > self._above
