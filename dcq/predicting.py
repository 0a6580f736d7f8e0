"""Applying a model chunk by chunk: lazily to Dask collections, and at once to all else."""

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
from dcq.running.run import Run, share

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
    return answer(model, *model.judge(table))


def _concatenate(parts: Any) -> Any:
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)


def _lazily(model: Model, texts: Any, answer: Answer, name: str) -> Any:
    import dask.dataframe as dd

    if not is_dask_frame(texts):
        is_bag = hasattr(texts, "to_dataframe")
        texts = texts.to_dataframe({TEXT: object}) if is_bag else dd.from_dask_array(texts)
    predict = partial(answer_partition, answer=answer, name=name)
    meta = predict(texts._meta, model)
    return texts.map_partitions(
        predict, share(model), meta=meta, token="predict", enforce_metadata=False
    )


def answer_partition(texts: Any, model: Model, answer: Answer, name: str) -> Any:
    """The answers as pandas, under the index of the texts."""
    chunks = in_chunks(text_table(texts, model.columns), least=1)
    result = _concatenate([_answer(model, chunk, answer) for chunk in chunks])
    if isinstance(result, pd.DataFrame):
        return result.set_axis(texts.index)
    if result.ndim == 1:
        strings = model.labels.gives_strings and result.dtype == object
        return pd.Series(result, texts.index, "str" if strings else result.dtype, name)
    dense = result.toarray() if sparse.issparse(result) else result
    return pd.DataFrame(dense, texts.index, model.labels.classes)


def labels_of(model: Model, clusters: np.ndarray, verdict: Verdict) -> Any:
    return model.labels.decode(verdict.chosen)


def probabilities_of(model: Model, clusters: np.ndarray, verdict: Verdict) -> np.ndarray:
    return verdict.probabilities


def clusters_of(model: Model, clusters: np.ndarray, verdict: Verdict) -> np.ndarray:
    return clusters


def table_of(model: Model, clusters: np.ndarray, verdict: Verdict) -> pd.DataFrame:
    labels, (chances, chosen, _) = model.labels, verdict
    if labels.multilabel:
        joined = labels.gives_strings
        predicted = labels.decode(chosen) if joined else labels.lists(chosen, labels.classes)
        chances = labels.lists(chosen, chances)
    else:
        predicted, chances = labels.decode(chosen), chances[np.arange(len(chosen)), chosen]
    predicted = pd.Series(predicted, dtype="str" if labels.gives_strings else predicted.dtype)
    return pd.DataFrame({"prediction": predicted, "probability": chances, "cluster": clusters})
