import copy
from copy import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pytest
from sample_rows import noisy_rows
from sklearn.naive_bayes import MultinomialNB
from tiny_encoder import topic_rows

import dcq
from dcq.cli import main
from dcq.conquer.linear.replay import replayed
from dcq.conquer.linear.steps import ClassCounts
from dcq.conquer.linear.svm import ONE_TEXT
from dcq.corpus.generated import generate_classes


def slang(rows):
    return rows["text"].str.replace("great", "zorp").str.replace("awful", "blick")


def test_batches_come_close_to_training_at_once(model, train, unseen):
    stream = dcq.DCQClassifier(4).partial_fit(train["text"][:100], train["label"][:100])
    first = stream.score(unseen["text"], unseen["label"])
    for start in range(100, 6000, 1500):
        stream.partial_fit(
            train["text"][start : start + 1500], train["label"][start : start + 1500]
        )
    assert stream.cluster_sizes_.sum() == 6000
    assert first + 0.1 < stream.score(unseen["text"], unseen["label"]) > 0.88


def test_a_loaded_model_learns_new_words_and_keeps_the_old(model, train, unseen, tmp_path):
    model.save(tmp_path / "model.dcq")
    rows = train[train["text"].str.contains("great|awful")]
    updated = dcq.load(tmp_path / "model.dcq").partial_fit(slang(rows), rows["label"])
    assert updated.predict(["zorp film", "blick film"]).tolist() == ["positive", "negative"]
    assert updated.score(unseen["text"], unseen["label"]) > 0.88


def test_fading_lets_new_rows_overrule_old_ones(model, train, unseen):
    flipped = train["label"][:1000].map({"positive": "negative", "negative": "positive"})
    kept, faded = (
        copy.copy(model).partial_fit(train["text"][:1000], flipped, fade=fade) for fade in (0, 0.9)
    )
    assert (
        faded.score(unseen["text"], unseen["label"])
        < 0.3
        < kept.score(unseen["text"], unseen["label"])
    )


def test_classes_may_be_named_by_the_first_call_or_come_later():
    model = dcq.DCQClassifier().partial_fit(["aa", "aa bb"], [0, 0], classes=[0, 1, 2])
    assert model.partial_fit(["cc", "cc dd", "aa"], [2, 2, 0]).predict(["cc"]).tolist() == [2]
    assert model.partial_fit(["ee"], [-3]).predict(["ee", "cc"]).tolist() == [-3, 2]
    assert model.classes_.tolist() == [-3, 0, 1, 2]
    with pytest.raises(dcq.DCQError, match="'x' is not among the classes, nor of their type"):
        model.partial_fit(["ff"], ["x"])


def test_batches_of_one_class_do_not_wreck_the_rest(model, unseen):
    rows = dcq.generate_corpus(6_000, seed=3).query("label == 'negative'")
    updated = copy.copy(model)
    for first in range(0, 3_000, 1_000):
        updated.partial_fit(
            rows["text"][first : first + 1_000], rows["label"][first : first + 1_000]
        )
    before, after = (each.score(unseen["text"], unseen["label"]) for each in (model, updated))
    assert after > before - 0.01


@pytest.mark.parametrize("preset", ["default", "accurate"])
def test_a_third_class_joins_two(preset, train, unseen, tmp_path):
    model = dcq.DCQClassifier(2, preset=preset).fit(train["text"][:3000], train["label"][:3000])
    before = model.score(unseen["text"], unseen["label"])
    offers = [f"buy cheap {thing} now for {n}x dollars" for n in range(30) for thing in "ABC"]
    model.partial_fit(offers, ["spam"] * len(offers)).save(tmp_path / "model.dcq")
    loaded = dcq.load(tmp_path / "model.dcq")
    assert loaded.predict(["buy cheap watches for dollars"]).tolist() == ["spam"]
    assert loaded.score(unseen["text"], unseen["label"]) > before - 0.01


@pytest.mark.parametrize("n_classes", [40, 400])
@pytest.mark.parametrize("several", [False, True])
def test_new_classes_join_many(n_classes, several, tmp_path):
    rows, new = (generate_classes(20 * n_classes, n_classes, seed) for seed in (0, 1))
    late, labels = rows["label"] % 20 == 7, rows["label"].map(lambda n: [n] if several else n)
    model = dcq.DCQClassifier().fit(rows["text"][~late], labels[~late])
    before = model.predict_top(new["text"], 1)["label_1"] == new["label"]
    model.partial_fit(rows["text"][late], labels[late]).save(tmp_path / "model.dcq")
    right = dcq.load(tmp_path / "model.dcq").predict_top(new["text"], 1)["label_1"] == new["label"]
    wanted = new["label"] % 20 == 7
    assert right[wanted].mean() > before[~wanted].mean() - 0.1
    assert right[~wanted].mean() > before[~wanted].mean() - 0.03


