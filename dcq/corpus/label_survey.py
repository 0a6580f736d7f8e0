"""Labels in the forms that users give them, and the classes that they make."""

import re
import warnings
from collections import Counter
from collections.abc import Hashable
from copy import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.corpus import soft_labels
from dcq.corpus.labels import DELIMITED, INDICATOR, LISTS, SINGLE, SPARSE_INDICATOR, Labels
from dcq.support.errors import DCQError
from dcq.support.labels import one_hot_matrix, spelling
from dcq.text.inputs import as_arrow, collected, is_dask, is_frame

MAX_CLASSES = 100_000
_WRITTEN_LIST = r"""^\[(['"].*['"]|-?\d+(, ?-?\d+)*)?\]$"""
_WRITTEN_OBJECT = re.compile(r"""\[?\s*\{\s*["'][^"']*["']\s*:""")
_SCORE = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_FRACTION_OF_JOINED = 0.8


class LabelSurvey(NamedTuple):
    """The labels met in some rows."""

    form: str
    counts: dict[Hashable, int]
    dtype: str | None  # This is the NumPy dtype of the labels, if any were met.
    columns: list | None  # These name the columns, if the labels are an indicator matrix.
    textless: tuple = ()  # The labels of a few rows that have no text.
    soft_kinds: np.ndarray | None = None  # As `soft_labels.count_kinds` gives them.
    n_textless: int = 0  # This counts the labelled rows that have no text.


class ReadLabels(NamedTuple):
    plain: pa.Array  # A value per row, or a list of values per row; null where a row has no label.
    soft: pa.MapArray | None
    form: str
    columns: list | None

    def filter(self, flags: np.ndarray) -> ReadLabels:
        soft = None if self.soft is None else self.soft.filter(flags)
        return self._replace(plain=self.plain.filter(flags), soft=soft)

    def survey(self) -> LabelSurvey:
        found = pc.value_counts(
            self.plain.drop_null() if self.form == SINGLE else self.plain.flatten()
        )
        distinct = found.field("values")
        counts = dict(zip(distinct.to_pylist(), found.field("counts").to_pylist(), strict=True))
        kinds = None
        if self.soft is not None:  # A class may have some probability, and never be the likeliest.
            counts = dict.fromkeys(soft_labels.classes_met(self.soft), 0) | counts
            kinds = soft_labels.count_kinds(self.soft)
        dtype = distinct.to_numpy(zero_copy_only=False).dtype.str if counts else None
        return LabelSurvey(self.form, counts, dtype, self.columns, soft_kinds=kinds)


def read_labels(labels: Any, separator: str | None, exclusive: bool = False) -> ReadLabels:
    """Convert labels in any accepted form to Arrow arrays.

    `exclusive` says whether soft labels are of classes that exclude each other.
    """
    if len(getattr(labels, "shape", ())) == 2 and labels.shape[1] > 1:
        form = SPARSE_INDICATOR if sparse.issparse(labels) else INDICATOR
        columns = list(labels.columns) if is_frame(labels) else list(range(labels.shape[1]))
        array = _from_indicator(labels if form == SPARSE_INDICATOR else np.asarray(labels), columns)
        return ReadLabels(array, None, form, columns)
    array = as_arrow(labels, "labels")
    if (matrix := _as_indicator(array, least_classes=3)) is not None:
        return read_labels(matrix, separator)
    if soft_labels.is_soft(array):
        soft = soft_labels.as_map(array)
        plain = soft_labels.hard_labels(soft, exclusive)
        return ReadLabels(plain, soft, SINGLE if exclusive else LISTS, None)
    form = LISTS if pa.types.is_nested(array.type) else SINGLE
    if separator and array.type == pa.large_string():
        form, array = DELIMITED, pc.split_pattern(_unbracketed(array.fill_null("")), separator)
    array = _blank_as_null(array) if form == SINGLE else _tidy_lists(array, form == DELIMITED)
    return ReadLabels(array, None, form, None)


