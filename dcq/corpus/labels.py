"""The classes of a model, and the class numbers that stages work with."""

import reprlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.support.arrow import pa, pc
from dcq.support.errors import DCQError
from dcq.support.labels import spelling

SINGLE, LISTS, DELIMITED = "single", "lists", "delimited"
INDICATOR, SPARSE_INDICATOR = "indicator", "sparse indicator"


class Targets(NamedTuple):
    """Each row's class numbers (exactly one, unless multi-label) and its weight."""

    classes: Ragged
    weights: np.ndarray

    @classmethod
    def concatenate(cls, parts: list[Targets]) -> Targets:
        classes, weights = zip(*parts, strict=True)
        return cls(Ragged.concatenate(classes), np.concatenate(weights))

    def take(self, rows: np.ndarray) -> Targets:
        return Targets(self.classes.take(rows), self.weights[rows])

    def positive_outputs(self, n_outputs: int) -> Ragged:
        """Return the outputs that are positive in each row.

        Two exclusive classes share one output, which is positive for the second.
        """
        if n_outputs > 1:
            return self.classes
        return Ragged(self.classes.values - 1, self.classes.offsets).where(self.classes.values == 1)

    def indicator(self, n_classes: int) -> np.ndarray:
        return indicator(self.classes, n_classes)

    def among(self, candidates: np.ndarray) -> np.ndarray:
        """Flag the candidates that are true labels, given a row of class numbers per text."""
        classes = self.classes
        if (classes.lengths == 1).all():
            return candidates == classes.values[:, None]
        rows = classes.row_of_each_value()
        label, place = np.nonzero(candidates[rows] == classes.values[:, None])
        flags = np.zeros(candidates.shape, bool)
        flags[rows[label], place] = True
        return flags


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
        """The number of scores per text. Two exclusive classes need only that of the second."""
        return 1 if len(self.classes) == 2 and not self.multilabel else len(self.classes)

    def number(self, label: object) -> int:
        return self.numbers([label])[0]

    def numbers(self, labels: list) -> list[int]:
        numbers = self.find(labels)
        if None in numbers:
            raise DCQError(
                f"the label {labels[numbers.index(None)]!r} is not among the classes, "
                f"{reprlib.repr(self.classes.tolist())}"
            )
        return [number for number in numbers if number is not None]

    def find(self, labels: list) -> list[int | None]:
        """Return each label's class number, or None if it is not a class."""
        exact = self._number_of
        return [
            exact[label] if label in exact else self._number_by_spelling.get(spelling(label))
            for label in labels
        ]

    @cached_property
    def _number_of(self) -> dict[object, int]:
        return {label: number for number, label in enumerate(self.classes.tolist())}

    @cached_property
    def _number_by_spelling(self) -> dict[str, int]:
        return {spelling(label): number for label, number in self._number_of.items()}

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def encode(self, array: pa.Array) -> tuple[Ragged, list]:
        """Return the class numbers of an array with no nulls, and the labels that are not classes.

        The i-th of those is numbered `len(classes) + i`.
        """
        nested = pa.types.is_nested(array.type)
        if len(array) and nested != self.multilabel:
            trained = "several labels" if self.multilabel else "one label"
            raise DCQError(
                f"the model was trained on {trained} per text, unlike these labels; give them in "
                "the form that it was trained on, or fit a new model"
            )
        coded = pc.dictionary_encode(array.flatten() if nested else array)
        distinct = coded.dictionary.to_pylist()
        unknown: list = []
        numbers = self.find(distinct)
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

    def decode(self, predicted: Ragged) -> Any:
        """Convert each row's class numbers to the form that the labels were given in."""
        if self.form == SINGLE:
            return self.classes[predicted.values]
        if self.form == INDICATOR:
            return indicator(predicted, len(self.classes)).view(np.int8)
        if self.form == SPARSE_INDICATOR:
            from scipy import sparse

            ones = np.ones(len(predicted.values), np.int8)
            return sparse.csr_matrix((ones, *predicted), (predicted.n_rows, len(self.classes)))
        lists = self.lists(predicted)
        if self.form == DELIMITED and self.separator:
            return np.array([self.separator.join(row) for row in lists], object)
        return lists

    def as_arrow(self, classes: Ragged) -> pa.Array:
        """Convert each row's class numbers to an Arrow array of labels, which training can read."""
        values = pa.array(self.classes).take(classes.values)
        return pa.LargeListArray.from_arrays(classes.offsets, values) if self.multilabel else values

    def lists(self, predicted: Ragged) -> np.ndarray:
        return np.fromiter(
            Ragged(self.classes[predicted.values], predicted.offsets).to_lists(), object
        )


def indicator(classes: Ragged, n_classes: int) -> np.ndarray:
    matrix = np.zeros((classes.n_rows, n_classes), bool)
    matrix[classes.row_of_each_value(), classes.values] = True
    return matrix
