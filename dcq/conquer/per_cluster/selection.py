"""Scores that rank terms, from how many texts of each class hold them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from dcq.support.bases import Parameters
from dcq.support.errors import check_choice, check_count

SCORES = ("frequency", "information_gain", "mutual_information", "gain_ratio")


@dataclass(repr=False, eq=False)
class Select(Parameters):
    """Keeps the terms that score above zero, or the `top` best of them.

    Parameters
    ----------
    by : str
        "frequency": occurrences in the training rows.
        "mutual_information": between the class and the term's presence, in bits.
        "information_gain": the same, but zero unless it passes Fayyad and Irani's MDL test.
        "gain_ratio": mutual information over the entropy of the term's presence.
    top : int, optional
    """

    by: str = "information_gain"
    top: int | None = None

    def check(self) -> None:
        check_choice("by", self.by, SCORES)
        if self.top is not None:
            check_count("top", self.top)

    def keep(self, scores: np.ndarray) -> np.ndarray:
        """Indices of the terms to keep, in their own order. Among equals the earlier wins."""
        best = np.argsort(-scores, kind="stable")[: self.top]
        return np.sort(best[scores[best] > 0])


def information_scores(by: str, present: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """Score each row of `present`: the number of texts of each class that hold one term."""
    absent, n_texts = class_sizes - present, class_sizes.sum()
    share = present.sum(axis=1) / n_texts
    before, if_present, if_absent = _entropy(class_sizes), _entropy(present), _entropy(absent)
    gain = before - share * if_present - (1 - share) * if_absent
    gain[gain < 1e-14] = 0  # Rounding error.
    if by == "gain_ratio":
        return gain / np.maximum(_entropy(np.column_stack([share, 1 - share])), 1e-300)
    if by == "information_gain":
        n_classes = np.count_nonzero(class_sizes)
        description = (
            n_classes * np.log2(3)
            + np.log2(1 - 2 * 3.0**-n_classes)
            - n_classes * before
            + np.count_nonzero(present, axis=1) * if_present
            + np.count_nonzero(absent, axis=1) * if_absent
        )
        gain[gain * n_texts <= np.log2(max(n_texts - 1, 1)) + description] = 0
    return gain


def _entropy(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=-1, keepdims=True)
    return entr(counts / np.where(totals, totals, 1)).sum(axis=-1) / np.log(2)
