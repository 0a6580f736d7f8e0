import numpy as np
import pytest

from dcq.compiled.balance import cheapest, fit_prices


def sample(n_clusters, spread, n=20_000):
    """Distances with few distinct values, from medoids that are ever further away."""
    random = np.random.default_rng(0)
    distances = random.integers(spread, size=(n_clusters, n)) + np.arange(n_clusters)[:, None] // 2
    return distances.astype(np.uint8), random.integers(2**64, size=n, dtype=np.uint64)


@pytest.mark.parametrize("spread", [1, 3, 30])
@pytest.mark.parametrize("n_clusters", [1, 2, 7, 16])
def test_sizes_are_equal_despite_ties(n_clusters, spread):
    distances, fingerprints = sample(n_clusters, spread)
    clusters = cheapest(distances, fit_prices(distances, fingerprints), fingerprints)
    sizes = np.bincount(clusters, minlength=n_clusters)
    assert abs(sizes / sizes.mean() - 1).max() <= 0.01


def test_batch_does_not_matter():
    distances, fingerprints = sample(7, 3, n=1000)
    prices = fit_prices(distances, fingerprints)
    together = cheapest(distances, prices, fingerprints)
    for rows in np.split(np.random.default_rng(0).permutation(1000), [0, 1, 4, 37]):
        alone = cheapest(distances.take(rows, axis=1), prices, fingerprints[rows])
        assert np.array_equal(alone, together[rows])


def test_noise_only_breaks_ties():
    distances, fingerprints = sample(7, 3)
    assert np.array_equal(cheapest(distances, None, fingerprints), distances.argmin(axis=0))
    chosen = cheapest(distances, np.zeros(7, np.float32), fingerprints)
    assert np.array_equal(distances[chosen, np.arange(len(chosen))], distances.min(axis=0))


def test_copies_of_one_text_stay_together():
    distances, fingerprints = np.ones((3, 50), np.uint8), np.full(50, 7, np.uint64)
    prices = fit_prices(distances, fingerprints)
    assert np.isfinite(prices).all()
    assert len(set(cheapest(distances, prices, fingerprints))) == 1
