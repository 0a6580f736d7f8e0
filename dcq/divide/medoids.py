"""Partitioning Around Medoids, with the eager swaps of Schubert and Rousseeuw's FasterPAM."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dcq.compiled import inlined, kernel_with_loose_sums, simd
from dcq.support.errors import DCQError


@dataclass(frozen=True)
class PamResult:
    """Each cluster's medoid, each point's cluster, and the sum of the distances between them."""

    medoids: np.ndarray
    labels: np.ndarray
    loss: float


def pam(distances: ArrayLike, n_clusters: int, random_state: int | None = 0) -> PamResult:
    """Cluster points by Partitioning Around Medoids (k-medoids).

    It finds `n_clusters` medoids that no single swap improves. No cluster is empty, even if points
    are identical.

    Parameters
    ----------
    distances : array-like of shape (n_points, n_points)
        A symmetric matrix of finite distances that are not negative. The uint8 that
        `levenshtein_matrix` returns is used as it is, and is the fastest.
    n_clusters : int
        The number of medoids, from 1 to the number of points.
    random_state : int or None, default=0
        The seed for the first medoids and the order of the swaps. With None, results may vary.

    Returns
    -------
    PamResult
        `medoids` has the index of each cluster's medoid, in increasing order, and `labels` has each
        point's cluster. `loss` is the sum of the points' distances to their medoids.

    References
    ----------
    The swaps are the eager ones of Schubert and Rousseeuw's FasterPAM.

    Examples
    --------
    >>> result = pam([[0, 1, 9], [1, 0, 8], [9, 8, 0]], 2)
    >>> result.loss, bool(result.labels[0] == result.labels[1] != result.labels[2])
    (1.0, True)
    """
    try:
        matrix = np.asarray(distances)
    except ValueError:
        raise DCQError("distances must be a square matrix, but its rows differ in length") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "uif":
        raise DCQError(f"distances must be a square matrix of numbers, not of shape {matrix.shape}")
    if not isinstance(n_clusters, int | np.integer) or not 1 <= n_clusters <= len(matrix):
        raise DCQError(
            f"n_clusters must be an integer from 1 to {len(matrix)}, the number of points, not "
            f"{n_clusters!r}"
        )
    if matrix.dtype.kind != "u" and not 0 <= matrix.min() <= matrix.max() < np.inf:
        raise DCQError("distances must be finite and not negative")
    sample = slice(None, None, 1 + len(matrix) // 200)
    if not np.allclose(matrix[sample, sample], matrix[sample, sample].T, 1e-3, 1e-6):
        raise DCQError("distances must be symmetric")
    if matrix.dtype == np.float16:  # numba has no such type.
        matrix = matrix.astype(np.float32)
    matrix = np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix)

    random = np.random.default_rng(random_state)
    medoids, candidates = _spread_out(matrix, n_clusters, random), random.permutation(len(matrix))
    if n_clusters == 1:
        medoids[0] = matrix.sum(axis=1).argmin()
    else:
        _swap(matrix, medoids, candidates, np.empty((n_clusters + 2, len(matrix)), matrix.dtype))
    medoids.sort()
    labels = matrix[medoids].argmin(axis=0)
    labels[medoids] = np.arange(n_clusters)
    return PamResult(medoids, labels, float(matrix[medoids].min(axis=0).sum(dtype=np.float64)))


def _spread_out(matrix: np.ndarray, n_clusters: int, random: np.random.Generator) -> np.ndarray:
    """Draw the initial medoids, favouring points that are far from those drawn before."""
    medoids, nearest = np.empty(n_clusters, np.int64), np.full(len(matrix), np.inf)
    for cluster in range(n_clusters):
        probabilities = nearest + 1e-12 if cluster else np.ones(len(matrix))
        probabilities[medoids[:cluster]] = 0
        medoids[cluster] = random.choice(len(matrix), p=probabilities / probabilities.sum())
        nearest = np.minimum(nearest, matrix[medoids[cluster]])
    return medoids


@inlined
def _sum_of_minima(a: np.ndarray, b: np.ndarray) -> float:
    whole, total = len(a) - len(a) % simd.RUN_LENGTH if a.itemsize == 1 else 0, 0.0
    for start in range(0, whole, simd.RUN_LENGTH):
        total += simd.sum_of_minima(a, start, b)
    for point in range(np.uint64(whole), np.uint64(len(a))):
        total += min(a[point], b[point])
    return total


@inlined
def _refresh(matrix: np.ndarray, medoids: np.ndarray, without: np.ndarray) -> float:
    """Set `without[m]` to each point's distance to the nearest medoid but m; return the loss."""
    nearest, second = without[-2], without[-1]
    a, b = matrix[medoids[0]], matrix[medoids[1]]
    for point in range(len(matrix)):
        nearest[point], second[point] = min(a[point], b[point]), max(a[point], b[point])
    for cluster in range(2, len(medoids)):
        a = matrix[medoids[cluster]]
        for point in range(len(matrix)):
            second[point] = min(second[point], max(nearest[point], a[point]))
            nearest[point] = min(nearest[point], a[point])
    for cluster in range(len(medoids)):
        a, b = matrix[medoids[cluster]], without[cluster]
        for point in range(len(matrix)):
            near, far = nearest[point], second[point]
            b[point] = far if a[point] == near else near
    return _sum_of_minima(nearest, nearest)


@kernel_with_loose_sums
def _swap(
    matrix: np.ndarray, medoids: np.ndarray, candidates: np.ndarray, without: np.ndarray
) -> None:
    """Try each candidate in place of each medoid, until a whole cycle lowers the loss no more.

    `without` is working space, with a row for each medoid and two more.
    """
    loss, changed = np.inf, True
    turn = since_last_swap = 0
    while since_last_swap < len(candidates):
        if changed:  # The loss never rises, so rounding cannot make the swaps go round.
            loss, changed = min(loss, _refresh(matrix, medoids, without)), False
        candidate = candidates[turn % len(candidates)]
        turn, since_last_swap = turn + 1, since_last_swap + 1
        best = -1
        for cluster in range(len(medoids)):
            loss_if_swapped = _sum_of_minima(matrix[candidate], without[cluster])
            if loss_if_swapped < loss:
                loss, best = loss_if_swapped, cluster
        if best >= 0:
            medoids[best], changed, since_last_swap = candidate, True, 0
