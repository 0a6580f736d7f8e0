"""Equal clusters from distances: a price per medoid, and ties broken by a hash of the text.

A text goes to the medoid with the least distance + price + noise, where the noise is in [0, 1) and
depends on the text alone. So the choice never depends on the batch.
"""

import numpy as np

from dcq.compiled import inlined, kernel
from dcq.compiled.hashing import extend

_MAX_ROUNDS, _MAX_ROUNDS_IN_VAIN = 400, 20


def cheapest(
    distances: np.ndarray, prices: np.ndarray | None, fingerprints: np.ndarray
) -> np.ndarray:
    """The cluster of each text, given a row of `distances` per medoid.

    With no prices there is no noise either, and the first of the nearest medoids wins.
    """
    loudness = np.float32(0 if prices is None else 1 / 65536)
    prices = np.zeros(len(distances), np.float32) if prices is None else prices
    clusters = np.empty(len(fingerprints), np.int32)
    min_costs = np.empty(len(fingerprints), np.float32)
    _cheapest(distances, prices, loudness, fingerprints, min_costs, clusters)
    return clusters


def fit_prices(
    distances: np.ndarray, fingerprints: np.ndarray, tolerance: float = 0.002
) -> np.ndarray:
    """Raise the price of crowded medoids and lower that of the others until sizes are equal."""
    n_clusters, n_texts = distances.shape
    prices = best = np.zeros(n_clusters, np.float32)
    steps, previous, min_error = np.full(n_clusters, 0.5), np.zeros(n_clusters), np.inf
    last_gain = 0
    for turn in range(_MAX_ROUNDS):
        sizes = np.bincount(cheapest(distances, prices, fingerprints), minlength=n_clusters)
        excess = sizes * n_clusters / n_texts - 1
        if abs(excess).max() < 0.98 * min_error:
            last_gain = turn
        if abs(excess).max() < min_error:
            best, min_error = prices, abs(excess).max()
        stuck = turn - last_gain >= _MAX_ROUNDS_IN_VAIN
        if min_error <= max(tolerance, 1.5 * n_clusters / n_texts) or stuck:
            break
        steps = np.minimum(steps * np.where(excess * previous < 0, 0.5, 1.2), 16)
        prices, previous = (prices + steps * excess.clip(max=1)).astype(np.float32), excess
    return best


@inlined
def _noise(fingerprint: np.uint64, cluster: int) -> np.float32:
    """Sixteen bits."""
    return np.float32(np.int32(extend(extend(fingerprint, cluster), np.uint64(0)) >> np.uint64(48)))


@kernel
def _cheapest(
    distances: np.ndarray,
    prices: np.ndarray,
    loudness: np.float32,
    fingerprints: np.ndarray,
    min_costs: np.ndarray,
    clusters: np.ndarray,
) -> None:
    for cluster in range(len(prices)):
        price, row = prices[cluster], distances[cluster]
        for text in range(len(clusters)):
            cost = np.float32(row[text]) + price + loudness * _noise(fingerprints[text], cluster)
            so_far, chosen = min_costs[text], clusters[text]
            cheaper = cluster == 0 or cost < so_far
            min_costs[text] = cost if cheaper else so_far
            clusters[text] = cluster if cheaper else chosen
