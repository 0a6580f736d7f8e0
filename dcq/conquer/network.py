"""A small convolutional network, which the "accurate" preset sets beside the linear model.

Each word has a vector for each place in a window of three. A window is the sum of its three, a text
is the maximum over its windows, and one hidden layer turns that into a score. It is a little worse
than the linear model, but errs on different texts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dcq.compiled import kernel_with_loose_sums
from dcq.compiled.hashing import extend
from dcq.compiled.ragged import Ragged
from dcq.corpus.shards import Shard
from dcq.model_file import storable
from dcq.running.run import Sized
from dcq.text.tokens import Tokens

_WIDTH, _HIDDEN, _EPOCHS = 128, 32, 3
_LEAST_COUNT, _MOST_WORDS = 4, 60_000
_WORD_RATE, _LAYER_RATE = 0.4, 0.0003
_HIDDEN_WORDS = np.uint64(2**64 // 10)  # A tenth of the words in training pass as unknown.
_EDGE, _UNKNOWN, _FIRST_WORD = range(3)


@storable
class Weights(NamedTuple):
    vectors: np.ndarray  # By word, place and feature.
    hidden: np.ndarray
    from_hidden: np.ndarray
    from_pooled: np.ndarray


class _Room(NamedTuple):
    words: np.ndarray
    pooled: np.ndarray
    winners: np.ndarray
    hidden: np.ndarray
    gradient: np.ndarray


@storable
@dataclass(frozen=True)
class Network(Sized):
    word_hashes: np.ndarray  # Sorted.
    weights: Weights

    def scores(self, tokens: Tokens) -> np.ndarray:
        texts, out = _numbered(tokens, self.word_hashes), np.empty(tokens.ids.n_rows, np.float32)
        nothing = np.empty(0, np.float32)
        _run(texts, self.weights, _room(texts), nothing, nothing, 0, out)
        return out


def train_network(shards: list[Shard], seed: int) -> Network:
    """For two classes, by stochastic gradient descent at a rate that falls to zero."""
    random, (word_hashes, counts) = np.random.default_rng(seed), _common_words(shards)
    # A rare word starts near zero, since it gets few chances to unlearn its noise.
    spreads = 0.03 * np.sqrt(np.r_[1, 1, (counts / 1000).clip(max=1)], dtype=np.float32)
    shapes = [(len(spreads), 3, _WIDTH), (_HIDDEN, _WIDTH), (_HIDDEN,), (_WIDTH,)]
    scales = [spreads[:, None, None], _WIDTH**-0.5, 0.2, 0.1]
    weights = Weights(*(random.standard_normal(shape, np.float32) for shape in shapes))
    for array, scale in zip(weights, scales, strict=True):
        array *= scale
    texts = [_numbered(shard.batch.tokens, word_hashes) for shard in shards]
    turns = np.concatenate([random.permutation(len(shards)) for _ in range(_EPOCHS)])
    for turn, number in enumerate(turns):
        own, (classes, row_weights) = texts[number], shards[number].targets
        progress = np.linspace(turn, turn + 1, own.n_rows) / len(turns)
        rates = (1 - progress) * row_weights / row_weights.max(initial=1e-9)
        labels, out = classes.values.astype(np.float32), np.empty(own.n_rows, np.float32)
        noise = int(random.integers(1 << 62))
        _run(own, weights, _room(own), labels, rates.astype(np.float32), noise, out)
    return Network(word_hashes, weights)


def _common_words(shards: list[Shard]) -> tuple[np.ndarray, np.ndarray]:
    batches = [shard.batch.tokens for shard in shards]
    hashes, word = np.unique(
        np.concatenate([t.types.word_hashes for t in batches]), return_inverse=True
    )
    by_type = [np.bincount(t.ids.values, minlength=len(t.types.kinds)) for t in batches]
    counts = np.bincount(word, np.concatenate(by_type))
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_WORDS])
    kept = kept[counts[kept] >= _LEAST_COUNT]
    return hashes[kept], counts[kept]


def _numbered(tokens: Tokens, word_hashes: np.ndarray) -> Ragged:
    first, after = (
        word_hashes.searchsorted(tokens.types.word_hashes, side) for side in ("left", "right")
    )
    numbers = np.where(after > first, _FIRST_WORD + first, _UNKNOWN).astype(np.int32)
    return Ragged(numbers[tokens.ids.values], tokens.ids.offsets)


def _room(texts: Ragged) -> _Room:
    pooled, hidden, gradient = (np.empty(size, np.float32) for size in (_WIDTH, _HIDDEN, _WIDTH))
    words = np.empty(texts.lengths.max(initial=0) + 2, np.int32)
    return _Room(words, pooled, np.empty(_WIDTH, np.int32), hidden, gradient)


@kernel_with_loose_sums
def _run(
    texts: Ragged, weights: Weights, room: _Room, labels: np.ndarray, rates: np.ndarray,
    noise: int, out: np.ndarray,
) -> None:  # fmt: skip
    """Score each text, and learn from it if there are labels."""
    (vectors, layer, from_hidden, from_pooled), zero = weights, np.float32(0)
    words, pooled, winners, hidden, gradient = room
    width = len(pooled)
    for row in range(len(out)):
        start, length = texts.offsets[row], texts.offsets[row + 1] - texts.offsets[row]
        words[0] = words[length + 1] = _EDGE
        for at in range(length):
            hide = len(labels) > 0 and extend(extend(noise, start + at), at) < _HIDDEN_WORDS
            words[at + 1] = _UNKNOWN if hide else texts.values[start + at]
        for k in range(width):
            pooled[k], winners[k] = zero, -1
        for at in range(length):
            a, b, c = vectors[words[at], 0], vectors[words[at + 1], 1], vectors[words[at + 2], 2]
            for k in range(width):
                value, best, winner = a[k] + b[k] + c[k], pooled[k], winners[k]
                winners[k] = np.int32(at) if value > best else winner
                pooled[k] = value if value > best else best
        score = zero
        for unit in range(len(hidden)):
            total = zero
            for k in range(width):
                total += layer[unit, k] * pooled[k]
            hidden[unit] = max(total, zero)
            score += hidden[unit] * from_hidden[unit]
        for k in range(width):
            score += from_pooled[k] * pooled[k]
        out[row] = score
        if not len(labels):
            continue

        error = np.float32(rates[row] * (labels[row] - 1 / (1 + np.exp(-score))))
        step = np.float32(_LAYER_RATE) * error
        for k in range(width):
            gradient[k] = from_pooled[k]
            from_pooled[k] += step * pooled[k]
        for unit in range(len(hidden)):
            if hidden[unit] > 0:
                onward = from_hidden[unit]
                from_hidden[unit] += step * hidden[unit]
                for k in range(width):
                    gradient[k] += onward * layer[unit, k]
                    layer[unit, k] += step * onward * pooled[k]
        for k in range(width):
            for place in range(3 if winners[k] >= 0 else 0):
                vectors[words[winners[k] + place], place, k] += _WORD_RATE * error * gradient[k]
