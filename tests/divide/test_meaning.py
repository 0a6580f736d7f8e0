"""The steps that cluster texts by meaning, each against a slow and obvious version."""

import numpy as np
import pytest
from scipy import sparse

from dcq.divide import neighbours
from dcq.divide.lsa import lsa_vectors, reduced, unit_rows
from dcq.divide.mixture import refined
from dcq.divide.topics import centrality
from dcq.text.inputs import as_texts


def random_vectors(n_rows):
    return unit_rows(np.random.default_rng(n_rows).standard_normal((n_rows, 6), np.float32))


@pytest.mark.parametrize("n_rows", [1, 5, 700, 2_100])
def test_neighbours_are_the_most_similar_rows(n_rows):
    vectors = random_vectors(n_rows)
    firsts = range(0, n_rows, neighbours.ROWS_PER_TASK)
    found = np.concatenate([neighbours.nearest(vectors, first, 4) for first in firsts])
    similarities = vectors @ vectors.T
    best = -np.sort(-similarities, axis=1)[:, :4]
    got = np.where(found >= 0, np.take_along_axis(similarities, found, 1), 0)
    np.testing.assert_allclose(got[:, :n_rows], best.clip(0), atol=1e-4)


def test_modularity_is_newmans():
    graph = neighbours.graph_of([neighbours.nearest(vectors := random_vectors(60), 0, 5)])
    clusters, edges = vectors.argmax(axis=1), graph.toarray()
    degrees = edges.sum(axis=1)
    excess = edges - np.outer(degrees, degrees) / degrees.sum()
    expected = excess[clusters[:, None] == clusters].sum() / degrees.sum()
    assert neighbours.modularity(graph, clusters) == pytest.approx(expected, abs=1e-5)


def test_the_reduction_gives_the_cosines_of_an_exact_svd():
    random = np.random.default_rng(0)
    dense = random.standard_normal((300, 8)) @ random.standard_normal((8, 400))
    dense += 0.1 * random.standard_normal(dense.shape)
    left, strengths, _ = np.linalg.svd(dense, full_matrices=False)
    exact = unit_rows(left[:, :100] * strengths[:100])
    found = reduced(sparse.csr_matrix(dense, dtype=np.float32), 0)
    np.testing.assert_allclose(found @ found.T, exact @ exact.T, atol=0.02)


@pytest.mark.parametrize("texts", [["rain today", "rain tomorrow", "zebra", ""], ["zebra", ""]])
def test_a_text_that_shares_nothing_has_a_vector_of_zeros(texts):
    norms = np.linalg.norm(lsa_vectors(as_texts(texts), 0), axis=1)
    assert norms.round(4).tolist() == [float("rain" in text) for text in texts]


def test_the_most_central_row_is_the_medoid():
    vectors = random_vectors(50)
    clusters = np.arange(50) % 3
    for cluster in range(3):
        members = vectors[clusters == cluster]
        medoid = (1 - members @ members.T).sum(axis=1).argmin()
        assert centrality(vectors, clusters)[clusters == cluster].argmax() == medoid


def test_the_mixture_mends_wrong_clusters_but_not_the_fixed_ones():
    random, truth = np.random.default_rng(0), np.arange(300) % 3
    has_word = random.random((300, 30)) < np.where(np.arange(30) % 3 == truth[:, None], 0.7, 0.02)
    matrix = sparse.csr_matrix(unit_rows(has_word.astype(np.float32)))
    start = np.where(np.arange(300) < 60, (truth + 1) % 3, truth)
    found = refined(matrix, start, is_fixed=np.arange(300) < 3)
    assert found[:3].tolist() == start[:3].tolist()
    assert found[3:].tolist() == truth[3:].tolist()
