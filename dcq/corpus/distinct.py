"""The corpus as the default classifier learns from it, with each group of copies thinned.

A group is stood for by its shortest whole text with each label, weighted by that label's share of
it. A large group keeps a few more texts, which show what part of a template varies. Soft labels
become weighted rows here, and representative rows come first in each shard.
"""

from copy import replace
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import Delayed

from dcq.compiled.ragged import Ragged
from dcq.conquer.labels import Targets
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Repeats, Shard, shards_for
from dcq.running.run import FIRST
from dcq.text.tokens import Tokens

_ELLIPSES = ["…", ".."]  # As words, in which a run of one character is cut to two.


class Outcomes(NamedTuple):
    """A shard with a row for each outcome of a soft label."""

    shard: Shard
    origins: np.ndarray  # Each row's position before.
    chances: np.ndarray
    counts: np.ndarray  # Flags for the outcome that is a representative row's plain label.


class Selection(NamedTuple):
    """Which outcomes of a shard are kept, and what they stand for."""

    rows: np.ndarray
    weights: np.ndarray
    repeats: Repeats
    all_sizes: np.ndarray  # Of the group of each outcome, kept or not.


class Thinned(NamedTuple):
    corpus: Corpus
    by_row: list[Delayed]
    # For each shard of the whole corpus, if it has copies.
    outcomes: list[Delayed]
    selections: list[Delayed]


def without_copies(corpus: Corpus, by_row: list[Delayed]) -> Thinned:
    """`by_row` is an array for each shard, which loses the same rows."""
    if not (corpus.n_copies or corpus.has_soft_labels or corpus.n_representative is not None):
        return Thinned(corpus, by_row, [], [])
    each = partial(corpus.map, "copies", priority=FIRST + 1)
    outcomes = each(outcomes_of, corpus.shards, multilabel=corpus.labels.multilabel)
    if corpus.n_groups is None:
        selections = each(_select_within, outcomes)
    else:  # The copies of a text may then be in any shard.
        together = corpus.run.task("copies", _select, each(_summary, outcomes))
        selections = [
            corpus.run.task("copies", itemgetter(n), together) for n in range(len(outcomes))
        ]
    n_rows = corpus.n_rows - corpus.n_copies
    n_bytes, n_shards = corpus.n_bytes * n_rows // corpus.n_rows, len(corpus.shards)
    shards = each(_thinned, outcomes, selections, in_memory=n_shards <= SHARDS_IN_MEMORY)
    by_row = corpus.map("copies", _thinned_array, by_row, each(_origins, outcomes, selections))
    if shards_for(n_bytes) < 0.9 * n_shards and corpus.n_representative is None:
        runs = [
            slice(own[0], own[-1] + 1)
            for own in np.array_split(range(n_shards), shards_for(n_bytes))
        ]
        shards = [
            corpus.run.task("copies", Shard.concatenate, shards[own], priority=FIRST)
            for own in runs
        ]
        by_row = [corpus.run.task("copies", np.concatenate, by_row[own]) for own in runs]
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
    return Thinned(thinned, by_row, *((outcomes, selections) if corpus.n_copies else ([], [])))


def outcomes_of(shard: Shard, multilabel: bool) -> Outcomes:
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
    """What `_select` needs of each outcome. It is small enough for a task to have every shard's."""

    copies: np.ndarray
    labels: np.ndarray
    texts: np.ndarray
    ranks: np.ndarray  # The texts with the least are kept.
    weights: np.ndarray
    chances: np.ndarray
    counts: np.ndarray


def _summary(outcomes: Outcomes) -> _Summary:
    shard, tokens = outcomes.shard, outcomes.shard.batch.tokens
    return _Summary(
        shard.copies,
        shard.targets.classes.sum_of_hashes(),
        tokens.fingerprints,
        tokens.ids.lengths + (_is_cut_short(tokens) << 32),
        shard.targets.weights,
        outcomes.chances,
        outcomes.counts,
    )


def _is_cut_short(tokens: Tokens) -> np.ndarray:
    ends = tokens.ids.last(2)  # A link may follow the ellipsis.
    is_ellipsis = np.isin(tokens.types.word_hashes, Ragged.from_strings(_ELLIPSES).hashes())
    return ends.where(is_ellipsis[ends.values]).lengths


def _select_within(outcomes: Outcomes) -> Selection:
    return _select([_summary(outcomes)])[0]


def _select(by_shard: list[_Summary]) -> list[Selection]:
    rows = _Summary._make(map(np.concatenate, zip(*by_shard, strict=True)))
    bounds = np.cumsum([0, *(len(part.copies) for part in by_shard)])
    copied = np.flatnonzero(pd.Series(rows.copies, copy=False).duplicated(keep=False))
    copied = copied[rows.ranks[copied].argsort(kind="stable")]
    group = pd.factorize(rows.copies[copied])[0]
    label = pd.factorize(rows.copies[copied] + rows.labels[copied])[0]  # Within a group.

    def total(values: np.ndarray, within: np.ndarray) -> np.ndarray:
        return np.bincount(within, values[copied])[within]

    shard = pd.Series(bounds.searchsorted(copied, "right"))
    is_new = ~pd.Index(rows.texts[copied] + label.astype(np.uint64)).duplicated()
    is_new &= shard == shard.groupby(label).transform("first")
    # The second text is kept from 8 rows, and one more with each doubling.
    wanted = np.maximum(1, np.log2(total(rows.chances, label)) - 1)
    is_kept = (is_new & (is_new.groupby(label).cumsum() <= wanted)).to_numpy()
    part = is_kept / np.bincount(label, is_kept)[label]
    sizes, shares, counts, weights = (np.ones(bounds[-1], np.float32) for _ in range(4))
    counts[:], weights[:] = rows.counts, rows.weights
    sizes[copied] = np.rint(total(rows.chances, group)).clip(1)
    shares[copied] = part * total(rows.chances, label) / sizes[copied]
    weights[copied] = part * total(rows.weights, label) / sizes[copied]
    counts[copied] = part * total(rows.counts, label)
    repeats, selections = Repeats(shares, sizes, counts), []
    for start, stop in pairwise(bounds):
        kept = np.flatnonzero(shares[start:stop])
        selections.append(
            Selection(kept, weights[start + kept], repeats.take(start + kept), sizes[start:stop])
        )
    return selections


def _order(shard: Shard, selection: Selection) -> tuple[np.ndarray, np.ndarray | None]:
    """An order for the rows that are kept, and flags for those of representative groups."""
    order = np.arange(len(selection.rows))
    if shard.representative is None:
        return order, None
    flags = np.isin(shard.copies[selection.rows], shard.copies[shard.representative])
    order = (~flags).argsort(kind="stable")
    return order, flags[order]


def _thinned(outcomes: Outcomes, selection: Selection, in_memory: bool) -> Shard:
    order, flags = _order(outcomes.shard, selection)
    kept = outcomes.shard.take(selection.rows[order])
    kept = (
        kept.compacted()
        if 2 * len(order) < outcomes.shard.batch.n_rows
        else replace(kept, borrows_types=in_memory)
    )
    return replace(
        kept,
        targets=kept.targets._replace(weights=selection.weights[order]),
        representative=flags,
        given_repeats=selection.repeats.take(order),
    )


def _origins(outcomes: Outcomes, selection: Selection) -> np.ndarray:
    return outcomes.origins[selection.rows[_order(outcomes.shard, selection)[0]]]


def _thinned_array(values: np.ndarray, origins: np.ndarray) -> np.ndarray:
    return values[origins]
