"""Refining clusters of texts by a mixture of multinomials, which is naive Bayes fitted by EM.

LSA sees only the commoner n-grams, and so partly clusters texts by their style. The mixture also
learns the rare words of each subject. As in Nigam et al. (2000), some texts keep their clusters
throughout, so that no cluster can vanish.
"""

import numpy as np
from scipy import sparse

from dcq.conquer.calibration.model import softmax

_N_ITERATIONS = 10
# A row of unit norm counts as this many draws of each of its n-grams. With half as many, large
# clusters swallow small ones; with twice as many, it mends less of what k-means got wrong.
_SHARPNESS = 2


def refined(matrix: sparse.csr_matrix, clusters: np.ndarray, is_fixed: np.ndarray) -> np.ndarray:
    """Give new clusters to the rows of a TF-IDF matrix, except those that are flagged as fixed."""
    memberships = given = np.eye(clusters.max() + 1, dtype=np.float32)[clusters]
    # Each cluster is smoothed with as much of the whole sample as a cluster holds on average.
    background = np.asarray(matrix.sum(axis=0)).T / given.shape[1] + np.float32(1e-6)
    for _ in range(_N_ITERATIONS):
        counts = matrix.T @ memberships
        counts += background
        counts /= counts.sum(axis=0)
        likelihoods = matrix @ np.log(counts, out=counts)
        memberships = softmax(_SHARPNESS * likelihoods + np.log(memberships.mean(axis=0)))
        memberships[is_fixed] = given[is_fixed]
    return memberships.argmax(axis=1)
