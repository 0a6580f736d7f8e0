"""A corpus in which each group of copies is one piece of evidence.

A group is stood for by its shortest text with each label, weighted by that label's share of it.
"""

from copy import replace
from functools import partial

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard, shards_for
from dcq.running.run import FIRST


def without_copies(corpus: Corpus, by_row: list[Delayed]) -> tuple[Corpus, list[Delayed]]:
    """`by_row` is an array for each shard, which loses the same rows."""
    if not corpus.n_copies:
        return corpus, by_row
    n_rows = corpus.n_rows - corpus.n_copies
    n_bytes, n_shards = corpus.n_bytes * n_rows // corpus.n_rows, len(corpus.shards)
    thin = partial(_thinned, in_memory=n_shards <= SHARDS_IN_MEMORY)
    shards = corpus.map("copies", thin, corpus.shards, priority=FIRST + 1)
    by_row = corpus.map("copies", _thinned_array, by_row, shards)
    if shards_for(n_bytes) < 0.9 * n_shards:
        runs = [
            slice(own[0], own[-1] + 1)
            for own in np.array_split(range(n_shards), shards_for(n_bytes))
        ]
        shards = [
            corpus.run.task("copies", Shard.concatenate, shards[own], priority=FIRST)
            for own in runs
        ]
        by_row = [corpus.run.task("copies", np.concatenate, by_row[own]) for own in runs]
    labels = replace(corpus.labels, counts=corpus.labels.counts * n_rows // corpus.n_rows)
    return Corpus(corpus.run, shards, labels, n_rows, n_bytes), by_row


def _representatives(shard: Shard) -> tuple[np.ndarray, ...]:
    """Their rows, their weights, and the sizes of their groups."""
    weights = shard.targets.weights.copy()
    copied = np.flatnonzero(pd.Series(shard.groups, copy=False).duplicated(keep=False))
    copied = copied[shard.batch.tokens.ids.lengths[copied].argsort(kind="stable")]
    classes, groups = shard.targets.classes.take(copied), shard.groups[copied]
    label_sets = groups + classes.sum_of_hashes()
    _, firsts, label_set = np.unique(label_sets, return_index=True, return_inverse=True)
    repeats = np.ones_like(weights)
    repeats[copied] = 1 / shares_of_groups(groups)
    totals = np.bincount(label_set, weights[copied] / repeats[copied])
    weights[copied], weights[copied[firsts]] = 0, totals
    rows = np.flatnonzero(weights)
    return rows, weights[rows], repeats[rows]


def shares_of_groups(groups: np.ndarray) -> np.ndarray:
    """One over the size of each row's group."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 1 / sizes[group]


def _thinned(shard: Shard, in_memory: bool) -> Shard:
    rows, weights, repeats = _representatives(shard)
    kept = shard.take(rows)
    kept = (
        kept.compacted()
        if 2 * len(rows) < shard.batch.n_rows
        else replace(kept, borrows_types=in_memory)
    )
    return replace(
        kept, targets=kept.targets._replace(weights=weights), repeats=repeats, origins=rows
    )


def _thinned_array(values: np.ndarray, thinned: Shard) -> np.ndarray:
    return values[thinned.origins]
