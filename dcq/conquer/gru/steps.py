"""The work of each task that trains a network, by stochastic gradient descent."""

from copy import replace
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from dcq.compiled import simd
from dcq.conquer.gru import kernels as gru
from dcq.conquer.gru.inputs import Lexicon
from dcq.conquer.gru.model import Gru
from dcq.conquer.linear.model import rounded
from dcq.conquer.replicas import merged_rows
from dcq.corpus.shards import Shard
from dcq.running.events import log_progress
from dcq.support.bases import Sized

# The replicas' mean step has less noise than one replica's, so it is lengthened by these factors.
_OVERSHOOT_OF_INPUTS, _OVERSHOOT_OF_RECURRENCE = 1.3, 1.5


@dataclass(frozen=True)
class GruState(Sized):
    network: Gru
    gradients: gru.Gradients
    counts: np.ndarray  # How often each input occurred in the latest task.


class Stretch(NamedTuple):
    """The part of the training that one task does."""

    shards: tuple[int, ...]  # The order in which to read the shards that the task is given.
    rates: tuple[float, float]  # The learning rate at its start and at its end.
    seed: tuple[int, ...]


def start(lexicon: Lexicon, priors: np.ndarray, number: int) -> GruState:
    """Initialise a network. Those with an odd `number` read backwards."""
    random = np.random.default_rng(number)
    shapes = (
        (lexicon.n_inputs, gru.N_GATES),
        (gru.WIDTH, gru.N_GATES),
        (len(priors), gru.N_SUMMARIES),
    )
    words, recurrent, output = (simd.zeros(shape, np.float32) for shape in shapes)
    words[: 1 + len(lexicon.word_hashes), : gru.WIDTH] = -0.5  # A word mostly keeps the state.
    recurrent[:] = random.normal(0, 0.5 / gru.WIDTH**0.5, recurrent.shape)
    output[:] = random.normal(0, 0.5, output.shape)
    output[:, -1] = logit(priors)
    weights = gru.Weights(words, recurrent, output)
    network = Gru(lexicon, bool(number % 2), weights)
    return GruState(network, gru.Gradients.of(weights), np.zeros(len(words)))


def train(state: GruState, shards: list[Shard], stretch: Stretch) -> GruState:
    """Train a copy of the network on some shards, with a learning rate that changes linearly."""
    weights = gru.Weights._make(map(simd.copy, state.network.weights))
    gradients = gru.Gradients._make(map(simd.copy, state.gradients))
    network, trace = replace(state.network, weights=weights), gru.Trace.empty()
    random, n_outputs = np.random.default_rng(stretch.seed), len(weights.output)
    rates = np.linspace(*stretch.rates, len(stretch.shards) + 1)
    counts = np.zeros(len(weights.words))
    all_weights = np.concatenate([shard.targets.weights for shard in shards])
    usual_weight = all_weights.mean() if len(all_weights) else 1
    for turn, number in enumerate(stretch.shards):
        tokens, targets = shards[number].batch.tokens, shards[number].targets
        draws = random.integers(256, size=len(tokens.ids.values), dtype=np.uint8)
        texts = network.lexicon.read(tokens, network.backwards, draws)
        examples = gru.Sequences(
            texts,
            targets.positive_outputs(n_outputs),
            targets.weights / usual_weight,
            np.linspace(rates[turn], rates[turn + 1], texts.n_rows, dtype=np.float32),
        )
        gru.learn(examples, weights, trace, gradients, np.empty(n_outputs, np.float32))
        counts += np.bincount(texts.values.ravel(), minlength=len(counts))
        log_progress((turn + 1) / len(stretch.shards))
    return GruState(network, gradients, counts)


def merge(before: GruState, replicas: list[GruState]) -> GruState:
    """Mix the parameters of replicas that each started from `before` and read other shards."""
    old, new = before.network.weights, [replica.network.weights for replica in replicas]
    counts = np.mean([replica.counts for replica in replicas], axis=0)
    words, recurrent, output = zip(*new, strict=True)
    weights = gru.Weights(
        merged_rows(old.words, words, counts, _OVERSHOOT_OF_INPUTS),
        old.recurrent + _OVERSHOOT_OF_RECURRENCE * (np.mean(recurrent, axis=0) - old.recurrent),
        np.mean(output, axis=0),
    )
    by_part = zip(*(replica.gradients for replica in replicas), strict=True)
    gradients = gru.Gradients._make(np.mean(part, axis=0) for part in by_part)
    return GruState(replace(before.network, weights=weights), gradients, counts)


def finish(state: GruState) -> Gru:
    """Drop the optimiser's state, and round the inputs' vectors so that they compress well."""
    words, recurrent, output = state.network.weights
    weights = gru.Weights(*map(simd.copy, (rounded(words, 7), recurrent, output)))
    return replace(state.network, weights=weights)
