"""The interface of the models whose scores the default classifier combines."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from dcq.support.bases import Sized
from dcq.text.batch import Batch


@runtime_checkable
class Scorer(Protocol):
    """A trained model that gives each text a score for each output.

    Implement this protocol to add a model of your own to the default classifier, which weighs its
    scores beside those of the built-in scorers. A :class:`ScorerTrainer` trains it. It runs on the
    workers, and must give a text the same scores in any batch.

    There is one output per class, except that two exclusive classes have a single output, which
    is for the second class.

    Attributes
    ----------
    columns : tuple of str
        The input columns that it reads besides the tokens. ``"text"`` is the raw text.

    See Also
    --------
    ScorerTrainer : Lays out the tasks that train a scorer.

    Examples
    --------
    This scorer takes longer texts to belong to the second of two classes.

    >>> import numpy as np
    >>> import dcq
    >>> class LengthScorer:
    ...     columns = ()
    ...     def scores(self, batch):
    ...         return np.array([[len(words)] for words in batch.tokens.to_lists()])
    >>> isinstance(LengthScorer(), dcq.Scorer)
    True
    """

    @property
    def columns(self) -> tuple[str, ...]:
        """The input columns that it reads besides the tokens. ``"text"`` is the raw text."""

    def scores(self, batch: Batch) -> np.ndarray:
        """Score a batch of texts.

        Parameters
        ----------
        batch : Batch
            The tokenised texts. It has ``n_rows``, ``tokens.to_lists()`` and ``columns``, which
            is a dict of Arrow arrays.

        Returns
        -------
        scores : ndarray of shape (n_texts, n_outputs) or (n_texts, n_outputs, n_kinds)
            The higher a score, the likelier its class. Scores need not be probabilities. A third
            axis may hold several kinds of score.
        """


def is_slow(scorer: Scorer) -> bool:
    """Tell whether a scorer declares itself slow, as an encoder does (a thousand times slower)."""
    return getattr(scorer, "is_slow", False)


def side_by_side(scores: list[np.ndarray]) -> np.ndarray:
    """Stack several scorers' scores into one array of texts x outputs x kinds."""
    parts = [np.atleast_3d(np.asarray(part, np.float32)) for part in scores]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)


def at_candidates(scores: np.ndarray, candidates: np.ndarray | None) -> np.ndarray:
    """Select the candidates' scores from those of every output. A candidate of -1 scores 0."""
    if candidates is None:
        return scores
    return (
        np.take_along_axis(np.atleast_3d(scores), candidates[:, :, None], 1)
        * (candidates >= 0)[:, :, None]
    )


@dataclass(frozen=True)
class WithNewClasses(Sized):
    """Wraps a scorer that was trained before some of the classes were added.

    It has no evidence against a new class, so it gives each the text's highest score.
    """

    scorer: Scorer
    places: np.ndarray  # The number that each of the scorer's classes has among all the classes.
    n_classes: int

    @property
    def columns(self) -> tuple[str, ...]:
        return self.scorer.columns

    @property
    def is_slow(self) -> bool:
        return is_slow(self.scorer)

    def scores(self, batch: Batch) -> np.ndarray:
        old = np.atleast_3d(self.scorer.scores(batch))
        old = np.concatenate([-old, old], axis=1) if old.shape[1] < len(self.places) else old
        scores = old.max(axis=1, keepdims=True).repeat(self.n_classes, axis=1)
        scores[:, self.places] = old
        return scores


def offsets_for(priors: np.ndarray) -> np.ndarray:
    """Turn class prevalence into intercepts, the scores of a text with no known feature."""
    return (2 * priors - 1).astype(np.float32)
