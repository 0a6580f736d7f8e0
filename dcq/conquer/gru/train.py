"""Laying out the tasks that train the networks."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.gru import steps
from dcq.conquer.gru.lexicon import choose_lexicon, common_words, count_bigrams
from dcq.conquer.gru.model import GruScorer
from dcq.conquer.held_out import Folds, is_large
from dcq.conquer.replicas import mixing_schedule
from dcq.conquer.trainer import TrainedScorer, score_shards
from dcq.corpus.shards import COUNTED_SHARDS, Corpus
from dcq.running.run import URGENT

_PASSES = 3
# A network's replicas read at most so many shards in all, or each shard once if there are more.
_MAX_SHARD_READS = 31
# Serial training starts at a learning rate that is interpolated between these, by the row count.
_RATES = (50_000, 800_000), (1, 0.65)
_N_REPLICAS, _REPLICA_RATE = 3, 1.0
_MAX_OUTPUTS = 256  # As for a dense table of linear weights.


def trainers_for(preset: str, n_outputs: int) -> list[GruTrainer]:
    """Only the accurate preset has networks, and only where a dense output layer is small."""
    return [GruTrainer()] if preset == "accurate" and n_outputs <= _MAX_OUTPUTS else []


@dataclass(frozen=True)
class GruTrainer:
    """Trains networks that read forwards, and as many that read backwards."""

    columns = ()

    def train(self, corpus: Corpus, folds: Folds) -> TrainedScorer:
        """Train networks without each fold, and then on all rows.

        If there is only one fold, its networks are the final ones: so many rows can spare a few.
        """
        scorers = [_train_without(corpus, fold) for fold in folds]
        out_of_fold: dict[int, Delayed] = {}
        for scorer, fold in zip(scorers, folds, strict=True):
            out_of_fold |= score_shards(corpus, scorer, fold)
        final = scorers[0] if len(folds) == 1 else _train_without(corpus, [])
        return TrainedScorer(final, out_of_fold)


def _train_without(corpus: Corpus, fold: list[int]) -> Delayed:
    task = partial(corpus.run.task, "network", priority=URGENT + 2)
    shards = [shard for number, shard in enumerate(corpus.shards) if number not in fold]
    counted = (task(count, shards[:COUNTED_SHARDS]) for count in (common_words, count_bigrams))
    lexicon, networks = task(choose_lexicon, *counted), []
    # Parameter mixing costs a network some accuracy, which two more networks win back.
    train, n_networks = (_train_replicas, 4) if is_large(corpus) else (_train_serially, 2)
    for number in range(n_networks):
        state = task(steps.start, lexicon, priors=corpus.priors, number=number)
        networks.append(task(steps.finish, train(corpus, state, shards, number)))
    return task(GruScorer, networks)


def _reading_order(n_shards: int, seed: int) -> list[int]:
    """List the shards in the order that a network reads them, over all its passes.

    If they do not all fit in memory, every network gets the same order, so that they read a shard
    at the same time.
    """
    random = np.random.default_rng(seed if n_shards <= COUNTED_SHARDS else 0)
    passes = [np.arange(n_shards), *(random.permutation(n_shards) for _ in range(_PASSES - 1))]
    return np.concatenate(passes).tolist()


def _train_serially(corpus: Corpus, state: Delayed, shards: list[Delayed], number: int) -> Delayed:
    rates = float(np.interp(corpus.n_rows, *_RATES)), 0
    stretch = steps.Stretch(tuple(_reading_order(len(shards), number)), rates, (number,))
    rows = corpus.rows_per_shard * len(stretch.shards)
    return corpus.run.task(
        "network", steps.train, state, shards, rows=rows, priority=URGENT + 2, stretch=stretch
    )


def _train_replicas(corpus: Corpus, state: Delayed, shards: list[Delayed], number: int) -> Delayed:
    """Train replicas of a network side by side, and mix their parameters after each shard."""
    order = _reading_order(len(shards), number)[: max(len(shards), _MAX_SHARD_READS)]
    schedule = mixing_schedule(order, _N_REPLICAS)
    rates = np.linspace(_REPLICA_RATE, 0, len(schedule) + 1).tolist()
    for step, shard_numbers in enumerate(schedule):
        # If the shards fit in memory, one network goes after another. Otherwise they keep in step.
        priority = URGENT + 2 - (number if len(shards) <= COUNTED_SHARDS else step)
        task = partial(corpus.run.task, "network", priority=priority)
        replicas = [
            task(
                steps.train,
                state,
                [shards[shard]],
                rows=corpus.rows_per_shard,
                stretch=steps.Stretch((0,), (rates[step], rates[step + 1]), (number, step, shard)),
            )
            for shard in shard_numbers
        ]
        state = task(steps.merge, state, replicas) if len(replicas) > 1 else replicas[0]
    return state
