"""Counting the labels of the texts and templates that a corpus repeats."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.conquer.repeats.model import IS_TEMPLATE, RepeatedTexts, template_keys, text_keys
from dcq.conquer.repeats.slots import count_patterns, find_patterns, table_of_patterns
from dcq.corpus.distinct import MIN_REPEATS, Selection, Thinned, outcomes_of
from dcq.corpus.labels import Labels
from dcq.corpus.shards import Corpus, Shard

_MAX_KEYS, _MIN_KEYS_OF_A_SHARD = 100_000, 2_000  # The commonest are kept.
# If a template's rows agree less than this, the parts that vary may be what decides the label.
_MIN_AGREEMENT = 0.9
_CHECKED_ROWS = 200_000  # So many are searched for rows that fit a template but have other labels.
_ROUNDING = 0.01  # Soft labels make counts fractional, so their sums may fall a little short.


class _Counts(NamedTuple):
    """For each key: the numbers of its rows and distinct texts, and their weight, also by class."""

    keys: np.ndarray
    sizes: np.ndarray
    n_texts: np.ndarray
    weights: np.ndarray
    by_class: sparse.csr_matrix

    @classmethod
    def of(cls, keys: np.ndarray, shard: Shard, chances: np.ndarray, n_classes: int) -> _Counts:
        classes, weights = shard.targets
        is_new = ~pd.Index(shard.batch.tokens.fingerprints).duplicated()
        by_class = sparse.csr_matrix(
            (weights.repeat(classes.lengths), *classes), (len(keys), n_classes)
        )
        return cls.added([cls(keys, chances, is_new, weights, by_class)])

    @classmethod
    def added(cls, parts: list[_Counts]) -> _Counts:
        """Merge the parts, adding up the counts of equal keys."""
        keys, *flat, by_class = zip(*parts, strict=True)
        distinct, place = np.unique(np.concatenate(keys), return_inverse=True)
        entries = np.ones(len(place)), (place, np.arange(len(place)))
        adding = sparse.csr_matrix(entries, (len(distinct), len(place)))
        stacked = *map(np.concatenate, flat), sparse.vstack(by_class, "csr")
        return cls(distinct, *(adding @ values for values in stacked))

    def where(self, flags: np.ndarray) -> _Counts:
        return _Counts._make(values[np.flatnonzero(flags)] for values in self)

    @property
    def is_disputed(self) -> np.ndarray:
        """Flag the templates whose rows disagree about a label."""
        fractions = self.by_class.multiply(1 / self.weights[:, None]).tocsr()
        is_mixed = abs(fractions.data - 0.5) < _MIN_AGREEMENT - 0.5
        is_split = Ragged(is_mixed, fractions.indptr).sums() > 0
        return is_split & (self.keys & IS_TEMPLATE > 0)

    def commonest(self, n: int, least: float) -> _Counts:
        """Keep at most the `n` keys with the most rows, and only those with `least` or more."""
        ranks = np.argsort(-self.sizes, kind="stable").argsort()
        return self.where((ranks < n) & (self.sizes > least - _ROUNDING))


class _ShardCounts(NamedTuple):
    """The counts from those rows of a shard that are in large groups of duplicates."""

    texts: _Counts
    templates: _Counts
    patterns: Counter


def count_repeats(
    whole: Corpus,
    thinned: Thinned,
    earlier: Delayed | None = None,
    fade: float = 0,
    finds_templates: bool = True,
) -> Delayed | None:
    """Return a task that gives the `RepeatedTexts`, or None if nothing is repeated.

    In an update the counts are added to the `earlier` ones, which first lose the fraction `fade`.
    Turn `finds_templates` off for rows that were chosen by class: those agree whatever varies in
    them, so they are no evidence of a template.
    """
    task, n_classes = partial(whole.run.task, "copies"), len(whole.labels.classes)
    count_matches = partial(_count_matches, n_classes=n_classes, multilabel=whole.labels.multilabel)
    by_shard, earlier_matches = [], []
    if whole.n_copies:
        # Only the user's groups can spread the duplicates of a text over several shards.
        least = MIN_REPEATS if whole.n_groups is None else 0
        size = max(_MIN_KEYS_OF_A_SHARD, _MAX_KEYS // len(whole.shards))
        count_shard = partial(_count_shard, labels=whole.labels, size=size, least=least)
        by_shard = whole.map("copies", count_shard, whole.shards, thinned.selections)
    if earlier is not None:
        earlier_matches = whole.map("copies", count_matches, earlier, whole.shards)
    elif not by_shard:
        return None
    add_up = partial(_build_table, fade=fade, n_classes=n_classes, finds_templates=finds_templates)
    repeated = task(add_up, by_shard, earlier, earlier_matches)
    # Rows outside a group of duplicates may fit its template too, and have other labels.
    templates = task(_templates_of, repeated)
    matches = [
        task(count_matches, templates, shard)
        for shard in whole.shards[: 1 + _CHECKED_ROWS // max(1, whole.rows_per_shard)]
    ]
    return task(_without_disputed, repeated, matches)


def _templates_of(repeated: RepeatedTexts | None) -> RepeatedTexts | None:
    if repeated is None or not len(rows := np.flatnonzero(repeated.keys & IS_TEMPLATE)):
        return None
    return repeated.take(rows)


def _without_disputed(
    repeated: RepeatedTexts | None, matches: list[_Counts]
) -> RepeatedTexts | None:
    if repeated is None or matches[0] is None:
        return repeated
    counts = _Counts.added(matches)
    return repeated.take(np.flatnonzero(~np.isin(repeated.keys, counts.keys[counts.is_disputed])))


def _count_shard(
    shard: Shard, selection: Selection, labels: Labels, size: int, least: int
) -> _ShardCounts:
    outcomes, n_classes = outcomes_of(shard, labels.multilabel), len(labels.classes)
    rows = selection.much_repeated
    rows = rows[outcomes.shard.batch.tokens.ids.lengths[rows] > 0]
    shard, chances = outcomes.shard.take(rows), outcomes.chances[rows]
    patterns = find_patterns(shard)
    texts, templates = (
        _Counts.of(keys, shard, chances, n_classes).commonest(size, least)
        for keys in (text_keys(shard.batch.tokens), template_keys(shard.batch.tokens, patterns))
    )
    return _ShardCounts(texts, templates, count_patterns(patterns, shard.batch.tokens.ids.lengths))


def _count_matches(
    earlier: RepeatedTexts | None, shard: Shard, n_classes: int, multilabel: bool
) -> _Counts | None:
    """Count the labels of the shard's rows that match a key of `earlier`."""
    if earlier is None:
        return None
    shard, _, chances, _ = outcomes_of(shard, multilabel)
    places = earlier.find(shard.batch.tokens)
    rows = np.flatnonzero(places >= 0)
    return _Counts.of(earlier.keys[places[rows]], shard.take(rows), chances[rows], n_classes)


