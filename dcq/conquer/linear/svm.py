"""Kernels of the linear scorer: one-against-rest linear SVMs, by dual coordinate descent.

A feature's value is (1 + log count) x its scale. A text's word n-grams and its character n-grams
are normalised separately, each to a fraction of a unit squared norm. `table` has a row per column
of the vocabulary, which holds the scale and then a weight per output.
"""

from typing import NamedTuple

import numpy as np

from dcq.compiled import floats, inlined, kernel, simd
from dcq.compiled.ragged import Ragged
from dcq.conquer.linear.ngrams import CHAR_NGRAM, N_FAMILIES, PLACE, SKIP_GRAM
from dcq.conquer.linear.vocabulary import COUNT_BITS, MAX_COUNT, Rows

# For a single output, `score` also gives each family's part, and the greatest and least terms.
N_DETAILS = N_FAMILIES + 2
# A row may count as part of a text. Counts are whole numbers of these parts, as those add up to the
# same in any order.
ONE_TEXT = 16
FIRST_CHAR_NGRAM_CODE = CHAR_NGRAM << COUNT_BITS
_LENGTH_FLOOR = np.float32(60)  # Added to a squared length, so one weak word is not made strong.


class Problem(NamedTuple):
    """The rows that a pass trains on, with their targets and dual variables."""

    rows: Rows
    outputs: Ragged  # The outputs that should be positive in each row.
    costs: np.ndarray  # C, for each row.
    offsets: np.ndarray
    duals: np.ndarray  # By row and output.


def _code_values() -> np.ndarray:
    """Tabulate the value before scaling of each code, which is a family and a count."""
    families, counts = np.divmod(np.arange(256), MAX_COUNT + 1)
    importance = np.where(np.isin(families, [SKIP_GRAM, PLACE]), 0.6, 1)
    return (importance * (1 + np.log(np.maximum(counts, 1)))).astype(np.float32)


_CODE_VALUES = _code_values()


@kernel
def count_classes(rows: Rows, outputs: Ragged, amounts: np.ndarray, counts: np.ndarray) -> None:
    """Add to each column's row of `counts`: the texts that have it, then those of each output.

    Each text counts for its amount, where ONE_TEXT is usual.
    """
    width = counts.shape[1]
    for row in range(len(outputs.offsets) - 1):
        columns = rows.columns.values[rows.columns.offsets[row] : rows.columns.offsets[row + 1]]
        amount = amounts[row]
        for column in columns:
            simd.prefetch(counts, column * width)
        for column in columns:
            counts[column, 0] += amount
        for output in outputs.values[outputs.offsets[row] : outputs.offsets[row + 1]]:
            for column in columns:
                counts[column, np.uint64(1 + output)] += amount


@kernel
def flag_char_ngrams(rows: Rows, is_char_ngram: np.ndarray) -> None:
    for at, code in enumerate(rows.codes):
        is_char_ngram[rows.columns.values[at]] |= code >= FIRST_CHAR_NGRAM_CODE


@kernel
def set_scales(counts: np.ndarray, n_rows: float, priors: np.ndarray, table: np.ndarray) -> None:
    """Set each feature's scale in the first column of `table`.

    It is the inverse document frequency, times the square root of the greatest log odds ratio that
    the feature gives a class. The odds are smoothed by two texts of the usual prevalence.
    """
    for column in range(len(counts)):
        document_frequency, greatest = counts[column, 0] / ONE_TEXT, 1.0
        if not document_frequency:
            continue
        for output in range(len(priors)):
            hits, prior = counts[column, 1 + output] / ONE_TEXT, priors[output]
            if hits or len(priors) == 1:
                odds = (
                    (hits + 2 * prior)
                    / (document_frequency - hits + 2 - 2 * prior)
                    * (1 - prior)
                    / prior
                )
                greatest = max(greatest, odds, 1 / odds if len(priors) == 1 else 1.0)
        rarity = 1 + np.log(np.float32((1 + n_rows) / (1 + document_frequency)))
        table[column, 0] = rarity * np.sqrt(0.1 + np.log(np.float32(greatest)))


@inlined
def load_row(
    rows: Rows, row: int, table: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.float32]:
    """Fill `values` with a row's features. Return their columns and their squared length."""
    start, stop = rows.columns.offsets[row], rows.columns.offsets[row + 1]
    columns, codes = rows.columns.values[start:stop], rows.codes[start:stop]
    n_words = len(codes)
    # Character n-grams come last in a row.
    while n_words and codes[n_words - 1] >= FIRST_CHAR_NGRAM_CODE:
        n_words -= 1
    ahead, last = 48, len(rows.codes) - 1
    fraction, squared_length = (
        np.float32(1 - rows.char_ngram_weight * (n_words < len(codes))),
        np.float32(0),
    )
    for first, end in ((np.int64(0), n_words), (n_words, len(codes))):
        total = np.float32(0)
        for at in range(np.uint64(first), np.uint64(end)):
            upcoming = rows.columns.values[np.uint64(min(start + np.int64(at) + ahead, last))]
            simd.prefetch(table, upcoming * table.shape[1])
            if table.shape[1] > floats.LANES:
                simd.prefetch(table, upcoming * table.shape[1] + floats.LANES)
            values[at] = value = _CODE_VALUES[codes[at]] * table[columns[at], 0]
            total += value * value
        factor = np.sqrt(fraction / (total + _LENGTH_FLOOR))
        for at in range(np.uint64(first), np.uint64(end)):
            values[at] *= factor
        squared_length = squared_length + total * factor * factor
        fraction = np.float32(rows.char_ngram_weight)
    return columns, squared_length


