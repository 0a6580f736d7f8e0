import dask
import numpy as np
import pytest

import dcq
from dcq.compiled.ragged import Ragged
from dcq.conquer.gru import kernels as gru
from dcq.conquer.gru.lexicon import choose_lexicon, common_words, count_bigrams
from dcq.corpus import shards
from dcq.corpus.shards import Shard
from dcq.text.batch import Batch
from dcq.text.inputs import text_table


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


def test_networks_in_lanes_learn_the_same_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(shards, "_BYTES_PER_SHARD", 50_000)
    rows, (texts, labels), found = far_apart(40_000, 2, 0), far_apart(500, 2, 1), []
    for n_cores in (1, 3):
        with dask.config.set(num_workers=n_cores):
            model = dcq.DCQClassifier(1, preset="accurate").fit(*rows)
        found.append(model.predict_proba(texts))
    assert (found[0] == found[1]).all()
    tokens, (scorer,) = Batch.from_table(text_table(texts)).tokens, model.model_.stacked.scorers
    right = [((own.scores(tokens)[:, 0] > 0) == labels).mean() for own in scorer.networks]
    assert len(right) == 4
    assert min(right) > 0.97


def test_a_token_is_read_as_its_word_its_pair_and_its_style():
    def batch(texts):
        return Batch.from_table(text_table(texts))

    known = [Shard(batch(["not good at all"] * 12), None, None)]
    lexicon = choose_lexicon(common_words(known), count_bigrams(known))
    tokens = batch(["not good", "NOT Good", "good not", "xyz"]).tokens
    (plain, loud, turned, unknown), (backwards, *_) = (
        np.split(lexicon.read(tokens, own).values, [2, 4, 6]) for own in (False, True)
    )
    assert plain[:, :2].all()
    assert (loud[:, :2] == plain[:, :2]).all()
    assert len({0, *plain[:, 2], *loud[:, 2]}) == 3
    assert turned.tolist() == [[word, 0, 0] for word in plain[::-1, 0]]
    assert backwards.tolist() == [[plain[1, 0], 0, 0], [plain[0, 0], plain[1, 1], 0]]
    assert not unknown.any()
    assert max(plain.max(), loud.max()) < lexicon.n_inputs
