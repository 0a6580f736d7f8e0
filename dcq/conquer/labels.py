"""The classes of a model, and the class numbers that stages work with."""

import reprlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.compiled.ragged import Ragged
from dcq.support.errors import DCQError
from dcq.support.spelling import spelling

SINGLE, LISTS, DELIMITED = "single", "lists", "delimited"
INDICATOR, SPARSE_INDICATOR = "indicator", "sparse indicator"


class Targets(NamedTuple):
    """Each row's class numbers (exactly one, unless multi-label) and its weight."""

    classes: Ragged
    weights: np.ndarray

    @classmethod
    def concatenate(cls, parts: list["Targets"]) -> "Targets":
        classes, weights = zip(*parts, strict=True)
        return cls(Ragged.concatenate(classes), np.concatenate(weights))

    def take(self, rows: np.ndarray) -> "Targets":
        return Targets(self.classes.take(rows), self.weights[rows])

    def positive_outputs(self, n_outputs: int) -> Ragged:
        """Two exclusive classes share one output, which is positive for the second."""
        if n_outputs > 1:
            return self.classes
        return Ragged(self.classes.values - 1, self.classes.offsets).where(self.classes.values == 1)

    def indicator(self, n_classes: int) -> np.ndarray:
        matrix = np.zeros((self.classes.n_rows, n_classes), bool)
        matrix[self.classes.row_of_each_value(), self.classes.values] = True
        return matrix


@dataclass(frozen=True)
class Labels:
    """The classes of a model, how often each was seen, and the form to give predictions in."""

    classes: np.ndarray
    counts: np.ndarray
    form: str
    separator: str | None

    @property
    def multilabel(self) -> bool:
        return self.form != SINGLE

    @property
    def gives_strings(self) -> bool:
        return self.form in (SINGLE, DELIMITED) and self.classes.dtype == object

    @property
    def n_outputs(self) -> int:
        """Two exclusive classes need only one score: that of the second."""
        return 1 if len(self.classes) == 2 and not self.multilabel else len(self.classes)

    def number(self, label: Any) -> int:
        return self.numbers([label])[0]

    def numbers(self, labels: list) -> list[int]:
        numbers = self._numbers(labels)
        if None in numbers:
            raise DCQError(
                f"the label {labels[numbers.index(None)]!r} is not among the classes, "
                f"{reprlib.repr(self.classes.tolist())}"
            )
        return [number for number in numbers if number is not None]

    def _numbers(self, labels: list) -> list[int | None]:
        classes = self.classes.tolist()
        exact = {label: number for number, label in enumerate(classes)}
        loose = {spelling(label): number for number, label in enumerate(classes)}
        return [exact.get(label, loose.get(spelling(label))) for label in labels]

    def encode(self, array: pa.Array) -> tuple[Ragged, list]:
        """Class numbers for an array with no nulls, and the labels that are no class.

        The i-th of those is numbered `len(classes) + i`.
        """
        nested = pa.types.is_nested(array.type)
        if len(array) and nested != self.multilabel:
            trained = "several labels" if self.multilabel else "one label"
            raise DCQError(f"the model was trained on {trained} per text; these labels are not so")
        coded = pc.dictionary_encode(array.flatten() if nested else array)
        distinct = coded.dictionary.to_pylist()
        unknown: list = []
        numbers = self._numbers(distinct)
        for at, label in enumerate(distinct):
            if numbers[at] is None:
                numbers[at] = len(self.classes) + len(unknown)
                unknown.append(label)
        values = np.array(numbers, np.int32)[coded.indices.to_numpy()]
        if not nested:
            return Ragged(values, np.arange(len(values) + 1)), unknown
        rows = Ragged.from_lengths(values, np.diff(array.offsets))
        pairs = rows.row_of_each_value() * (len(self.classes) + len(unknown)) + values
        first_mention = np.zeros(len(values), bool)
        first_mention[np.unique(pairs, return_index=True)[1]] = True
        return rows.where(first_mention), unknown

    def decode(self, predicted: np.ndarray) -> Any:
        """From a class number per row, or a row of flags per row, to the form that was given."""
        if self.form == SINGLE:
            return self.classes[predicted]
        if self.form == INDICATOR:
            return predicted.astype(np.int8)
        if self.form == SPARSE_INDICATOR:
            from scipy import sparse

            return sparse.csr_matrix(predicted, dtype=np.int8)
        lists = self.lists(predicted, self.classes)
        if self.form == DELIMITED and self.separator:
            return np.array([self.separator.join(row) for row in lists], object)
        return lists

    @staticmethod
    def lists(predicted: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each row of flags, a list of the values that it picks."""
        picked = np.broadcast_to(values, predicted.shape)[predicted]
        return np.fromiter(Ragged.from_lengths(picked, predicted.sum(axis=1)).to_lists(), object)
