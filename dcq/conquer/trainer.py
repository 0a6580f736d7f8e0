"""What training needs of a scorer's trainer. Users may write their own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.held_out import MAX_ENCODED_HELD_OUT_ROWS, FirstScores, Folds
from dcq.conquer.scorer import Scorer, is_slow
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard


class TrainedScorer(NamedTuple):
    """A task that gives a `Scorer`, and tasks that score each held-out shard without its fold."""

    scorer: Delayed
    out_of_fold: dict[int, Delayed]

    @classmethod
    def by_folds(
        cls, corpus: Corpus, folds: Folds, fit: Callable[[list[Shard]], Scorer]
    ) -> TrainedScorer:
        """Call `fit` without each fold and then with all, on as many shards as fit in memory."""

        def without(fold: list[int]) -> Delayed:
            rest = [shard for number, shard in enumerate(corpus.shards) if number not in fold]
            return corpus.run.task("shared", fit, rest[:COUNTED_SHARDS])

        scored = (score_shards(corpus, without(fold), fold) for fold in folds)
        return cls(without([]), {n: scores for own in scored for n, scores in own.items()})


@runtime_checkable
class ScorerTrainer(Protocol):
    """Lays out the tasks that train a `Scorer`."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The input columns that its scorer will read."""

    def train(self, corpus: Corpus, folds: Folds) -> TrainedScorer: ...


def score_shards(corpus: Corpus, scorer: Delayed, numbers: list[int]) -> dict[int, Delayed]:
    score = partial(_score, max_encoded=MAX_ENCODED_HELD_OUT_ROWS // max(1, len(numbers)))
    return {n: corpus.run.task("validate", score, scorer, corpus.shards[n]) for n in numbers}


def _score(scorer: Scorer, shard: Shard, max_encoded: int) -> Any:
    if not is_slow(scorer):
        return scorer.scores(shard.batch)
    return FirstScores(
        scorer.scores(shard.batch.take(np.arange(min(max_encoded, shard.batch.n_rows))))
    )
