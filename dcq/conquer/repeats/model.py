"""The texts and templates that occurred many times in training, with the labels that they had.

For such a text the counts are better evidence than the words are. Its probabilities are the counts,
smoothed with the classifier's probabilities as a Dirichlet prior (MacKay and Peto, 1995).

A template is a text in which only numbers, mentions, links and the words in a few positions, called
slots, vary. Texts and templates are both kept as hashes, called keys.
"""

from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel
from dcq.compiled.hashing import extend, finish
from dcq.compiled.ragged import Ragged
from dcq.conquer.calibration.decision import Decision
from dcq.conquer.prediction import Prediction
from dcq.text.scanner import NUMBER
from dcq.text.tokens import Tokens, Types

NOT_REPEATED = -1
IS_TEMPLATE = np.uint64(1)  # This bit is set in a template's key, and clear in a text's.
_PRIOR_ROWS = 1.0  # The classifier's probabilities count as one more duplicate.
MAX_SLOTTED_TOKENS = 64  # A pattern of slots is a uint64, with a bit for each token.
PATTERNS_PER_LENGTH = 8  # Each is tried on every text of that length, which takes time.


class RepeatedTexts(NamedTuple):
    """A table of the label counts of repeated texts and templates."""

    keys: np.ndarray  # Sorted hashes, of texts and of templates.
    sizes: np.ndarray  # The number of rows that had each key.
    classes: Ragged  # The classes that those rows had.
    counts: np.ndarray  # The number of those rows that had each of the classes.
    patterns: np.ndarray  # For each number of tokens, the patterns of slots, and then zeros.

    def find(self, tokens: Tokens) -> np.ndarray:
        """Return each text's position among the keys, or NOT_REPEATED."""
        places = np.empty(tokens.ids.n_rows, np.int64)
        find_keys(tokens.ids, tokens.types, self.keys, self.patterns, places)
        return places

    def take(self, rows: np.ndarray) -> RepeatedTexts:
        counts = Ragged(self.counts, self.classes.offsets).take(rows).values
        return RepeatedTexts(
            self.keys[rows], self.sizes[rows], self.classes.take(rows), counts, self.patterns
        )

    def apply(self, places: np.ndarray, prediction: Prediction, decision: Decision) -> None:
        """Blend the label counts into the predictions of the texts that `find` found, in place."""
        candidates, probabilities, predicted, _ = prediction
        if len(rows := np.flatnonzero(places != NOT_REPEATED)):
            _, sizes, classes, counts, _ = self.take(places[rows])
            row_of_entry, observed = classes.row_of_each_value(), np.zeros(candidates[rows].shape)
            entry, column = np.nonzero(candidates[rows[row_of_entry]] == classes.values[:, None])
            observed[row_of_entry[entry], column] = counts[entry]
            probabilities[rows] = smoothed(observed, sizes, probabilities[rows])
            predicted[rows] = decision.choose(probabilities[rows], candidates[rows])


def smoothed(counts: np.ndarray, sizes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Turn label counts into probabilities, with `prior` as a Dirichlet prior."""
    return (counts + _PRIOR_ROWS * prior) / (sizes[:, None] + _PRIOR_ROWS)


def text_keys(tokens: Tokens) -> np.ndarray:
    return tokens.fingerprints & ~IS_TEMPLATE


def masked_words(types: Types, ids: np.ndarray) -> np.ndarray:
    """Return the words' hashes, with 0 for a number. Mentions and links are masked already."""
    return np.where(types.kinds[ids] == NUMBER, np.uint64(0), types.word_hashes[ids])


def template_keys(tokens: Tokens, patterns: np.ndarray) -> np.ndarray:
    """Hash each text's template, given a pattern of slots for each text."""
    keys = np.empty(tokens.ids.n_rows, np.uint64)
    _hash_templates(tokens.ids, tokens.types, patterns, keys)
    return keys


@inlined
def _keys_of(ids: Ragged, types: Types, row: int, slots: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return the key of a text and that of its template."""
    text, template, one = np.uint64(0), np.uint64(1), np.uint64(1)
    for token in ids.values[ids.offsets[row] : ids.offsets[row + 1]]:
        at = np.uint64(token)
        is_fixed = np.uint64(types.kinds[at] != NUMBER) & ~slots & one
        text = extend(text, types.form_hashes[at])
        template, slots = extend(template, types.word_hashes[at] * is_fixed), slots >> one
    return finish(text) & ~IS_TEMPLATE, finish(template) | IS_TEMPLATE


@inlined
def _place_of(keys: np.ndarray, key: np.uint64) -> int:
    """Find a key by a binary search without branches. Return NOT_REPEATED if it is absent."""
    first, n_left = 0, len(keys)
    while n_left > 1:
        half = n_left >> 1
        first += half * (keys[np.uint64(first + half)] <= key)
        n_left -= half
    return first if n_left and keys[first] == key else NOT_REPEATED


@kernel
def _hash_templates(ids: Ragged, types: Types, patterns: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(keys)):
        keys[row] = _keys_of(ids, types, row, patterns[row])[1]


@kernel
def find_keys(
    ids: Ragged, types: Types, keys: np.ndarray, patterns: np.ndarray, places: np.ndarray
) -> None:
    """Fill `places`, by looking up each text, then its template without slots, then with them."""
    for row in range(len(places)):
        text, template = _keys_of(ids, types, row, np.uint64(0))
        place, length = _place_of(keys, text), ids.offsets[row + 1] - ids.offsets[row]
        place = _place_of(keys, template) if place == NOT_REPEATED else place
        for slots in patterns[length if length < len(patterns) else 0]:
            if place != NOT_REPEATED or not slots:
                break
            place = _place_of(keys, _keys_of(ids, types, row, slots)[1])
        places[row] = place
