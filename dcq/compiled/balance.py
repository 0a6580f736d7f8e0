"""Making clusters equal in size, with a price per medoid and a hash of the text to break ties.

A text goes to the medoid with the least distance + price + noise, where the noise is in [0, 1) and
depends on the text alone. So the choice never depends on the batch.
"""

import numpy as np

from dcq.compiled import inlined, kernel
from dcq.compiled.hashing import extend

_MAX_ITERATIONS = 400
_PATIENCE = 20  # The search stops after this many iterations that cut the error by under 2%.
# A medoid's step shrinks when its cluster's size overshoots, and grows otherwise.
_FIRST_STEP, _MAX_STEP, _STEP_SHRINKAGE, _STEP_GROWTH = 0.5, 16, 0.5, 1.2


def cheapest(
    distances: np.ndarray, prices: np.ndarray | None, fingerprints: np.ndarray
) -> np.ndarray:
    """Return the cluster of each text, given a row of `distances` per medoid.

    With no prices there is no noise either, and the first of the nearest medoids wins.
    """
    noise_scale = np.float32(0 if prices is None else 1 / 65536)
    prices = np.zeros(len(distances), np.float32) if prices is None else prices
    clusters = np.empty(len(fingerprints), np.int32)
    min_costs = np.empty(len(fingerprints), np.float32)
    _cheapest(distances, prices, noise_scale, fingerprints, min_costs, clusters)
    return clusters


def fit_prices(
    distances: np.ndarray, fingerprints: np.ndarray, tolerance: float = 0.002
) -> np.ndarray:
    """Raise the prices of large clusters and lower the others' until the sizes are equal."""
    n_clusters, n_texts = distances.shape
    prices = best = np.zeros(n_clusters, np.float32)
    steps, previous, min_error = np.full(n_clusters, _FIRST_STEP), np.zeros(n_clusters), np.inf
    last_gain = 0
    for iteration in range(_MAX_ITERATIONS):
        sizes = np.bincount(cheapest(distances, prices, fingerprints), minlength=n_clusters)
        excess = sizes * n_clusters / n_texts - 1
        if abs(excess).max() < 0.98 * min_error:
            last_gain = iteration
        if abs(excess).max() < min_error:
            best, min_error = prices, abs(excess).max()
        stuck = iteration - last_gain >= _PATIENCE
        if min_error <= max(tolerance, 1.5 * n_clusters / n_texts) or stuck:
            break
        overshot = excess * previous < 0
        steps = np.minimum(steps * np.where(overshot, _STEP_SHRINKAGE, _STEP_GROWTH), _MAX_STEP)
        prices, previous = (prices + steps * excess.clip(max=1)).astype(np.float32), excess
    return best


@inlined
def _noise(fingerprint: np.uint64, cluster: int) -> np.float32:
    """Return a pseudo-random integer of 16 bits that depends only on the text and the cluster."""
    return np.float32(np.int32(extend(extend(fingerprint, cluster), np.uint64(0)) >> np.uint64(48)))


@kernel
def _cheapest(
    distances: np.ndarray,
    prices: np.ndarray,
    noise_scale: np.float32,
    fingerprints: np.ndarray,
    min_costs: np.ndarray,
    clusters: np.ndarray,
) -> None:
    for cluster in range(len(prices)):
        price, row = prices[cluster], distances[cluster]
        for text in range(len(clusters)):
            cost = np.float32(row[text]) + price + noise_scale * _noise(fingerprints[text], cluster)
            so_far, chosen = min_costs[text], clusters[text]
            cheaper = cluster == 0 or cost < so_far
            min_costs[text] = cost if cheaper else so_far
            clusters[text] = cluster if cheaper else chosen
