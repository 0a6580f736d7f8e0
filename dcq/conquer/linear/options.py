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
    "pairs": kinds.BIGRAM,
    "triples": kinds.TRIGRAM,
    "skips": kinds.SKIP_GRAM,
    "forms": kinds.FORM,
    "places": kinds.PLACE,
}
GIVEN = "You set this."
_LONGEST_CHAR_NGRAM = 10


@dataclass(repr=False, eq=False)
class Linear(Parameters):
    """Settings of the default classifier's linear model, for ``DCQClassifier(linear=...)``.

    A setting that is left as None is chosen during ``fit``, by a short hyperparameter search on a
    sample of the training rows. The fitted classifier's ``choices_`` gives each value and the
    reason for it.

    Parameters
    ----------
    ngrams : list of str, default=None
        The families of word n-grams to use. Words are always used, even if they are not listed.

        - ``"words"``: single words.
        - ``"pairs"``: bigrams.
        - ``"triples"``: trigrams.
        - ``"skips"``: skip-grams, which are two words with one between them.
        - ``"forms"``: words as they are written.
        - ``"places"``: words together with the third of the text that they are in.
    characters : (int, int) or False, default=None
        The lengths of the shortest and the longest character n-grams, from 1 to 10, or False to
        use none.
    C : float, default=None
        The inverse strength of the regularisation, as in :class:`sklearn.svm.LinearSVC`. It must
        be above 0.
    trees : int, default=None
        The number of label trees, up to 16, or 0 for one dense table of weights. Trees need at
        least three classes, and a dense table allows at most 5,000.

    References
    ----------
    Label trees follow Parabel (Prabhu et al., 2018).

    Examples
    --------
    Use words and bigrams only, and leave C to the search.

    >>> import dcq
    >>> linear = dcq.Linear(ngrams=["words", "pairs"], characters=False)
    >>> model = dcq.DCQClassifier(linear=linear)
    >>> model.set_params(linear__trees=0).linear
    Linear(characters=False, ngrams=['words', 'pairs'], trees=0)
    """

    ngrams: Sequence[str] | None = None
    characters: tuple[int, int] | bool | None = None
    C: float | None = None
    trees: int | None = None

    def check(self) -> None:
        """Check the settings, as ``fit`` does before it trains.

        Raises
        ------
        DCQError
            If a setting has a value that is not allowed.
        """
        for name in [self.ngrams] if isinstance(self.ngrams, str) else self.ngrams or ():
            check_choice("each of ngrams", name, FAMILIES)
        if self.characters:
            if np.shape(self.characters) != (2,):
                raise DCQError(
                    f"characters must be a pair such as (2, 5), or False, not {self.characters!r}"
                )
            shortest, longest = np.array(self.characters)
            check_count("the shortest length in characters", shortest, 1, _LONGEST_CHAR_NGRAM)
            check_count("the longest length in characters", longest, shortest, _LONGEST_CHAR_NGRAM)
        if self.C is not None and not (isinstance(self.C, Real) and 0 < float(self.C) < np.inf):
            raise DCQError(f"C must be a number above 0, not {self.C!r}")
        if self.trees is not None:
            check_count("trees", self.trees, 0, 16)

    def families(self) -> tuple[int, ...] | None:
        """Translate `ngrams` into the numbers that the families have inside a model.

        Returns
        -------
        families : tuple of int or None
            The numbers in ascending order, always with that of words. It is None if `ngrams` is.
        """
        names = [self.ngrams] if isinstance(self.ngrams, str) else self.ngrams
        return (
            None
            if names is None
            else tuple(sorted({kinds.WORD, *map(FAMILIES.__getitem__, names)}))
        )
