"""Pairing texts with their labels and weights, chunk by chunk, wherever each of them lives."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcq.errors import DCQError
from dcq.inputs import LABEL, TEXT, WEIGHT, as_arrow, in_chunks, is_dask, is_dask_frame, text_table
from dcq.labels import SINGLE, Survey, label_array
from dcq.running.run import Run


def paired_chunks(run: Run, texts: Any, *others: Any) -> list[Any]:
    """A lazy tuple `(texts, *others)` for each chunk of rows. Rows pair up by position."""
    given = [other for other in others if other is not None]
    if is_dask_frame(texts) and all(
        is_dask_frame(other) and other.npartitions == texts.npartitions for other in given
    ):
        import dask.dataframe as dd

        # As one expression, so that columns of one file are read together and no others are.
        boxes = dd.map_partitions(
            _box, texts, *others, meta=(None, object), align_dataframes=False, token="read",
            enforce_metadata=False, transform_divisions=False,
        )  # fmt: skip
        return list(boxes.to_delayed())
    others = tuple(other.compute() if is_dask(other) else other for other in others)
    others = tuple(o if o is None or hasattr(o, "shape") else _listed(o) for o in others)
    if is_dask(texts):
        parts = run.persist(list(np.ravel(texts.to_delayed())))
        lengths = run.compute(*(run.task("read", len, part) for part in parts))
    else:
        lengths = tuple(len(part) for part in texts)
        parts = [run.share(part) for part in texts]
    for other in others:
        _check_length(other, sum(lengths))
    bounds = pairwise(np.cumsum([0, *lengths]).tolist())
    return [
        [part, *(None if o is None else run.share(_rows(o, start, stop)) for o in others)]
        for part, (start, stop) in zip(parts, bounds, strict=True)
    ]


def chunked(texts: Any, columns: Sequence[str]) -> Any:
    """Dask collections as they are; anything else as a list of Arrow tables."""
    return texts if is_dask(texts) else in_chunks(text_table(texts, columns))


def _box(*parts: Any) -> pd.Series:
    """Dask wants a partition to be a Series; this one iterates as the tuple does."""
    return pd.Series(np.fromiter(parts, object, len(parts)), dtype=object)


def _listed(values: Any) -> pa.Array:
    return as_arrow(values, "labels or weights")


def _rows(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]


def _check_length(values: Any, n_texts: int) -> None:
    n_values = n_texts if values is None else getattr(values, "shape", None) or len(values)
    n_values = n_values[0] if isinstance(n_values, tuple) else n_values
    if n_values != n_texts:
        raise DCQError(f"there are {n_texts:,} texts but {n_values:,} labels or weights")


@dataclass(frozen=True)
class Chunk:
    """The labelled rows of a chunk."""

    table: pa.Table
    survey: Survey
    n_unlabelled: int

    def __sizeof__(self) -> int:
        return self.table.nbytes


def labelled_chunk(parts: Any, columns: Sequence[str], separator: str | None) -> Chunk:
    texts, labels, weights = parts
    table = text_table(texts, columns)
    _check_length(labels, len(table))
    array, survey = label_array(labels, separator)
    if survey.form == SINGLE:
        textless = array.filter(pc.equal(table[TEXT], "").combine_chunks()).drop_null()
        survey = survey._replace(textless=tuple(textless[:100].to_pylist()))
    table = table.append_column(LABEL, array)
    if weights is not None:
        _check_length(weights, len(table))
        numbers = as_arrow(weights, "weights").cast(pa.float32(), safe=False)
        if not (np.isfinite(numbers) & (np.asarray(numbers) >= 0)).all():
            raise DCQError("sample weights must be finite and not negative")
        table = table.append_column(WEIGHT, numbers)
    return Chunk(
        table.filter(array.is_valid()) if array.null_count else table, survey, array.null_count
    )
