"""Counting the labels of the texts and templates that a corpus repeats."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.conquer.repeats import MIN_REPEATS, RepeatedTexts, band_keys, template_keys
from dcq.corpus.distinct import Outcomes, Selection, Thinned, outcomes_of
from dcq.corpus.shards import Corpus, Shard
from dcq.text.terms import count_matrix

_MAX_KEYS = 100_000  # The commonest are kept.
# If a template's rows agree less than this, the parts that vary may be what decides the label.
_MIN_AGREEMENT = 0.9
_ROUNDING = 0.01


class _Counts(NamedTuple):
    """For each of some hashes: its rows, their weight, and that weight by class."""

    keys: np.ndarray
    sizes: np.ndarray
    weights: np.ndarray
    by_class: sparse.csr_matrix

    @classmethod
    def of(cls, keys: np.ndarray, shard: Shard, chances: np.ndarray, n_classes: int) -> _Counts:
        classes, weights = shard.targets
        by_class = count_matrix(classes, n_classes).multiply(weights[:, None]).tocsr()
        return cls.added([cls(keys, chances, weights, by_class)])

    @classmethod
    def added(cls, parts: list[_Counts]) -> _Counts:
        keys, sizes, weights, by_class = zip(*parts, strict=True)
        distinct, place = np.unique(np.concatenate(keys), return_inverse=True)
        entries = np.ones(len(place)), (place, np.arange(len(place)))
        adding = sparse.csr_matrix(entries, (len(distinct), len(place)))
        summed = np.concatenate(sizes), np.concatenate(weights), sparse.vstack(by_class, "csr")
        return cls(distinct, *(adding @ values for values in summed))

    def take(self, rows: np.ndarray) -> _Counts:
        return _Counts._make(values[rows] for values in self)


class _Sightings(NamedTuple):
    """Of the rows of a shard that are in large groups of copies."""

    texts: _Counts
    templates: _Counts
    variants: np.ndarray  # A template's key for each distinct text that has it.
    bands: pd.Series  # The number of rows with each band of MinHashes.


def count_repeats(
    whole: Corpus, thinned: Thinned, earlier: Delayed | None = None, fade: float = 0
) -> Delayed | None:
    """A task that gives the `RepeatedTexts`, if there are any. These rows add to any `earlier`."""
    run, n_classes = whole.run, len(whole.labels.classes)
    sightings, again = [], []
    if whole.n_copies:
        sightings = whole.map(
            "copies", _sightings, thinned.outcomes, thinned.selections, n_classes=n_classes
        )
    if earlier is not None:
        meet = partial(_met_again, n_classes=n_classes, multilabel=whole.labels.multilabel)
        again = whole.map("copies", meet, earlier, whole.shards)
    elif not sightings:
        return None
    return run.task("copies", _repeated, sightings, earlier, again, fade=fade, n_classes=n_classes)


def _sightings(outcomes: Outcomes, selection: Selection, n_classes: int) -> _Sightings:
    rows = np.flatnonzero(
        (selection.all_sizes >= MIN_REPEATS) & (outcomes.shard.batch.tokens.ids.lengths > 0)
    )
    shard, chances = outcomes.shard.take(rows).compacted(), outcomes.chances[rows]
    tokens, templates = shard.batch.tokens, template_keys(shard.batch.tokens)
    bands = band_keys(tokens)
    return _Sightings(
        _Counts.of(tokens.fingerprints, shard, chances, n_classes),
        _Counts.of(templates, shard, chances, n_classes),
        templates[np.unique(tokens.fingerprints, return_index=True)[1]],
        pd.Series(chances.repeat(bands.shape[1]), bands.ravel()).groupby(level=0).sum(),
    )


def _met_again(
    earlier: RepeatedTexts | None, shard: Shard, n_classes: int, multilabel: bool
) -> _Counts | None:
    if earlier is None:
        return None
    shard, _, chances, _ = outcomes_of(shard, multilabel)
    places = earlier.find(shard.batch.tokens)
    rows = np.flatnonzero(places >= 0)
    return _Counts.of(earlier.keys[places[rows]], shard.take(rows), chances[rows], n_classes)


def _repeated(
    sightings: list[_Sightings],
    earlier: RepeatedTexts | None,
    again: list[_Counts],
    fade: float,
    n_classes: int,
) -> RepeatedTexts | None:
    parts, bands = [], [np.empty(0, np.uint64)]
    if sightings:
        parts = _new_counts(sightings)
        by_band = pd.concat([shard.bands for shard in sightings]).groupby(level=0).sum()
        bands.append(
            by_band[by_band > MIN_REPEATS - _ROUNDING].nlargest(4 * _MAX_KEYS).index.to_numpy()
        )
    if earlier is not None:
        shape, kept = (len(earlier.keys), n_classes), 1 - fade
        by_class = sparse.csr_matrix((kept * earlier.counts, *earlier.classes), shape)
        old = _Counts(earlier.keys, kept * earlier.sizes, kept * earlier.sizes, by_class)
        parts = [part.take(np.flatnonzero(~np.isin(part.keys, old.keys))) for part in parts]
        parts += [old, *again]
        bands.append(earlier.bands[: None if kept else 0])
    if not parts:
        return None
    counts, all_bands = _Counts.added(parts), np.unique(np.concatenate(bands))
    commonest = np.argsort(-counts.sizes, kind="stable")[:_MAX_KEYS]
    counts = counts.take(np.sort(commonest[counts.sizes[commonest] > 1]))
    if not len(counts.keys) and not len(all_bands):
        return None
    by_class = counts.by_class.multiply((counts.sizes / counts.weights)[:, None]).tocsr()
    return RepeatedTexts(
        counts.keys,
        counts.sizes.astype(np.float32),
        Ragged(by_class.indices.astype(np.int32), by_class.indptr.astype(np.int64)),
        by_class.data.astype(np.float32),
        all_bands.astype(np.uint64),
    )


def _new_counts(sightings: list[_Sightings]) -> list[_Counts]:
    """Those of the texts that are repeated often enough, and of the templates that are."""
    texts = _Counts.added([shard.texts for shard in sightings])
    templates = _Counts.added([shard.templates for shard in sightings])
    n_variants = np.unique(
        np.concatenate([shard.variants for shard in sightings]), return_counts=True
    )[1]
    shares = templates.by_class.multiply(1 / templates.weights[:, None]).tocsr()
    disputed = Ragged(abs(shares.data - 0.5) < _MIN_AGREEMENT - 0.5, shares.indptr)
    is_template = (n_variants >= MIN_REPEATS) & (disputed.where(disputed.values).lengths == 0)
    return [
        counts.take(np.flatnonzero(flags & (counts.sizes > MIN_REPEATS - _ROUNDING)))
        for counts, flags in ((texts, True), (templates, is_template))
    ]
