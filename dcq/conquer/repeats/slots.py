"""Finding the slots of templates: the places in a group of copies where the words vary."""

from collections import Counter

import numpy as np
import pandas as pd

from dcq.conquer.repeats.model import MAX_SLOTTED_TOKENS, PATTERNS_PER_LENGTH, masked_words
from dcq.corpus.shards import Shard

_MAX_COHORTS, _ROWS_PER_COHORT = (
    200,
    40,
)  # Those of a shard that are searched, which bounds the time.
# A slot holds names or codes, which seldom come twice. A few words in turn may have meaning.
_MIN_WORDS_OF_A_SLOT, _MIN_SHARE_OF_DISTINCT_WORDS = 10, 0.5
_MAX_SHARE_OF_SLOTS = 1 / 3  # With fewer fixed words, unrelated texts would fit the template.


def find_patterns(shard: Shard) -> np.ndarray:
    """Each row's pattern of slots, which it shares with its cohort: its copies of equal length."""
    tokens, lengths = shard.batch.tokens, shard.batch.tokens.ids.lengths
    cohorts = pd.factorize(shard.copies + lengths.astype(np.uint64))[0]
    sizes = np.bincount(cohorts, lengths <= MAX_SLOTTED_TOKENS)
    patterns = np.zeros(len(sizes), np.uint64)
    for cohort in np.argsort(-sizes, kind="stable")[:_MAX_COHORTS]:
        if sizes[cohort] < _MIN_WORDS_OF_A_SLOT:
            break
        rows = np.flatnonzero(cohorts == cohort)[:_ROWS_PER_COHORT]
        ids = tokens.ids.take(rows).values.reshape(len(rows), -1)
        n_words = 1 + np.count_nonzero(
            np.diff(np.sort(masked_words(tokens.types, ids), axis=0), axis=0), axis=0
        )
        slots = np.flatnonzero(
            n_words >= max(_MIN_WORDS_OF_A_SLOT, _MIN_SHARE_OF_DISTINCT_WORDS * len(rows))
        )
        if len(slots) <= _MAX_SHARE_OF_SLOTS * ids.shape[1]:
            patterns[cohort] = sum(1 << slot for slot in slots.tolist())
    return patterns[cohorts]


def count_patterns(patterns: np.ndarray, lengths: np.ndarray) -> Counter:
    """The number of rows with each length and pattern."""
    has_slots = patterns > 0
    return Counter(zip(lengths[has_slots].tolist(), patterns[has_slots].tolist(), strict=True))


def table_of_patterns(counts: list[Counter], earlier: np.ndarray | None) -> np.ndarray:
    """Any `earlier` table, with the commonest other patterns where there is room."""
    shape = 1 + MAX_SLOTTED_TOKENS, PATTERNS_PER_LENGTH
    table = np.zeros(shape, np.uint64) if earlier is None else earlier.copy()
    for (length, pattern), _ in sum(counts, Counter()).most_common():
        if pattern not in table[length].tolist() and not table[length, -1]:
            table[length, table[length].argmin()] = pattern
    return table
