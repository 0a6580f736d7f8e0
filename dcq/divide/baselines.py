"""The partitioners that the dissertation compares its own with: chance, and k-means on terms."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dcq.conquer.per_cluster.terms import Terms
from dcq.corpus.shards import Corpus, n_sampled_rows
from dcq.divide.assignment import counted
from dcq.divide.centroids import CentroidRouter
from dcq.divide.k_means import fit_k_means
from dcq.divide.partitioner import Partition
from dcq.divide.routing import HashRouter
from dcq.support.bases import Parameters
from dcq.support.errors import check_count, check_kind
from dcq.text.batch import Annotator
from dcq.text.terms import TermVocabulary


class RandomSplit(Parameters):
    """A partitioner that sends each text to a cluster by a hash of its tokens.

    This is the baseline that shows what clustering adds. The clusters are of about equal size,
    equal texts go to the same one, and no tags are needed. It has no parameters.

    References
    ----------
    Larissa Sayuri Futino Castro dos Santos, *Mining Large Amount of Short Text Data in your
    Desktop* (2019).

    Examples
    --------
    >>> from dcq import DCQClassifier, RandomSplit
    >>> DCQClassifier(4, partitioner=RandomSplit()).partitioner
    RandomSplit()
    """

    def annotator(self, language: str) -> None:
        """Return None, as no tags are needed. See `Partitioner.annotator`."""
        return None

    def partition(self, corpus: Corpus, n_clusters: int, language: str, seed: int) -> Partition:
        """Lay out the task that makes the router. See `Partitioner.partition`."""
        return Partition(corpus.run.task("assign", HashRouter, n_clusters=n_clusters, seed=seed))


@dataclass(repr=False, eq=False)
class KMeans(Parameters):
    """A partitioner that runs Euclidean k-means on term vectors.

    Its clusters are seldom balanced. For clusters of equal size, use `Clara`.

    Parameters
    ----------
    terms : Terms, default=None
        The vectors. None means counts of the words that occur at least five times.
    sample_size : int, default=100_000
        The centroids are fitted on up to this many rows. All the others go to the nearest centroid,
        out of core.

    References
    ----------
    Larissa Sayuri Futino Castro dos Santos, *Mining Large Amount of Short Text Data in your
    Desktop* (2019).

    Examples
    --------
    >>> from dcq import DCQClassifier, KMeans, Terms
    >>> model = DCQClassifier(4, partitioner=KMeans(Terms(min_count=2)))
    >>> model.get_params()["partitioner__terms__min_count"]
    2
    """

    terms: Terms | None = None
    sample_size: int = 100_000

    def annotator(self, language: str) -> Annotator:
        """Return the annotator of `terms`. See `Partitioner.annotator`."""
        return self._terms().annotator(language)

    def partition(self, corpus: Corpus, n_clusters: int, language: str, seed: int) -> Partition:
        """Lay out the tasks that fit centroids and assign rows. See `Partitioner.partition`."""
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


def _head(vectors: sparse.csr_matrix, fraction: float) -> sparse.csr_matrix:
    return vectors[: n_sampled_rows(vectors.shape[0], fraction)]


def _fit(
    vocabulary: TermVocabulary, parts: list[sparse.csr_matrix], n_clusters: int, seed: int
) -> CentroidRouter:
    fitted = fit_k_means(sparse.vstack(parts), n_clusters, seed)
    return CentroidRouter(vocabulary, np.ascontiguousarray(fitted.cluster_centers_.T))
