"""The shares of the classes in unlabelled texts, out of core."""

from typing import Any

import numpy as np
import pandas as pd

from dcq.conquer.shares import probability_sums
from dcq.corpus.chunks import chunked
from dcq.corpus.pairing import check_length, paired_chunks
from dcq.model.model import Model
from dcq.running.events import log_metrics
from dcq.running.run import Run
from dcq.support.errors import DCQError
from dcq.text.inputs import as_arrow, is_frame, text_table

_MAX_ESTIMATES = 10_000_000
_COLUMNS = ["label", "share", "low", "high"]


def estimate_shares(run: Run, model: Model, texts: Any, by: Any) -> pd.DataFrame:
    correction, classes = model.share_correction, model.labels.classes
    name = by if isinstance(by, str) else getattr(by, "name", None)
    if isinstance(by, str):
        if not is_frame(texts) or by not in getattr(texts, "column_names", texts.columns):
            raise DCQError(f"by={by!r} names a column, so the texts must be a frame that has it")
        by = texts[by]
    shared = run.share(model.undivided())
    pairs = paired_chunks(run, chunked(texts, model.columns, model.max_chunk_rows), by)
    (sums,) = run.compute(
        run.reduce("predict", _added, [run.task("predict", _sums, shared, pair) for pair in pairs])
    )
    if not len(sums):
        raise DCQError("there are no texts to estimate shares from")
    totals, n_rows = sums.to_numpy()[:, :-1], sums.to_numpy()[:, -1]
    figures = correction.estimate(totals / n_rows[:, None], n_rows, not model.labels.multilabel)
    table = pd.DataFrame(
        dict(zip(_COLUMNS, [np.tile(classes, len(sums)), *figures.reshape(3, -1)], strict=True))
    )
    if by is not None:
        table.insert(
            0,
            name if isinstance(name, str) and name not in _COLUMNS else "by",
            sums.index.repeat(len(classes)),
        )
    return table


def _sums(model: Model, pair: Any) -> pd.DataFrame:
    """For each group, its probabilities' sums and then its number of texts."""
    (texts, by), n_classes = pair, len(model.labels.classes)
    table = text_table(texts, model.columns)
    keys = np.zeros(len(table), int) if by is None else as_arrow(by, "groups").to_pandas()
    check_length(len(keys), len(table))
    groups, distinct = pd.factorize(keys, use_na_sentinel=False)
    _check_size(len(distinct), n_classes)
    sums, first = np.zeros((len(distinct), n_classes)), 0
    for batch in model.batches(table):
        present, own = np.unique(groups[first : (first := first + len(batch))], return_inverse=True)
        sums[present] += probability_sums(
            model.predict_unrouted(batch), own, len(present), n_classes
        )
    log_metrics(rows=len(table))
    return _added([pd.DataFrame(np.column_stack([sums, np.bincount(groups)]), distinct)])


def _added(parts: list[pd.DataFrame]) -> pd.DataFrame:
    sums = (
        pd.concat([part for part in parts if len(part)] or parts[:1])
        .groupby(level=0, dropna=False)
        .sum()
    )
    _check_size(len(sums), sums.shape[1] - 1)
    return sums


def _check_size(n_groups: int, n_classes: int) -> None:
    if n_groups * n_classes > _MAX_ESTIMATES:
        raise DCQError(
            f"groups times classes pass the limit of {_MAX_ESTIMATES:,}; use wider groups"
        )
