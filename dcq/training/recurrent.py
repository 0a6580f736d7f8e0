"""Training the recurrent scorer."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.delayed import Delayed
from scipy.special import logit

from dcq.compiled import simd
from dcq.conquer.recurrent import gru
from dcq.conquer.recurrent.scorer import UNKNOWN_WORD, Gru, GruScorer
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard
from dcq.running.events import log_progress
from dcq.running.run import URGENT
from dcq.training.held_out import Folds
from dcq.training.protocols import TrainedScorer, score_shards

_PASSES = 2
_MIN_COUNT, _MAX_KNOWN = 4, 60_000
_HIDDEN_SHARE = 0.1  # Of the words in training, which pass as unknown.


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
    turns = np.concatenate([random.permutation(len(shards)) for _ in range(_PASSES)])
    for turn, number in enumerate(turns):
        texts, targets = network.words(shards[number].batch.tokens), shards[number].targets
        texts.values[random.random(len(texts.values), np.float32) < _HIDDEN_SHARE] = UNKNOWN_WORD
        rates = 1 - np.linspace(turn, turn + 1, texts.n_rows, dtype=np.float32) / len(turns)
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
    batches = [shard.batch.tokens for shard in shards]
    hashes, word = np.unique(
        np.concatenate([t.types.word_hashes for t in batches]), return_inverse=True
    )
    by_type = [np.bincount(t.ids.values, minlength=len(t.types.kinds)) for t in batches]
    counts = np.bincount(word, np.concatenate(by_type))
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MAX_KNOWN])
    return hashes[kept[counts[kept] >= _MIN_COUNT]]
