"""Small recurrent networks, which the "accurate" preset sets beside the linear model.

They see the order of a text's words from end to end, and so err on other texts than it does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from dcq.compiled import simd
from dcq.compiled.ragged import Ragged
from dcq.conquer import gru
from dcq.conquer.learner import positive_outputs
from dcq.conquer.presets import Plan
from dcq.corpus.shards import Shard
from dcq.model_file import storable
from dcq.running.run import Sized
from dcq.text.tokens import Tokens

_PASSES = 2
_LEAST_COUNT, _MOST_KNOWN = 4, 60_000
_UNKNOWN = 0
_HIDDEN_SHARE = 0.1  # Of the words in training, which pass as unknown.


@storable
@dataclass(frozen=True)
class Network(Sized):
    word_hashes: np.ndarray  # Sorted.
    backwards: bool
    weights: gru.Weights

    def scores(self, tokens: Tokens) -> np.ndarray:
        out = np.empty((tokens.ids.n_rows, len(self.weights.output)), np.float32)
        gru.score(self.words(tokens), self.weights, gru.Trace.empty(), out)
        return out

    def words(self, tokens: Tokens) -> Ragged:
        """The numbers of each text's first words, in the order that they are read."""
        hashes, ids = tokens.types.word_hashes, tokens.ids.truncate(gru.MOST_WORDS)
        first, after = (self.word_hashes.searchsorted(hashes, side) for side in ("left", "right"))
        words = np.where(after > first, after, _UNKNOWN).astype(np.int32).take(ids.values)
        if self.backwards:
            ends = np.repeat(ids.offsets[:-1] + ids.offsets[1:] - 1, ids.lengths)
            words = words[ends - np.arange(len(words))]
        return Ragged(words, ids.offsets)


def train_network(shards: list[Shard], plan: Plan, backwards: bool) -> Network:
    """By stochastic gradient descent, at a rate that falls to zero."""
    random, word_hashes = np.random.default_rng(int(backwards)), _common_words(shards)
    network = Network(word_hashes, backwards, _first_weights(1 + len(word_hashes), plan, random))
    trace, gradients = gru.Trace.empty(), gru.Gradients.of(network.weights)
    weights = np.concatenate([shard.targets.weights for shard in shards])
    usual_weight = weights.mean() if len(weights) else 1
    turns = np.concatenate([random.permutation(len(shards)) for _ in range(_PASSES)])
    for turn, number in enumerate(turns):
        texts, targets = network.words(shards[number].batch.tokens), shards[number].targets
        texts.values[random.random(len(texts.values), np.float32) < _HIDDEN_SHARE] = _UNKNOWN
        rates = 1 - np.linspace(turn, turn + 1, texts.n_rows, dtype=np.float32) / len(turns)
        gru.learn(
            texts, positive_outputs(targets, plan), targets.weights / usual_weight, rates,
            network.weights, trace, gradients, np.empty(len(plan.priors), np.float32),
        )  # fmt: skip
    return network


def _first_weights(n_words: int, plan: Plan, random: np.random.Generator) -> gru.Weights:
    shapes = (n_words, gru.N_GATES), (gru.WIDTH, gru.N_GATES), (len(plan.priors), gru.N_SUMMARIES)
    words, recurrent, output = (simd.zeros(shape, np.float32) for shape in shapes)
    words[:, : gru.WIDTH] = -0.5  # At first, a word mostly keeps the state as it is.
    recurrent[:] = random.normal(0, 0.5 / gru.WIDTH**0.5, recurrent.shape)
    output[:] = random.normal(0, 0.5, output.shape)
    output[:, -1] = logit(plan.priors)
    return gru.Weights(words, recurrent, output)


def _common_words(shards: list[Shard]) -> np.ndarray:
    batches = [shard.batch.tokens for shard in shards]
    hashes, word = np.unique(
        np.concatenate([t.types.word_hashes for t in batches]), return_inverse=True
    )
    by_type = [np.bincount(t.ids.values, minlength=len(t.types.kinds)) for t in batches]
    counts = np.bincount(word, np.concatenate(by_type))
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_KNOWN])
    return hashes[kept[counts[kept] >= _LEAST_COUNT]]
