"""Pairing texts with their labels and weights, chunk by chunk, wherever each of them lives."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy import sparse

from dcq.corpus import row_order
from dcq.corpus.row_order import RowPlan
from dcq.running.run import Run
from dcq.support.errors import DCQError
from dcq.text.inputs import as_arrow, collected, is_dask, is_dask_frame


def paired_chunks(run: Run, texts: Any, *others: Any) -> list[Any]:
    """Return a lazy `(texts, *others)` for each chunk of the texts. Rows pair up by position.

    `texts` is a Dask collection or a list of chunks. Any of the `others` may be None.
    """
    others = tuple(map(collected, others))
    inputs = [texts, *others]
    given = [values for values in inputs if values is not None]
    if all(map(is_dask_frame, given)) and row_order.are_cut_alike(given):
        return _boxed(run, inputs)
    lazy = {at: values for at, values in enumerate(inputs) if is_dask(values)}
    plans = [_runnable(run, plan) for plan in _plans(run, list(lazy.values()))]
    in_order = _partitions(plans, any_in_memory=len(lazy) < len(given))
    # The partitions are persisted, so that those that are measured are the ones that are paired.
    kept = run.persist([part for partitions in in_order for part in partitions]) if lazy else []
    sizes = run.compute(*(run.task("read", n_rows, part) for part in kept)) if lazy else ()
    spans = dict(
        zip(lazy, pairwise(_bounds([len(partitions) for partitions in in_order])), strict=True)
    )
    parts = {at: kept[start:stop] for at, (start, stop) in spans.items()}
    bounds = {at: _bounds(sizes[start:stop]) for at, (start, stop) in spans.items()}
    if not is_dask(texts):
        parts[0], bounds[0] = (
            [run.broadcast(part) for part in texts],
            _bounds(list(map(len, texts))),
        )

    columns: list[Sequence[Any]] = [parts[0]]
    for at, other in enumerate(others, 1):
        if other is None:
            columns.append([None] * len(parts[0]))
        elif at in lazy:
            check_length(bounds[at][-1], bounds[0][-1])
            columns.append(_recut(run, parts[at], bounds[at], bounds[0]))
        else:
            values = (
                other if hasattr(other, "shape") else as_arrow(other, "labels, weights or groups")
            )
            check_length(n_rows(values), bounds[0][-1])
            columns.append([run.broadcast(_rows(values, *span)) for span in pairwise(bounds[0])])
    return [list(pair) for pair in zip(*columns, strict=True)]


def n_rows(values: Any) -> int:
    shape = getattr(values, "shape", None)
    if shape == ():
        raise DCQError("expected a sequence of labels or weights, not one value")
    return shape[0] if shape else len(values)


def check_length(n_values: int, n_texts: int) -> None:
    if n_values != n_texts:
        raise DCQError(
            f"there are {n_texts:,} texts but {n_values:,} labels, weights or groups; give one for "
            "each text"
        )


def _boxed(run: Run, frames: list[Any]) -> list[Delayed]:
    """Pair frames in one Dask expression, so that a file's needed columns are read together.

    Its other columns are then not read at all.
    """
    import dask.dataframe as dd

    boxes = dd.map_partitions(
        _box,
        *frames,
        meta=(None, object),
        align_dataframes=False,
        token="read",
        enforce_metadata=False,
        transform_divisions=False,
    )
    return _runnable(run, row_order.plan_of(boxes, row_order.UNTUNED)).partitions()


def _box(*parts: object) -> pd.Series:
    """Wrap the parts in a Series, as Dask wants of a partition. It iterates as a tuple would."""
    return pd.Series(np.fromiter(parts, object, len(parts)), dtype=object)


def _partitions(plans: list[RowPlan], any_in_memory: bool) -> list[list[Delayed]]:
    """Return each collection's partitions, with the rows of all in one order, or raise an error."""
    pending = [plan for plan in plans if not plan.is_computed]
    # Rows that were computed earlier are in whatever order Dask gave them then.
    any_computed = any_in_memory or len(pending) < len(plans)
    if len({plan.reorderings for plan in pending}) > 1:
        raise DCQError(
            "cannot pair the texts with their labels or weights, as Dask shuffles, merges or "
            f"samples them differently; {row_order.ADVICE}"
        )
    if any_computed and not all(plan.is_repeatable for plan in pending):
        raise DCQError(
            "cannot pair rows that are already computed with rows that Dask has yet to shuffle, "
            f"as its order differs each time; {row_order.ADVICE}"
        )
    ties = not any_computed and all(plan.sorts and not plan.sorts_its_own_way for plan in plans)
    return [plan.partitions(ties) for plan in plans]


def _plans(run: Run, collections: list[Any]) -> list[RowPlan]:
    if collections and all(map(is_dask_frame, collections)):
        return row_order.joint_plans(collections)
    fixed = {
        at: _runnable(run, row_order.plan_of(_in_whole_rows(collection)))
        for at, collection in enumerate(collections)
        if not is_dask_frame(collection)
    }
    target = next((plan for plan in fixed.values() if not plan.is_computed), None)
    plan: Callable[..., RowPlan]
    plan = row_order.plan_of if target is None else partial(row_order.plan_like, target=target)
    return [fixed.get(at) or plan(collection) for at, collection in enumerate(collections)]


def _in_whole_rows(collection: Any) -> Any:
    """Return a collection whose partitions each hold whole rows, and can be measured."""
    if isinstance(collection, Delayed):
        return collection
    blocks = getattr(collection, "numblocks", ())
    if any(n > 1 for n in blocks[1:]):
        return collection.rechunk(dict.fromkeys(range(1, len(blocks)), -1))
    if hasattr(collection, "to_textfiles"):  # A bag's partitions may be iterators.
        return collection.map_partitions(list)
    return collection


def _runnable(run: Run, plan: RowPlan) -> RowPlan:
    if plan.needs_cluster and run.client is None:
        raise DCQError(
            "this input holds a shuffle that needs a Dask client, and there is none; open one with "
            "dcq.local_cluster(), or build the input again while no client is open"
        )
    return plan


def _bounds(lengths: Sequence[int]) -> list[int]:
    return np.cumsum([0, *lengths]).tolist()


def _recut(
    run: Run, parts: list[Delayed], bounds: list[int], new_bounds: list[int]
) -> list[Delayed]:
    """Repartition the rows of `parts`, which are cut at `bounds`, at `new_bounds` instead."""
    if bounds == new_bounds:
        return parts
    chunks = []
    for start, stop in pairwise(new_bounds):
        first = min(int(np.searchsorted(bounds, start, "right")), len(parts)) - 1
        last = max(int(np.searchsorted(bounds, stop)), first + 1)
        spans = tuple((max(start - at, 0), stop - at) for at in bounds[first:last])
        chunks.append(run.task("read", _joined, parts[first:last], spans=spans))
    return chunks


def _joined(parts: list[Any], spans: Sequence[tuple[int, int]]) -> Any:
    """Take a span of rows from each part, and concatenate them."""
    slices = [_rows(part, *span) for part, span in zip(parts, spans, strict=True)]
    first, *rest = slices = [rows for rows in slices if n_rows(rows)] or slices[:1]
    if not rest:
        return first
    if isinstance(first, pd.Series | pd.DataFrame):
        return pd.concat(slices)
    if sparse.issparse(first):
        return sparse.vstack(slices, "csr")
    if isinstance(first, np.ndarray):
        return (np.ma if np.ma.isMaskedArray(first) else np).concatenate(slices)
    return [value for rows in slices for value in rows]


def _rows(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]
