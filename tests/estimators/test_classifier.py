from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import dcq
from dcq.corpus import shards
from dcq.running import regroup


def fitted(rows, **settings):
    return dcq.DCQClassifier(**{"n_clusters": 4, **settings}).fit(rows["text"], rows["label"])


def test_learns_nearly_all_that_the_noise_allows(model, unseen):
    report = model.evaluate(unseen["text"], unseen["label"])
    assert report.accuracy > 0.89
    assert report.accuracy >= report.shared["accuracy"] - 0.002


def test_clusters_are_equal_and_the_same_in_prediction(model, train):
    assert model.cluster_sizes_.max() <= 1.03 * model.cluster_sizes_.mean()
    clusters = model.predict_cluster(train["text"])
    assert np.bincount(clusters).tolist() == model.cluster_sizes_.tolist()


def test_an_answer_does_not_depend_on_the_batch(model, unseen):
    texts = unseen["text"][:40].tolist()
    one_by_one = pd.concat([model.predict_table([text]) for text in texts], ignore_index=True)
    pd.testing.assert_frame_equal(one_by_one, model.predict_table(unseen["text"])[:40])


def test_spacing_is_no_feature(model, unseen):
    spaced = "  " + unseen["text"].str.replace(" ", " \t ") + "\n"
    pd.testing.assert_frame_equal(model.predict_table(spaced), model.predict_table(unseen["text"]))


def test_row_order_chunks_and_format_change_nothing(model, train, unseen, tmp_path):
    by_label = train.sort_values("label")
    by_label.to_csv(tmp_path / "a.csv", index=False)
    by_label.to_parquet(tmp_path / "a.parquet", row_group_size=700)
    expected = model.predict_proba(unseen["text"])
    for name in ("a.csv", "a.parquet"):
        rows = dcq.read_corpus(tmp_path / name, chunk_bytes=30_000)
        assert rows.npartitions > 1
        assert (fitted(rows).predict_proba(unseen["text"]) == expected).all()


def test_the_seed_matters(model, train, unseen):
    other = fitted(train, random_state=1)
    assert (other.predict_proba(unseen["text"]) != model.predict_proba(unseen["text"])).any()


@pytest.mark.parametrize(("workers", "processes"), [(1, False), (2, False), (2, True)])
def test_cores_threads_and_processes_agree(workers, processes, model, train, unseen):
    dual = {"estimator": LinearSVC(dual=True, C=0.1)}
    expected = [each.predict_proba(unseen["text"]) for each in (model, fitted(train, **dual))]
    with dcq.local_cluster(workers, processes=processes, dashboard_port=0):
        rows, texts = dd.from_pandas(train, 3), dd.from_pandas(unseen, 2)["text"]
        for settings, probabilities in zip(({}, dual), expected, strict=True):
            assert (fitted(rows, **settings).predict_proba(texts).compute() == probabilities).all(
                axis=None
            )


def test_the_single_pass_of_large_corpora_is_the_same_on_any_number_of_cores(unseen):
    rows, answers = dcq.generate_corpus(500_000), []
    for workers in (1, 2):
        with dcq.local_cluster(workers, dashboard_port=0):
            model = fitted(rows, n_clusters=None)
        answers.append(model.predict_proba(unseen["text"]))
    assert (answers[0] == answers[1]).all()
    assert len(model.cluster_sizes_) == 7
    assert model.score(unseen["text"], unseen["label"]) > 0.9


def test_dask_in_gives_lazy_dask_out_in_order(model, unseen, client):
    shuffled = unseen.sample(frac=1, random_state=0)
    lazy = model.predict(dd.from_pandas(shuffled, 3, sort=False)["text"])
    assert isinstance(lazy, dd.Series)
    labels = lazy.compute()
    assert labels.index.tolist() == shuffled.index.tolist()
    assert labels.tolist() == model.predict(shuffled["text"]).tolist()
    assert labels.dtype == lazy.dtype


def test_dask_texts_pair_with_labels_from_elsewhere(model, train, unseen):
    texts = dd.from_pandas(train["text"], 3)
    for labels in (train["label"].tolist(), dd.from_pandas(train["label"], 2)):
        other = dcq.DCQClassifier(4).fit(texts, labels)
        assert (other.predict_proba(unseen["text"]) == model.predict_proba(unseen["text"])).all()


def test_rows_without_a_label_are_counted_and_left_out(model, train, unseen):
    gaps = pd.DataFrame({"text": ["one", "two", "three"], "label": [None, "", " "]})
    other = fitted(pd.concat([train, gaps]))
    assert other.n_unlabelled_ == 3
    assert (other.predict_proba(unseen["text"]) == model.predict_proba(unseen["text"])).all()


