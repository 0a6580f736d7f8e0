"""The corpus as the default classifier learns from it, with each group of duplicates thinned.

For each of its labels, a group is represented by its shortest whole text, weighted by the fraction
of the group that has that label. A large group keeps a few more texts, which show what part of a
template varies. Soft labels become weighted rows here, and representative rows come first in each
shard.
"""

from copy import replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from dcq.compiled.ragged import Ragged
from dcq.corpus.labels import Targets
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Repeats, Shard, shards_for
from dcq.running.run import FIRST
from dcq.text.tokens import Tokens

# The phrases that a model names have the same limit: a rarer text could be given away.
MIN_REPEATS = 5
# These are normalised words, in which a run of one character is cut to two.
_ELLIPSES = ["…", ".."]


class Outcomes(NamedTuple):
    """A shard with a row for each outcome of a soft label."""

    shard: Shard
    origins: np.ndarray  # Each row's position in the original shard.
    chances: np.ndarray
    counts: np.ndarray  # Flags for the outcome that is a representative row's plain label.


class Selection(NamedTuple):
    """Which outcomes of a shard are kept, in their new order, and what they stand for."""

    rows: np.ndarray
    origins: np.ndarray
    weights: np.ndarray
    repeats: Repeats
    representative: np.ndarray | None
    much_repeated: np.ndarray  # The outcomes in large groups, kept or not.


class Thinned(NamedTuple):
    corpus: Corpus
    by_row: list[Delayed]
    # There is one per shard of the whole corpus, or none if it was left as it is.
    selections: list[Delayed]


