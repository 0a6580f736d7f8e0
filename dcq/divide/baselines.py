"""The partitioners that the dissertation compares its own with: chance, and k-means on terms."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from dcq.conquer.per_cluster.terms import Terms
from dcq.corpus.shards import Corpus, share_of
from dcq.divide.assignment import counted
from dcq.divide.centroids import CentroidRouter
from dcq.divide.partitioner import Partition
from dcq.divide.routing import HashRouter
from dcq.support.bases import Parameters
from dcq.support.errors import check_count, check_kind
from dcq.text.batch import Annotator
from dcq.text.terms import TermVocabulary


class RandomSplit(Parameters):
    """Sends each text to a cluster by a hash of its tokens. It needs no tags."""

    def annotator(self, language: str) -> None:
        return None

    def partition(self, corpus: Corpus, n_clusters: int, language: str, seed: int) -> Partition:
        return Partition(corpus.run.task("assign", HashRouter, n_clusters=n_clusters, seed=seed))


@dataclass(repr=False, eq=False)
class KMeans(Parameters):
    """Euclidean k-means on term vectors. Its clusters are seldom balanced.

    Parameters
    ----------
    terms : Terms, optional
        The vectors. By default, counts of the words that occur at least five times.
    sample_size : int
        Centroids are fitted on up to this many rows; all others go to the nearest out of core.
    """

    terms: Terms | None = None
    sample_size: int = 100_000

    def annotator(self, language: str) -> Annotator:
        return self._terms().annotator(language)

    def partition(self, corpus: Corpus, n_clusters: int, language: str, seed: int) -> Partition:
        check_count("sample_size", self.sample_size, n_clusters)
        vocabulary, vectors = self._terms().vectorise(corpus, language)
        parts = corpus.sample("sample", _head, vectors, n_rows=self.sample_size)
        router = corpus.run.task(
            "k-means", _fit, vocabulary, parts, n_clusters=n_clusters, seed=seed
        )
        return Partition(router, corpus.map("assign", _assign, router, vectors))

    def _terms(self) -> Terms:
        terms = Terms(min_count=5, weighting="tf") if self.terms is None else self.terms
        check_kind("terms", terms, Terms, "Terms(min_count=5)")
        return terms


def _assign(router: CentroidRouter, vectors: sparse.csr_matrix) -> np.ndarray:
    return counted(router.assign(vectors))


def _head(vectors: sparse.csr_matrix, share: float) -> sparse.csr_matrix:
    return vectors[: share_of(vectors.shape[0], share)]


def _fit(
    vocabulary: TermVocabulary, parts: list[sparse.csr_matrix], n_clusters: int, seed: int
) -> CentroidRouter:
    from sklearn import cluster

    with threadpool_limits(1, "openmp"):  # Sums over several threads round differently each time.
        fitted = cluster.KMeans(n_clusters, random_state=seed).fit(sparse.vstack(parts))
    return CentroidRouter(vocabulary, np.ascontiguousarray(fitted.cluster_centers_.T))
