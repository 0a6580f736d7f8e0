"""Spherical k-means on sparse vectors, with a price per cluster to keep their sizes about equal."""

import numpy as np
from scipy import sparse

from dcq.compiled.balance import cheapest, fit_prices
from dcq.compiled.ragged import Ragged

_ITERATIONS = 8
# A cosine of 1 is this many units of distance. Ties within one unit are broken at random.
_UNITS = 100


def balanced_kmeans(
    vectors: sparse.csr_matrix, n_clusters: int, random: np.random.Generator
) -> np.ndarray:
    """Assign a cluster to each row, whose norm must be 1 or 0. No cluster number is skipped."""
    used = np.bincount(vectors.indices, minlength=1) > 0
    n_rows, columns = vectors.shape[0], (used.cumsum(dtype=np.int32) - 1)[vectors.indices]
    vectors = sparse.csr_matrix(
        (vectors.data, columns, vectors.indptr), (n_rows, max(1, used.sum()))
    )
    fingerprints = random.integers(1 << 63, size=n_rows, dtype=np.uint64)
    centroids = vectors[random.permutation(n_rows)[:n_clusters]]
    clusters = np.zeros(n_rows, np.int32)
    for iteration in range(_ITERATIONS):
        cosines = vectors @ unit_rows(centroids).T.toarray(order="C")
        if iteration:  # Leave each row out of its centroid, or its own weight would hold it there.
            at, lengths = (np.arange(n_rows), clusters), _lengths(centroids)[clusters]
            products = cosines[at] * lengths
            cosines[at] = (products - 1) / np.sqrt(np.maximum(lengths**2 - 2 * products + 1, 1e-3))
        distances = np.ascontiguousarray(_UNITS * (1 - cosines.T), np.float32)
        clusters = cheapest(
            distances, fit_prices(distances, fingerprints, tolerance=0.1), fingerprints
        )
        members = np.ones(n_rows, np.float32), (clusters, np.arange(n_rows))
        centroids = sparse.csr_matrix(members, (n_clusters, n_rows)) @ vectors
    return np.unique(clusters, return_inverse=True)[1]


def unit_rows(vectors: sparse.csr_matrix) -> sparse.csr_matrix:
    values = vectors.data / _lengths(vectors).repeat(np.diff(vectors.indptr))
    return sparse.csr_matrix((values, vectors.indices, vectors.indptr), vectors.shape)


def _lengths(vectors: sparse.csr_matrix) -> np.ndarray:
    # SciPy's own squaring would sort the matrix in place, which other tasks may be reading.
    squares = Ragged(np.square(vectors.data, dtype=float), vectors.indptr).sums()
    return np.sqrt(squares + 1e-9).astype(np.float32)