@pytest.mark.parametrize("preset", ["fast", "accurate"])
def test_presets(preset, train, unseen):
    assert fitted(train, preset=preset).score(unseen["text"], unseen["label"]) > 0.88


def test_each_cluster_gets_its_own_copy_of_an_estimator(train, unseen):
    model = fitted(train, estimator=MultinomialNB())
    seen = [estimator.class_count_.sum() for estimator in model.estimators_]
    assert seen == model.cluster_sizes_.tolist()
    report = model.evaluate(unseen["text"], unseen["label"])
    assert report.accuracy > 0.7
    assert report.shared is None


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_a_cluster_that_holds_one_class(estimator):
    texts = [f"wow {n}" for n in range(60)] + [
        f"the film was very bad, I think {n}" for n in range(60)
    ]
    model = dcq.DCQClassifier(2, estimator=estimator).fit(texts, [1] * 60 + [0] * 60)
    assert model.cluster_sizes_.tolist() == [60, 60]
    assert model.predict(["wow 99", "the film was very bad, I think 99"]).tolist() == [1, 0]


@pytest.mark.parametrize("estimator", [None, KNeighborsClassifier(5)])
def test_clusters_of_a_few_rows(estimator):
    texts = [f"{word} thing {n}" for word in ("good", "bad") for n in range(8)]
    model = dcq.DCQClassifier(8, estimator=estimator).fit(texts, [True] * 8 + [False] * 8)
    assert model.predict(["good thing", "bad thing"]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("settings", "texts", "labels", "message"),
    [
        ({}, "one string", [0], "put it in a list"),
        ({}, [1, 2], [0, 1], "texts must be strings"),
        ({}, ["a", "b"], [0], "2 texts but 1 labels"),
        ({}, [], [], "no labelled rows"),
        ({}, ["a", "b"], [1, 1], "at least two classes"),
        ({}, ["a", "b"], [0.5, 1.5], "continuous"),
        ({}, ["a", "b"], [1, "x"], "one type"),
        ({}, ["a", "b", "c"], ["Spam", "spam ", "ham"], "differ only in case"),
        ({}, ["a", "b", ""], [0, 1, 57], "57 is only on a row with no text"),
        ({"n_clusters": 3}, ["a", "b"], [0, 1], "only 2 rows"),
        ({"n_clusters": 0}, ["a", "b"], [0, 1], "n_clusters must be"),
        ({"preset": "best"}, ["a", "b"], [0, 1], "'fast', 'default', 'accurate'"),
        ({"language": "xx"}, ["a", "b"], [0, 1], "en, pt"),
        ({"estimator": "svm"}, ["a", "b"], [0, 1], "scikit-learn classifier"),
    ],
)
def test_bad_input_names_its_cause(settings, texts, labels, message):
    with pytest.raises(dcq.DCQError, match=message):
        dcq.DCQClassifier(**settings).fit(texts, labels)


def test_weights_for_an_estimator_that_takes_none(train):
    with pytest.raises(dcq.DCQError, match="KNeighborsClassifier cannot use sample_weight"):
        fitted(train, estimator=KNeighborsClassifier(), class_weight={"positive": 2})


@pytest.mark.parametrize("estimator", [None, MultinomialNB()])
def test_a_corpus_of_many_shards_is_the_same_however_it_is_regrouped(
    estimator, train, unseen, monkeypatch
):
    monkeypatch.setattr(shards, "_BYTES_PER_SHARD", 12_000)
    rows = dd.from_pandas(train, 9)
    expected = fitted(rows, estimator=estimator)
    monkeypatch.setattr(regroup, "_BYTES_PER_GROUP", 100_000)
    monkeypatch.setattr(regroup, "_BYTES_PER_BUNDLE", 50_000)
    model = fitted(rows, estimator=estimator)
    assert model.cluster_sizes_.sum() == len(train)
    assert (model.predict_proba(unseen["text"]) == expected.predict_proba(unseen["text"])).all()


def test_a_python_without_onnx_runtime_says_what_an_encoder_needs(monkeypatch):
    monkeypatch.setattr("dcq.conquer.encoder.files.sys", SimpleNamespace(version_info=(3, 15)))
    monkeypatch.setattr("dcq.conquer.encoder.files.find_spec", lambda name: None)
    with pytest.raises(dcq.DCQError, match=r"^an encoder needs ONNX Runtime.*Python 3\.14.*$"):
        dcq.DCQClassifier(encoder=True).fit(["good", "bad"], [1, 0])
