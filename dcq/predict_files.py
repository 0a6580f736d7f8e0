"""From files of texts to a file of predictions, holding only a few chunks at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from dcq.corpus.cells import as_strings
from dcq.corpus.table import to_pandas, unique_names
from dcq.corpus.writing import write_tables
from dcq.inputs import TEXT
from dcq.model import Model
from dcq.predicting import answer_partition, arrow_types, table_of
from dcq.running.run import Run

_CHUNKS_PER_THREAD = 2


def predict_to_file(
    model: Model, rows: dd.DataFrame, text: str, path: Path, raw: bool, least: float | None = None
) -> int:
    """Write every row with its prediction and probability. Return the number of escaped cells.

    A prediction whose probability is under `least` is left empty.
    """
    with Run("predict") as run:
        return write_tables(_predicted(run, model, rows, text, least), path, raw)


def _predicted(
    run: Run, model: Model, rows: dd.DataFrame, text: str, least: float | None
) -> Iterator[pa.Table]:
    shared = run.share(model)
    tasks = [
        run.task("predict", _with_answers, shared, part, text=text, least=least)
        for part in rows.to_delayed()
    ]
    step = _CHUNKS_PER_THREAD * run.n_threads
    for first in range(0, len(tasks), step):
        yield from run.compute(*tasks[first : first + step])


def _with_answers(model: Model, rows: pd.DataFrame, text: str, least: float | None) -> pa.Table:
    table = pa.Table.from_pandas(rows, preserve_index=False, nthreads=1)
    inputs = {name: table[name] for name in model.columns if name in rows}
    texts = to_pandas(pa.table(inputs | {TEXT: as_strings(table[text])}))
    answers = answer_partition(texts, model, partial(table_of, least=least), "prediction")
    types = arrow_types(model)
    columns = table.columns + [pa.array(answers[name], kind) for name, kind in types.items()]
    return pa.table(columns, unique_names([*rows.columns, *types]))
