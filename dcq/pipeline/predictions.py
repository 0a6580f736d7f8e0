"""Applying a model chunk by chunk: lazily to Dask collections, and at once to all else."""

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
from scipy import sparse

from dcq.pipeline.model import Model
from dcq.pipeline.outputs import (
    Output,
    arrow_types,
    as_series,
    predict_in_chunks,
    predict_rows,
)
from dcq.pipeline.types import Texts
from dcq.running import events
from dcq.running.broadcast import broadcast
from dcq.running.run import Run, current_client
from dcq.support.columns import TEXT
from dcq.text.inputs import is_dask, is_dask_frame, text_table

if TYPE_CHECKING:
    from dcq.pipeline.lazy_outputs import LazyFrame, LazySeries


def apply_model(model: Model, texts: Texts, output: Output, name: str, identity: str) -> Any:
    if is_dask(texts):
        return _lazily(model, texts, output, name, identity)
    return predict_in_chunks(model, texts, output, partial(_predict_all, model, output, identity))


def _predict_all(model: Model, output: Output, identity: str, chunks: list[pa.Table]) -> tuple:
    with Run("predict", identity) as run:
        task = partial(run.task, "predict", predict_rows, run.broadcast(model), output=output)
        return run.compute(*(task(run.broadcast(chunk), rows=len(chunk)) for chunk in chunks))


def _lazily(
    model: Model, texts: Any, output: Output, name: str, identity: str
) -> LazyFrame | LazySeries:
    import dask.dataframe as dd

    from dcq.pipeline.lazy_outputs import writable

    if not is_dask_frame(texts):
        is_bag = hasattr(texts, "to_dataframe")
        texts = texts.to_dataframe({TEXT: object}) if is_bag else dd.from_dask_array(texts)
    predict = partial(predict_partition, output=output, name=name)
    meta = predict(texts._meta, model)
    run = Run("predict", identity)  # It starts with its first task, which may never come.
    run.announce(
        "begun",
        title=run.title,
        subject=run.subject,
        model=identity,
        n_tasks=texts.npartitions,
        may_quote=run.may_quote_texts,
    )
    timed = events.Timed(predict, {"run": run.id, "stage": "predict", "rows": 0}, on_cluster=True)
    lazy = texts.map_partitions(
        timed,
        broadcast(current_client(), model, events.LAZY_MODEL_PREFIX + run.id),
        meta=meta,
        token="predict",
        enforce_metadata=False,
    )
    return writable(lazy, arrow_types(model))


def predict_partition(
    texts: pd.Series | pd.DataFrame, model: Model, output: Output, name: str
) -> pd.Series | pd.DataFrame:
    """Predict for one partition, and give the result under the index of its texts."""
    events.log_metrics(rows=len(texts))
    result = predict_rows(model, text_table(texts, model.columns), output)
    if isinstance(result, pd.DataFrame):
        return result.set_axis(texts.index)
    if result.ndim == 1:
        return as_series(result, model).set_axis(texts.index).rename(name)
    dense = result.toarray() if sparse.issparse(result) else result
    return pd.DataFrame(dense, texts.index, model.labels.classes)
