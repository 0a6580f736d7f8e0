import numpy as np
import pytest

import dcq
from dcq.compiled.ragged import Ragged
from dcq.conquer.recurrent import gru


def random_weights():
    random = np.random.default_rng(0)
    shapes = (6, gru.N_GATES), (gru.WIDTH, gru.N_GATES), (2, gru.N_SUMMARIES)
    return gru.Weights(*(random.normal(0, 0.2, shape).astype(np.float32) for shape in shapes))


def as_rows(texts):
    inputs = np.array([own for text in texts for own in text], np.int32)
    return Ragged.from_lengths(inputs, list(map(len, texts)))


def obvious_scores(words, weights):
    def tanh(x):
        x = x.clip(-3, 3)
        return x * (27 + x**2) / (27 + 9 * x**2)

    states = [np.zeros(gru.WIDTH)]
    for word, *others in words:
        own = np.split(weights.words[[word, *filter(None, others)]].sum(axis=0), 3)
        recalled = np.split(states[-1] @ weights.recurrent, 3)
        update, reset = ((1 + tanh(own[gate] + recalled[gate])) / 2 for gate in (0, 1))
        states.append((1 - update) * states[-1] + update * tanh(own[2] + reset * recalled[2]))
    return weights.output @ np.r_[states[-1], np.max(states, axis=0), 1]


def test_scores_equal_the_obvious_version():
    weights, random = random_weights(), np.random.default_rng(1)
    texts = [random.integers(6, size=(n, 3)).tolist() for n in (0, 1, 5, gru.MAX_WORDS, 2)]
    scores = np.empty((len(texts), 2), np.float32)
    gru.score(as_rows(texts), weights, gru.Trace.empty(), scores)
    assert scores == pytest.approx(np.array([obvious_scores(t, weights) for t in texts]), abs=1e-4)


@pytest.mark.parametrize("part", ["words", "recurrent", "output"])
def test_gradients_point_where_finite_differences_do(part):
    words = [[word, 0, 0] for word in (1, 4, 2, 0, 5)]
    weights, learnt = random_weights(), random_weights()
    gradients, ones = gru.Gradients.of(weights), np.ones(1, np.float32)
    example = gru.Sequences(as_rows([words]), Ragged.from_rows([[1]], np.int32), ones, ones)
    gru.learn(example, learnt, gru.Trace.empty(), gradients, np.empty(2, np.float32))
    found = learnt.words - weights.words if part == "words" else getattr(gradients, part)

    def likelihood(change):
        changed = weights._replace(**{part: getattr(weights, part) + change.reshape(found.shape)})
        return -np.logaddexp(0, obvious_scores(words, changed) * [1, -1]).sum()

    some = np.random.default_rng(0).permutation(found.size)[:130]
    steps = 1e-5 * (np.arange(found.size) == some[:, None])
    expected = [likelihood(step) - likelihood(-step) for step in steps]
    assert np.corrcoef(found.ravel()[some], expected)[0, 1] > 0.995


def far_apart(n_rows, n_classes, seed):
    """The class is the sum of two words that no n-gram spans."""
    first, last = np.random.default_rng(seed).integers(n_classes, size=(2, n_rows))
    texts = [
        f"a{a} and so on b{b} n{seed}x{row}"
        for row, (a, b) in enumerate(zip(first, last, strict=True))
    ]
    return texts, (first + last) % n_classes


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_accurate_preset_relates_words_that_are_far_apart(n_classes, tmp_path):
    rows, (texts, labels) = far_apart(40_000, n_classes, 0), far_apart(500, n_classes, 1)
    model = dcq.DCQClassifier(preset="accurate").fit(*rows)
    assert model.score(texts, labels) > 0.97
    model.save(tmp_path / "model.dcq")
    loaded = dcq.load(tmp_path / "model.dcq")
    assert (loaded.predict_proba(texts[:9]) == model.predict_proba(texts)[:9]).all()
    assert len(loaded.predict(["", "so " * 1000])) == 2
    assert loaded.partial_fit(texts, labels).score(texts, labels) > 0.97
