"""Labels in the forms users give them, and the class numbers that stages work with."""

import reprlib
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.errors import DCQError
from dcq.inputs import as_arrow, is_frame
from dcq.model_file import storable

MAX_CLASSES = 5_000
SINGLE, LISTS, DELIMITED, INDICATOR, SPARSE_INDICATOR = (
    "single", "lists", "delimited", "indicator", "sparse indicator",
)  # fmt: skip


@storable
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

    def indicator(self, n_classes: int) -> np.ndarray:
        matrix = np.zeros((self.classes.n_rows, n_classes), bool)
        matrix[self.classes.row_of_each_value(), self.classes.values] = True
        return matrix


class Survey(NamedTuple):
    """The labels met in some rows."""

    form: str
    counts: dict[Any, int]
    dtype: str | None  # Of NumPy arrays of them, if any were met.
    columns: list | None  # Of an indicator matrix.
    textless: tuple = ()  # The labels of a few rows that have no text.


def label_array(labels: Any, separator: str | None) -> tuple[pa.Array, Survey]:
    """A value per row, or a list of values per row; null where a row has no label."""
    columns = None
    if len(getattr(labels, "shape", ())) == 2 and labels.shape[1] > 1:
        form = SPARSE_INDICATOR if sparse.issparse(labels) else INDICATOR
        columns = list(labels.columns) if is_frame(labels) else list(range(labels.shape[1]))
        array = _from_indicator(labels if form == SPARSE_INDICATOR else np.asarray(labels), columns)
    else:
        array = as_arrow(np.asarray(labels) if is_frame(labels) else labels, "labels")
        form = LISTS if pa.types.is_nested(array.type) else SINGLE
        if separator is not None and array.type == pa.large_string():
            form, array = DELIMITED, pc.split_pattern(array.fill_null(""), separator)
        array = _blank_as_null(array) if form == SINGLE else _tidy_lists(array, form == DELIMITED)
    return array, survey_of(array, form, columns)


def survey_of(array: pa.Array, form: str, columns: list | None) -> Survey:
    values = array.drop_null() if form == SINGLE else array.flatten()
    found = pc.value_counts(values)
    distinct = found.field("values")
    counts = dict(zip(distinct.to_pylist(), found.field("counts").to_pylist(), strict=True))
    dtype = distinct.to_numpy(zero_copy_only=False).dtype.str if counts else None
    return Survey(form, counts, dtype, columns)


def _from_indicator(matrix: Any, columns: list) -> pa.Array:
    if matrix.dtype.kind not in "biuf":
        raise DCQError("labels with several columns must be an indicator matrix of 0 and 1")
    rows = sparse.csr_matrix(matrix, copy=True)
    rows.eliminate_zeros()
    if (rows.data != 1).any():
        raise DCQError("labels with several columns must be an indicator matrix of 0 and 1")
    return pa.LargeListArray.from_arrays(
        rows.indptr, as_arrow(columns, "labels").take(rows.indices)
    )


def _blank_as_null(values: pa.Array) -> pa.Array:
    if values.type != pa.large_string():
        return values
    return pc.if_else(pc.equal(pc.utf8_trim_whitespace(values), ""), None, values)


def _tidy_lists(lists: pa.Array, strip: bool) -> pa.Array:
    values = as_arrow(lists.flatten(), "labels")
    values = _blank_as_null(pc.utf8_trim_whitespace(values) if strip else values)
    valid = values.is_valid().to_numpy(zero_copy_only=False)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    offsets = Ragged.from_lengths(valid, lengths).where(valid).offsets
    return pa.LargeListArray.from_arrays(offsets, values.drop_null(), mask=lists.is_null())


def spelling(label: Any) -> str:
    """What the ways of writing one label have in common: 1, 1.0 and "1"; "Spam" and "spam "."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
    whole, point, fraction = text.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not fraction.strip("0") else text


@storable
@dataclass(frozen=True)
class Labels:
    """The classes of a model, how often each was seen, and the form to give predictions in."""

    classes: np.ndarray
    counts: np.ndarray
    form: str
    separator: str | None

    @classmethod
    def from_surveys(
        cls, surveys: list[Survey], separator: str | None, classes: Any = None
    ) -> "Labels":
        """`classes` are those to expect, if the rows may not show them all."""
        counts = _total(surveys)
        form, _, dtype, columns, _ = next(survey for survey in surveys if survey.counts)
        if len({isinstance(label, str) for label in counts}) > 1:
            raise DCQError("the labels are strings in some rows and numbers in others")
        if columns is None:
            columns = sorted(counts if classes is None else set(np.asarray(classes).tolist()))
        _check(columns)
        for label, count in Counter(label for s in surveys for label in s.textless).items():
            if count == counts[label] < 3:
                raise DCQError(
                    f"the label {label!r} is only on a row with no text, such as a row of totals "
                    "or units; remove that row"
                )
        return cls(np.array(columns, dtype), np.zeros(0), form, separator).recounted(surveys)

    def recounted(self, surveys: list[Survey]) -> "Labels":
        """The same classes, with the counts of other rows."""
        counts, seen = _total(surveys), np.zeros(len(self.classes), np.int64)
        np.add.at(seen, self.numbers(list(counts)), list(counts.values()))
        return replace(self, counts=seen)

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

    def decode(self, chosen: np.ndarray) -> Any:
        """From a class number per row, or a row of flags per row, to the form that was given."""
        if self.form == SINGLE:
            return self.classes[chosen]
        if self.form == INDICATOR:
            return chosen.astype(np.int8)
        if self.form == SPARSE_INDICATOR:
            return sparse.csr_matrix(chosen, dtype=np.int8)
        lists = self.lists(chosen, self.classes)
        if self.form == DELIMITED and self.separator:
            return np.array([self.separator.join(row) for row in lists], object)
        return lists

    @staticmethod
    def lists(chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each row of flags, a list of the values that it picks."""
        picked = np.broadcast_to(values, chosen.shape)[chosen]
        return np.fromiter(Ragged.from_lengths(picked, chosen.sum(axis=1)).to_lists(), object)


def _total(surveys: list[Survey]) -> Counter:
    counts: Counter = Counter()
    for survey in surveys:
        counts.update(survey.counts)
    if not counts:
        raise DCQError("there are no labelled rows to train on")
    return counts


def _check(classes: list) -> None:
    if len(classes) < 2:
        raise DCQError(
            f"training needs at least two classes, but there is only one class: {classes[0]!r}"
        )
    if len(classes) > MAX_CLASSES:
        raise DCQError(
            f"there are {len(classes):,} different labels, and the limit is {MAX_CLASSES:,} "
            "classes; is this the right column?"
        )
    seen: dict[str, Any] = {}
    for label in classes:
        if isinstance(label, float) and not label.is_integer():
            raise DCQError(f"Unknown label type: {label} is a continuous value, not a class")
        if seen.setdefault(spelling(label), label) is not label:
            raise DCQError(
                f"the labels {seen[spelling(label)]!r} and {label!r} differ only in case, spaces "
                "or decimals; spell them alike, or rename one if they are different classes"
            )