def test_the_command_updates_a_model(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("old.dcq")
    Path("new.csv").write_text("text,label\nbuy pills now,spam\nbuy watches now,spam\n")
    assert main(["train", "new.csv", "-o", "new.dcq", "--from", "old.dcq"]) == 0
    assert dcq.load("new.dcq").classes_.tolist() == ["negative", "positive", "spam"]
    assert main(["train", "new.csv", "-o", "new.dcq", "--from", "old.dcq", "-C", "3"]) == 1
    assert "leave its option out" in capsys.readouterr().err


def test_self_training_is_capped_and_picks_up_slang(model, unseen):
    texts = unseen["text"] + unseen["label"].map({"positive": " zorp", "negative": " blick"})
    taught = [
        copy.copy(model).self_train(each, min_probability=0.8, max_rows=500)
        for each in (texts, dd.from_pandas(texts, 3))
    ]
    assert taught[0].n_self_taught_ == 500
    assert (taught[0].predict_proba(texts) == taught[1].predict_proba(texts)).all()
    assert taught[0].predict(["zorp", "blick"]).tolist() == ["positive", "negative"]
    assert copy.copy(model).self_train(texts, min_probability=1).n_self_taught_ == 0


def test_replayed_rows_have_the_counts_of_the_real_ones():
    rows = noisy_rows(600, 0).assign(label=np.arange(600) % 4)
    model = dcq.DCQClassifier(linear=dcq.Linear(characters=(3, 4))).fit(rows["text"], rows["label"])
    counts = model.training_summary_.counts
    made_up = replayed(counts, 0.5, np.random.default_rng(0))
    found = ClassCounts.empty(len(counts.table), 4)
    found.add(replace(made_up, amounts=np.full(600, ONE_TEXT, np.uint32)), with_char_ngrams=True)
    assert (found.totals == counts.totals).all()
    assert (found.is_char_ngram == counts.is_char_ngram).all()
    assert abs(found.table.astype(int) - counts.table).sum() < 0.02 * counts.table.sum()


@pytest.mark.parametrize("has_summary", [True, False])
def test_classes_that_come_one_at_a_time_end_near_one_fit(has_summary):
    rows, new = (generate_classes(1_200, 12, seed) for seed in (0, 1))
    model = dcq.DCQClassifier()
    for _, batch in rows.groupby(rows["label"].clip(lower=1)):
        model.partial_fit(batch["text"], batch["label"])
        if not has_summary:  # As in a model that was compressed, or saved by 0.2.0.
            model._fitted = replace(model._fitted, training_summary=None)
    whole = dcq.DCQClassifier().fit(rows["text"], rows["label"])
    assert model.score(new["text"], new["label"]) > whole.score(new["text"], new["label"]) - 0.03


def test_a_stray_label_claims_no_texts(model, train, unseen):
    updated = copy.copy(model).partial_fit(
        [*train["text"][:300], "the film"], [*train["label"][:300], "typo"]
    )
    assert (updated.predict(unseen["text"]) == "typo").sum() == 0


def test_a_small_cost_is_kept_exactly(train):
    model = dcq.DCQClassifier(linear=dcq.Linear(C=1e-4)).fit(
        train["text"][:500], train["label"][:500]
    )
    model.partial_fit(["zorp"] * 3 + ["blick"] * 3, ["positive"] * 3 + ["negative"] * 3)
    assert model.choices_["C"][0] == model.training_summary_.cost == 1e-4
    assert np.diff(model.predict_proba(["blick", "zorp"])[:, 1]) > 0


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_poor_first_batch_leaves_no_mark_on_the_probabilities(is_sorted):
    rows, new = (topic_rows(1_500, seed, shares=[0.85, 0.15]) for seed in (0, 1))
    rows, model = (
        rows.sort_values("label") if is_sorted else rows,
        dcq.DCQClassifier(min_precision=0.9),
    )
    for first in range(0, len(rows), 125):
        batch = rows[first : first + 125]
        model.partial_fit(batch["text"], batch["label"], classes=["t0", "t1"])
    report = model.evaluate(new["text"], new["label"])
    assert model.predict_proba(new["text"])[:, 1].mean() == pytest.approx(0.15, abs=0.05)
    assert report.abstaining["coverage"] > 0.3
    assert report.abstaining["precision"] > 0.87


def test_rows_that_are_not_representative_leave_the_shares_alone():
    rows, new = (topic_rows(1_000, seed, shares=[0.9, 0.1]) for seed in (0, 1))
    picked = topic_rows(800, 2, shares=[0.2, 0.8])
    model = dcq.DCQClassifier().fit(rows["text"], rows["label"])
    model.partial_fit(picked["text"], picked["label"], representative=[False] * 800)
    assert model.predict_proba(new["text"])[:, 1].mean() == pytest.approx(0.1, abs=0.05)
    with pytest.raises(dcq.DCQError, match="not a random sample"):
        model.estimate_shares(new["text"])


def test_a_new_fit_forgets_the_figures_of_the_old_model(model, train):
    texts, labels = train["text"][:300], train["label"][:300]
    student = model.distill(texts).compress("100kB", texts, labels).fit(texts, labels)
    assert not {"agreement_", "compression_cost_"} & set(vars(student))


def test_independent_estimators_cannot_learn_on():
    with pytest.raises(dcq.DCQError, match="default classifier"):
        dcq.DCQClassifier(estimator=MultinomialNB()).partial_fit(["a", "b"], [0, 1])
