"""Distilling, and the shares of classes."""

import copy
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC
from tiny_encoder import topic_rows

import dcq
from dcq.cli import main
from dcq.corpus.generated import generate_classes

POOL, NEW = topic_rows(4_000, 5)["text"], topic_rows(2_000, 6)


def fitted(rows, **settings):
    return dcq.DCQClassifier(**settings).fit(rows["text"], rows["label"])


def test_a_student_is_accurate_and_calibrated_with_no_encoder(teacher, tmp_path):
    teacher.distill(dd.from_pandas(POOL, 3)).save(tmp_path / "student.dcq")
    student, plain = dcq.load(tmp_path / "student.dcq"), fitted(topic_rows(120, 0))
    report = student.evaluate(NEW["text"], NEW["label"])
    assert (student.encoder, student.model_.stacked.scorers) == (False, [])
    assert report.accuracy > plain.score(NEW["text"], NEW["label"]) + 0.1
    assert (
        report.calibration_error
        < teacher.evaluate(NEW["text"], NEW["label"]).calibration_error + 0.01
    )
    agreement = (student.predict(NEW["text"]) == teacher.predict(NEW["text"])).mean()
    assert student.agreement_ == pytest.approx(agreement, abs=0.05)
    assert student.cluster_sizes_.tolist() == [4_000 - 200 + 120]


def test_budgets_of_rows_and_of_seconds(teacher):
    assert teacher.distill([*POOL, *POOL], max_rows=400).cluster_sizes_.sum() == 120 + 380
    assert (
        teacher.distill(topic_rows(40_000, 7)["text"], max_seconds=1e-9).cluster_sizes_[0] < 38_000
    )
    with pytest.raises(dcq.DCQError, match="at least 20 distinct texts, not 1"):
        teacher.distill(["same"] * 50)


def test_a_student_keeps_the_classes_and_the_form_of_several_labels(tiny_encoder):
    rows = topic_rows(300, 0, 3)
    flags = pd.get_dummies(rows["label"]).assign(never=False, low=rows["label"] < "t2")
    teacher = dcq.DCQClassifier(encoder=tiny_encoder).fit(rows["text"], flags)
    student = teacher.distill(texts := topic_rows(2_000, 1, 3)["text"])
    assert student.classes_.tolist() == teacher.classes_.tolist()
    assert (student.predict(texts) == teacher.predict(texts)).mean() > 0.93


def test_a_loaded_teacher_passes_on_classes_that_the_texts_lack(tiny_encoder, tmp_path):
    rows, pool, new = (topic_rows(n_rows, n_rows, 4) for n_rows in (400, 3_000, 2_000))
    fitted(rows, encoder=tiny_encoder).save(tmp_path / "teacher.dcq")
    student = dcq.load(tmp_path / "teacher.dcq").distill(pool.query("label < 't2'")["text"])
    lacking = new.query("label >= 't2'")
    scores = [model.score(lacking["text"], lacking["label"]) for model in (student, fitted(rows))]
    assert scores[0] > scores[1] - 0.15


def test_shares_are_corrected_and_their_intervals_hold_the_truth():
    truths, errors, held = np.array([0.1, 0.3, 0.9]), [], []
    pools = [topic_rows(3_000, 99, shares=[1 - share, share]) for share in truths]
    rows = pd.concat(pools, keys=range(3), names=["day", None]).reset_index("day")
    truths = (rows["label"] == "t1").groupby(rows["day"]).mean().to_numpy()
    for seed in range(8):
        model = fitted(topic_rows(1_000, seed), preset="fast")
        found = model.estimate_shares(rows, by="day").query("label == 't1'")
        errors += list(abs(found["share"] - truths))
        held += list((found["low"] < truths) & (truths < found["high"]))
    assert (
        np.mean(errors) < 0.03 < 0.05 < (model.predict(pools[0]["text"]) == "t1").mean() - truths[0]
    )
    assert np.mean(held) > 0.85
    assert (found["high"] - found["low"]).max() < 0.25


