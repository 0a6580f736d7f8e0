"""Fitted partitions: each sends any text to a cluster, whatever batch it comes in."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from dcq.compiled.hashing import salt
from dcq.compiled.ragged import Ragged
from dcq.divide.balance import cheapest
from dcq.divide.levenshtein import distances
from dcq.support.errors import DCQError
from dcq.support.sized import Sized
from dcq.text.batch import Annotator, Batch, Tags

_CELLS_PER_STEP = 1 << 25


@runtime_checkable
class Router(Protocol):
    """Sends each text to a cluster, whatever batch it comes in."""

    @property
    def annotator(self) -> Annotator | None:
        """What makes the tags that `route` takes. With None, they are None."""

    def route(self, batch: Batch, tags: Any) -> np.ndarray:
        """A cluster's number for each text."""


@dataclass(frozen=True)
class HashRouter:
    n_clusters: int
    seed: int
    annotator = None

    def route(self, batch: Batch, tags: Tags | None) -> np.ndarray:
        hashes = np.empty(batch.n_rows, np.uint64)
        salt(batch.tokens.fingerprints, self.seed, hashes)
        return (hashes % np.uint64(self.n_clusters)).astype(np.int32)


@dataclass(frozen=True)
class MedoidRouter(Sized):
    """To the nearest medoid; with prices, to the one that is cheapest (see `balance`)."""

    annotator: Annotator
    alphabet: tuple[str, ...]
    max_tags: int
    medoids: Ragged
    prices: np.ndarray | None
    replica_shares: np.ndarray  # Of each replica's clusters, by strictly nearest medoid.

    @property
    def n_clusters(self) -> int:
        return self.medoids.n_rows

    @property
    def medoid_tags(self) -> list[list[str]]:
        return Tags(self.medoids, self.alphabet).to_lists()

    def sequences(self, tags: Tags) -> Ragged:
        return Tags(tags.ids.truncate(self.max_tags), tags.names).in_alphabet(self.alphabet)

    def route(self, batch: Batch, tags: Tags) -> np.ndarray:
        return self.assign(self.sequences(tags), batch.tokens.fingerprints)

    def assign(self, sequences: Ragged, fingerprints: np.ndarray) -> np.ndarray:
        return cheapest(distances(self.medoids, sequences), self.prices, fingerprints)


@dataclass(frozen=True)
class ReferenceRouter(Sized):
    """To the cluster of the nearest training row, or with the least mean distance to its rows."""

    training: MedoidRouter
    references: Ragged
    clusters: np.ndarray  # Sorted, if by mean.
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


def checked_route(router: Router, batch: Batch, tags: Tags | None, n_clusters: int) -> np.ndarray:
    clusters = np.asarray(router.route(batch, tags))
    fits = clusters.shape == (batch.n_rows,) and (clusters.dtype.kind in "iub" or not batch.n_rows)
    if not fits or clusters.min(initial=0) < 0 or clusters.max(initial=0) >= n_clusters:
        raise DCQError(
            f"n_clusters is {n_clusters}, so a router must give each text 0 to {n_clusters - 1}"
        )
    return clusters.astype(np.int32, copy=False)
