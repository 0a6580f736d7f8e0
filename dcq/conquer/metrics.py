"""Scores from counts: of the texts rightly given a class, that have it, and that were given it."""

import numpy as np


def f1(hits: np.ndarray, true: np.ndarray, claimed: np.ndarray) -> np.ndarray:
    return 2 * hits / np.maximum(true + claimed, 1e-9)
