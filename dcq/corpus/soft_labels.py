"""Soft labels, which give each class a probability, and the weighted rows that train as they do.

A row with probabilities of 0.6 and 0.4 has the same loss as two rows with those weights. Wherever
a plain label is needed, as in scoring, the row has its likeliest class, or those from 0.5 up.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.compiled.ragged import Ragged
from dcq.corpus.labels import Labels
from dcq.support.labels import not_a_probability

MAX_OUTCOMES = 8  # A row trains as at most so many, which bounds the cost of many classes.
_ROUNDING = 0.1  # Probabilities that were rounded may add up to this much over 1.
# Classes exclude each other unless more than one row, and at least these fractions of the rows,
# have several labels or none. Fewer such rows are taken to be undecided.
_FRACTION_WITH_SEVERAL, _FRACTION_WITH_NONE = 0.005, 0.05


def is_soft(labels: pa.Array) -> bool:
    return isinstance(labels.type, pa.StructType | pa.MapType)


def as_map(labels: pa.Array) -> pa.MapArray:
    """Check an array of dictionaries, and leave out the classes that have no probability."""
    if isinstance(labels.type, pa.StructType):
        columns = list(map(_numbers, labels.flatten(), labels.type.names, strict=True))
        dense = np.reshape(columns, (len(columns), len(labels))).T
        names = pa.array(labels.type.names, pa.large_string())
        keys = names.take(np.nonzero(dense)[1])
        values = Ragged.from_lengths(dense[dense != 0], np.count_nonzero(dense, axis=1))
    else:
        keys, values = _entries(labels)
        keys, values = keys.filter(values.values != 0), values.where(values.values != 0)
        keys = keys.cast(pa.large_string()) if keys.type == pa.string() else keys
    if len(wrong := np.flatnonzero((values.values < 0) | (values.values > 1))):
        raise not_a_probability(keys[wrong[0]].as_py(), values.values[wrong[0]].item())
    offsets = values.offsets.astype(np.int32)
    return pa.MapArray.from_arrays(offsets, keys, values.values, mask=labels.is_null())


def _numbers(values: pa.Array, name: str) -> np.ndarray:
    kinds = pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_null
    if not any(is_of_kind(values.type) for is_of_kind in kinds):
        raise not_a_probability(name, next(iter(values.drop_null().to_pylist()), None))
    return np.nan_to_num(values.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _entries(labels: pa.MapArray) -> tuple[pa.Array, Ragged]:
    lists = labels.cast(pa.list_(pa.struct([labels.type.key_field, labels.type.item_field])))
    keys, values = lists.flatten().flatten()
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return keys, Ragged.from_lengths(_numbers(values, "a class"), lengths)


def classes_met(labels: pa.MapArray) -> list:
    return _entries(labels)[0].unique().to_pylist()


def count_kinds(labels: pa.MapArray) -> np.ndarray:
    """Count all the rows, those with several labels, and those with none."""
    totals = _entries(labels.drop_null())[1].sums()
    return np.array([len(totals), (totals > 1 + _ROUNDING).sum(), (totals < 0.5).sum()])


def are_exclusive(counts: np.ndarray) -> bool:
    """Decide whether each text has just one class, from `count_kinds` of all the rows."""
    n_rows, n_several, n_none = counts
    return bool(
        n_several < max(2, _FRACTION_WITH_SEVERAL * n_rows)
        and n_none < max(2, _FRACTION_WITH_NONE * n_rows)
    )


def hard_labels(labels: pa.MapArray, exclusive: bool) -> pa.Array:
    """Return the plain label of each row.

    For exclusive classes it is the likeliest, or null if there is none. Otherwise it is a list of
    the classes whose probability is at least 0.5.
    """
    keys, values = _entries(labels)
    if not exclusive:
        offsets = values.where(likely := values.values >= 0.5).offsets
        return pa.LargeListArray.from_arrays(offsets, keys.filter(likely), mask=labels.is_null())
    order = np.lexsort((pc.rank(keys).to_numpy(), -values.values, values.row_of_each_value()))
    firsts = np.append(order, 0)[values.offsets[:-1]]
    return keys.take(pa.array(firsts, mask=values.lengths == 0))


class Outcomes(NamedTuple):
    """Rows with plain labels, which together stand for rows with soft ones."""

    rows: np.ndarray  # The position of the row that each is an outcome of.
    classes: Ragged
    probabilities: np.ndarray


class SoftLabels(NamedTuple):
    """Each row's class numbers, likeliest first, and their probabilities."""

    classes: Ragged
    probabilities: Ragged

    @classmethod
    def of(cls, given: pa.MapArray, labels: Labels) -> SoftLabels:
        keys, values = _entries(given)
        coded = keys.dictionary_encode()
        numbers = np.array(labels.numbers(coded.dictionary.to_pylist()), np.int32)
        classes, rows = numbers[coded.indices.to_numpy()], values.row_of_each_value()
        order = np.lexsort((classes, -values.values, rows))
        return cls(*(Ragged(flat[order], values.offsets) for flat in (classes, values.values)))

    def take(self, rows: np.ndarray) -> SoftLabels:
        return SoftLabels(self.classes.take(rows), self.probabilities.take(rows))

    def outcomes(self, multilabel: bool) -> Outcomes:
        """Expand the rows into weighted rows with plain labels.

        Unlikely outcomes are kept at random, with weights that are right on average.
        """
        rows, starts, lengths, chances = self._nested_sets() if multilabel else self._each_class()
        least = 1 / MAX_OUTCOMES
        # Systematic sampling (Madow, 1949), of the outcomes below the least that is kept whole.
        unlikely = np.where(chances < least, chances / least, 0)
        totals = unlikely.cumsum() + 0.5
        is_drawn = np.floor(totals) > np.floor(totals - unlikely)
        chances = np.where(chances < least, least * is_drawn, chances)
        kept = np.flatnonzero(chances)
        return Outcomes(rows[kept], self.classes.gather(starts[kept], lengths[kept]), chances[kept])

    def _each_class(self) -> tuple[np.ndarray, ...]:
        rows, values = self.classes.row_of_each_value(), self.probabilities.values
        ones = np.ones(len(rows), np.int64)
        return rows, np.arange(len(rows)), ones, values / np.bincount(rows, values)[rows]

    def _nested_sets(self) -> tuple[np.ndarray, ...]:
        """Give a row the outcomes no class, its likeliest, its two likeliest, and so on.

        Their probabilities are such that each class keeps its own.
        """
        values, offsets = self.probabilities
        rows = np.arange(self.classes.n_rows).repeat(self.classes.lengths + 1)
        lengths = np.arange(len(rows)) - offsets[rows] - rows
        chances = np.insert(values, offsets[:-1], 1) - np.insert(values, offsets[1:], 0)
        return rows, offsets[rows], lengths, chances
