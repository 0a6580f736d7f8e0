"""Scores that rank terms, from how many texts of each class hold them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from dcq.support.bases import Parameters
from dcq.support.errors import check_choice, check_count

SCORES = ("frequency", "information_gain", "mutual_information", "gain_ratio")


@dataclass(repr=False, eq=False)
class Select(Parameters):
    """Feature selection for `Terms`: keep the terms that score above zero, or the best of them.

    Parameters
    ----------
    by : str, default="information_gain"
        How terms are scored on the training rows.

        - "frequency": the number of occurrences.
        - "mutual_information": between the class and the term's presence, in bits.
        - "information_gain": the same, but zero unless it passes Fayyad and Irani's MDL test.
        - "gain_ratio": mutual information divided by the entropy of the term's presence.
    top : int, default=None
        The most terms to keep. If None, all that score above zero are kept.

    References
    ----------
    Teresa Gonçalves and Paulo Quaresma, *Enhancing a Portuguese Text Classifier using
    Part-of-Speech tags*.

    Examples
    --------
    >>> from dcq import Select, Terms
    >>> Terms(select=Select("frequency", top=2000))
    Terms(select=Select(by='frequency', top=2000))
    """

    by: str = "information_gain"
    top: int | None = None

    def check(self) -> None:
        """Raise a `DCQError` if a parameter is invalid."""
        check_choice("by", self.by, SCORES)
        if self.top is not None:
            check_count("top", self.top)

    def keep(self, scores: np.ndarray) -> np.ndarray:
        """Choose the terms to keep. Among terms with equal scores, the earlier wins.

        Parameters
        ----------
        scores : ndarray of shape (n_terms,)
            The score of each term.

        Returns
        -------
        ndarray of int
            The indices of the terms to keep, in increasing order.

        Examples
        --------
        >>> import numpy as np
        >>> Select(top=2).keep(np.array([0.2, 0.0, 0.1, 0.7])).tolist()
        [0, 3]
        """
        best = np.argsort(-scores, kind="stable")[: self.top]
        return np.sort(best[scores[best] > 0])


def information_scores(by: str, present: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """Score each row of `present`, which counts the texts of each class that hold one term."""
    absent, n_texts = class_sizes - present, class_sizes.sum()
    fraction = present.sum(axis=1) / n_texts
    before, if_present, if_absent = _entropy(class_sizes), _entropy(present), _entropy(absent)
    gain = before - fraction * if_present - (1 - fraction) * if_absent
    gain[gain < 1e-14] = 0  # Rounding error.
    if by == "gain_ratio":
        return gain / np.maximum(_entropy(np.column_stack([fraction, 1 - fraction])), 1e-300)
    if by == "information_gain":
        # Fayyad and Irani's test: a term must save more bits than it takes to describe its split.
        n_classes = np.count_nonzero(class_sizes)
        description_length = (
            n_classes * np.log2(3)
            + np.log2(1 - 2 * 3.0**-n_classes)
            - n_classes * before
            + np.count_nonzero(present, axis=1) * if_present
            + np.count_nonzero(absent, axis=1) * if_absent
        )
        gain[gain * n_texts <= np.log2(max(n_texts - 1, 1)) + description_length] = 0
    return gain


def _entropy(counts: np.ndarray) -> np.ndarray:
    totals = counts.sum(axis=-1, keepdims=True)
    return entr(counts / np.where(totals, totals, 1)).sum(axis=-1) / np.log(2)
