"""A sample of the training texts' hashes, which tells when a model is scored on its own rows.

The hashes are cut so short that one text in 64 matches by chance, so no text can be proved to be
among them.
"""

from typing import NamedTuple

import numpy as np

SAMPLE_SIZE = 8_192
_ONE_IN = 64
_RANGE = 1 << 48


class SeenSample(NamedTuple):
    """Of all the texts whose keys are below `limit`: each key over `step`, in order."""

    codes: np.ndarray
    limit: int
    step: int

    @classmethod
    def of(cls, parts: list[np.ndarray]) -> SeenSample:
        """From the `least_keys` of each part of a corpus."""
        keys = _least(np.concatenate(parts))
        limit = int(keys[SAMPLE_SIZE]) if len(keys) > SAMPLE_SIZE else _RANGE
        step = max(1, limit // (_ONE_IN * len(keys[:SAMPLE_SIZE])))
        return cls(np.unique(keys[:SAMPLE_SIZE] // step).astype(np.uint32), limit, step)

    def thinned(self, size: int) -> SeenSample:
        if len(self.codes) <= size:
            return self
        return SeenSample(self.codes[:size], int(self.codes[size]) * self.step, self.step)

    def counts(self, fingerprints: np.ndarray) -> list[int]:
        """The texts that the sample could hold, and those that match."""
        keys = _keys(fingerprints)
        codes = keys[keys < self.limit] // max(1, self.step)
        return [len(codes), int(np.isin(codes, self.codes).sum())]

    def share(self, n_covered: int, n_matches: int) -> float:
        """The share of the texts that were in training, or 0 if chance explains the matches."""
        from scipy.special import bdtrc

        chance = min(0.5, len(self.codes) * self.step / max(1, self.limit))
        if not n_matches or bdtrc(n_matches - 1, n_covered, chance) > 1e-4:
            return 0.0
        return (n_matches / n_covered - chance) / (1 - chance)


def least_keys(fingerprints: np.ndarray) -> np.ndarray:
    return _least(_keys(fingerprints))


def _least(keys: np.ndarray) -> np.ndarray:
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0][: SAMPLE_SIZE + 1]


def _keys(fingerprints: np.ndarray) -> np.ndarray:
    return (fingerprints >> np.uint64(16)).astype(np.int64)