def _build_table(
    by_shard: list[_ShardCounts],
    earlier: RepeatedTexts | None,
    earlier_matches: list[_Counts],
    fade: float,
    n_classes: int,
    finds_templates: bool,
) -> RepeatedTexts | None:
    parts = _new_counts(by_shard)[: 1 + finds_templates] if by_shard else []
    if earlier is not None:
        shape, sizes = (len(earlier.keys), n_classes), (1 - fade) * earlier.sizes
        by_class = sparse.csr_matrix(((1 - fade) * earlier.counts, *earlier.classes), shape)
        parts = [part.where(~np.isin(part.keys, earlier.keys)) for part in parts]
        parts += [_Counts(earlier.keys, sizes, sizes, sizes, by_class), *earlier_matches]
    if not parts:
        return None
    counts = _Counts.added(parts).commonest(_MAX_KEYS, 2)  # What has faded to less is forgotten.
    if not len((counts := counts.where(~counts.is_disputed)).keys):
        return None
    by_class = counts.by_class.multiply((counts.sizes / counts.weights)[:, None]).tocsr()
    return RepeatedTexts(
        counts.keys,
        counts.sizes.astype(np.float32),
        Ragged(by_class.indices.astype(np.int32), by_class.indptr.astype(np.int64)),
        by_class.data.astype(np.float32),
        table_of_patterns(
            [shard.patterns for shard in by_shard], None if earlier is None else earlier.patterns
        ),
    )


def _new_counts(by_shard: list[_ShardCounts]) -> list[_Counts]:
    """Add up the shards' counts, and keep the texts and the templates that are frequent enough."""
    texts = _Counts.added([shard.texts for shard in by_shard])
    templates = _Counts.added([shard.templates for shard in by_shard])
    return [
        texts.commonest(_MAX_KEYS, MIN_REPEATS),
        templates.where(templates.n_texts >= MIN_REPEATS),
    ]
