"""A trained linear model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from dcq.conquer.linear import svm
from dcq.conquer.linear.vocabulary import Rows, Vocabulary
from dcq.support.bases import Sized
from dcq.text.batch import Batch

_CANDIDATE_WEIGHTS = 4_000_000


@dataclass(frozen=True, kw_only=True)
class NgramScorer(Sized, ABC):
    """What the linear scorer and the label trees have in common."""

    vocabulary: Vocabulary
    table: np.ndarray  # A row per column of the vocabulary, which starts with its scale.
    document_frequency: np.ndarray
    # The readable names of the strongest terms, by bucket.
    names: dict[int, str] = field(default_factory=dict)
    owners: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint16))  # See `naming`.
    # What a compressed scorer was unpacked from, and is saved as. `replace` does not copy it.
    saved_as: object = field(default=None, init=False)
    columns = ()
    folder: ClassVar[str]  # Its name among `SCORERS`.
    scores_every_output: ClassVar[bool]  # If False, it scores only the candidates that it finds.

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    def description(self) -> dict[str, tuple[str, str]]:
        """Give facts about its structure, each with a remark, for a page to show."""
        return {}

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The shape of one text's scores: outputs or candidates, by kinds of score."""

    @abstractmethod
    def search(self, batch: Batch) -> tuple[np.ndarray | None, np.ndarray]:
        """Give each text's candidates and their scores. None stands for all the outputs."""

    @abstractmethod
    def weights(self, columns: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Look up the weight of each pair of a column and an output."""

    @abstractmethod
    def strongest(self, columns: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find each class's `n` strongest terms among `columns`, which has the commonest first.

        A term is strong if it moves the score much and is not rare. Return the terms' positions in
        `columns`, their classes and their strengths.
        """

    def prominence(self, columns: np.ndarray) -> np.ndarray:
        """Give the factor that turns a weight of each column into its strength."""
        return self.table[columns, 0] * np.sqrt(self.document_frequency[columns])

    def values(self, rows: Rows) -> np.ndarray:
        return values_of(rows, self.table)


def values_of(rows: Rows, table: np.ndarray) -> np.ndarray:
    """Compute the feature value of each entry of `rows`, with the scales in `table`."""
    values = np.empty(len(rows.codes), np.float32)
    svm.feature_values(rows, table, values)
    return values


@dataclass(frozen=True, kw_only=True)
class LinearScorer(NgramScorer):
    """One-against-rest SVMs. A row of the table is a scale and then a weight for each output."""

    offsets: np.ndarray  # The SVMs' intercepts, which `scores` leaves to the calibrator.
    folder, scores_every_output = "linear", True

    @property
    def n_outputs(self) -> int:
        return len(self.offsets)

    def search(self, batch: Batch) -> tuple[None, np.ndarray]:
        return None, self.scores(batch)

    def weights(self, columns: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return self.table[columns, 1 + outputs]

    def strongest(self, columns: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns = columns[: _CANDIDATE_WEIGHTS // self.table.shape[1]]
        by_class = self.table[columns, 1:].T * self.prominence(columns)
        by_class = np.vstack([-by_class, by_class]) if len(by_class) == 1 else by_class
        best = (
            np.argpartition(-by_class, min(n, len(columns)) - 1)[:, :n]
            if len(columns)
            else by_class.astype(int)
        )
        classes = np.arange(len(best)).repeat(best.shape[1])
        return best.ravel(), classes, by_class[classes, best.ravel()]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets), _n_kinds(len(self.offsets))

    def scores(self, batch: Batch) -> np.ndarray:
        slices = self.vocabulary.encode_in_slices(batch.tokens)
        return np.concatenate([linear_scores(self.table, rows) for rows in slices])


def rounded(weights: np.ndarray, n_bits: int) -> np.ndarray:
    """Keep `n_bits` of each mantissa. The other bits are noise, and would swell the file."""
    return (weights.view(np.uint32) & ~np.uint32((1 << 23 - n_bits) - 1)).view(np.float32)


def _n_kinds(n_outputs: int) -> int:
    return 1 + svm.N_DETAILS if n_outputs == 1 else 1


def room_for_a_row(rows: Rows) -> np.ndarray:
    """Allocate a buffer that can hold the feature values of the longest row."""
    return np.empty(rows.columns.longest, np.float32)


def linear_scores(table: np.ndarray, rows: Rows) -> np.ndarray:
    """Score the rows, as rows x outputs x kinds. The first kind is the score itself."""
    n_rows, n_outputs = rows.columns.n_rows, table.shape[1] - 1
    n_kinds = _n_kinds(n_outputs)
    out = np.zeros((n_rows, n_outputs * n_kinds), np.float32)
    svm.score(rows, table, room_for_a_row(rows), np.empty(table.shape[1], np.float32), out)
    return out.reshape(n_rows, n_outputs, n_kinds)