def with_lists_of_flags_read(labels: Any) -> Any:
    """Convert in-memory labels to an indicator matrix, if they are one written as lists."""
    labels = collected(labels)
    is_column = hasattr(labels, "__len__") and len(getattr(labels, "shape", [0])) == 1
    if is_dask(labels) or not is_column:
        return labels
    first = next(iter(labels), None)
    if isinstance(first, str | dict) or not hasattr(first, "__len__"):
        return labels
    matrix = _as_indicator(as_arrow(labels, "labels"), least_classes=2)
    # A few rows that are all alike, such as [0, 1], may well name two classes.
    is_sure = matrix is not None and (matrix.shape[1] > 2 or (matrix != matrix[0]).any())
    return matrix if is_sure else labels


def _as_indicator(array: pa.Array, least_classes: int) -> np.ndarray | None:
    """Return lists of 0 and 1 as a matrix, or None if the labels are anything else.

    A list of three or more flags repeats a value, so even one such row cannot be a list of classes.
    """
    matrix = None if soft_labels.is_soft(array) else one_hot_matrix(array)
    return None if matrix is None or matrix.shape[1] < least_classes else matrix.view(np.int8)


def _from_indicator(matrix: np.ndarray | sparse.spmatrix, columns: list) -> pa.Array:
    if matrix.dtype.kind not in "biuf":
        raise DCQError("labels with several columns must be an indicator matrix of 0 and 1")
    rows = sparse.csr_matrix(matrix, copy=True)
    rows.eliminate_zeros()
    if (rows.data != 1).any():
        raise DCQError("labels with several columns must be an indicator matrix of 0 and 1")
    return pa.LargeListArray.from_arrays(
        rows.indptr, as_arrow(columns, "labels").take(rows.indices)
    )


def _unbracketed(cells: pa.Array) -> pa.Array:
    """Strip the brackets and quotes with which pandas writes a list to CSV, as in ['a', 'b']."""
    listed = pc.match_substring_regex(cells, _WRITTEN_LIST)
    bare = pc.replace_substring_regex(cells, r"""^\[['"]?|['"]?\]$|['"](,) ?['"]""", r"\1")
    return pc.if_else(listed, bare, cells)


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


def find_classes(
    surveys: list[LabelSurvey], separator: str | None, classes: ArrayLike | None = None
) -> Labels:
    """Work out and check the classes from the chunks' surveys.

    `classes` are those to expect, if the rows may not show them all.
    """
    counts = _total(surveys)
    form, _, dtype, columns, *_ = next(survey for survey in surveys if survey.counts)
    if len({isinstance(label, str) for label in counts}) > 1:
        raise DCQError(
            "the labels are strings in some rows and numbers in others; convert them all to one "
            "type"
        )
    if columns is None:
        columns = sorted(counts if classes is None else set(np.asarray(classes).tolist()))
    _check(columns)
    if separator != "":
        _check_not_objects(columns)
    if form == SINGLE and separator is None and isinstance(columns[0], str):
        _check_not_joined(columns)
        _warn_of_scores(columns)
    for label, count in Counter(label for survey in surveys for label in survey.textless).items():
        if count == counts[label] < 3:
            raise DCQError(
                f"the label {label!r} is only on a row with no text, such as a row of totals "
                "or units; remove that row"
            )
    return _recounted(Labels(np.array(columns, dtype), np.zeros(0), form, separator), surveys)


def check_not_flags(labels: Labels, n_rows: int) -> None:
    """Refuse one-hot lists that could not be read as such: nearly every row has both 0 and 1."""
    are_flags = set(map(spelling, labels.classes.tolist())) in ({"0", "1"}, {"false", "true"})
    if labels.form in (LISTS, DELIMITED) and are_flags and labels.counts.sum() > 1.9 * n_rows:
        raise DCQError(
            "the labels look like one-hot lists, but differ in length, have gaps, or are written "
            "as text; give each row's class, or a column for each class"
        )


