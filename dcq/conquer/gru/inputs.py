"""What a network reads of each token: its word, the pair that it ends, and how it is written."""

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

_START_LENGTH, _ENDING_LENGTH = 5, 3
_N_STYLES = 7
# In training, a token whose random byte is below these shows only its ending, or has no pair.
_HIDES_WORD, _HIDES_PAIR = 38, 90


def keys_of(types: Types) -> np.ndarray:
    """Three rows of hashes: of each word, of its start, and of its ending with its kind."""
    starts, endings = types.words.truncate(_START_LENGTH), types.words.last(_ENDING_LENGTH)
    return np.stack([types.word_hashes, ~starts.hashes(), endings.hashes() + types.kinds + 1])


@dataclass(frozen=True)
class Lexicon(Sized):
    """Numbers the inputs: 0 for an unknown word, then the words, the styles and the pairs."""

    word_hashes: np.ndarray  # Sorted: of the words, starts and endings that it knows.
    pairs: Vocabulary | None  # Format 1 has none, and no styles.

    @property
    def n_inputs(self) -> int:
        others = 0 if self.pairs is None else _N_STYLES + self.pairs.n_columns
        return 1 + len(self.word_hashes) + others

    def read(self, tokens: Tokens, backwards: bool, draws: np.ndarray | None = None) -> Ragged:
        """A row of inputs for each of a text's first words, in the order that they are read.

        A word that is not known goes by its start, or else its ending. In training, `draws` has a
        random byte for each token.
        """
        ids, types = tokens.ids.truncate(MAX_WORDS), tokens.types
        word, start, ending = self._numbers(keys_of(types))
        styles = _styles(types) if self.pairs else np.zeros_like(word)
        by_type = np.column_stack(
            [
                np.where(word, word, np.where(start, start, ending)),
                ending,
                np.where(styles, len(self.word_hashes) + styles, 0),
            ]
        ).astype(np.int32)
        index, bits = (self.pairs.index, self.pairs.ngrams.bits) if self.pairs else _NO_PAIRS
        pairs = index, np.uint64(64 - bits), 1 + len(self.word_hashes) + _N_STYLES
        draws = np.full(len(ids.values), 255, np.uint8) if draws is None else draws
        out = np.empty((len(ids.values), 3), np.int32)
        _fill(ids, (by_type, types.word_hashes), pairs, backwards, draws, out)
        return Ragged(out, ids.offsets)

    def _numbers(self, keys: np.ndarray) -> np.ndarray:
        places = self.word_hashes.searchsorted(keys)
        return np.where(np.append(self.word_hashes, np.uint64(0))[places] == keys, 1 + places, 0)


_NO_PAIRS = np.zeros(1, np.uint64), 5


def _styles(types: Types) -> np.ndarray:
    """A bit each for a capital first, a capital last, and letters that its word leaves out."""
    forms, words = types.forms, types.words
    first = forms.values[forms.offsets[:-1]] != words.values[words.offsets[:-1]]
    last = forms.values[forms.offsets[1:] - 1] != words.values[words.offsets[1:] - 1]
    return first + 2 * last + 4 * (forms.lengths > words.lengths)


@kernel
def _fill(
    ids: Ragged, types: tuple, pairs: tuple, backwards: bool, draws: np.ndarray, out: np.ndarray
) -> None:
    (by_type, hashes), (index, shift, first_pair) = types, pairs
    for row in range(len(ids.offsets) - 1):
        start, stop, before = ids.offsets[row], ids.offsets[row + 1], EDGE
        for at in range(start, stop):
            token = np.uint64(ids.values[start + stop - 1 - at if backwards else at])
            own = hashes[token]
            key = extend(own, before) if backwards else extend(before, own)
            pair, is_known = look_up(index, np.uint32(key >> shift))
            out[at, 0] = by_type[token, np.int64(draws[at] < _HIDES_WORD)]
            out[at, 1] = (first_pair + np.int64(pair)) * (is_known > 0) * (draws[at] >= _HIDES_PAIR)
            out[at, 2], before = by_type[token, 2], own
