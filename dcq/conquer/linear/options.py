"""The settings of the linear scorer that a user may fix."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from dcq.conquer.linear import ngrams as kinds
from dcq.support.bases import Parameters
from dcq.support.errors import DCQError, check_choice, check_count

FAMILIES = {
    "words": kinds.WORD,
    "pairs": kinds.PAIR,
    "triples": kinds.TRIPLE,
    "skips": kinds.SKIP,
    "forms": kinds.FORM,
    "places": kinds.PLACE,
}
GIVEN = "it was given"
_LONGEST_PIECE = 10


@dataclass(repr=False, eq=False)
class Linear(Parameters):
    """Fixes settings of the default classifier. Those left as None are chosen by a short trial.

    Parameters
    ----------
    ngrams : list of str, optional
        Some of "words", "pairs", "triples", "skips" (two words with one between), "forms" (a word
        as written) and "places" (a word with its third of the text). Words always count.
    characters : (int, int) or False, optional
        The shortest and the longest character n-grams, or none at all.
    C : float, optional
        As in `LinearSVC`: the lower, the stronger the regularisation.
    trees : int, optional
        The number of label trees, or 0 for one dense table of weights.
    """

    ngrams: Sequence[str] | None = None
    characters: tuple[int, int] | bool | None = None
    C: float | None = None
    trees: int | None = None

    def check(self) -> None:
        for name in [self.ngrams] if isinstance(self.ngrams, str) else self.ngrams or ():
            check_choice("each of ngrams", name, FAMILIES)
        if self.characters:
            if np.shape(self.characters) != (2,):
                raise DCQError(
                    f"characters must be a pair such as (2, 5), or False, not {self.characters!r}"
                )
            shortest, longest = np.array(self.characters)
            check_count("the shortest of characters", shortest, 1, _LONGEST_PIECE)
            check_count("the longest of characters", longest, shortest, _LONGEST_PIECE)
        if self.C is not None and not (isinstance(self.C, Real) and 0 < float(self.C) < np.inf):
            raise DCQError(f"C must be a number above 0, not {self.C!r}")
        if self.trees is not None:
            check_count("trees", self.trees, 0, 16)

    def families(self) -> tuple[int, ...] | None:
        names = [self.ngrams] if isinstance(self.ngrams, str) else self.ngrams
        return (
            None
            if names is None
            else tuple(sorted({kinds.WORD, *map(FAMILIES.__getitem__, names)}))
        )
