"""Trained recurrent networks. They see word order, so they err on other texts than n-grams do."""

from dataclasses import dataclass

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.conquer.recurrent import gru
from dcq.support.sized import Sized
from dcq.text.batch import Batch
from dcq.text.tokens import Tokens

UNKNOWN_WORD = 0


@dataclass(frozen=True)
class Gru(Sized):
    word_hashes: np.ndarray  # Sorted.
    backwards: bool
    weights: gru.Weights

    def scores(self, tokens: Tokens) -> np.ndarray:
        out = np.empty((tokens.ids.n_rows, len(self.weights.output)), np.float32)
        gru.score(self.words(tokens), self.weights, gru.Trace.empty(), out)
        return out

    def words(self, tokens: Tokens) -> Ragged:
        """The numbers of each text's first words, in the order that they are read."""
        hashes, ids = tokens.types.word_hashes, tokens.ids.truncate(gru.MAX_WORDS)
        first, after = (self.word_hashes.searchsorted(hashes, side) for side in ("left", "right"))
        words = np.where(after > first, after, UNKNOWN_WORD).astype(np.int32).take(ids.values)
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