def with_new_classes(labels: Labels, surveys: list[LabelSurvey]) -> Labels:
    """Add to a model's classes those that only these rows have, and count all on these rows."""
    met = list(_total(surveys))
    if new := [label for label, n in zip(met, labels.find(met), strict=True) if n is None]:
        old = labels.classes.tolist()
        if len({isinstance(label, str) for label in old + new}) > 1:
            raise DCQError(
                f"the label {new[0]!r} is not among the classes, nor of their type; give labels of "
                "the same type as classes_, either strings or numbers"
            )
        # An indicator matrix keeps its columns where they are.
        classes = (
            old + sorted(new) if labels.form in (INDICATOR, SPARSE_INDICATOR) else sorted(old + new)
        )
        _check(classes)
        _check_not_objects(new)
        labels = replace(labels, classes=pa.array(classes).to_numpy(zero_copy_only=False))
    return _recounted(labels, surveys)


def _recounted(labels: Labels, surveys: list[LabelSurvey]) -> Labels:
    """Return the same classes, with their counts in the surveyed rows."""
    counts, seen = _total(surveys), np.zeros(len(labels.classes), np.int64)
    np.add.at(seen, labels.numbers(list(counts)), list(counts.values()))
    return replace(labels, counts=seen)


def _total(surveys: list[LabelSurvey]) -> Counter:
    counts: Counter = Counter()
    for survey in surveys:
        counts.update(survey.counts)
    if not counts:
        raise DCQError("there are no labelled rows to train on")
    return counts


def _check(classes: list) -> None:
    if len(classes) < 2:
        raise DCQError(
            f"training needs at least two classes, but there is only one class: {classes[0]!r}; "
            "if others come in later batches, name them with partial_fit's classes="
        )
    if len(classes) > MAX_CLASSES:
        raise DCQError(
            f"there are {len(classes):,} different labels, and the limit is {MAX_CLASSES:,} "
            "classes; is this the right column?"
        )
    seen: dict[str, object] = {}
    for label in classes:
        if isinstance(label, float) and not label.is_integer():
            raise DCQError(f"Unknown label type: {label} is a continuous value, not a class")
        if seen.setdefault(spelling(label), label) is not label:
            raise DCQError(
                f"the labels {seen[spelling(label)]!r} and {label!r} differ only in case, spaces "
                "or decimals; spell them alike, or rename one if they are different classes"
            )


def _check_not_objects(classes: list) -> None:
    for label in classes:
        if isinstance(label, str) and _WRITTEN_OBJECT.match(label):
            raise DCQError(
                f"the label {label[:80]!r} is an object written as text, and not the name of a "
                "class; export the rows as JSON, and name the label's field with label= or --label"
            )


def _check_not_joined(classes: list[str]) -> None:
    """Refuse labels that look like several labels joined by a separator.

    A class's name may hold a comma, but then its parts are seldom labels themselves.
    """
    known = set(classes)
    for separator in ",;|#":
        several = [label for label in classes if separator in label.strip(separator)]
        joined = [
            label
            for label in several
            if re.match(_WRITTEN_LIST, label)
            or known.issuperset(map(str.strip, label.split(separator)))
        ]
        if joined and len(joined) >= _FRACTION_OF_JOINED * len(several):
            raise DCQError(
                f"the label {joined[0]!r} looks like several labels; to split such labels pass "
                f"label_separator= or --label-separator {separator!r}, or to keep them whole pass "
                "'' as the separator"
            )


def _warn_of_scores(classes: list[str]) -> None:
    numbers = len(classes) > 2 and all(map(_SCORE.fullmatch, classes))
    if numbers and (
        fractions := [label for label in classes if float(label.replace(",", ".")) % 1]
    ):
        warnings.warn(
            f"the labels look like scores, such as {fractions[0]}, but each of the "
            f"{len(classes):,} "
            "values will be a class of its own; group them into a few classes first",
            stacklevel=2,
        )
