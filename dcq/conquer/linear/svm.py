"""Kernels of the linear scorer: one-against-rest linear SVMs, by dual coordinate descent.

A feature's value is (1 + log count) x its scale, and a text's words and its pieces are each brought
to unit length. `table` has a row per column of the vocabulary: the scale, then a weight per output.
"""

from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.ragged import Ragged
from dcq.conquer.linear.ngrams import N_FAMILIES, PIECE, PLACE, SKIP
from dcq.conquer.linear.vocabulary import COUNT_BITS, MAX_COUNT, Rows

# For a single output, `score` also gives each family's part, and the greatest and least terms.
N_DETAILS = N_FAMILIES + 2
_FIRST_PIECE_CODE = PIECE << COUNT_BITS
_LENGTH_FLOOR = np.float32(60)  # Added to a squared length, so one weak word is not made strong.


class Problem(NamedTuple):
    rows: Rows
    outputs: Ragged  # Those that should be positive.
    costs: np.ndarray  # C, for each row.
    offsets: np.ndarray
    duals: np.ndarray  # By row and output.


def _code_values() -> np.ndarray:
    families, counts = np.divmod(np.arange(256), MAX_COUNT + 1)
    importance = np.where(np.isin(families, [SKIP, PLACE]), 0.6, 1)
    return (importance * (1 + np.log(np.maximum(counts, 1)))).astype(np.float32)


_CODE_VALUES = _code_values()


@kernel
def count_classes(rows: Rows, outputs: Ragged, counts: np.ndarray) -> None:
    """Add to each column's row of `counts`: the texts that have it, then those of each output."""
    width = counts.shape[1]
    for row in range(len(outputs.offsets) - 1):
        columns = rows.columns.values[rows.columns.offsets[row] : rows.columns.offsets[row + 1]]
        for column in columns:
            simd.prefetch(counts, column * width)
        for column in columns:
            counts[column, 0] += 1
        for output in outputs.values[outputs.offsets[row] : outputs.offsets[row + 1]]:
            for column in columns:
                counts[column, np.uint64(1 + output)] += 1


@kernel
def set_scales(counts: np.ndarray, n_rows: int, priors: np.ndarray, table: np.ndarray) -> None:
    """Inverse document frequency, times the root of how far a feature moves the odds of a class."""
    for column in range(len(counts)):
        document_frequency, greatest = counts[column, 0], 1.0
        if not document_frequency:
            continue
        for output in range(len(priors)):
            hits, prior = counts[column, 1 + output], priors[output]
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
    while n_words and codes[n_words - 1] >= _FIRST_PIECE_CODE:  # Pieces come last.
        n_words -= 1
    ahead, last = 48, len(rows.codes) - 1
    share, squared_length = np.float32(0.5 if n_words < len(codes) else 1), np.float32(0)
    for first, end in ((np.int64(0), n_words), (n_words, len(codes))):
        total = np.float32(0)
        for at in range(np.uint64(first), np.uint64(end)):
            upcoming = rows.columns.values[np.uint64(min(start + np.int64(at) + ahead, last))]
            simd.prefetch(table, upcoming * table.shape[1])
            values[at] = value = _CODE_VALUES[codes[at]] * table[columns[at], 0]
            total += value * value
        factor = np.sqrt(share / (total + _LENGTH_FLOOR))
        for at in range(np.uint64(first), np.uint64(end)):
            values[at] *= factor
        squared_length += total * factor * factor
    return columns, squared_length


@inlined
def _multiply(columns: np.ndarray, values: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    if len(out) == 1:
        total = np.float32(0)
        for at in range(len(columns)):
            total += values[at] * table[columns[at], 1]
        out[0] = total
        return
    for output in range(len(out)):
        out[output] = 0
    last = len(columns) - 1
    for at in range(0, len(columns), 4):  # Four rows at once, for fewer trips to `out`.
        b, c, d = min(at + 1, last), min(at + 2, last), min(at + 3, last)
        for ahead in range(at + 8, min(at + 12, len(columns))):
            for output in range(0, table.shape[1], 16):
                simd.prefetch(table, columns[ahead] * table.shape[1] + output)
        first, second = table[columns[at]], table[columns[b]]
        third, fourth = table[columns[c]], table[columns[d]]
        w, x = values[at], values[b] * np.float32(b > at)
        y, z = values[c] * np.float32(c > b), values[d] * np.float32(d > c)
        for output in range(len(out)):
            own = output + 1
            out[output] += (w * first[own] + x * second[own]) + (y * third[own] + z * fourth[own])


@kernel
def train_pass(
    problem: Problem, table: np.ndarray, values: np.ndarray, steps: np.ndarray, signs: np.ndarray
) -> float:
    """Solve for each row's dual variables in turn, under the squared hinge loss.

    Return the sum of the losses that the rows had as their turns came.
    """
    (rows, outputs, costs, offsets, duals), loss = problem, 0.0
    for row in range(len(costs)):
        columns, squared_length = load_row(rows, row, table, values)
        _multiply(columns, values, table, steps)
        for output in range(len(signs)):
            signs[output] = -1
        for output in outputs.values[outputs.offsets[row] : outputs.offsets[row + 1]]:
            signs[output] = 1
        softness, n_moved, own_loss = np.float32(0.5) / costs[row], 0, np.float32(0)
        for output in range(len(steps)):
            dual, margin = duals[row, output], signs[output] * (steps[output] + offsets[output])
            shortfall = np.float32(1) - margin - softness * dual
            change = max(-dual, shortfall / (squared_length + softness))
            duals[row, output], steps[output] = dual + change, change * signs[output]
            n_moved += change != 0
            own_loss += max(np.float32(1) - margin, np.float32(0)) ** 2
        loss += float(own_loss)
        if n_moved <= 1 + len(steps) // 16:
            for output in range(len(steps)):
                step = steps[output]
                for at in range(len(columns) if step else 0):
                    table[columns[at], np.uint64(1 + output)] += step * values[at]
        else:
            for at in range(len(columns)):
                weights, value = table[columns[at]], values[at]
                for output in range(len(steps)):
                    weights[output + 1] += value * steps[output]
    return loss


@kernel
def blend(average: np.ndarray, latest: np.ndarray, share: np.float32) -> None:
    for at in range(len(average)):
        average[at] += share * (latest[at] - average[at])


@kernel
def score(rows: Rows, table: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Fill `out[row]`, which starts as zeros, with a score per output and then any details."""
    n_outputs = table.shape[1] - 1
    for row in range(len(out)):
        columns, _ = load_row(rows, row, table, values)
        scores = out[row]
        _multiply(columns, values, table, scores[:n_outputs])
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
