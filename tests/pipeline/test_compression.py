import numpy as np
import pytest
from sklearn.svm import LinearSVC

import dcq
from dcq.cli import main


def saved_size(model, path):
    model.save(path)
    return path.stat().st_size


@pytest.mark.parametrize(
    ("n_classes", "settings"),
    [(2, {}), (2, {"preset": "accurate"}), (12, {}), (12, {"linear": dcq.Linear(trees=2)})],
)
def test_it_fits_and_stays_accurate(settings, n_classes, train, tmp_path):
    topics = train.index % (n_classes // 2)
    texts = train["text"] + " " + np.array(["ant", "bee", "cow", "doe", "eel", "fox"])[topics]
    labels = train["label"] + topics.astype(str)
    model = dcq.DCQClassifier(2, **settings).fit(texts[:2_000], labels[:2_000])
    before = model.predict_proba(texts[2_000:])
    small = model.compress("15kB", texts[2_000:], labels[2_000:])
    assert saved_size(small, tmp_path / "small.dcq") <= 15_000
    assert "2 clusters fold into one" in small.choices_["compression"][1]
    was, now = small.compression_cost_["accuracy"]
    assert now == round(small.score(texts[2_000:], labels[2_000:]), 4) > was - 0.02
    np.testing.assert_array_equal(
        dcq.load_predictor(tmp_path / "small.dcq").predict_proba(texts[2_000:]),
        small.predict_proba(texts[2_000:]),
    )
    np.testing.assert_array_equal(model.predict_proba(texts[2_000:]), before)


def test_a_model_that_fits_is_left_whole(model, unseen):
    same = model.compress("100MB")
    assert (same.predict_proba(unseen["text"]) == model.predict_proba(unseen["text"])).all()


def test_a_small_model_explains_and_learns_on(model, train, unseen, tmp_path):
    small = model.compress(40_000)
    assert "great" in str(small.explain("a great party"))
    small.partial_fit(train["text"][:500], train["label"][:500]).save(tmp_path / "m.dcq")
    loaded = dcq.load(tmp_path / "m.dcq")
    assert (loaded.predict_proba(unseen["text"]) == small.predict_proba(unseen["text"])).all()
    assert loaded.score(unseen["text"], unseen["label"]) > 0.88


def test_refusals(model, train):
    with pytest.raises(dcq.DCQError, match="cannot fit in 1,000"):
        model.compress("1kB")
    with pytest.raises(dcq.DCQError, match="must be a size"):
        model.compress("small")
    own = dcq.DCQClassifier(1, estimator=LinearSVC()).fit(train["text"][:99], train["label"][:99])
    with pytest.raises(dcq.DCQError, match="default classifier"):
        own.compress("1kB")


def test_the_command(model, unseen, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("m.dcq")
    unseen.to_csv("test.csv", index=False)
    assert main(["compress", "m.dcq", "-o", "s.dcq", "--size", "30kB", "--test", "test.csv"]) == 0
    out, err = capsys.readouterr()
    assert (tmp_path / "s.dcq").stat().st_size <= 30_000
    assert f"{dcq.load('s.dcq').score(unseen['text'], unseen['label']):.4f} after" in out
    assert "fold into one" in err
