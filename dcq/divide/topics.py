"""Laying out the tasks that cluster a sample of texts by their meaning.

Each text gets a vector, from LSA or from an encoder, which is averaged with its neighbours'. Then
k-means finds the clusters. With no encoder, a mixture of multinomials refines them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from dcq.compiled.blas import one_blas_thread
from dcq.conquer.encoder.encoder import Encoder
from dcq.conquer.encoder.vectors import VectorStore
from dcq.divide import neighbours
from dcq.divide.k_means import fit_k_means, n_distinct
from dcq.divide.lsa import reduced, tf_idf, unit_rows
from dcq.divide.mixture import refined
from dcq.running.run import Run
from dcq.support.errors import DCQError
from dcq.text.content_words import content_only
from dcq.text.tokens import tokenise

NO_CLUSTER = -1  # For a text that has no n-gram in common with another.
_MAX_NEIGHBOURS = 15  # This is also the default of UMAP, and so of BERTopic.
# The numbers of topics to try. Each is half as large again as the last, as modularity is that flat.
_CANDIDATES = (2, 3, 4, 6, 9, 13, 20, 30, 45, 68, 100)
# LSA makes neighbours of texts that share one word, so its best modularity is for topics that are
# too narrow. The fewest topics are therefore taken that come this near to it.
_TOLERANCE_WITH_LSA = 0.02
# k-means starts more often for fewer clusters, where a start is quicker and a bad one costs more.
_FEWEST_STARTS, _MOST_STARTS, _CENTRES_OF_ALL_STARTS = 3, 10, 200
_ROWS_FOR_CANDIDATES, _ITERATIONS_FOR_CANDIDATES = 4_000, 15  # Enough to rank them.
_MAX_ITERATIONS = 30
_FIXED_FRACTION = 0.1  # Of each cluster, the texts nearest its centre stay when it is refined.


class Clustering(NamedTuple):
    clusters: np.ndarray
    vectors: np.ndarray  # A unit vector for each text.


class _Space(NamedTuple):
    """The texts that have neighbours, ready for k-means."""

    rows: np.ndarray
    vectors: np.ndarray
    graph: sparse.csr_matrix


def cluster_by_meaning(
    run: Run, texts: pa.Array, n_clusters: int | None, encoder: Encoder | None, seed: int
) -> Clustering:
    """Cluster distinct texts that are in a random order. If need be, choose into how many."""
    if encoder is None:
        (matrix,) = run.persist([run.task("vectors", _tf_idf, run.broadcast(texts))])
        vectors = run.task("vectors", reduced, matrix, seed=seed)
    else:
        encoded = VectorStore.of(run, encoder).vectors(texts).astype(np.float32)
        vectors = run.broadcast(unit_rows(encoded - encoded.mean(axis=0)))
    search = partial(neighbours.nearest, n_neighbours=_n_neighbours(len(texts), n_clusters))
    found = [
        run.task("neighbours", search, vectors, first=first)
        for first in range(0, len(texts), neighbours.ROWS_PER_TASK)
    ]
    vectors, space = run.persist([vectors, run.task("neighbours", _space, vectors, found)])
    (n_points,) = run.compute(run.task("neighbours", _n_distinct_points, space))
    _check_enough(n_points, n_clusters)
    if n_clusters is None:
        candidates = [n for n in _CANDIDATES if n <= max(2, n_points // 2)]
        tries = (run.task("k-means", _modularity, space, n=n, seed=seed) for n in candidates)
        scores = np.array(run.compute(*tries))
        tolerance = _TOLERANCE_WITH_LSA if encoder is None else 0
        n_clusters = candidates[np.argmax(scores >= scores.max() - tolerance)]
    n_starts = np.clip(_CENTRES_OF_ALL_STARTS // n_clusters, _FEWEST_STARTS, _MOST_STARTS)
    seeds = np.random.default_rng(seed).integers(2**31, size=n_starts).tolist()
    starts = [run.task("k-means", _k_means, space, n=n_clusters, seed=start) for start in seeds]
    clusters = run.task("k-means", _best, starts)
    if encoder is None:
        clusters = run.task("mixture", _refined, matrix, space, clusters)
    return Clustering(
        *run.compute(
            run.task("k-means", _of_all_texts, space, clusters, n_texts=len(texts)), vectors
        )
    )


def _tf_idf(texts: pa.Array) -> sparse.csr_matrix:
    """With function words and punctuation, short texts would be clustered by their style."""
    return tf_idf(content_only(tokenise(texts)))


def _n_neighbours(n_texts: int, n_clusters: int | None) -> int:
    """Count a text's neighbours, itself included. They must be fewer than a cluster's texts."""
    wanted = min(_MAX_NEIGHBOURS, np.sqrt(n_texts) / 2, n_texts / (n_clusters or 1) / 4)
    return 1 + int(wanted)


def _space(vectors: np.ndarray, found: list[np.ndarray]) -> _Space:
    graph = neighbours.graph_of(found)
    rows = np.flatnonzero(np.diff(graph.indptr))
    return _Space(rows, neighbours.smoothed(vectors, graph)[rows], graph[rows][:, rows])


def _n_distinct_points(space: _Space) -> int:
    return n_distinct(space.vectors[:_ROWS_FOR_CANDIDATES])


def _check_enough(n_points: int, n_clusters: int | None) -> None:
    if n_points < 2:
        raise DCQError(
            "found no topics, as the texts have no words in common, or all have the same ones; "
            "give more texts, or check that this is the right column"
        )
    if n_clusters is not None and n_points < n_clusters:
        raise DCQError(
            f"cannot find {n_clusters:,} topics, as the words that the texts have in common tell "
            f"only {n_points:,} kinds of text apart; ask for fewer topics"
        )


def _modularity(space: _Space, n: int, seed: int) -> float:
    """Judge a number of clusters by how well they keep neighbours together."""
    some = space.vectors[:_ROWS_FOR_CANDIDATES]
    centres = fit_k_means(some, n, seed, max_iter=_ITERATIONS_FOR_CANDIDATES).cluster_centers_
    with one_blas_thread():
        costs = np.square(centres).sum(axis=1) - 2 * space.vectors @ centres.T
    return neighbours.modularity(space.graph, costs.argmin(axis=1))


def _k_means(space: _Space, n: int, seed: int) -> tuple[float, np.ndarray]:
    fitted = fit_k_means(space.vectors, n, seed, max_iter=_MAX_ITERATIONS)
    return fitted.inertia_, fitted.labels_


def _best(starts: list[tuple[float, np.ndarray]]) -> np.ndarray:
    return min(starts, key=lambda start: start[0])[1]


def _refined(matrix: sparse.csr_matrix, space: _Space, clusters: np.ndarray) -> np.ndarray:
    by_cluster = pd.Series(centrality(space.vectors, clusters)).groupby(clusters)
    n_nearer = by_cluster.rank(method="first", ascending=False) - 1
    is_fixed = n_nearer < _FIXED_FRACTION * by_cluster.transform("size")
    return refined(matrix[space.rows], clusters, is_fixed.to_numpy())


def _of_all_texts(space: _Space, clusters: np.ndarray, n_texts: int) -> np.ndarray:
    of_all = np.full(n_texts, NO_CLUSTER)
    of_all[space.rows] = clusters
    return of_all


def centrality(vectors: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Give each unit vector's mean similarity to its cluster's. A medoid has the greatest."""
    centres = pd.DataFrame(vectors).groupby(clusters).transform("mean").to_numpy()
    return np.einsum("rd,rd->r", vectors, centres)
