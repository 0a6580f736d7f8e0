"""Validation from training alone, abstaining, and suspect labels."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import dcq
from dcq.cli import main
from dcq.corpus.generated import generate_classes


def test_validation_foretells_the_test_score(model, unseen, tmp_path):
    low, high = model.validation_.intervals["accuracy"]
    assert low - 0.01 < model.score(unseen["text"], unseen["label"]) < high + 0.01 < low + 0.05
    model.save(tmp_path / "m.dcq")
    assert dcq.load(tmp_path / "m.dcq").validation_.to_dict() == model.validation_.to_dict()


@pytest.mark.parametrize(("n_classes", "trees"), [(2, 0), (10, 0), (10, 1)])
def test_random_labels_and_their_copies_validate_at_chance(n_classes, trees, train):
    rows = train[:2_000].drop_duplicates("text")
    rows = rows.assign(label=np.random.default_rng(0).integers(n_classes, size=len(rows)))
    rows = pd.concat([rows, rows.assign(text="RT @bo: " + rows["text"])])
    model = dcq.DCQClassifier(linear=dcq.Linear(trees=trees)).fit(rows["text"], rows["label"])
    assert model.validation_.intervals["accuracy"][0] < 1 / n_classes
    assert model.score(rows["text"], rows["label"]) > 1 / n_classes + 0.1


def test_validation_counts_the_clusters_own_words():
    rows = dcq.generate_corpus(8_000, two_senses=True)
    report = dcq.DCQClassifier(4).fit(rows["text"], rows["label"]).validation_
    assert report.accuracy > report.shared["accuracy"] + 0.1


def test_a_changed_model_has_no_validation(train):
    model = dcq.DCQClassifier().fit(train["text"][:300], train["label"][:300])
    assert model.validation_ is not None
    assert model.compress("20kB").validation_ is None
    assert model.partial_fit(train["text"][300:600], train["label"][300:600]).validation_ is None
    assert model.evaluate(train["text"][:600], train["label"][:600]).seen_share > 0.95


def test_evaluating_says_how_many_rows_were_trained_on(model, train, unseen):
    new = unseen[~unseen["text"].isin(train["text"])]
    assert "training rows, on which" not in str(model.evaluate(new["text"], new["label"]))
    mixed = pd.concat([new[:900], train[:300]])
    report = model.evaluate(mixed["text"], mixed["label"])
    assert report.seen_share == pytest.approx(0.25, abs=0.02)
    assert str(report).startswith(
        f"About {report.seen_share:.0%} of these texts were training rows"
    )


def test_accuracy_does_not_favour_rare_classes(train):
    rows = train[(train["label"] == "positive") | (train.index % 8 == 0)]
    texts = rows["text"].str[:22]  # Often too little to tell by.
    for metric, favours in {"f1": True, "accuracy": False}.items():
        model = dcq.DCQClassifier(metric=metric).fit(texts, rows["label"])
        assert (model.predict(texts) != model.predict_top(texts, 1)["label_1"]).any() == favours


@pytest.mark.parametrize("several", [False, True])
def test_it_abstains_to_reach_a_precision(several, train, unseen, tmp_path):
    def rows(frame):
        labels = [[own] for own in frame["label"]] if several else frame["label"].to_numpy()
        return frame["text"].str[:30], labels

    dcq.DCQClassifier(min_precision=0.85).fit(*rows(train)).save(tmp_path / "m.dcq")
    model, (texts, _) = dcq.load(tmp_path / "m.dcq"), rows(unseen)
    answers = pd.Series(dcq.load_predictor(tmp_path / "m.dcq").predict(texts)).explode().dropna()
    precision = (answers == unseen["label"][answers.index]).mean()
    assert precision == pytest.approx(0.85, abs=0.03)
    report = model.evaluate(*rows(unseen))
    assert report.accuracy < 0.82
    assert report.abstaining == {
        "coverage": answers.index.nunique() / len(texts),
        "precision": precision,
    }
    assert pd.Series(model.predict(texts, min_probability=0)).explode().notna().all()


def test_a_precision_out_of_reach(train):
    labels = np.random.default_rng(0).integers(2, size=1_000)
    model = dcq.DCQClassifier(min_precision=0.9).fit(train["text"][:1_000], labels)
    assert "always abstains" in model.choices_["min_probability"][1]
    assert model.predict(train["text"][:5]).tolist() == [None] * 5


def test_train_prints_its_validation(train, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    train[:1_000].to_csv("a.csv", index=False)
    command = ["train", "a.csv", "-o", "m.dcq", "--metric", "accuracy", "--min-precision", "0.9"]
    assert main([*command, "--json", "--report", "r.html"]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == dcq.load("m.dcq").validation_.accuracy
    assert (tmp_path / "r.html").exists()
    for more in ([], ["--verbose"]):
        assert main([*command, *more]) == 0
        out = capsys.readouterr().out
        assert "held-out texts" in out and "95% intervals" in out and "worst first" in out
        assert ("Seconds by stage" in out) == ("Clusters" in out) == bool(more)


@pytest.fixture(scope="module")
def mislabelled():
    rows = generate_classes(1_500, 10)
    swapped = np.arange(7, len(rows), 20)
    truth = rows["label"].copy()
    rows.loc[swapped, "label"] = np.roll(truth[swapped], 1)
    rows.loc[::50, "label"] = None
    return rows, truth, swapped[rows["label"][swapped] != truth[swapped]]


def test_suspects_are_the_swapped_rows_however_they_are_cut(mislabelled, client):
    rows, truth, swapped = mislabelled
    found = dcq.suspect_labels(rows["text"], rows["label"])
    first = found[: len(swapped)]
    assert first.index.isin(swapped).mean() > 0.8
    assert (first["suggested"] == truth[first.index]).mean() > 0.8
    assert found["text"].tolist() == rows["text"][found.index].tolist()
    lazy = dd.from_pandas(rows, 5)
    pd.testing.assert_frame_equal(
        dcq.suspect_labels(lazy["text"], lazy["label"], max_rows=30), found[:30]
    )


def test_audit_with_several_labels(mislabelled, tmp_path):
    rows, _, swapped = mislabelled
    rows.assign(label=rows["label"].astype(str) + "|all").to_csv(tmp_path / "a.csv", index=False)
    out = tmp_path / "out.parquet"
    assert main(["audit", str(tmp_path / "a.csv"), "--label-separator", "|", "-o", str(out)]) == 0
    found = pd.read_parquet(out)
    assert found.columns.tolist() == ["row", "text", "label", "suggested", "probability"]
    assert np.isin(swapped, found["row"][: 2 * len(swapped)]).mean() > 0.8


@pytest.mark.parametrize("several", [False, True])
def test_weights_and_pipelines_share_the_folds(several, train):
    rows = train[:900].assign(text=train["text"].str[:25])
    labels = [[own] for own in rows["label"]] if several else rows["label"]
    models = {
        "plain": dcq.DCQClassifier(metric="accuracy"),
        "leaning": dcq.DCQClassifier(metric="accuracy", class_weight={"positive": 30}),
        "peer": make_pipeline(TfidfVectorizer(), OneVsRestClassifier(LogisticRegression())),
    }
    table = dcq.cross_validate(models, rows["text"], labels, folds=2, positive_label="positive")
    alone = dcq.cross_validate(models["plain"], rows["text"], labels, folds=2)
    assert table.query("model == 'plain'")["accuracy"].tolist() == alone["accuracy"].tolist()
    means = table.groupby("model").mean()
    assert 1 - means["recall"]["leaning"] < (1 - means["recall"]["plain"]) / 2
    assert means["accuracy"]["peer"] == pytest.approx(means["accuracy"]["plain"], abs=0.1)
