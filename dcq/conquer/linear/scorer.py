"""A trained linear model."""

from dataclasses import dataclass

import numpy as np

from dcq.conquer.linear import svm
from dcq.conquer.linear.vocabulary import Rows, Vocabulary
from dcq.support.sized import Sized
from dcq.text.batch import Batch


@dataclass(frozen=True)
class LinearScorer(Sized):
    vocabulary: Vocabulary
    table: np.ndarray  # A row per column of the vocabulary: see `svm`.
    offsets: np.ndarray  # The SVMs' intercepts, which `scores` leaves to the calibrator.
    document_frequency: np.ndarray
    names: dict[int, str]  # Of the strongest terms, by bucket.
    owners: np.ndarray  # Of each column: see `naming`.
    columns = ()

    @property
    def shape(self) -> tuple[int, int]:
        """Of one text's scores."""
        return len(self.offsets), _n_kinds(len(self.offsets))

    def scores(self, batch: Batch) -> np.ndarray:
        return linear_scores(self.table, self.vocabulary.encode(batch.tokens))


def _n_kinds(n_outputs: int) -> int:
    return 1 + svm.N_DETAILS if n_outputs == 1 else 1


def room_for_a_row(rows: Rows) -> np.ndarray:
    return np.empty(rows.columns.lengths.max(initial=0), np.float32)


def linear_scores(table: np.ndarray, rows: Rows) -> np.ndarray:
    """An array of rows x outputs x kinds, whose first kind is the score itself."""
    n_rows, n_outputs = rows.columns.n_rows, table.shape[1] - 1
    n_kinds = _n_kinds(n_outputs)
    out = np.zeros((n_rows, n_outputs * n_kinds), np.float32)
    svm.score(rows, table, room_for_a_row(rows), out)
    return out.reshape(n_rows, n_outputs, n_kinds)
