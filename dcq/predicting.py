"""Applying a model chunk by chunk: lazily to Dask collections, and at once to all else."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from dcq.conquer.stacked import Verdict
from dcq.inputs import TEXT, in_chunks, is_dask, is_dask_frame, text_table
from dcq.model import Model
from dcq.running import events
from dcq.running.broadcast import broadcast
from dcq.running.run import Run, current_client

# Turns the clusters and the verdict of a chunk into an array or a frame with as many rows.
Answer = Callable[[Model, np.ndarray, Verdict], Any]


def apply_model(model: Model, texts: Any, answer: Answer, name: str) -> Any:
    if is_dask(texts):
        return _lazily(model, texts, answer, name)
    chunks = in_chunks(text_table(texts, model.columns))
    if len(chunks) == 1:
        return _answer(model, chunks[0], answer)
    with Run("predict") as run:
        shared = run.share(model)
        tasks = [
            run.task("predict", _answer, shared, run.share(c), rows=len(c), answer=answer)
            for c in chunks
        ]
        return _concatenate(run.compute(*tasks))


def _answer(model: Model, table: pa.Table, answer: Answer) -> Any:
    return _concatenate([answer(model, *model.judge(batch)) for batch in model.batches(table)])


def _concatenate(parts: Any) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)


def _lazily(model: Model, texts: Any, answer: Answer, name: str) -> Any:
    import dask.dataframe as dd

    from dcq.lazy_outputs import writable

    if not is_dask_frame(texts):
        is_bag = hasattr(texts, "to_dataframe")
        texts = texts.to_dataframe({TEXT: object}) if is_bag else dd.from_dask_array(texts)
    predict = partial(answer_partition, answer=answer, name=name)
    meta = predict(texts._meta, model)
    # Nobody knows when this will be computed, so its tasks carry what a run would announce.
    details = {"run": uuid.uuid4().hex, "title": "predict", "stage": "predict", "rows": 0}
    timed = events.Timed(predict, details | {"n_tasks": texts.npartitions}, on_cluster=True)
    lazy = texts.map_partitions(
        timed,
        broadcast(current_client(), model),
        meta=meta,
        token="predict",
        enforce_metadata=False,
    )
    return writable(lazy, arrow_types(model))


def arrow_types(model: Model) -> dict[str, pa.DataType]:
    label, labels = pa.array(model.labels.classes).type, model.labels
    if not labels.multilabel:
        return {"prediction": label, "probability": pa.float64()}
    prediction = pa.string() if labels.gives_strings else pa.list_(label)
    return {"prediction": prediction, "probability": pa.list_(pa.float64())}


def answer_partition(texts: Any, model: Model, answer: Answer, name: str) -> Any:
    """The answers as pandas, under the index of the texts."""
    events.mention(rows=len(texts))
    result = _answer(model, text_table(texts, model.columns), answer)
    if isinstance(result, pd.DataFrame):
        return result.set_axis(texts.index)
    if result.ndim == 1:
        return _series(result, model).set_axis(texts.index).rename(name)
    dense = result.toarray() if sparse.issparse(result) else result
    return pd.DataFrame(dense, texts.index, model.labels.classes)


def labels_of(
    model: Model, clusters: np.ndarray, verdict: Verdict, least: float | None = None
) -> Any:
    if least is None or model.labels.multilabel:
        return model.labels.decode(_at_least(verdict, least))
    return np.where(verdict.confidence() >= least, model.labels.decode(verdict.chosen), None)


def _at_least(verdict: Verdict, least: float | None) -> np.ndarray:
    return verdict.chosen if least is None else verdict.chosen & (verdict.probabilities >= least)


def probabilities_of(model: Model, clusters: np.ndarray, verdict: Verdict) -> np.ndarray:
    return verdict.probabilities


def clusters_of(model: Model, clusters: np.ndarray, verdict: Verdict) -> np.ndarray:
    return clusters


def table_of(
    model: Model, clusters: np.ndarray, verdict: Verdict, least: float | None = None
) -> pd.DataFrame:
    labels = model.labels
    if labels.multilabel:
        chosen = _at_least(verdict, least)
        predicted = (
            labels.decode(chosen) if labels.gives_strings else labels.lists(chosen, labels.classes)
        )
        chances = labels.lists(chosen, verdict.probabilities)
    else:
        predicted, chances = labels_of(model, clusters, verdict, least), verdict.confidence()
    return pd.DataFrame(
        {"prediction": _series(predicted, model), "probability": chances, "cluster": clusters}
    )


def top_of(model: Model, clusters: np.ndarray, verdict: Verdict, k: int) -> pd.DataFrame:
    columns = {}
    for rank, best in enumerate(np.argsort(-verdict.probabilities, kind="stable").T[:k], 1):
        columns[f"label_{rank}"] = _series(model.labels.classes[best], model, one_each=True)
        columns[f"probability_{rank}"] = verdict.probabilities[np.arange(len(best)), best]
    return pd.DataFrame(columns)


def _series(values: np.ndarray, model: Model, one_each: bool = False) -> pd.Series:
    """With a type that does not depend on the values, so that all partitions agree."""
    strings = values.dtype == object and (one_each or model.labels.gives_strings)
    return pd.Series(values, dtype=pd.StringDtype(na_value=np.nan) if strings else values.dtype)