def test_a_student_of_skewed_texts_estimates_their_shares(teacher):
    texts = topic_rows(4_000, 8, shares=[0.9, 0.1])["text"]
    _, share, low, high = teacher.distill(texts).estimate_shares(texts).iloc[1]
    assert low < 0.1 < high
    assert share == pytest.approx(0.1, abs=0.06)


def test_shares_by_group_are_the_same_from_dask_and_for_each_group_alone(model, unseen, client):
    rows = unseen.assign(day=pd.to_datetime(["2020-01-02", None, "2020-01-01", "2020-01-02"] * 500))
    shares, lazy = model.estimate_shares(rows["text"], rows["day"]), dd.from_pandas(rows, 5)
    assert list(shares.columns) == ["day", "label", "share", "low", "high"]
    assert shares["day"].isna().tolist() == [False] * 4 + [True] * 2
    pd.testing.assert_frame_equal(shares, model.estimate_shares(lazy, "day"))
    pd.testing.assert_frame_equal(
        shares[:2].drop(columns="day"), model.estimate_shares(rows["text"][2::4].tolist())
    )


@pytest.mark.parametrize(("n_classes", "several"), [(5, False), (5, True), (300, False)])
def test_shares_of_more_classes(n_classes, several):
    rows, new = generate_classes(3_000, n_classes), generate_classes(8_000, n_classes, seed=1)
    new = new[new["label"] % 2 == 0]
    labels = [[label, n_classes] for label in rows["label"]] if several else rows["label"]
    found = (
        dcq.DCQClassifier()
        .fit(rows["text"], labels)
        .estimate_shares(new["text"])
        .set_index("label")
    )
    truth = new["label"].value_counts(normalize=True).reindex(found.index, fill_value=0)
    assert abs(found["share"] - truth)[:n_classes].sum() < (0.1 if n_classes == 5 else 0.4)
    assert found["share"].sum() == pytest.approx(1 + several, abs=0.05)


def test_a_model_that_knows_nothing_says_so():
    rows = topic_rows(400, 0).assign(label=np.random.default_rng(1).integers(2, size=400))
    found = fitted(rows).estimate_shares(POOL)
    assert (found["high"] - found["low"]).min() > 0.8


def test_shares_that_cannot_be_had_say_why(model, train):
    with pytest.raises(dcq.DCQError, match="no texts"):
        model.estimate_shares([])
    with pytest.raises(dcq.DCQError, match="names a column"):
        model.estimate_shares(["a"], by="day")
    with pytest.raises(dcq.DCQError, match="default classifier"):
        fitted(train[:50], estimator=LinearSVC()).estimate_shares(["a"])
    with pytest.raises(dcq.DCQError, match="fit it again"):
        copy.copy(model).partial_fit(["new"], ["other"]).estimate_shares(["a"])


def test_from_the_shell(tiny_encoder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    topic_rows(120, 0).to_csv("few.csv", index=False)
    pd.concat([NEW.rename(columns={"label": "Topic"})]).to_csv("many.csv", index=False)
    assert not main(
        ["train", "few.csv", "-o", "m", "--encoder", str(tiny_encoder), "--unlabelled", "many.csv"]
    )
    assert "agrees with its teacher" in capsys.readouterr().err
    assert not dcq.load("m").model_.encodes
    assert not main(["shares", "m", "many.csv", "--by", "topic", "-o", "shares.csv"])
    shares = pd.read_csv(Path("shares.csv"))
    assert shares["share"].tolist() == pytest.approx([1, 0, 0, 1], abs=0.12)
    assert not main(["shares", "m", "many.csv"])
    assert capsys.readouterr().out.split()[:4] == ["label", "share", "low", "high"]
    assert main(["shares", "m", "many.csv", "--by", "day"]) == 1
