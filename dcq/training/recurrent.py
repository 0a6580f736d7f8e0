"""Training the recurrent scorer."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from scipy.special import logit

from dcq.compiled import simd
from dcq.conquer.recurrent import gru
from dcq.conquer.recurrent.scorer import Gru, GruScorer, keys_of
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard
from dcq.running.events import log_progress
from dcq.running.run import URGENT
from dcq.training.held_out import Folds
from dcq.training.protocols import TrainedScorer, score_shards

_PASSES = 3
_KNOWN = ((4, 60_000), (4, 20_000), (30, 4_000))  # Of words, starts, endings: least count, most.
_RATES = (50_000, 800_000), (1, 0.65)  # By the number of rows.
_HIDDEN_SHARE = 0.15  # Of the words in training, which show only their endings.


@dataclass(frozen=True)
class GruTrainer:
    """A network that reads forwards and one that reads backwards."""

    columns = ()

    def train(self, corpus: Corpus, folds: Folds) -> TrainedScorer:
        """With one fold, the scorer is that fold's: so many rows can spare a few."""
        task = partial(corpus.run.task, "network", priority=URGENT + 2)

        def without(fold: list[int]) -> Delayed:
            rest = [shard for number, shard in enumerate(corpus.shards) if number not in fold]
            train = partial(task, _train, rest[:COUNTED_SHARDS], priors=corpus.priors)
            return task(GruScorer, [train(backwards=backwards) for backwards in (False, True)])

        scorers, out_of_fold = list(map(without, folds)), dict[int, Delayed]()
        for scorer, fold in zip(scorers, folds, strict=True):
            out_of_fold |= score_shards(corpus, scorer, fold)
        return TrainedScorer(scorers[0] if len(folds) == 1 else without([]), out_of_fold)


def _train(shards: list[Shard], priors: np.ndarray, backwards: bool) -> Gru:
    """By stochastic gradient descent, at a rate that falls to zero."""
    random, word_hashes = np.random.default_rng(int(backwards)), _common_words(shards)
    network = Gru(word_hashes, backwards, _first_weights(1 + len(word_hashes), priors, random))
    trace, gradients = gru.Trace.empty(), gru.Gradients.of(network.weights)
    weights = np.concatenate([shard.targets.weights for shard in shards])
    usual_weight = weights.mean() if len(weights) else 1
    first_rate = float(np.interp(len(weights), *_RATES))
    turns = np.concatenate([random.permutation(len(shards)) for _ in range(_PASSES)])
    for turn, number in enumerate(turns):
        tokens, targets = shards[number].batch.tokens, shards[number].targets
        texts = network.words(
            tokens, random.random(len(tokens.ids.values), np.float32) < _HIDDEN_SHARE
        )
        rates = 1 - np.linspace(turn, turn + 1, texts.n_rows, dtype=np.float32) / len(turns)
        rates *= first_rate
        outputs, errors = targets.positive_outputs(len(priors)), np.empty(len(priors), np.float32)
        own = gru.Sequences(texts, outputs, targets.weights / usual_weight, rates)
        gru.learn(own, network.weights, trace, gradients, errors)
        log_progress((turn + 1) / len(turns))
    return network


def _first_weights(n_words: int, priors: np.ndarray, random: np.random.Generator) -> gru.Weights:
    shapes = (n_words, gru.N_GATES), (gru.WIDTH, gru.N_GATES), (len(priors), gru.N_SUMMARIES)
    words, recurrent, output = (simd.zeros(shape, np.float32) for shape in shapes)
    words[:, : gru.WIDTH] = -0.5  # At first, a word mostly keeps the state as it is.
    recurrent[:] = random.normal(0, 0.5 / gru.WIDTH**0.5, recurrent.shape)
    output[:] = random.normal(0, 0.5, output.shape)
    output[:, -1] = logit(priors)
    return gru.Weights(words, recurrent, output)


def _common_words(shards: list[Shard]) -> np.ndarray:
    """And the common starts of the other words, and the common endings of all."""
    batches = [shard.batch.tokens for shard in shards]
    words, starts, endings = np.concatenate([keys_of(own.types) for own in batches], axis=1)
    counts = np.concatenate(
        [np.bincount(own.ids.values, minlength=len(own.types.kinds)) for own in batches]
    )
    known = _commonest(words, counts, *_KNOWN[0])
    rare = ~pd.Series(words, copy=False).isin(known).to_numpy()
    others = (
        _commonest(starts[rare], counts[rare], *_KNOWN[1]),
        _commonest(endings, counts, *_KNOWN[2]),
    )
    return np.unique(np.concatenate([known, *others]))


def _commonest(keys: np.ndarray, counts: np.ndarray, least: int, most: int) -> np.ndarray:
    distinct, numbers = np.unique(keys, return_inverse=True)
    totals = np.bincount(numbers, counts)
    kept = np.argsort(-totals, kind="stable")[:most]
    return distinct[kept[totals[kept] >= least]]
