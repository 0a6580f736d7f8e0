"""What the default classifier needs of each of the models that it weighs."""

from typing import Protocol, runtime_checkable

import numpy as np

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


def side_by_side(scores: list[np.ndarray]) -> np.ndarray:
    """Several scorers' scores, as texts x outputs x kinds."""
    parts = [np.atleast_3d(np.asarray(each, np.float32)) for each in scores]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
