"""Rows that are held out of training, and their scores, on which later steps are fitted."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.prediction import every_class
from dcq.conquer.scorer import at_candidates, side_by_side
from dcq.corpus.labels import Labels, Targets
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard
from dcq.running.run import URGENT
from dcq.support.bases import Sized
from dcq.support.errors import DCQError

Folds = list[list[int]]  # For each fold, the numbers of the shards that it holds out.
MAX_ENCODED_HELD_OUT_ROWS = 3_000
ENOUGH_ROWS = 3_000
# The arguments of `OutOfFoldScores.first` for fitting a rule per class: at most this many scores,
# unless that leaves fewer than this many rows.
ENOUGH_SCORES = 700_000, 20_000
_N_FOLDS = 6
_ENOUGH_GROUPS = 200  # With fewer, the calibration would follow the habits of a few groups.
_ROWS_OF_A_LARGE_CORPUS = 500_000


def is_large(corpus: Corpus) -> bool:
    """Tell whether the corpus is so large that training reads it in a single pass."""
    return corpus.n_rows >= _ROWS_OF_A_LARGE_CORPUS or len(corpus.shards) > SHARDS_IN_MEMORY


def choose_folds(corpus: Corpus, n_rows: int = ENOUGH_ROWS) -> Folds:
    """Choose the shards to hold out, in folds that are each a sixth of the corpus.

    Folds are added until they hold `n_rows` rows that can be scored, and enough groups if the
    corpus has groups. A large corpus holds out only its last shard, if that will do.
    """
    n_shards = len(corpus.shards)
    fraction = n_rows / max(1, corpus.n_scorable_rows)
    if corpus.n_groups is not None:
        fraction = max(fraction, _ENOUGH_GROUPS / corpus.n_groups)
    is_plain = corpus.n_groups is None and corpus.n_representative is None
    if is_large(corpus) and (is_plain or fraction * n_shards <= 1):
        return [[n_shards - 1]]
    n_folds = min(_N_FOLDS, math.ceil(_N_FOLDS * fraction))
    return [list(range(fold, n_shards, _N_FOLDS)) for fold in range(n_folds)]


@dataclass(frozen=True)
class FirstScores(Sized):
    """The scores of a shard's first rows, from a scorer that is too slow to score them all.

    The shard's other rows then go unused, whichever scorer has scored them.
    """

    scores: np.ndarray


# What a scorer gives for one shard. Label trees give a tuple of candidates and their scores.
type ShardScores = np.ndarray | FirstScores | tuple[np.ndarray, np.ndarray]


class OutOfFoldScores(NamedTuple):
    """The scores of some rows, from a model that was trained without those rows."""

    scores: np.ndarray
    targets: Targets
    # Each row's fraction of its group of duplicates. A group is one piece of evidence even if its
    # labels disagree, so its fractions add up to 1.
    fractions: np.ndarray
    # The class that each score is for, or None if there is a score for every output.
    candidates: np.ndarray | None = None

    @classmethod
    def of(cls, scores: list[ShardScores], shard: Shard, n_outputs: int) -> OutOfFoldScores:
        """Join the scorers' scores of one shard. Only the first scorer may have candidates."""
        candidates, first = scores[0] if isinstance(scores[0], tuple) else (None, scores[0])
        n_rows = min(
            len(part.scores) if isinstance(part, FirstScores) else shard.batch.n_rows
            for part in scores
        )
        n_rows = min(n_rows, shard.n_representative)  # The representative rows come first.
        for part in scores[1:]:
            expected = shard.batch.n_rows, n_outputs
            if not isinstance(part, FirstScores) and np.shape(part)[:2] != expected:
                raise DCQError(
                    f"a scorer gave scores of shape {np.shape(part)}, not {expected}; it must give "
                    "a row for each text and a column for each output"
                )
        candidates = None if candidates is None else candidates[:n_rows]
        first, *others = (_first_rows(part, n_rows) for part in (first, *scores[1:]))
        joined = side_by_side([first, *(at_candidates(part, candidates) for part in others)])
        targets = shard.targets.take(np.arange(n_rows))
        return cls(joined, targets, shard.repeats.fractions[:n_rows].astype(float), candidates)

    @classmethod
    def pooled(cls, parts: list[OutOfFoldScores]) -> OutOfFoldScores:
        """Concatenate the parts, and rescale the row weights to the same sum as `fractions`."""
        scores, targets, by_part, candidates = zip(*parts, strict=True)
        (classes, weights), fractions = Targets.concatenate(list(targets)), np.concatenate(by_part)
        weights = (
            weights * (fractions.sum() / weights.sum(dtype=float)) if len(fractions) else weights
        )
        joined = None if candidates[0] is None else np.concatenate(candidates)
        return cls(np.concatenate(scores), Targets(classes, weights), fractions, joined)

    def take(self, rows: np.ndarray) -> OutOfFoldScores:
        candidates = None if self.candidates is None else self.candidates[rows]
        return OutOfFoldScores(
            self.scores[rows], self.targets.take(rows), self.fractions[rows], candidates
        )

    def first(self, max_scores: int, min_rows: int) -> OutOfFoldScores:
        """Keep the first rows, for a step that more rows would only slow down.

        They hold up to `max_scores` scores, unless that leaves fewer than `min_rows` rows.
        """
        n_rows, n_outputs, _ = self.scores.shape
        return self.take(np.arange(n_rows)[: max(min_rows, max_scores // n_outputs)])

    def truth(self, labels: Labels) -> np.ndarray:
        """Flag the scores that should be high, which are those of each row's true classes."""
        if self.candidates is None:
            every = every_class(len(self.scores), len(labels.classes))
            return self.targets.among(every)[:, -labels.n_outputs :]
        flags = self.targets.among(self.candidates)
        flags[:, -1] = ~flags.any(axis=1)
        return flags


def _first_rows(scores: ShardScores, n_rows: int) -> np.ndarray:
    return np.asarray(scores.scores if isinstance(scores, FirstScores) else scores)[:n_rows]


def held_out_task(corpus: Corpus, number: int, scores: list[Delayed]) -> Delayed:
    """Make the task that joins the scorers' scores of one shard into `OutOfFoldScores`."""
    join = partial(OutOfFoldScores.of, n_outputs=corpus.labels.n_outputs)
    return corpus.run.task("validate", join, scores, corpus.shards[number], priority=URGENT + 2)
