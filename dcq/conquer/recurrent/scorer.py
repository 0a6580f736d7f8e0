"""Trained recurrent networks. They see word order, so they err on other texts than n-grams do."""

from dataclasses import dataclass

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.conquer.recurrent import gru
from dcq.support.sized import Sized
from dcq.text.batch import Batch
from dcq.text.tokens import Tokens, Types

UNKNOWN_WORD = 0
_START_LENGTH, _ENDING_LENGTH = 5, 3


def keys_of(types: Types) -> np.ndarray:
    """Three rows of hashes: of each word, of its start, and of its ending with its kind."""
    starts, endings = types.words.truncate(_START_LENGTH), types.words.last(_ENDING_LENGTH)
    return np.stack([types.word_hashes, ~starts.hashes(), endings.hashes() + types.kinds + 1])


@dataclass(frozen=True)
class Gru(Sized):
    word_hashes: np.ndarray  # Sorted: of the words, starts and endings that it knows.
    backwards: bool
    weights: gru.Weights

    def scores(self, tokens: Tokens) -> np.ndarray:
        out = np.empty((tokens.ids.n_rows, len(self.weights.output)), np.float32)
        gru.score(self.words(tokens), self.weights, gru.Trace.empty(), out)
        return out

    def words(self, tokens: Tokens, hidden: np.ndarray | None = None) -> Ragged:
        """The numbers of each text's first words, in the order that they are read.

        A word that is not known goes by its start, or else its ending. In training, a token whose
        flag in `hidden` is set goes by its ending.
        """
        ids, keys = tokens.ids.truncate(gru.MAX_WORDS), keys_of(tokens.types)
        first, after = (self.word_hashes.searchsorted(keys, side) for side in ("left", "right"))
        word, start, ending = np.where(after > first, after, UNKNOWN_WORD).astype(np.int32)
        words = np.where(word, word, np.where(start, start, ending)).take(ids.values)
        if hidden is not None:
            words = np.where(hidden[: len(words)], ending.take(ids.values), words)
        if self.backwards:
            ends = np.repeat(ids.offsets[:-1] + ids.offsets[1:] - 1, ids.lengths)
            words = words[ends - np.arange(len(words))]
        return Ragged(words, ids.offsets)


@dataclass(frozen=True)
class GruScorer(Sized):
    networks: list[Gru]
    columns = ()

    @property
    def shape(self) -> tuple[int, int]:
        """Of one text's scores."""
        (n_outputs,) = {len(network.weights.output) for network in self.networks}
        return n_outputs, 1

    def scores(self, batch: Batch) -> np.ndarray:
        return np.mean([network.scores(batch.tokens) for network in self.networks], axis=0)
