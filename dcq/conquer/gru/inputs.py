"""What a network reads of each token: its word, the bigram that it ends, and its style.

A token's style is how it is written: with capitals, or with stretched letters.
"""

from dataclasses import dataclass

import numpy as np

from dcq.compiled import kernel
from dcq.compiled.hashing import extend
from dcq.compiled.ragged import Ragged
from dcq.conquer.gru.kernels import MAX_WORDS
from dcq.conquer.linear.ngrams import EDGE
from dcq.conquer.linear.vocabulary import Vocabulary, look_up
from dcq.support.bases import Sized
from dcq.text.tokens import Tokens, Types

_PREFIX_LENGTH, _SUFFIX_LENGTH = 5, 3
_N_STYLES = 7
# Dropout. In training each token draws a random byte. Below the first number (15% of tokens), only
# its suffix stands for its word. Below the second (35%), it has no bigram.
_HIDES_WORD, _HIDES_BIGRAM = 38, 90


def keys_of(types: Types) -> np.ndarray:
    """Return three rows of hashes: of each word, of its prefix, and of its suffix with its kind."""
    prefixes, suffixes = types.words.truncate(_PREFIX_LENGTH), types.words.last(_SUFFIX_LENGTH)
    return np.stack([types.word_hashes, ~prefixes.hashes(), suffixes.hashes() + types.kinds + 1])


@dataclass(frozen=True)
class Lexicon(Sized):
    """Numbers a network's inputs: 0 for an unknown word, then the words, styles and bigrams."""

    word_hashes: np.ndarray  # The sorted hashes of the known words, prefixes and suffixes.
    bigrams: Vocabulary | None  # Models of format 1 have none, and no styles.

    @property
    def n_inputs(self) -> int:
        others = 0 if self.bigrams is None else _N_STYLES + self.bigrams.n_columns
        return 1 + len(self.word_hashes) + others

    def read(self, tokens: Tokens, backwards: bool, draws: np.ndarray | None = None) -> Ragged:
        """Return a row of inputs for each of a text's first words, in the order of reading.

        An unknown word goes by its prefix, or else by its suffix. In training, `draws` has a random
        byte for each token, for dropout.
        """
        ids, types = tokens.ids.truncate(MAX_WORDS), tokens.types
        word, prefix, suffix = self._numbers(keys_of(types))
        styles = _styles(types) if self.bigrams else np.zeros_like(word)
        by_type = np.column_stack(
            [
                np.where(word, word, np.where(prefix, prefix, suffix)),
                suffix,
                np.where(styles, len(self.word_hashes) + styles, 0),
            ]
        ).astype(np.int32)
        index, bits = (
            (self.bigrams.index, self.bigrams.ngrams.bits) if self.bigrams else _NO_BIGRAMS
        )
        bigrams = index, np.uint64(64 - bits), 1 + len(self.word_hashes) + _N_STYLES
        draws = np.full(len(ids.values), 255, np.uint8) if draws is None else draws
        out = np.empty((len(ids.values), 3), np.int32)
        _fill(ids, (by_type, types.word_hashes), bigrams, backwards, draws, out)
        return Ragged(out, ids.offsets)

    def _numbers(self, keys: np.ndarray) -> np.ndarray:
        places = self.word_hashes.searchsorted(keys)
        return np.where(np.append(self.word_hashes, np.uint64(0))[places] == keys, 1 + places, 0)


_NO_BIGRAMS = np.zeros(1, np.uint64), 5


def _styles(types: Types) -> np.ndarray:
    """Encode styles as three bits: a capital first, a capital last, and stretched letters."""
    forms, words = types.forms, types.words
    first = forms.values[forms.offsets[:-1]] != words.values[words.offsets[:-1]]
    last = forms.values[forms.offsets[1:] - 1] != words.values[words.offsets[1:] - 1]
    return first + 2 * last + 4 * (forms.lengths > words.lengths)


@kernel
def _fill(
    ids: Ragged, types: tuple, bigrams: tuple, backwards: bool, draws: np.ndarray, out: np.ndarray
) -> None:
    (by_type, hashes), (index, shift, first_bigram) = types, bigrams
    for row in range(len(ids.offsets) - 1):
        start, stop, before = ids.offsets[row], ids.offsets[row + 1], EDGE
        for at in range(start, stop):
            token = np.uint64(ids.values[start + stop - 1 - at if backwards else at])
            word = hashes[token]
            key = extend(word, before) if backwards else extend(before, word)
            bigram, is_known = look_up(index, np.uint32(key >> shift))
            out[at, 0] = by_type[token, np.int64(draws[at] < _HIDES_WORD)]
            out[at, 1] = (
                (first_bigram + np.int64(bigram)) * (is_known > 0) * (draws[at] >= _HIDES_BIGRAM)
            )
            out[at, 2], before = by_type[token, 2], word
