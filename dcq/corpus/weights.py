"""How much each row counts. Weights are relative, and a row of weight 0 is never read in."""

from collections.abc import Collection, Iterable
from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.compiled.ragged import Ragged
from dcq.corpus.labels import Labels
from dcq.support.columns import LABEL, WEIGHT
from dcq.support.errors import DCQError
from dcq.support.labels import spelling
from dcq.text.inputs import as_arrow

_UNIT = 2**32  # Weights are added as multiples of 1 / _UNIT: integers add alike in any order.
# Weights are at least this fraction of the greatest, so that no row that counts is 0 in single
# precision.
_LEAST = 1e-30


def sample_weights(values: Iterable[object]) -> np.ndarray:
    array = as_arrow(values, "weights")
    try:
        weights = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        raise DCQError(f"sample weights must be numbers, not {array.type}") from None
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DCQError("sample weights must be finite and not negative")
    return weights


def weightless_labels(class_weight: object) -> frozenset[str]:
    """Check `class_weight`, and give the spellings of the labels that it gives no weight."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return frozenset()
    if not isinstance(class_weight, dict):
        raise DCQError(f'class_weight must be None, "balanced" or a dict, not {class_weight!r}')
    for label, weight in class_weight.items():
        if not 0 <= weight < np.inf:
            raise DCQError(
                f"each class_weight must be a finite number from 0 up, not {weight} for {label!r}"
            )
    return frozenset(spelling(label) for label, weight in class_weight.items() if weight == 0)


def weightless_rows(labels: pa.Array, weightless: Collection[str]) -> tuple[np.ndarray, set[str]]:
    """Flag the rows whose labels are all `weightless`, and say which of those labels occur."""
    nested = pa.types.is_nested(labels.type)
    values = labels.flatten() if nested else labels
    found = [
        label for label in values.unique().drop_null().to_pylist() if spelling(label) in weightless
    ]
    if not found:
        return np.zeros(len(labels), bool), set()
    flags = pc.is_in(values, pa.array(found, values.type)).to_numpy(zero_copy_only=False)
    if nested:
        lengths = pc.list_value_length(labels).fill_null(0).to_numpy()
        flags = (Ragged.from_lengths(flags, lengths).where(flags).lengths == lengths) & (
            lengths > 0
        )
    return flags, set(map(spelling, found))


def class_weights(class_weight: Any, labels: Labels, gone: Collection[str]) -> np.ndarray | None:
    """Return a weight per class, or None without `class_weight`.

    The labels spelt as in `gone` have weight 0, and so need not be among the classes.
    """
    if class_weight is None:
        return None
    if class_weight == "balanced":
        return labels.counts.mean() / np.maximum(labels.counts, 1)
    weights, present = np.ones(len(labels.classes)), set(map(spelling, labels.classes.tolist()))
    for label, weight in class_weight.items():
        if spelling(label) in present or spelling(label) not in gone:
            weights[labels.number(label)] = weight
    return weights


@dataclass(frozen=True)
class Weighting:
    """Turns sample and class weights into a weight per row, of mean 1 over the corpus."""

    labels: Labels
    by_class: np.ndarray | None
    greatest_sample: float
    greatest: float = 1.0
    mean: float = 1.0

    def of(self, table: pa.Table, classes: Ragged) -> np.ndarray:
        return (self._relative_weights(table, classes) / self.mean).astype(np.float32)

    def greatest_in(self, table: pa.Table) -> float:
        return float(self._products(table, self._classes(table)).max(initial=0))

    def total_in(self, table: pa.Table) -> int:
        relative = self._relative_weights(table, self._classes(table))
        return int(np.rint(relative * _UNIT).astype(np.uint64).sum())

    def with_total(self, total: int, n_rows: int) -> Weighting:
        return replace(self, mean=total / (n_rows * _UNIT))

    def _classes(self, table: pa.Table) -> Ragged:
        return self.labels.encode(table[LABEL].combine_chunks())[0]

    def _relative_weights(self, table: pa.Table, classes: Ragged) -> np.ndarray:
        """Return each row's weight as a fraction of the greatest.

        Rounding to single precision hides the last bits, which a change of scale would move.
        """
        relative = np.maximum(self._products(table, classes) / self.greatest, _LEAST)
        return relative.astype(np.float32).astype(np.float64)

    def _products(self, table: pa.Table, classes: Ragged) -> np.ndarray:
        weights = np.ones(len(table))
        if WEIGHT in table.column_names:
            weights = table[WEIGHT].to_numpy() / self.greatest_sample
        return weights * self.of_classes(classes)

    def of_classes(self, classes: Ragged) -> np.ndarray:
        """Return each row's class weight. With several labels, it is the mean of theirs."""
        if self.by_class is None:
            return np.ones(classes.n_rows)
        contributions = self.by_class[classes.values] / np.repeat(classes.lengths, classes.lengths)
        means = np.bincount(classes.row_of_each_value(), contributions, classes.n_rows)
        return np.where(classes.lengths, means, 1)