@inlined
def _multiply(columns: np.ndarray, values: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """Multiply one row's features by the weights, into `out`.

    `out` is laid out as a row of the table, so that SIMD vectors line up. Its first element is
    therefore not a score.
    """
    width = table.shape[1]
    if len(out) == 2:
        total = np.float32(0)
        for at in range(len(columns)):
            total += values[at] * table[columns[at], 1]
        out[1] = total
        return
    for first in range(0, len(out), 2 * floats.LANES):
        count, low, high = len(out) - first, floats.zeros(), floats.zeros()
        for at in range(len(columns)):
            index = np.int64(columns[at]) * width + first
            simd.prefetch(table, index + 2 * floats.LANES * (count > 2 * floats.LANES))
            simd.prefetch(table, index + 3 * floats.LANES * (count > 3 * floats.LANES))
            low = floats.add_scaled(low, values[at], floats.load(table, index, count))
            high = floats.add_scaled(
                high, values[at], floats.load(table, index + floats.LANES, count - floats.LANES)
            )
        floats.store(out, first, count, low)
        floats.store(out, first + floats.LANES, count - floats.LANES, high)


@inlined
def _update(columns: np.ndarray, values: np.ndarray, steps: np.ndarray, table: np.ndarray) -> None:
    """Add each output's step times one row's features to the weights.

    `steps` is laid out as a row of the table, with 0 for the scale.
    """
    for first in range(0, len(steps), floats.LANES):
        count, n_moved = min(floats.LANES, len(steps) - first), 0
        for output in range(np.uint64(first), np.uint64(first + count)):
            n_moved += steps[output] != 0
        if n_moved and len(steps) == 2:
            step = steps[1]
            for at in range(len(columns)):
                table[columns[at], 1] += step * values[at]
        elif n_moved:
            step_vector = floats.load(steps, first, count)
            for at in range(len(columns)):
                index = np.int64(columns[at]) * table.shape[1] + first
                # The vector may reach into the next row of the table, to which it adds 0.
                room = min(floats.LANES, table.size - index)
                weights = floats.add_scaled(
                    floats.load(table, index, room), values[at], step_vector
                )
                floats.store(table, index, room, weights)


@kernel
def train_pass(problem: Problem, table: np.ndarray, values: np.ndarray, room: np.ndarray) -> float:
    """Solve for each row's dual variables in turn, under the squared hinge loss.

    `room` is a buffer of two rows as wide as the table's. Return the sum of the rows' losses, each
    measured just before training on that row.
    """
    (rows, outputs, costs, offsets, duals), loss = problem, 0.0
    sums, steps, signs = room[0], room[0, 1:], room[1, 1:]
    for row in range(len(costs)):
        columns, squared_length = load_row(rows, row, table, values)
        _multiply(columns, values, table, sums)
        for output in range(len(signs)):
            signs[output] = -1
        for output in outputs.values[outputs.offsets[row] : outputs.offsets[row + 1]]:
            signs[output] = 1
        softness, row_loss = np.float32(0.5) / costs[row], np.float32(0)
        for output in range(len(steps)):
            dual, margin = duals[row, output], signs[output] * (steps[output] + offsets[output])
            shortfall = np.float32(1) - margin - softness * dual
            change = max(-dual, shortfall / (squared_length + softness))
            duals[row, output], steps[output] = dual + change, change * signs[output]
            row_loss += max(np.float32(1) - margin, np.float32(0)) ** 2
        loss += float(row_loss)
        sums[0] = 0
        _update(columns, values, sums, table)
    return loss


@kernel
def blend(average: np.ndarray, latest: np.ndarray, rate: np.float32) -> None:
    for at in range(len(average)):
        average[at] += rate * (latest[at] - average[at])


@kernel
def score(
    rows: Rows, table: np.ndarray, values: np.ndarray, sums: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out[row]`, which starts as zeros, with a score per output and then any details."""
    n_outputs = table.shape[1] - 1
    for row in range(len(out)):
        columns, _ = load_row(rows, row, table, values)
        scores = out[row]
        _multiply(columns, values, table, sums)
        for output in range(n_outputs):
            scores[output] = sums[1 + output]
        if len(scores) > n_outputs:
            codes = rows.codes[rows.columns.offsets[row] :]
            greatest = least = np.float32(0)
            for at in range(len(columns)):
                term = values[at] * table[columns[at], 1]
                scores[np.uint64(1 + (codes[at] >> COUNT_BITS))] += term
                greatest, least = max(greatest, term), min(least, term)
            scores[-2], scores[-1] = greatest, least


@kernel
def feature_values(rows: Rows, table: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(rows.columns.offsets) - 1):
        load_row(rows, row, table, values[rows.columns.offsets[row] :])
