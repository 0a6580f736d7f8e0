"""Trained recurrent networks. They see word order, so they err on other texts than n-grams do."""

from dataclasses import dataclass

import numpy as np

from dcq.conquer.gru import kernels as gru
from dcq.conquer.gru.inputs import Lexicon
from dcq.support.bases import Sized
from dcq.text.batch import Batch
from dcq.text.tokens import Tokens


@dataclass(frozen=True)
class Gru(Sized):
    """One network, which reads texts either forwards or backwards."""

    lexicon: Lexicon
    backwards: bool
    weights: gru.Weights

    def scores(self, tokens: Tokens) -> np.ndarray:
        out = np.empty((tokens.ids.n_rows, len(self.weights.output)), np.float32)
        gru.score(self.lexicon.read(tokens, self.backwards), self.weights, gru.Trace.empty(), out)
        return out


@dataclass(frozen=True)
class GruScorer(Sized):
    """A scorer that averages the scores of several networks."""

    networks: list[Gru]
    columns = ()

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of one text's scores: outputs x kinds."""
        (n_outputs,) = {len(network.weights.output) for network in self.networks}
        return n_outputs, 1

    def scores(self, batch: Batch) -> np.ndarray:
        return np.mean([network.scores(batch.tokens) for network in self.networks], axis=0)
