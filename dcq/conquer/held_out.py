"""Rows that are held out of training, and their scores, on which later steps are fitted."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.prediction import every_class
from dcq.conquer.scorer import at_candidates, side_by_side
from dcq.corpus.labels import Labels, Targets
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard
from dcq.running.run import URGENT
from dcq.support.bases import Sized
from dcq.support.errors import DCQError

Folds = list[list[int]]  # The numbers of the shards that are held out, a fold at a time.
MAX_ENCODED_HELD_OUT_ROWS = 3_000
ENOUGH_ROWS = 3_000
ENOUGH_SCORES = 700_000, 20_000  # For rules by class: so many, or those of so many rows.
_N_FOLDS = 6
_ENOUGH_GROUPS = 200  # With fewer, the calibration would follow the habits of a few.
_ROWS_OF_A_LARGE_CORPUS = 500_000


def is_large(corpus: Corpus) -> bool:
    """Whether it is to be read in one pass."""
    return corpus.n_rows >= _ROWS_OF_A_LARGE_CORPUS or len(corpus.shards) > SHARDS_IN_MEMORY


def choose_folds(corpus: Corpus, n_rows: int = ENOUGH_ROWS) -> Folds:
    """Sixths of the rows, until they hold `n_rows` that can be scored and enough of any groups.

    Of a large corpus it is only the last shard, if that will do.
    """
    n_shards = len(corpus.shards)
    share = n_rows / max(1, corpus.n_scorable_rows)
    if corpus.n_groups is not None:
        share = max(share, _ENOUGH_GROUPS / corpus.n_groups)
    is_plain = corpus.n_groups is None and corpus.n_representative is None
    if is_large(corpus) and (is_plain or share * n_shards <= 1):
        return [[n_shards - 1]]
    n_folds = min(_N_FOLDS, math.ceil(_N_FOLDS * share))
    return [list(range(fold, n_shards, _N_FOLDS)) for fold in range(n_folds)]


@dataclass(frozen=True)
class FirstScores(Sized):
    """Of a shard's first rows, from a scorer that is too slow for all. The rest go unused."""

    scores: np.ndarray


class OutOfFoldScores(NamedTuple):
    """Rows' scores from a model that was trained without them."""

    scores: np.ndarray
    targets: Targets
    shares: np.ndarray  # Copies that disagree are one piece of evidence, and divide a share of 1.
    candidates: np.ndarray | None = None  # What the scores are of, if not of the outputs.

    @classmethod
    def of(cls, scores: list[Any], shard: Shard, n_outputs: int) -> OutOfFoldScores:
        """The first scores may come with their candidates."""
        candidates, first = scores[0] if isinstance(scores[0], tuple) else (None, scores[0])
        others = scores[1:]
        n_rows = min(
            len(own.scores) if isinstance(own, FirstScores) else shard.batch.n_rows
            for own in scores
        )
        n_rows = min(n_rows, shard.n_representative)  # These come first.
        for own in others:
            expected = shard.batch.n_rows, n_outputs
            if not isinstance(own, FirstScores) and np.shape(own)[:2] != expected:
                raise DCQError(f"a scorer gave scores of shape {np.shape(own)}, not {expected}")
        candidates = None if candidates is None else candidates[:n_rows]
        others = [getattr(own, "scores", own)[:n_rows] for own in others]
        joined = side_by_side([first[:n_rows], *(at_candidates(own, candidates) for own in others)])
        targets = shard.targets.take(np.arange(n_rows))
        return cls(joined, targets, shard.repeats.shares[:n_rows].astype(float), candidates)

    @classmethod
    def pooled(cls, parts: list[OutOfFoldScores]) -> OutOfFoldScores:
        """With weights that add up as the shares do."""
        scores, targets, by_part, candidates = zip(*parts, strict=True)
        (classes, weights), shares = Targets.concatenate(list(targets)), np.concatenate(by_part)
        weights = weights * (shares.sum() / weights.sum(dtype=float)) if len(shares) else weights
        joined = None if candidates[0] is None else np.concatenate(candidates)
        return cls(np.concatenate(scores), Targets(classes, weights), shares, joined)

    def take(self, rows: np.ndarray) -> OutOfFoldScores:
        candidates = None if self.candidates is None else self.candidates[rows]
        return OutOfFoldScores(
            self.scores[rows], self.targets.take(rows), self.shares[rows], candidates
        )

    def first(self, max_scores: int, min_rows: int) -> OutOfFoldScores:
        """Enough rows for a step that more would only slow down."""
        n_rows, n_outputs, _ = self.scores.shape
        return self.take(np.arange(n_rows)[: max(min_rows, max_scores // n_outputs)])

    def truth(self, labels: Labels) -> np.ndarray:
        """Flags for the scores that should be high."""
        if self.candidates is None:
            every = every_class(len(self.scores), len(labels.classes))
            return self.targets.among(every)[:, -labels.n_outputs :]
        flags = self.targets.among(self.candidates)
        flags[:, -1] = ~flags.any(axis=1)
        return flags


def held_out_task(corpus: Corpus, number: int, scores: list[Delayed]) -> Delayed:
    """The `OutOfFoldScores` of a shard, from each scorer's."""
    join = partial(OutOfFoldScores.of, n_outputs=corpus.labels.n_outputs)
    return corpus.run.task("validate", join, scores, corpus.shards[number], priority=URGENT + 2)
