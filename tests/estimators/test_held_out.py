"""Groups that stay on one side of a split, and rows that are a random sample."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sample_rows import WORDS, noisy_rows
from sklearn.base import BaseEstimator
from tiny_encoder import topic_rows

import dcq
from dcq.cli import main


def signed_rows(n_authors, n_rows=1_800):
    """Each author signs the texts and has one label, and nothing else tells it."""
    random = np.random.default_rng(0)
    authors = random.integers(n_authors, size=n_rows)
    texts = noisy_rows(n_rows, 0)["text"] + [f" by{n}x" * 3 for n in authors]
    return pd.DataFrame({"text": texts, "label": authors % 2, "author": authors})


@pytest.mark.parametrize("n_authors", [12, 300])
def test_groups_keep_a_signature_from_flattering_the_validation(n_authors):
    rows = signed_rows(n_authors)
    settings = {"linear": dcq.Linear(characters=False)}
    plain, grouped = (
        dcq.DCQClassifier(**settings).fit(rows["text"], rows["label"], groups=groups)
        for groups in (None, rows["author"])
    )
    assert plain.validation_.accuracy > 0.9 > 0.62 > grouped.validation_.accuracy
    assert grouped.score(rows["text"], rows["label"]) > 0.95


def test_groups_give_one_model_from_any_order_and_from_dask():
    rows = signed_rows(40, 600)
    rows = pd.concat([rows, rows[:100].assign(author=99)], ignore_index=True)
    one, other = (
        dcq.DCQClassifier().fit(side["text"], side["label"], groups=side["author"])
        for side in (rows, dd.from_pandas(rows[::-1].reset_index(drop=True), 3))
    )
    assert (one.predict_proba(rows["text"]) == other.predict_proba(rows["text"])).all()


def test_copies_in_other_groups_do_not_flatter_a_score():
    rows = noisy_rows(400, 0).assign(label=np.random.default_rng(5).random(400) < 0.5)
    rows = pd.concat([rows, rows, rows], ignore_index=True)
    groups = np.random.default_rng(0).integers(100, size=len(rows))
    model = dcq.DCQClassifier().fit(rows["text"], rows["label"], groups=groups)
    scores = dcq.cross_validate(model, rows["text"], rows["label"], groups=groups, folds=5)
    assert max(model.validation_.accuracy, scores["accuracy"].mean()) < 0.6


class Spy(BaseEstimator):
    """Is right about a text only if it has not met its author."""

    def fit(self, texts, labels):
        self.met_, self.classes_ = {text.split()[-1] for text in texts}, np.unique(labels)
        return self

    def predict(self, texts):
        signatures = [text.split()[-1] for text in texts]
        return np.array([(int(name[2:-1]) + (name in self.met_)) % 2 for name in signatures])


@pytest.mark.parametrize("n_authors", [4, 200])
def test_cross_validation_keeps_each_group_in_one_fold(n_authors):
    rows = signed_rows(n_authors, 600)
    scores = dcq.cross_validate(Spy(), rows["text"], rows["label"], groups=rows["author"], folds=4)
    assert scores["accuracy"].tolist() == [1] * 4


def test_too_few_groups_and_strange_flags_are_refused():
    texts, labels = WORDS[:20], np.arange(20) % 2
    with pytest.raises(dcq.DCQError, match="at least two groups"):
        dcq.DCQClassifier().fit(texts, labels, groups=["a"] * 20)
    with pytest.raises(dcq.DCQError, match="5 folds need as many groups, but there are only 2"):
        dcq.cross_validate(dcq.DCQClassifier(), texts, labels, groups=labels, folds=5)
    with pytest.raises(dcq.DCQError, match="only 0 labelled rows are marked"):
        dcq.DCQClassifier().fit(texts, labels, representative=[False] * 20)
    with pytest.raises(dcq.DCQError, match="but one row has 'perhaps'"):
        dcq.DCQClassifier().fit(texts, labels, representative=["perhaps"] * 20)


def test_only_representative_rows_set_the_calibration_and_the_validation(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample, new = (topic_rows(n_rows, n_rows, shares=[0.85, 0.15]) for n_rows in (900, 4_000))
    chosen = topic_rows(2_500, 1, shares=[0.1, 0.9])
    rows = pd.concat([sample.assign(Representative="yes"), chosen], ignore_index=True)
    rows.assign(user=rows.index // 2).to_csv("a.csv", index=False)
    assert main(["train", "a.csv", "-o", "model.dcq", "--group", "User"]) == 0
    model, plain = dcq.load("model.dcq"), dcq.DCQClassifier().fit(rows["text"], rows["label"])
    told, means = (
        model.validation_,
        [m.predict_proba(new["text"])[:, 1].mean() for m in (model, plain)],
    )
    assert model.cluster_sizes_.sum() == len(rows)
    assert 500 < told.n_rows <= len(sample)
    assert abs(means[0] - 0.15) < 0.03 < 0.08 < means[1] - 0.15
    assert told.accuracy == pytest.approx(model.score(new["text"], new["label"]), abs=0.04)
    assert main(["train", "a.csv", "-o", "model.dcq", "--group", "nobody"]) == 1


def test_a_rare_class_is_favoured_though_the_chosen_rows_make_the_classes_look_even():
    sample, chosen = (
        topic_rows(300, 3, shares=[0.85, 0.15]),
        topic_rows(300, 4, shares=[0.15, 0.85]),
    )
    rows = pd.concat([sample, chosen], ignore_index=True)
    model = dcq.DCQClassifier(1).fit(rows["text"], rows["label"], representative=rows.index < 300)
    common, rare = model.model_.stacked.decision.thresholds
    assert rare < common
