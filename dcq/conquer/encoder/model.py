"""A linear model on an encoder's vectors."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from dcq.support.bases import Sized
from dcq.support.columns import TEXT
from dcq.text.batch import Batch


class Encodes(Protocol):
    def encode(self, texts: list[str]) -> np.ndarray: ...


class Probe(NamedTuple):
    """A logistic regression on an encoder's vectors."""

    weights: np.ndarray  # A row for each output.
    intercepts: np.ndarray

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        # The rounding of a matrix product would depend on the batch.
        return np.einsum("rd,od->ro", vectors.astype(np.float32), self.weights) + self.intercepts


@dataclass(frozen=True)
class EncoderScorer(Sized):
    encoder: Encodes
    probe: Probe
    columns = (TEXT,)
    is_slow = True

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.probe.intercepts), 1

    def scores(self, batch: Batch) -> np.ndarray:
        if not batch.n_rows:  # Lazy predictions ask for this, only to learn their types.
            return np.empty((0, self.shape[0]), np.float32)
        texts = batch.columns[TEXT].dictionary_encode()
        vectors = self.encoder.encode(texts.dictionary.to_pylist())
        return self.probe.logits(vectors)[np.from_dlpack(texts.indices).astype(int)]
