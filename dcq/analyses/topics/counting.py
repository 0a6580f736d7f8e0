"""Counting the texts of each topic, within groups such as days, out of core."""

from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from dcq.analyses.grouping import GroupSums, check_group_count, keys_of, number_groups
from dcq.corpus.chunks import TextChunk
from dcq.corpus.unlabelled import TextCorpus
from dcq.pipeline.model import Model
from dcq.pipeline.outputs import labels_of, predict_rows
from dcq.running.events import log_metrics
from dcq.running.run import Run
from dcq.support.columns import TEXT
from dcq.text.inputs import is_blank

TOPIC = "topic"
COLUMNS = [TOPIC, "size", "share"]


def named_by_place[Values](by: Mapping[Hashable, Values]) -> dict[str, Values]:
    """Name the columns to group by so that none can be taken for the texts."""
    return {f"by {place}": values for place, values in enumerate(by.values())}


def check_groups(corpus: TextCorpus, every: str | None) -> None:
    """Refuse dates that cannot be read before the work, and not after it."""
    if every is not None:
        run = corpus.run
        run.compute(
            *(run.task("read", _check_dates, chunk, every=every) for chunk in corpus.chunks)
        )


def _check_dates(chunk: TextChunk, every: str) -> None:
    _keys(chunk.table, every)


def _keys(table: pa.Table, every: str | None) -> pd.DataFrame:
    return keys_of(table.drop_columns(TEXT).columns, len(table), every)


def topics_of(model: Model, table: pa.Table) -> np.ndarray:
    return predict_rows(model, table, labels_of)


def count_tasks(
    run: Run, model: Delayed, chunks: list[Delayed], every: str | None, n_topics: int
) -> Delayed:
    """Make the task that counts the texts. Its keys are the groups' columns and then `TOPIC`."""
    parts = [run.task("predict", _counts, model, chunk, every=every) for chunk in chunks]
    return run.reduce("describe", partial(_added, n_topics=n_topics), parts)


def _counts(model: Model, chunk: TextChunk, every: str | None) -> GroupSums:
    log_metrics(rows=len(table := chunk.table))
    keys = _keys(table, every).assign(**{TOPIC: topics_of(model, table.select([TEXT]))})
    keys = keys[~is_blank(table)]
    return GroupSums.of(keys, np.ones((len(keys), 1)))


def _added(parts: list[GroupSums], n_topics: int) -> GroupSums:
    total = GroupSums.added(parts)
    check_group_count(len(total.keys.drop(columns=TOPIC).drop_duplicates()), n_topics)
    return total


def sizes_of(sums: GroupSums, n_topics: int) -> np.ndarray:
    return np.bincount(sums.keys[TOPIC].astype(int), sums.sums[:, 0], n_topics).astype(np.int64)


def as_frame(sums: GroupSums, names: list[Hashable], n_topics: int) -> pd.DataFrame:
    """Tabulate the counts with a row for every group and topic, even if its size is 0."""
    groups, numbers = number_groups(sums.keys.drop(columns=TOPIC))
    check_group_count(len(groups), n_topics)
    sizes = np.zeros((len(groups), n_topics), np.int64)
    sizes[numbers, sums.keys[TOPIC].astype(int)] = sums.sums[:, 0]
    shares = sizes / sizes.sum(axis=1, keepdims=True)
    columns = np.tile(np.arange(n_topics), len(groups)), sizes.ravel(), shares.ravel()
    frame = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
    for place, name in enumerate(names):
        name = f"by {name}" if name in COLUMNS else name
        frame.insert(place, name, groups[place].repeat(n_topics).array)
    return frame
