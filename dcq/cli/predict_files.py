"""From files of texts to a file of predictions, holding only a few chunks at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from dcq.corpus.frames import to_pandas
from dcq.corpus.predictions import predict_partition
from dcq.files.cells import as_strings
from dcq.files.table import unique_names
from dcq.files.writing import write_tables
from dcq.model.model import Model
from dcq.model.outputs import arrow_types, table_of
from dcq.running.run import Run
from dcq.support.columns import TEXT

_CHUNKS_PER_THREAD = 2


def predict_to_file(
    model: Model,
    rows: dd.DataFrame,
    text: str,
    path: Path,
    raw: bool,
    min_probability: float | None = None,
) -> int:
    """Write every row with its prediction and probability. Return the number of escaped cells.

    A prediction whose probability is under `min_probability` is left empty.
    """
    with Run("predict") as run:
        return write_tables(_predicted(run, model, rows, text, min_probability), path, raw)


def _predicted(
    run: Run, model: Model, rows: dd.DataFrame, text: str, min_probability: float | None
) -> Iterator[pa.Table]:
    shared = run.share(model)
    tasks = [
        run.task("predict", _with_answers, shared, part, text=text, min_probability=min_probability)
        for part in rows.to_delayed()
    ]
    step = _CHUNKS_PER_THREAD * run.n_threads
    for first in range(0, len(tasks), step):
        yield from run.compute(*tasks[first : first + step])


def _with_answers(
    model: Model, rows: pd.DataFrame, text: str, min_probability: float | None
) -> pa.Table:
    table = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
    inputs = {name: table[name] for name in model.columns if name in rows}
    texts = to_pandas(pa.table(inputs | {TEXT: as_strings(table[text])}))
    answers = predict_partition(
        texts, model, partial(table_of, min_probability=min_probability), "prediction"
    )
    types = arrow_types(model)
    columns = table.columns + [pa.array(answers[name], kind) for name, kind in types.items()]
    return pa.table(columns, unique_names([*rows.columns, *types]))
