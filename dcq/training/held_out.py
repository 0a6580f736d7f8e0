"""Rows that are held out of training, and their scores, on which later steps are fitted."""

from functools import partial
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.labels import Targets
from dcq.conquer.scorer import side_by_side
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard
from dcq.running.run import URGENT
from dcq.support.errors import DCQError
from dcq.training.protocols import Folds

_ENOUGH_ROWS = 3_000
_N_FOLDS = 6
_ROWS_OF_A_LARGE_CORPUS = 500_000


def is_large(corpus: Corpus) -> bool:
    """Whether it is to be read in one pass."""
    return corpus.n_rows >= _ROWS_OF_A_LARGE_CORPUS or len(corpus.shards) > SHARDS_IN_MEMORY


def choose_folds(corpus: Corpus) -> Folds:
    """The last shard of a large corpus; of another, sixths of the rows until there are enough."""
    n_shards = len(corpus.shards)
    if is_large(corpus):
        return [[n_shards - 1]]
    n_folds = min(_N_FOLDS, -(-_N_FOLDS * _ENOUGH_ROWS // corpus.n_rows))
    return [list(range(fold, n_shards, _N_FOLDS)) for fold in range(n_folds)]


class OutOfFoldScores(NamedTuple):
    """Rows' scores from a model that was trained without them."""

    scores: np.ndarray
    targets: Targets
    shares: np.ndarray  # The copies of a text are one piece of evidence, and divide a share of 1.

    @classmethod
    def of(cls, scores: list[np.ndarray], shard: Shard, n_outputs: int) -> "OutOfFoldScores":
        for own in scores:
            if np.shape(own)[:2] != (expected := (shard.batch.n_rows, n_outputs)):
                raise DCQError(f"a scorer gave scores of shape {np.shape(own)}, not {expected}")
        fingerprints = shard.batch.tokens.fingerprints
        _, text, copies = np.unique(fingerprints, return_inverse=True, return_counts=True)
        return cls(side_by_side(scores), shard.targets, 1 / copies.astype(np.float32)[text])

    def take(self, rows: np.ndarray) -> "OutOfFoldScores":
        return OutOfFoldScores(self.scores[rows], self.targets.take(rows), self.shares[rows])

    @classmethod
    def pooled(cls, parts: list["OutOfFoldScores"]) -> "OutOfFoldScores":
        """With weights of about 1 a row, except that no much-repeated text dominates."""
        scores, targets, by_part = zip(*parts, strict=True)
        (classes, weights), shares = Targets.concatenate(list(targets)), np.concatenate(by_part)
        if len(shares):
            damping = np.minimum(1, 2 * shares / shares.mean())
            weights = weights * damping * (damping.sum() / (weights * damping).sum())
        return cls(np.concatenate(scores), Targets(classes, weights), shares)


def held_out_task(corpus: Corpus, number: int, scores: list[Delayed]) -> Delayed:
    """The `OutOfFoldScores` of a shard, from each scorer's."""
    join = partial(OutOfFoldScores.of, n_outputs=corpus.labels.n_outputs)
    return corpus.run.task("validate", join, scores, corpus.shards[number], priority=URGENT + 2)
