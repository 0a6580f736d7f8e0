"""Laying out the tasks that train the networks."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.gru import steps
from dcq.conquer.gru.lexicon import choose_lexicon, common_words, count_pairs
from dcq.conquer.gru.model import GruScorer
from dcq.conquer.held_out import Folds, is_large
from dcq.conquer.replicas import in_rounds
from dcq.conquer.trainer import TrainedScorer, score_shards
from dcq.corpus.shards import COUNTED_SHARDS, Corpus
from dcq.running.run import URGENT

_PASSES, _TURNS_IN_LANES = 3, 31  # A turn reads one shard. Of more shards, each gets one.
_RATES = (50_000, 800_000), (1, 0.65)  # By the number of rows.
_N_LANES, _RATE_IN_LANES = 3, 1.0
_MAX_OUTPUTS = 256  # As for a dense table of linear weights.


def trainers_for(preset: str, n_outputs: int) -> list[GruTrainer]:
    """Only the accurate preset has networks, and only where a dense output layer is small."""
    return [GruTrainer()] if preset == "accurate" and n_outputs <= _MAX_OUTPUTS else []


@dataclass(frozen=True)
class GruTrainer:
    """Networks that read forwards and as many that read backwards."""

    columns = ()

    def train(self, corpus: Corpus, folds: Folds) -> TrainedScorer:
        """With one fold, the scorer is that fold's: so many rows can spare a few."""
        scorers, out_of_fold = [_without(corpus, fold) for fold in folds], dict[int, Delayed]()
        for scorer, fold in zip(scorers, folds, strict=True):
            out_of_fold |= score_shards(corpus, scorer, fold)
        return TrainedScorer(scorers[0] if len(folds) == 1 else _without(corpus, []), out_of_fold)


def _without(corpus: Corpus, fold: list[int]) -> Delayed:
    task = partial(corpus.run.task, "network", priority=URGENT + 2)
    shards = [shard for number, shard in enumerate(corpus.shards) if number not in fold]
    counted = (task(count, shards[:COUNTED_SHARDS]) for count in (common_words, count_pairs))
    lexicon, networks = task(choose_lexicon, *counted), []
    # Lanes cost a network some accuracy, which two more of them win back.
    train, n_networks = (_in_lanes, 4) if is_large(corpus) else (_at_once, 2)
    for number in range(n_networks):
        state = task(steps.start, lexicon, priors=corpus.priors, number=number)
        networks.append(task(steps.finish, train(corpus, state, shards, number)))
    return task(GruScorer, networks)


def _turns(n_shards: int, seed: int) -> list[int]:
    """Of more shards than fit in memory, all networks read the same ones at the same time."""
    random = np.random.default_rng(seed if n_shards <= COUNTED_SHARDS else 0)
    passes = [np.arange(n_shards), *(random.permutation(n_shards) for _ in range(_PASSES - 1))]
    return np.concatenate(passes).tolist()


def _at_once(corpus: Corpus, state: Delayed, shards: list[Delayed], number: int) -> Delayed:
    rates = float(np.interp(corpus.n_rows, *_RATES)), 0
    stretch = steps.Stretch(tuple(_turns(len(shards), number)), rates, (number,))
    return corpus.run.task(
        "network", steps.train, state, shards, priority=URGENT + 2, stretch=stretch
    )


def _in_lanes(corpus: Corpus, state: Delayed, shards: list[Delayed], number: int) -> Delayed:
    rounds = in_rounds(_turns(len(shards), number)[: max(len(shards), _TURNS_IN_LANES)], _N_LANES)
    rates = np.linspace(_RATE_IN_LANES, 0, len(rounds) + 1).tolist()
    for step, turns in enumerate(rounds):
        # One network after another where the shards are in memory, and else a round at a time.
        priority = URGENT + 2 - (number if len(shards) <= COUNTED_SHARDS else step)
        task = partial(corpus.run.task, "network", priority=priority)
        lanes = [
            task(
                steps.train,
                state,
                [shards[turn]],
                rows=corpus.rows_per_shard,
                stretch=steps.Stretch((0,), (rates[step], rates[step + 1]), (number, step, turn)),
            )
            for turn in turns
        ]
        state = task(steps.merge, state, lanes) if len(lanes) > 1 else lanes[0]
    return state
