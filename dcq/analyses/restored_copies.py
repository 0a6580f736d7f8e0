"""Turning the representative rows of batches back into a random sample of a corpus's rows.

A batch never has a text twice, but a random sample of rows has a much-repeated text many times.
So each labelled text gets back as many duplicates as it would have had on average, which is its
weight by Horvitz and Thompson (1952).
"""

from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.optimize import brentq

from dcq.analyses.grouping import GroupSums, keys_of, stacked_keys
from dcq.analyses.labelled_sample import LabelledSample
from dcq.analyses.suggesting_candidates import unescaped
from dcq.corpus.chunks import TextChunk
from dcq.corpus.verified_groups import load_beside
from dcq.pipeline.types import RowGroups, Texts
from dcq.running.run import Run
from dcq.support.columns import TEXT


def with_copies_restored(
    run: Run,
    sample: LabelledSample,
    texts: Texts,
    by: Mapping[Hashable, RowGroups],
    every: str | None,
) -> LabelledSample:
    """Repeat the sample's much-repeated texts, each time with the keys of one of its duplicates."""
    known = unescaped(sample.rows[TEXT].combine_chunks())
    if len(known.unique()) < len(known):  # These rows were not chosen by `suggest`.
        return sample
    values = {f"by {place}": column for place, column in enumerate(by.values())}
    corpus = load_beside(run, known, texts, values=values)
    count = partial(_count, n_known=len(known), names=list(values), every=every)
    pairs = zip(corpus.chunks, corpus.groups, strict=True)
    parts = [run.task("copies", count, *pair) for pair in pairs]
    (copies,) = run.compute(run.reduce("copies", GroupSums.added, parts))
    if not len(copies.keys):
        return sample
    rows, counts = copies.keys.pop("place").to_numpy(), copies.sums[:, 0]
    sizes = np.bincount(rows, counts)
    missing = _n_missing(sizes, corpus.bounds[-1] - corpus.n_textless)
    # Rounding a running total gives each text, and each of its keys, nearly its exact due.
    order = rows.argsort(kind="stable")
    due = np.cumsum((counts * missing[rows] / sizes[rows])[order])
    added = order.repeat(np.diff(due.round(), prepend=0).astype(int))
    return LabelledSample(
        pa.concat_tables([sample.rows, sample.rows.take(rows[added])]),
        stacked_keys([sample.keys, copies.keys.take(added)]) if len(added) else sample.keys,
    )


def _count(
    chunk: TextChunk, groups: np.ndarray, n_known: int, names: list[str], every: str | None
) -> GroupSums:
    """Count the duplicates of each text of the sample, by their keys."""
    keys = keys_of([chunk.table[name] for name in names], len(groups), every)
    keys = keys.assign(place=groups.astype(int))[groups < n_known]
    return GroupSums.of(keys, np.ones((len(keys), 1)))


def _n_missing(sizes: np.ndarray, n_rows: int) -> np.ndarray:
    """Estimate how often each text was drawn again, given its number of rows in the corpus.

    The fraction of the rows that were drawn is the one at which the texts' weights add up to the
    size of the corpus.
    """
    present = sizes.clip(1)

    def weights(fraction: float) -> np.ndarray:
        return sizes / (1 - (1 - fraction) ** present)

    least = 0.5 / n_rows
    fraction = brentq(lambda fraction: weights(fraction).sum() - n_rows, least, 1)
    return (fraction * weights(fraction) - 1).clip(0)
