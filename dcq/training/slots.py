"""Finding the slots of templates: the places in a group of copies where the words vary."""

import numpy as np
import pandas as pd

from dcq.conquer.repeats import MAX_SLOTTED_TOKENS, PATTERNS_PER_LENGTH, masked_words
from dcq.corpus.shards import Shard

_MAX_COHORTS, _ROWS_PER_COHORT = (
    200,
    40,
)  # Those of a shard that are searched, which bounds the time.
# A slot holds names or codes, which seldom come twice. A few words that take turns may have meaning.
_MIN_WORDS_OF_A_SLOT, _MIN_SHARE_OF_DISTINCT_WORDS = 10, 0.5
_MAX_SHARE_OF_SLOTS = 1 / 3  # With fewer fixed words, unrelated texts would fit the template.


def find_patterns(shard: Shard) -> np.ndarray:
    """Each row's pattern of slots, which it shares with its cohort: its copies of equal length."""
    tokens, lengths = shard.batch.tokens, shard.batch.tokens.ids.lengths
    cohorts = pd.Series(pd.factorize(shard.copies + lengths.astype(np.uint64))[0])
    sizes = cohorts[lengths <= MAX_SLOTTED_TOKENS].value_counts()[:_MAX_COHORTS]
    searched = cohorts[cohorts.isin(sizes.index[sizes >= _MIN_WORDS_OF_A_SLOT])]
    rows = searched.groupby(searched).head(_ROWS_PER_COHORT).index.to_numpy()
    ids = tokens.ids.take(rows)
    of_row = ids.row_of_each_value()
    cells = pd.DataFrame(
        {
            "cohort": cohorts.to_numpy()[rows][of_row],
            "place": np.arange(len(of_row)) - ids.offsets[of_row],
            "word": masked_words(tokens.types)[ids.values],
        }
    )
    words = cells.value_counts().groupby(["cohort", "place"]).agg(["size", "sum"])
    is_slot = words["size"] >= (_MIN_SHARE_OF_DISTINCT_WORDS * words["sum"]).clip(
        _MIN_WORDS_OF_A_SLOT
    )
    slots, patterns = words[is_slot].reset_index(), np.zeros(len(cohorts), np.uint64)
    bits = np.uint64(1) << slots["place"].to_numpy(np.uint64)
    np.bitwise_or.at(patterns, slots["cohort"].to_numpy(np.int64), bits)
    patterns = patterns[cohorts]
    return patterns * (np.bitwise_count(patterns) <= _MAX_SHARE_OF_SLOTS * lengths)


def count_patterns(patterns: np.ndarray, lengths: np.ndarray) -> pd.Series:
    return pd.DataFrame({"length": lengths, "pattern": patterns})[patterns > 0].value_counts()


def table_of_patterns(counts: list[pd.Series], earlier: np.ndarray | None) -> np.ndarray:
    """Any `earlier` table, with the commonest other patterns where there is room."""
    shape = 1 + MAX_SLOTTED_TOKENS, PATTERNS_PER_LENGTH
    table = np.zeros(shape, np.uint64) if earlier is None else earlier.copy()
    if counts := [part for part in counts if len(part)]:
        totals = pd.concat(counts).groupby(["length", "pattern"]).sum()
        for length, pattern in totals.sort_values(ascending=False, kind="stable").index:
            if pattern not in table[length] and not table[length, -1]:
                table[length, table[length].argmin()] = pattern
    return table
