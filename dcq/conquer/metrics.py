"""Metrics that are computed from counts of texts."""

import numpy as np


def f1(hits: np.ndarray, true: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    """Compute F1 from the counts of true positives, actual positives and predicted positives."""
    return 2 * hits / np.maximum(true + claimed, 1e-9)
