"""Generative replay (Shin et al., 2017): made-up rows that stand in for those of earlier batches.

Each class's rows get its n-grams as often as its real rows had them, dealt out at random.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.conquer.linear.steps import ClassCounts, Examples
from dcq.conquer.linear.svm import FIRST_CHAR_NGRAM_CODE, ONE_TEXT
from dcq.conquer.linear.vocabulary import Rows
from dcq.corpus.labels import Targets

# Past these limits, which keep a small update of a large model quick, a row stands for several.
_MAX_ROWS, _MAX_ENTRIES = 40_000, 4_000_000
_MIN_ROWS_OF_A_CLASS = 20


def replayed(
    counts: ClassCounts, char_ngram_weight: float, random: np.random.Generator
) -> Examples:
    """Make up shuffled rows from the counts. Each weighs as much as the rows it stands for."""
    # The first stratum has the rows with no positive output, such as the first of two classes.
    table, totals = counts.table.astype(np.float32), counts.totals.astype(float)
    table[:, 0] = (table[:, 0] - table[:, 1:].sum(axis=1)).clip(0)
    totals[0] = max(0, totals[0] - totals[1:].sum())
    sizes, n_entries = totals / ONE_TEXT, table.sum() / ONE_TEXT
    fraction = min(1, _MAX_ROWS / max(1, sizes.sum()), _MAX_ENTRIES / max(1.0, float(n_entries)))
    n_rows = np.ceil(np.maximum(fraction * sizes, sizes.clip(max=_MIN_ROWS_OF_A_CLASS))).astype(int)

    columns, strata = np.nonzero(table)
    chances = table[columns, strata] / totals.clip(1)[strata]
    rows, stratum = _dealt(
        _Entries(columns, strata, chances), n_rows, counts.is_char_ngram, char_ngram_weight, random
    )
    singles = np.arange(len(stratum) + 1)
    outputs = Ragged(stratum - 1, singles).where(stratum > 0)
    classes = Ragged(stratum, singles) if len(n_rows) == 2 else outputs
    # With several labels, a row is in several strata.
    weights = (sizes / n_rows.clip(1) * counts.n_rows / max(sizes.sum(), 1e-9))[stratum]
    targets = Targets(classes, weights.astype(np.float32))
    return Examples(rows, outputs, targets, np.zeros(len(weights), np.uint32))


class _Entries(NamedTuple):
    """For pairs of a column and a stratum, the chance that a row of the stratum has the column."""

    columns: np.ndarray
    strata: np.ndarray
    chances: np.ndarray


def _dealt(
    entries: _Entries,
    n_rows: np.ndarray,
    is_char_ngram: np.ndarray,
    char_ngram_weight: float,
    random: np.random.Generator,
) -> tuple[Rows, np.ndarray]:
    """Deal the n-grams to `n_rows` rows per stratum. Return the shuffled rows and their strata."""
    (columns, strata, chances), n_columns = entries, len(is_char_ngram)
    room = n_rows[strata]
    times = np.minimum(chances * room + random.random(len(room)), room).astype(np.int64)
    runs = Ragged.from_lengths(np.empty(0), times)
    entry = runs.row_of_each_value()
    # An n-gram's rows are spread evenly from a random start, so that they are distinct.
    turns = np.arange(len(entry)) - runs.offsets[entry] + random.random(len(entry))
    steps = (turns * (room / times.clip(1))[entry]).astype(int)
    places = (random.integers(room.clip(1))[entry] + steps) % room[entry]
    order = random.permutation(n_rows.sum())
    rows = order[(n_rows.cumsum() - n_rows)[strata][entry] + places]
    # Character n-grams come last in a row.
    ranked = (columns + n_columns * is_char_ngram[columns])[entry]
    shape = len(order), 2 * n_columns
    matrix = sparse.csr_matrix((np.ones(len(rows), bool), (rows, ranked)), shape)
    flags, found = np.divmod(matrix.indices, n_columns)
    features = Ragged(found.astype(np.uint32), matrix.indptr.astype(np.int64))
    stratum = np.arange(len(n_rows), dtype=np.int32).repeat(n_rows)[order.argsort()]
    return Rows(
        features, (FIRST_CHAR_NGRAM_CODE * flags + 1).astype(np.uint8), char_ngram_weight
    ), stratum
