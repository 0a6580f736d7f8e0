"""scikit-learn's k-means, with the same result on any number of cores."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from dcq.compiled.blas import one_blas_thread

if TYPE_CHECKING:
    from sklearn.cluster import KMeans


def fit_k_means(
    vectors: np.ndarray | sparse.csr_matrix, n_clusters: int, seed: int, **options: Any
) -> KMeans:
    from sklearn.cluster import KMeans

    # Sums over several threads round differently each time.
    with one_blas_thread(), threadpool_limits(1, "openmp"):
        return KMeans(n_clusters, random_state=seed, **options).fit(vectors)


def n_distinct(vectors: np.ndarray) -> int:
    """Count the unit vectors that differ by more than rounding, which limits the clusters."""
    return len(np.unique(vectors.round(3), axis=0))
