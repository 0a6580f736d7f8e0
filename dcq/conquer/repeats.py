"""The texts and templates that training met again and again, with the labels that they had.

For such a text the counts are better evidence than the words are. Its probabilities are the counts,
smoothed with the classifier's own probabilities as a Dirichlet prior (MacKay and Peto, 1995).
A template is a text in which only numbers, mentions and links vary. All are kept as hashes.
"""

from typing import Any, NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel
from dcq.compiled.hashing import extend, finish
from dcq.compiled.ragged import Ragged
from dcq.conquer.decision import Decision
from dcq.conquer.prediction import Prediction
from dcq.text.scanner import LINK, MENTION, NUMBER
from dcq.text.tokens import Tokens, Types

MIN_REPEATS = 5  # As for the phrases that a model names: a rarer text could be given away.
NOT_REPEATED = -1
_PRIOR_ROWS = 1.0  # The classifier's opinion counts as one more copy.
# Texts with 9 words in 10 alike share one of these bands of MinHashes 98 times in 100.
_N_BANDS, _HASHES_PER_BAND = 4, 4
_FACTORS = (
    np.random.default_rng(1).integers(1 << 31, size=_N_BANDS * _HASHES_PER_BAND, dtype=np.uint32)
    * 2
    + 1
)
_TEXTS_PER_BLOCK = 10_000


class RepeatedTexts(NamedTuple):
    keys: np.ndarray  # Sorted hashes, of texts and of templates.
    sizes: np.ndarray  # The number of rows that had each.
    classes: Ragged
    counts: np.ndarray  # The number of those rows that had each of the classes.
    bands: np.ndarray  # These also find copies in which a word differs. See `band_keys`.

    def find(self, tokens: Tokens) -> np.ndarray:
        """Each text's place among the keys, or NOT_REPEATED."""
        places = np.empty(tokens.ids.n_rows, np.int64)
        find_keys(tokens.ids, tokens.types, self.keys, places)
        return places

    def has_like(self, tokens: Tokens) -> np.ndarray:
        """Flags for the texts that are copies of a repeated one, or nearly so."""
        return np.isin(band_keys(tokens), self.bands).any(axis=1)

    def apply(self, places: np.ndarray, prediction: Prediction, decision: Decision) -> None:
        """Change in place what is said of the texts that were found."""
        candidates, probabilities, predicted, _ = prediction
        if len(rows := np.flatnonzero(places != NOT_REPEATED)):
            classes = self.classes.take(places[rows])
            counts = Ragged(self.counts, self.classes.offsets).take(places[rows]).values
            of_row, met = classes.row_of_each_value(), np.zeros(candidates[rows].shape)
            entry, column = np.nonzero(candidates[rows[of_row]] == classes.values[:, None])
            met[of_row[entry], column] = counts[entry]
            probabilities[rows] = smoothed(met, self.sizes[places[rows]], probabilities[rows])
            predicted[rows] = decision.choose(probabilities[rows], candidates[rows])


def smoothed(counts: np.ndarray, sizes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    return (counts + _PRIOR_ROWS * prior) / (sizes[:, None] + _PRIOR_ROWS)


def template_keys(tokens: Tokens) -> np.ndarray:
    keys = np.empty(tokens.ids.n_rows, np.uint64)
    _hash_templates(tokens.ids, tokens.types, keys)
    return keys


def band_keys(tokens: Tokens) -> np.ndarray:
    """A few hashes for each text, for locality-sensitive hashing of its template's words."""
    types, keys = tokens.types, np.zeros((tokens.ids.n_rows, _N_BANDS), np.uint64)
    words = np.where(np.isin(types.kinds, [NUMBER, MENTION, LINK]), types.kinds, types.word_hashes)
    permuted = (words ^ words >> 32).astype(np.uint32)[:, None] * _FACTORS
    for first in range(0, len(keys), _TEXTS_PER_BLOCK):
        ids = tokens.ids.slice(first, first + _TEXTS_PER_BLOCK)
        rows = np.flatnonzero(ids.lengths)
        least = np.minimum.reduceat(permuted[ids.values], ids.offsets[rows]).view(np.int32).ravel()
        bands = Ragged(least, np.arange(0, len(least) + 1, _HASHES_PER_BAND))
        keys[first + rows] = bands.hashes().reshape(-1, _N_BANDS)
    return keys


@inlined
def _keys_of(ids: Ragged, types: Types, row: int) -> tuple[np.uint64, np.uint64]:
    """The text's fingerprint, and the hash of its template."""
    text, template = np.uint64(0), np.uint64(1)
    for token in ids.values[ids.offsets[row] : ids.offsets[row + 1]]:
        at = np.uint64(token)
        text = extend(text, types.form_hashes[at])
        # The words of mentions and links are masked already.
        template = extend(template, types.word_hashes[at] * np.uint64(types.kinds[at] != NUMBER))
    return finish(text), finish(template)


@inlined
def _place_of(keys: np.ndarray, key: np.uint64) -> Any:
    first, n_left = 0, len(keys)
    while n_left > 1:
        half = n_left >> 1
        first += half * (keys[np.uint64(first + half)] <= key)
        n_left -= half
    return first if n_left and keys[first] == key else NOT_REPEATED


@kernel
def _hash_templates(ids: Ragged, types: Types, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        keys[row] = _keys_of(ids, types, row)[1]


@kernel
def find_keys(ids: Ragged, types: Types, keys: np.ndarray, places: np.ndarray) -> None:
    for row in range(len(places)):
        text, template = _keys_of(ids, types, row)
        place = _place_of(keys, text)
        places[row] = _place_of(keys, template) if place == NOT_REPEATED else place
