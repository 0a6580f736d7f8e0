"""Routers: fitted partitions that send any text to a cluster, whatever batch it comes in."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Protocol, runtime_checkable

import numpy as np

from dcq.compiled.balance import cheapest
from dcq.compiled.hashing import salt
from dcq.compiled.ragged import Ragged
from dcq.divide.levenshtein import distances
from dcq.support.bases import Sized
from dcq.support.errors import DCQError
from dcq.text.batch import UPOS, Annotator, Batch, Tags

_CELLS_PER_STEP = 1 << 25


@runtime_checkable
class Router(Protocol):
    """The protocol of a fitted partition, which sends each text to a cluster.

    A `Partitioner`'s task gives one, and it is saved with the model. It runs on the workers, and
    must give a text the same cluster in any batch.

    Examples
    --------
    >>> import numpy as np
    >>> from dcq import Router
    >>> class ShortOrLong:
    ...     annotator = None
    ...
    ...     def route(self, batch, tags):
    ...         return np.array([len(tokens) > 10 for tokens in batch.tokens.to_lists()], int)
    >>> isinstance(ShortOrLong(), Router)
    True
    """

    @property
    def annotator(self) -> Annotator | None:
        """The annotator that makes the tags for `route`, or None if it needs none."""

    def route(self, batch: Batch, tags: Any) -> np.ndarray:
        """Assign each text of a batch to a cluster.

        Parameters
        ----------
        batch : Batch
            The texts, with `n_rows`, `tokens` and `columns`.
        tags : Tags or None
            What `annotator` gave for the batch, or None if there is no annotator.

        Returns
        -------
        ndarray of shape (n_rows,)
            Each text's cluster, as an integer from 0.
        """


@dataclass(frozen=True)
class HashRouter:
    """Sends a text to a cluster by a hash of its tokens."""

    n_clusters: int
    seed: int
    annotator = None

    def route(self, batch: Batch, tags: Tags | None) -> np.ndarray:
        hashes = np.empty(batch.n_rows, np.uint64)
        salt(batch.tokens.fingerprints, self.seed, hashes)
        return (hashes % np.uint64(self.n_clusters)).astype(np.int32)


@dataclass(frozen=True)
class MedoidRouter(Sized):
    """Sends a text to the nearest medoid, by the edit distance between sequences of tags.

    If there are `prices`, each is added to the distances from its medoid, which evens out the
    clusters' sizes (see `dcq.compiled.balance`).

    A medoid is a training row. Unless its symbols are known to be tags they may be its very words,
    so the alphabet then holds only their hashes.
    """

    annotator: Annotator
    alphabet: tuple[str, ...]
    max_tags: int
    medoids: Ragged
    prices: np.ndarray | None
    replica_fractions: np.ndarray  # Each replica's cluster sizes without prices, as fractions.
    is_hashed: bool = False

    def __post_init__(self) -> None:
        has_tag_set = getattr(self.annotator, "has_tag_set", False)
        if not (self.is_hashed or has_tag_set or set(self.alphabet) <= set(UPOS)):
            vars(self).update(alphabet=_hashed(self.alphabet), is_hashed=True)

    @property
    def n_clusters(self) -> int:
        return self.medoids.n_rows

    @property
    def medoid_tags(self) -> list[list[str]]:
        return Tags(self.medoids, self.alphabet).to_lists()

    @property
    def descriptions(self) -> list[str]:
        """What a page may show of each medoid."""
        if self.is_hashed:
            return [f"({length} symbols, not stored)" for length in self.medoids.lengths]
        return [" ".join(tags) for tags in self.medoid_tags]

    def sequences(self, tags: Tags) -> Ragged:
        """Cut the sequences to `max_tags`, and number their symbols as the medoids' are."""
        names = _hashed(tags.names) if self.is_hashed else tags.names
        return Tags(tags.ids.truncate(self.max_tags), names).in_alphabet(self.alphabet)

    def with_symbols_of(self, tags: Tags) -> MedoidRouter:
        """Return the same router, with the symbols of `tags` added to its alphabet."""
        names = _hashed(tags.names) if self.is_hashed else tags.names
        more = tuple(sorted(set(names).difference(self.alphabet)))
        return replace(self, alphabet=self.alphabet + more)

    def route(self, batch: Batch, tags: Tags) -> np.ndarray:
        return self.assign(tags, batch.tokens.fingerprints)

    def assign(self, tags: Tags, fingerprints: np.ndarray) -> np.ndarray:
        return cheapest(distances(self.medoids, self.sequences(tags)), self.prices, fingerprints)


@dataclass(frozen=True)
class ReferenceRouter(Sized):
    """Sends a text to the cluster of the nearest training row.

    If `by_mean`, it goes to the cluster with the least mean distance to its rows instead.
    """

    training: MedoidRouter
    references: Ragged
    clusters: np.ndarray  # The cluster of each reference. They are sorted if `by_mean`.
    by_mean: bool

    @property
    def n_clusters(self) -> int:
        return self.training.n_clusters

    @property
    def annotator(self) -> Annotator:
        return self.training.annotator

    def route(self, batch: Batch, tags: Tags) -> np.ndarray:
        sequences, chosen = self.training.sequences(tags), np.empty(batch.n_rows, np.int32)
        present, starts, sizes = np.unique(self.clusters, return_index=True, return_counts=True)
        step = max(128, _CELLS_PER_STEP // self.references.n_rows)
        for start in range(0, batch.n_rows, step):
            block = distances(sequences.slice(start, start + step), self.references)
            if self.by_mean:
                sums = [part.sum(axis=1, dtype=np.uint64) for part in np.hsplit(block, starts[1:])]
                chosen[start : start + step] = present[(np.transpose(sums) / sizes).argmin(axis=1)]
            else:
                chosen[start : start + step] = self.clusters[block.argmin(axis=1)]
        return chosen


def _hashed(symbols: Sequence[str]) -> tuple[str, ...]:
    return tuple(blake2b(str(symbol).encode(), digest_size=8).hexdigest() for symbol in symbols)


def checked_route(router: Router, batch: Batch, tags: Tags | None, n_clusters: int) -> np.ndarray:
    """Route a batch, and refuse an answer that is not a valid cluster for each text."""
    clusters = np.asarray(router.route(batch, tags))
    fits = clusters.shape == (batch.n_rows,) and (clusters.dtype.kind in "iub" or not batch.n_rows)
    if not fits or clusters.min(initial=0) < 0 or clusters.max(initial=0) >= n_clusters:
        raise DCQError(
            f"n_clusters is {n_clusters}, so a router must give each text a cluster number from 0 "
            f"to {n_clusters - 1}"
        )
    return clusters.astype(np.int32, copy=False)
