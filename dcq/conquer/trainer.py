"""The interface for training a scorer, which users may implement."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.held_out import MAX_ENCODED_HELD_OUT_ROWS, FirstScores, Folds
from dcq.conquer.scorer import Scorer, is_slow
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard


class TrainedScorer(NamedTuple):
    """The Dask tasks that train a scorer and score the held-out rows.

    This is what :meth:`ScorerTrainer.train` returns. The easiest way to make one is
    :meth:`by_folds`.

    Parameters
    ----------
    scorer : dask.delayed.Delayed
        A task that gives the final :class:`Scorer`.
    out_of_fold : dict of int to dask.delayed.Delayed
        For the number of each held-out shard, a task that gives the shard's scores from a scorer
        that was trained without its fold. The classifier is calibrated on these scores.

    Examples
    --------
    A scorer that needs no training can score the held-out shards as it is.

    >>> import dcq
    >>> def score_shard(scorer, shard):
    ...     return scorer.scores(shard.batch)
    >>> class Pretrained:
    ...     def __init__(self, scorer):
    ...         self.scorer, self.columns = scorer, scorer.columns
    ...     def train(self, corpus, folds):
    ...         scorer = corpus.run.broadcast(self.scorer)
    ...         out_of_fold = {
    ...             number: corpus.run.task("validate", score_shard, scorer, corpus.shards[number])
    ...             for fold in folds
    ...             for number in fold
    ...         }
    ...         return dcq.TrainedScorer(scorer, out_of_fold)
    """

    scorer: Delayed
    out_of_fold: dict[int, Delayed]

    @classmethod
    def by_folds(
        cls, corpus: Corpus, folds: Folds, fit: Callable[[list[Shard]], Scorer]
    ) -> TrainedScorer:
        """Lay out the tasks that call `fit` once without each fold, and once for the final scorer.

        Parameters
        ----------
        corpus : Corpus
            The training rows, as given to :meth:`ScorerTrainer.train`.
        folds : list of list of int
            The numbers of the shards that each fold holds out.
        fit : callable
            Takes a list of shards and returns a :class:`Scorer`. It is given at most 14 shards,
            so that they fit in memory. A shard has ``batch``, ``targets.indicator(n_classes)``
            and ``targets.weights``.

        Returns
        -------
        trained : TrainedScorer
            The tasks, which have not run yet.

        Examples
        --------
        See :class:`ScorerTrainer`.
        """

        def without(fold: list[int]) -> Delayed:
            rest = [shard for number, shard in enumerate(corpus.shards) if number not in fold]
            return corpus.run.task("shared", fit, rest[:COUNTED_SHARDS])

        scored = (score_shards(corpus, without(fold), fold) for fold in folds)
        return cls(
            without([]), {n: scores for by_shard in scored for n, scores in by_shard.items()}
        )


@runtime_checkable
class ScorerTrainer(Protocol):
    """Lays out the Dask tasks that train a :class:`Scorer`.

    Implement this protocol and pass an instance in ``DCQClassifier(scorers=[...])``. The classifier
    then weighs your scorer beside its own, by how well it does on held-out rows. A trainer runs in
    the client, and should leave the work to its tasks.

    Attributes
    ----------
    columns : tuple of str
        The input columns that its scorer reads besides the tokens. ``"text"`` is the raw text.

    See Also
    --------
    TrainedScorer.by_folds : Lays out the tasks, given a function that fits a scorer.

    Examples
    --------
    This trainer learns how the length of a text tells two classes apart.

    >>> import numpy as np
    >>> import dcq
    >>> def lengths(batch):
    ...     return np.array([len(words) for words in batch.tokens.to_lists()])
    >>> class LengthScorer:
    ...     columns = ()
    ...     def __init__(self, shards):
    ...         x = np.concatenate([lengths(shard.batch) for shard in shards])
    ...         y = np.concatenate([shard.targets.indicator(2)[:, 1] for shard in shards])
    ...         self.line = np.polyfit(x, y, 1)
    ...     def scores(self, batch):
    ...         return np.polyval(self.line, lengths(batch))[:, None]
    >>> class LengthTrainer:
    ...     columns = ()
    ...     def train(self, corpus, folds):
    ...         return dcq.TrainedScorer.by_folds(corpus, folds, LengthScorer)
    >>> isinstance(LengthTrainer(), dcq.ScorerTrainer)
    True
    >>> model = dcq.DCQClassifier(scorers=[LengthTrainer()])
    """

    @property
    def columns(self) -> tuple[str, ...]:
        """The input columns that its scorer will read."""

    def train(self, corpus: Corpus, folds: Folds) -> TrainedScorer:
        """Lay out the tasks that train the scorer and score the held-out shards.

        Parameters
        ----------
        corpus : Corpus
            The training rows. It has ``shards``, which is a list of tasks, ``n_rows``,
            ``labels.classes`` and ``run.task(stage, function, *tasks, **constants)``.
        folds : list of list of int
            The numbers of the shards that each fold holds out.

        Returns
        -------
        trained : TrainedScorer
            The task that gives the scorer, and one that scores each held-out shard.
        """


def score_shards(corpus: Corpus, scorer: Delayed, numbers: list[int]) -> dict[int, Delayed]:
    """Make a task that scores each numbered shard. A slow scorer scores only the first rows."""
    score = partial(_score, max_encoded=MAX_ENCODED_HELD_OUT_ROWS // max(1, len(numbers)))
    return {n: corpus.run.task("validate", score, scorer, corpus.shards[n]) for n in numbers}


def _score(scorer: Scorer, shard: Shard, max_encoded: int) -> np.ndarray | FirstScores:
    if not is_slow(scorer):
        return scorer.scores(shard.batch)
    return FirstScores(
        scorer.scores(shard.batch.take(np.arange(min(max_encoded, shard.batch.n_rows))))
    )
