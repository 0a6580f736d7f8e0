import kmedoids
import numpy as np
import pytest

import dcq


def edit_distances(n, seed=0):
    random = np.random.default_rng(seed)
    return dcq.levenshtein_matrix(
        [random.integers(6, size=k) for k in random.integers(3, 25, size=n)]
    )


@pytest.mark.parametrize("n_clusters", [2, 7, 20])
@pytest.mark.parametrize("seed", range(3))
def test_loss_is_within_a_percent_of_fasterpam(n_clusters, seed):
    matrix = edit_distances(600, seed)
    theirs = kmedoids.fasterpam(matrix.astype(float), n_clusters, random_state=seed, n_cpu=1)
    assert dcq.pam(matrix, n_clusters, seed).loss <= 1.01 * theirs.loss


@pytest.mark.parametrize("n_clusters", [1, 2, 5, 60])
def test_no_single_swap_improves_the_result(n_clusters):
    matrix = edit_distances(60)
    result = dcq.pam(matrix, n_clusters)
    assert result.loss == matrix[result.medoids[result.labels], np.arange(60)].sum()
    for cluster in range(n_clusters):
        others = matrix[np.delete(result.medoids, cluster)].min(axis=0, initial=255)
        assert np.minimum(matrix, others).sum(axis=1).min() >= result.loss


@pytest.mark.parametrize("points", [["a"] * 9, ["a", "bb"] * 5])
def test_identical_points_leave_no_cluster_empty(points):
    result = dcq.pam(dcq.levenshtein_matrix(points), 4)
    assert (len(set(result.medoids)), set(result.labels), result.loss) == (4, {0, 1, 2, 3}, 0)


@pytest.mark.parametrize("dtype", ["u2", "i8", "f2", "f4", "f8"])
def test_type_and_layout_do_not_matter(dtype):
    matrix = edit_distances(80)
    result, expected = dcq.pam(matrix.astype(dtype, order="F"), 4), dcq.pam(matrix, 4)
    assert (result.medoids.tolist(), result.loss) == (expected.medoids.tolist(), expected.loss)


@pytest.mark.parametrize(
    ("distances", "n_clusters", "message"),
    [
        ([0, 1], 1, "square"),
        ([[0, 1]], 1, "square"),
        ([[0, 1], [1]], 1, "square"),
        ([["a"]], 1, "numbers"),
        ([[0, 1], [0, 0]], 1, "symmetric"),
        ([[0, -1], [-1, 0]], 1, "negative"),
        ([[0, np.nan], [np.nan, 0]], 1, "finite"),
        ([[0, np.inf], [np.inf, 0]], 1, "finite"),
        *[([[0, 1], [1, 0]], n, "n_clusters") for n in (0, 3, 1.5, None)],
    ],
)
def test_bad_input(distances, n_clusters, message):
    with pytest.raises(dcq.DCQError, match=message):
        dcq.pam(distances, n_clusters)
