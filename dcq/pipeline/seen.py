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
    """Short hashes of all the training texts whose keys are below `limit`.

    A text's key is the top 48 bits of its fingerprint. `codes` has each key divided by `step`,
    sorted.
    """

    codes: np.ndarray
    limit: int
    step: int

    @classmethod
    def of(cls, parts: list[np.ndarray]) -> SeenSample:
        """Build the sample from the `least_keys` of each part of a corpus."""
        keys = _least(np.concatenate(parts))
        limit = int(keys[SAMPLE_SIZE]) if len(keys) > SAMPLE_SIZE else _RANGE
        step = max(1, limit // (_ONE_IN * len(keys[:SAMPLE_SIZE])))
        return cls(np.unique(keys[:SAMPLE_SIZE] // step).astype(np.uint32), limit, step)

    def thinned(self, size: int) -> SeenSample:
        """Keep at most `size` codes, and lower the limit to match."""
        if len(self.codes) <= size:
            return self
        return SeenSample(self.codes[:size], int(self.codes[size]) * self.step, self.step)

    def counts(self, fingerprints: np.ndarray) -> list[int]:
        """Count the texts whose keys the sample covers, and those of them that match it."""
        n_covered = np.count_nonzero(_keys(fingerprints) < self.limit)
        return [int(n_covered), int(self.matches(fingerprints).sum())]

    def matches(self, fingerprints: np.ndarray) -> np.ndarray:
        """Flag the texts that are in the sample, and those that match it by chance."""
        keys = _keys(fingerprints)
        return (keys < self.limit) & np.isin(keys // max(1, self.step), self.codes)

    def without(self, fingerprints: np.ndarray) -> SeenSample:
        """Forget these texts, so that no others match them by chance."""
        codes = _keys(fingerprints) // max(1, self.step)
        return self._replace(codes=self.codes[~np.isin(self.codes, codes)])

    def fraction_seen(self, n_covered: int, n_matches: int) -> float:
        """Estimate the fraction of the texts that were in training, or 0 if chance explains it."""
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
