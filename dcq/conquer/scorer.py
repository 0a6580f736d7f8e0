"""What the default classifier needs of each of the models that it weighs."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from dcq.support.bases import Sized
from dcq.text.batch import Batch


@runtime_checkable
class Scorer(Protocol):
    """Gives each text a score for each output, whatever batch it comes in.

    There is an output per class, except that two exclusive classes have one, for the second.
    """

    @property
    def columns(self) -> tuple[str, ...]:
        """The input columns it reads, beyond the tokens. "text" is the raw text."""

    def scores(self, batch: Batch) -> np.ndarray:
        """Texts x outputs, higher where likelier. A third axis may hold several kinds of score."""


def is_slow(scorer: Scorer) -> bool:
    """Whether it says that it is, as an encoder does, which takes a thousand times as long."""
    return getattr(scorer, "is_slow", False)


def side_by_side(scores: list[np.ndarray]) -> np.ndarray:
    """Several scorers' scores, as texts x outputs x kinds."""
    parts = [np.atleast_3d(np.asarray(each, np.float32)) for each in scores]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)


def at_candidates(scores: np.ndarray, candidates: np.ndarray | None) -> np.ndarray:
    """Of scores for every output, those of the candidates; and 0 for one that is no class."""
    if candidates is None:
        return scores
    return (
        np.take_along_axis(np.atleast_3d(scores), candidates[:, :, None], 1)
        * (candidates >= 0)[:, :, None]
    )


@dataclass(frozen=True)
class WithNewClasses(Sized):
    """A scorer that was trained before some classes came. It has nothing against those."""

    scorer: Scorer
    places: np.ndarray  # Of its classes, among all.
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
    """The scores of a text with no known feature."""
    return (2 * priors - 1).astype(np.float32)
