"""Finding the slots of templates: the positions where the words of near-duplicates vary.

A cohort is the rows of one group of duplicates that have the same number of tokens.
"""

from collections import Counter

import numpy as np
import pandas as pd

from dcq.conquer.repeats.model import MAX_SLOTTED_TOKENS, PATTERNS_PER_LENGTH, masked_words
from dcq.corpus.shards import Shard

# Only so many cohorts of a shard are searched, and so many rows of each, which bounds the time.
_MAX_COHORTS, _ROWS_PER_COHORT = 200, 40
# A slot holds names or codes, which seldom recur. A choice among a few words may have meaning.
_MIN_WORDS_OF_A_SLOT, _MIN_DISTINCT_FRACTION = 10, 0.5
_MAX_SLOT_FRACTION = 1 / 3  # With fewer fixed words, unrelated texts would fit the template.


def find_patterns(shard: Shard) -> np.ndarray:
    """Return each row's pattern of slots, as a bit mask. The rows of a cohort have the same one."""
    tokens, lengths = shard.batch.tokens, shard.batch.tokens.ids.lengths
    cohorts = pd.factorize(shard.copies + lengths.astype(np.uint64))[0]
    sizes = np.bincount(cohorts, lengths <= MAX_SLOTTED_TOKENS)
    patterns = np.zeros(len(sizes), np.uint64)
    for cohort in np.argsort(-sizes, kind="stable")[:_MAX_COHORTS]:
        if sizes[cohort] < _MIN_WORDS_OF_A_SLOT:
            break
        rows = np.flatnonzero(cohorts == cohort)[:_ROWS_PER_COHORT]
        ids = tokens.ids.take(rows).values.reshape(len(rows), -1)
        by_position = np.sort(masked_words(tokens.types, ids), axis=0)
        n_words = 1 + np.count_nonzero(np.diff(by_position, axis=0), axis=0)  # Distinct ones.
        slots = np.flatnonzero(
            n_words >= max(_MIN_WORDS_OF_A_SLOT, _MIN_DISTINCT_FRACTION * len(rows))
        )
        if len(slots) <= _MAX_SLOT_FRACTION * ids.shape[1]:
            patterns[cohort] = sum(1 << slot for slot in slots.tolist())
    return patterns[cohorts]


def count_patterns(patterns: np.ndarray, lengths: np.ndarray) -> Counter:
    """Count the rows that have each pair of a length and a pattern of slots."""
    has_slots = patterns > 0
    return Counter(zip(lengths[has_slots].tolist(), patterns[has_slots].tolist(), strict=True))


def table_of_patterns(counts: list[Counter], earlier: np.ndarray | None) -> np.ndarray:
    """List the commonest patterns for each length, after those in the `earlier` table, if any."""
    shape = 1 + MAX_SLOTTED_TOKENS, PATTERNS_PER_LENGTH
    table = np.zeros(shape, np.uint64) if earlier is None else earlier.copy()
    for (length, pattern), _ in sum(counts, Counter()).most_common():
        if pattern not in table[length].tolist() and not table[length, -1]:
            table[length, table[length].argmin()] = pattern
    return table
