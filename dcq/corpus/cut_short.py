"""Finding the reposts that were cut short: texts that end in an ellipsis, and begin another text.

Such a text joins the group of the longest one that it begins, so whole texts are never merged.
"""

import numpy as np
import pandas as pd

from dcq.compiled.ragged import Ragged
from dcq.corpus.chunks import TextChunk
from dcq.support.columns import TEXT
from dcq.text.ellipses import Cuts, cuts_of, openings
from dcq.text.tokens import utf8_rows


def find_cuts(chunk: TextChunk) -> Cuts:
    return cuts_of(_texts(chunk))


def count_cuts(chunk: TextChunk, rows: np.ndarray) -> int:
    return len(cuts_of(_texts(chunk).take(rows)).rows)


def whole_texts(chunk: TextChunk, groups: np.ndarray, table: np.ndarray) -> pd.DataFrame:
    """For each cut that begins a text of the chunk, find the longest such text.

    The result has the cut's hash, and that text's length and group.
    """
    texts = _texts(chunk)
    rows, cuts = openings(texts, table)
    columns = {"cut": cuts, "length": texts.lengths[rows], "group": groups[rows]}
    return longest([pd.DataFrame(columns)])


def longest(parts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).sort_values(["length", "group"]).drop_duplicates("cut", keep="last")


def regrouped(groups: np.ndarray, cuts: Cuts, whole: pd.DataFrame) -> np.ndarray:
    """Return the rows' groups, with each cut moved to the group of its whole text."""
    places, groups = pd.Index(whole["cut"]).get_indexer(cuts.hashes[:, 0]), groups.copy()
    groups[cuts.rows[places >= 0]] = whole["group"].to_numpy()[places[places >= 0]]
    return groups


def _texts(chunk: TextChunk) -> Ragged:
    return utf8_rows(chunk.table[TEXT].combine_chunks())
