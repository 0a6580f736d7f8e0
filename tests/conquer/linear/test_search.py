import numpy as np
import pytest
from sklearn.svm import LinearSVC

import dcq
from dcq.cli import main
from dcq.corpus import shards


def spelt(n_rows, seed):
    """Words that never recur, and whose letters tell their class."""
    random = np.random.default_rng(seed)
    labels = random.integers(4, size=n_rows)
    letters = ord("a") + 3 * labels[:, None] + random.integers(9, size=(n_rows, 12))
    return letters.astype(np.uint32).view("U12").ravel().tolist(), labels


def in_order(n_rows, seed):
    """The class is in two words with a rare one between, and in neither alone."""
    random = np.random.default_rng(seed)
    first, last, between = random.integers([[2], [2], [10**6]], size=(3, n_rows))
    return [
        f"{'ab'[a]} {n}x {'cd'[b]}" for a, b, n in zip(first, last, between, strict=True)
    ], first ^ last


@pytest.mark.parametrize("preset", ["fast", "default", "accurate"])
def test_every_preset_finds_the_family_that_a_corpus_needs(preset):
    by_letters, by_order = (
        dcq.DCQClassifier(preset=preset).fit(*rows(2_000, 0)) for rows in (spelt, in_order)
    )
    assert by_letters.score(*spelt(500, 1)) > 0.85
    assert by_order.score(*in_order(500, 1)) > 0.95
    assert "skips" in by_order.choices_["ngrams"][0]
    assert "held-out rows" in by_letters.choices_["characters"][1]


def test_a_family_that_gains_nothing_is_not_worth_the_fast_presets_time(train):
    choices = dcq.DCQClassifier(preset="fast").fit(*in_order(2_000, 0)).choices_
    assert choices["characters"][0] is False


def test_the_accurate_preset_does_more_on_few_rows(train):
    model = dcq.DCQClassifier(preset="accurate").fit(train["text"][:500], train["label"][:500])
    assert "network" in model.seconds_


def test_any_setting_can_be_fixed(train, tmp_path):
    fixed = dcq.Linear(ngrams=["pairs"], characters=False, C=0.05)
    dcq.DCQClassifier(linear=fixed).fit(*spelt(2_000, 0)).save(tmp_path / "model.dcq")
    model = dcq.load(tmp_path / "model.dcq")
    assert model.get_params()["linear__C"] == 0.05
    assert [model.choices_[name][0] for name in ("ngrams", "characters", "C")] == [
        ["words", "pairs"],
        False,
        0.05,
    ]
    assert "C = 0.05: it was given" in str(report := model.evaluate(*spelt(500, 1)))
    assert report.accuracy < 0.35
    train[:300].to_csv(tmp_path / "a.csv", index=False)
    assert (
        main(["train", str(tmp_path / "a.csv"), "-o", str(tmp_path / "b.dcq"), "--characters=3,4"])
        == 0
    )
    assert dcq.load(tmp_path / "b.dcq").choices_["characters"][0] == (3, 4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"linear": dcq.Linear(ngrams=["bigrams"])}, "'pairs'"),
        ({"linear": dcq.Linear(characters=(5, 2))}, "the longest of characters"),
        ({"linear": dcq.Linear(characters=3)}, "a pair"),
        ({"linear": dcq.Linear(C=0)}, "above 0"),
        ({"linear": dcq.Linear(trees=1)}, "three classes"),
        ({"linear": {"C": 1}}, "dcq.Linear"),
        ({"linear": dcq.Linear(), "estimator": LinearSVC()}, "default classifier"),
    ],
)
def test_a_bad_setting_names_its_cause(settings, message):
    with pytest.raises(dcq.DCQError, match=message):
        dcq.DCQClassifier(**settings).fit(["a", "b"], [0, 1])


def test_words_of_late_shards_and_of_a_rare_class_get_weights(train, monkeypatch):
    monkeypatch.setattr(shards, "_BYTES_PER_SHARD", 4_000)
    marks = [f"mar{chr(97 + n)}7q" for n in range(20)]
    texts = [*train["text"], *(f"{mark} n{n}" for mark in marks for n in range(2)), "zyxw"]
    labels = [*train["label"], *["positive"] * 40, "rare"]
    model = dcq.DCQClassifier(1, linear=dcq.Linear(characters=False)).fit(texts, labels)
    for word, label in [*((mark, "positive") for mark in marks), ("zyxw", "rare")]:
        assert dict(model.explain(word, 9, label).terms.to_numpy())[word] > 0


def test_full_width_characters_are_read_as_the_usual_ones(model, unseen):
    wide = unseen["text"].str.translate({point: point + 0xFEE0 for point in range(33, 127)})
    assert (model.predict_proba(wide) == model.predict_proba(unseen["text"])).all()