def without_duplicates(corpus: Corpus, by_row: list[Delayed]) -> Thinned:
    """Thin each group of duplicates to a few weighted rows.

    `by_row` has an array for each shard, which loses the same rows as the shard.
    """
    if not (corpus.n_copies or corpus.has_soft_labels or corpus.n_representative is not None):
        return Thinned(corpus, by_row, [])
    per_shard = partial(
        corpus.map, "copies", priority=FIRST + 1, multilabel=corpus.labels.multilabel
    )
    n_rows, n_shards = corpus.n_rows - corpus.n_copies, len(corpus.shards)
    if corpus.n_groups is None:
        selections = per_shard(_select_within, corpus.shards)
    else:  # With the user's groups, the duplicates of a text may be in any shard.
        together = corpus.run.task("copies", _weigh, per_shard(_summarise_all, corpus.shards))
        parts = [corpus.run.task("copies", itemgetter(n), together) for n in range(n_shards)]
        selections = per_shard(_select_of_all, corpus.shards, parts)
    n_bytes = corpus.n_bytes * n_rows // corpus.n_rows
    shards = per_shard(_thinned, corpus.shards, selections, in_memory=n_shards <= SHARDS_IN_MEMORY)
    by_row = corpus.map("copies", _thinned_array, by_row, selections)
    if shards_for(n_bytes) < 0.9 * n_shards and corpus.n_representative is None:
        to_merge = [
            slice(numbers[0], numbers[-1] + 1)
            for numbers in np.array_split(range(n_shards), shards_for(n_bytes))
        ]
        shards = [
            corpus.run.task("copies", Shard.concatenate, shards[merged], priority=FIRST)
            for merged in to_merge
        ]
        by_row = [corpus.run.task("copies", np.concatenate, by_row[merged]) for merged in to_merge]
    thinned = Corpus(
        corpus.run,
        shards,
        replace(corpus.labels, counts=corpus.labels.counts * n_rows // corpus.n_rows),
        n_rows,
        n_bytes,
        n_groups=corpus.n_groups,
        n_representative=corpus.n_representative
        and -(-corpus.n_representative * n_rows // corpus.n_rows),
    )
    return Thinned(thinned, by_row, selections)


def outcomes_of(shard: Shard, multilabel: bool) -> Outcomes:
    """Expand a shard's soft labels into weighted rows with plain labels."""
    n_rows = shard.batch.n_rows
    flags = np.ones(n_rows, bool) if shard.representative is None else shard.representative
    if shard.soft is None:
        return Outcomes(shard, np.arange(n_rows), np.ones(n_rows, np.float32), flags)
    rows, classes, chances = shard.soft.outcomes(multilabel)
    plain, chances = replace(shard, soft=None).take(rows), chances.astype(np.float32)
    is_plain = classes.sum_of_hashes() == plain.targets.classes.sum_of_hashes()
    plain = replace(plain, targets=Targets(classes, plain.targets.weights * chances))
    return Outcomes(plain, rows, chances, flags[rows] & is_plain)


class _Summary(NamedTuple):
    """What `_weigh` needs of some outcomes. It is small enough for a task to have every shard's."""

    duplicates: np.ndarray
    labels: np.ndarray
    texts: np.ndarray
    ranks: np.ndarray  # The texts of lowest rank are kept: whole ones first, and then short ones.
    weights: np.ndarray
    chances: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, outcomes: Outcomes, rows: np.ndarray) -> _Summary:
        shard = outcomes.shard.take(rows)
        tokens, (classes, weights) = shard.batch.tokens, shard.targets
        ranks = tokens.ids.lengths + (_is_cut_short(tokens) << 32)
        hashes = shard.copies, classes.sum_of_hashes(), tokens.fingerprints
        return cls(*hashes, ranks, weights, outcomes.chances[rows], outcomes.counts[rows])


def _is_cut_short(tokens: Tokens) -> np.ndarray:
    ends = tokens.ids.last(2)  # A link may follow the ellipsis.
    words = tokens.types.word_hashes[ends.values]
    return ends.where(np.isin(words, Ragged.from_strings(_ELLIPSES).hashes())).lengths


def _weigh(by_shard: list[_Summary]) -> list[np.ndarray]:
    """Decide which outcomes to keep, and what each of those stands for.

    The result has an array per shard with a column per outcome, which holds its weight and then the
    fields of `Repeats`. An outcome that is not kept stands for a fraction of 0 of its group.
    """
    bounds = np.cumsum([0, *(len(part.duplicates) for part in by_shard)])
    columns = list(map(np.concatenate, zip(*by_shard, strict=True)))
    order = _Summary._make(columns).ranks.argsort(kind="stable")
    rows, shards = (
        _Summary._make(column[order] for column in columns),
        bounds.searchsorted(order, "right"),
    )
    group = pd.factorize(rows.duplicates)[0]
    _, firsts, label = np.unique(
        rows.duplicates + rows.labels, return_index=True, return_inverse=True
    )

    def total(values: np.ndarray, within: np.ndarray) -> np.ndarray:
        return np.bincount(within, values)[within]

    is_new = ~pd.Index(rows.texts + label.astype(np.uint64)).duplicated()
    is_new &= shards == shards[firsts][label]
    wanted = _n_texts_to_keep(total(rows.chances, label))
    is_kept = is_new & (pd.Series(is_new).groupby(label).cumsum().to_numpy() <= wanted)
    part, sizes = is_kept / total(is_kept, label), np.rint(total(rows.chances, group)).clip(1)
    weighed = np.empty((4, len(order)), np.float32)
    weighed[:, order] = [
        part * total(rows.weights, label) / sizes,
        part * total(rows.chances, label) / sizes,
        sizes,
        part * total(rows.counts, label),
    ]
    return np.hsplit(weighed, bounds[1:-1])


def _n_texts_to_keep(n_rows: np.ndarray) -> np.ndarray:
    """Keep one text of a group, a second from 8 rows on, and one more with each doubling."""
    return np.maximum(1, np.log2(n_rows) - 1)


def _summarise_all(shard: Shard, multilabel: bool) -> _Summary:
    outcomes = outcomes_of(shard, multilabel)
    return _Summary.of(outcomes, np.arange(len(outcomes.origins)))


def _select_of_all(shard: Shard, weighed: np.ndarray, multilabel: bool) -> Selection:
    return _selection(outcomes_of(shard, multilabel), weighed)


def _select_within(shard: Shard, multilabel: bool) -> Selection:
    """Select the rows to keep, of a shard that holds all the duplicates of its texts."""
    outcomes = outcomes_of(shard, multilabel)
    duplicated = np.flatnonzero(pd.Index(outcomes.shard.copies).duplicated(keep=False))
    weighed = np.ones((4, len(outcomes.origins)), np.float32)
    weighed[0], weighed[3] = outcomes.shard.targets.weights, outcomes.counts
    weighed[:, duplicated] = _weigh([_Summary.of(outcomes, duplicated)])[0]
    return _selection(outcomes, weighed)


def _selection(outcomes: Outcomes, weighed: np.ndarray) -> Selection:
    shard, (weights, *fields), flags = outcomes.shard, weighed, None
    repeats = Repeats(*fields)
    rows = np.flatnonzero(repeats.fractions)
    if shard.representative is not None:  # A group is representative if any of its rows is.
        flags = np.isin(shard.copies[rows], shard.copies[shard.representative])
        rows, flags = np.r_[rows[flags], rows[~flags]], np.sort(flags)[::-1]
    much_repeated = np.flatnonzero(repeats.sizes >= MIN_REPEATS)
    origins = outcomes.origins[rows]
    return Selection(rows, origins, weights[rows], repeats.take(rows), flags, much_repeated)


def _thinned(shard: Shard, selection: Selection, multilabel: bool, in_memory: bool) -> Shard:
    kept = outcomes_of(shard, multilabel).shard.take(selection.rows)
    kept = (
        kept.compacted()
        if 2 * len(selection.rows) < shard.batch.n_rows
        else replace(kept, borrows_types=in_memory)
    )
    return replace(
        kept,
        targets=kept.targets._replace(weights=selection.weights),
        representative=selection.representative,
        given_repeats=selection.repeats,
    )


def _thinned_array(values: np.ndarray, selection: Selection) -> np.ndarray:
    return values[selection.origins]
