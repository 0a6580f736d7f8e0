"""The graph that joins each vector to its nearest neighbours."""

import numpy as np
from scipy import sparse

from dcq.compiled import kernel
from dcq.compiled.blas import one_blas_thread
from dcq.divide.lsa import unit_rows

ROWS_PER_TASK = 2_048
_TILE = 512  # So many similarities each way stay in the cache.
_NOT_FOUND = -1
_N_AVERAGINGS = 3  # Fewer leave noise, and ten merge the subjects of Chinese reviews.


def nearest(vectors: np.ndarray, first: int, n_neighbours: int) -> np.ndarray:
    """Find the most similar rows to each of `ROWS_PER_TASK` unit vectors, from row `first` on.

    A row counts among its own neighbours. Only positive similarities do, so some may be -1.
    """
    rows = vectors[first : first + ROWS_PER_TASK]
    found = np.full((len(rows), n_neighbours), _NOT_FOUND, np.int32)
    best = np.full(found.shape, 1e-4, np.float32)
    with one_blas_thread():
        for row in range(0, len(rows), _TILE):
            here = slice(row, row + _TILE)
            for column in range(0, len(vectors), _TILE):
                tile = rows[here] @ vectors[column : column + _TILE].T
                _keep_greatest(tile, tile.max(axis=1), column, best[here], found[here])
    return found


@kernel
def _keep_greatest(
    tile: np.ndarray, maxima: np.ndarray, first_column: int, best: np.ndarray, found: np.ndarray
) -> None:
    """Insert a tile's similarities into `best`, whose rows are in descending order."""
    last = best.shape[1] - 1
    for row in range(len(tile)):
        least = best[row, last]
        if maxima[row] <= least:
            continue
        for column in range(tile.shape[1]):
            value = tile[row, column]
            if value > least:
                at = last
                while at > 0 and best[row, at - 1] < value:
                    best[row, at], found[row, at] = best[row, at - 1], found[row, at - 1]
                    at -= 1
                best[row, at] = value
                found[row, at] = first_column + column
                least = best[row, last]


def graph_of(neighbours: list[np.ndarray]) -> sparse.csr_matrix:
    """Make a symmetric matrix from what `nearest` found. Mutual neighbours count twice."""
    found = np.concatenate(neighbours)
    rows, places = np.nonzero(found != _NOT_FOUND)
    entries = np.ones(len(rows), np.float32), (rows, found[rows, places])
    directed = sparse.csr_matrix(entries, (len(found), len(found)))
    return directed + directed.T


def smoothed(vectors: np.ndarray, graph: sparse.csr_matrix) -> np.ndarray:
    """Average each vector with its neighbours a few times, which draws dense regions together.

    This is the low-pass graph filter that Zhang et al. (2019) apply before clustering.
    """
    for _ in range(_N_AVERAGINGS):
        vectors = unit_rows(graph @ vectors)
    return vectors


def modularity(graph: sparse.csr_matrix, clusters: np.ndarray) -> float:
    """Give the fraction of the edges within clusters, less that by chance (Newman, 2006)."""
    sources = clusters.repeat(np.diff(graph.indptr))
    degrees = np.bincount(sources, graph.data)
    within = graph.data[sources == clusters[graph.indices]].sum(dtype=float)
    return within / degrees.sum() - np.square(degrees / degrees.sum()).sum()
