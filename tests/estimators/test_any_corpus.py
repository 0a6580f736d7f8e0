import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MultiLabelBinarizer

import dcq
from dcq.text.batch import Batch
from dcq.text.inputs import text_table

TOPICS = ["book", "film", "hotel"]


def topics(rows):
    return [[t for t in TOPICS if t in text] + [label] for text, label in rows.to_numpy()]


@pytest.mark.parametrize(
    "classes", [["no", "yes"], [-1, 7], [False, True], np.array([3, 9], np.uint8)]
)
def test_labels_come_back_in_their_type(classes, train):
    labels = np.asarray(classes)[(train["label"][:300] == "positive") * 1]
    model = dcq.DCQClassifier().fit(train["text"][:300], labels)
    predicted = model.predict(["so great today", "so awful today"])
    assert predicted.tolist() == list(classes)[::-1]
    assert predicted.dtype == (object if labels.dtype.kind == "U" else labels.dtype)


def test_a_thousand_classes_take_memory_by_the_features_seen():
    texts = [f"{filler} code{n}x" for n in range(1000) for filler in ("a", "the", "my")]
    model = dcq.DCQClassifier().fit(texts, np.arange(1000).repeat(3))
    assert model.predict([f"our code{n}x" for n in range(1000)]).tolist() == list(range(1000))
    assert model.model_.classifier.linear.table.nbytes < 200e6


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        tuple,
        iter,
        np.array,
        pd.Series,
        pa.array,
        lambda texts: pa.chunked_array([texts[:9], texts[9:]]),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.DataFrame({"tweet": texts}),
        lambda texts: np.array(texts, object)[:, None],
        lambda texts: da.from_array(np.array(texts, object), 70),
        lambda texts: db.from_sequence(texts, npartitions=3),
    ],
)
def test_every_container_gives_the_same(wrap, train):
    texts, labels = train["text"][:200].tolist(), train["label"][:200].tolist()
    expected = dcq.DCQClassifier().fit(texts, labels).predict_proba(texts)
    found = dcq.DCQClassifier().fit(wrap(texts), labels).predict_proba(wrap(texts))
    assert (np.asarray(found) == expected).all()


def test_empty_missing_and_unseen_texts_get_one_answer_each(model):
    assert set(model.predict(["", None, "   ", "ŋŋŋ 語"])) <= set(model.classes_)
    assert model.predict_proba(["", None, "ŋŋŋ"]).sum(axis=1) == pytest.approx([1, 1, 1])
    assert model.predict([]).shape == (0,)


@pytest.mark.parametrize("estimator", [None, LogisticRegression(alpha=0.1)])
def test_several_labels_in_every_form(estimator, train, unseen, tmp_path):
    train, truth = train[:2000], topics(unseen)
    binary = MultiLabelBinarizer().fit(topics(train))
    matrix = binary.transform(topics(train))

    def predictions(labels, **settings):
        model = dcq.DCQClassifier(2, estimator=estimator, **settings).fit(train["text"], labels)
        model.save(tmp_path / "model.dcq")
        return model, dcq.load(tmp_path / "model.dcq").predict(unseen["text"])

    model, lists = predictions(topics(train))
    expected = binary.transform(lists)
    assert (predictions(matrix)[1] == expected).all()
    assert (predictions(pd.DataFrame(matrix, columns=binary.classes_))[1] == expected).all()
    assert (predictions(sparse.csr_matrix(matrix))[1].toarray() == expected).all()
    joined = predictions([" | ".join(row) for row in topics(train)], label_separator="|")[1]
    assert joined.tolist() == ["|".join(row) for row in lists]
    assert model.predict(dd.from_pandas(unseen, 2)["text"]).compute().tolist() == lists.tolist()

    report, actual = model.evaluate(unseen["text"], truth), binary.transform(truth)
    assert report.micro["f1"] == pytest.approx(metrics.f1_score(actual, expected, average="micro"))
    assert report.macro["f1"] == pytest.approx(metrics.f1_score(actual, expected, average="macro"))
    assert report.accuracy == pytest.approx(metrics.accuracy_score(actual, expected))
    cells = metrics.multilabel_confusion_matrix(actual, expected).reshape(-1, 4)[:, [3, 1, 2, 0]]
    assert (report.confusion_matrix() == cells).all(axis=None)
    assert report.micro["f1"] > 0.8
    assert "hotel" in str(report)


def test_a_rare_class_is_not_ignored():
    random = np.random.default_rng(0)
    labels = random.random(6000) < 0.1
    hints = random.random(6000) < np.where(labels, 0.7, 0.1)  # Even a hint leaves it under 50%.
    texts = [f"{'hint' if hint else 'plain'} w{random.integers(200)}" for hint in hints]
    model = dcq.DCQClassifier().fit(texts[:3000], labels[:3000])
    assert model.evaluate(texts[3000:], labels[3000:]).recall > 0.6
    assert len(model.cluster_sizes_) == 1


def test_weights_tip_the_balance():
    texts, labels = [f"same w{n // 2}" for n in range(400)], ["a", "b"] * 200
    by_class = dcq.DCQClassifier(class_weight={"b": 4}).fit(texts, labels)
    by_row = dcq.DCQClassifier().fit(texts, labels, sample_weight=[1, 4] * 200)
    assert by_class.predict_proba(["same"])[0, 1] == pytest.approx(0.8, abs=0.05)
    assert (by_row.predict_proba(texts) == by_class.predict_proba(texts)).all()


def test_probabilities_are_calibrated_in_every_cluster(model):
    rows = dcq.generate_corpus(20_000, seed=3)
    table = model.predict_table(rows["text"])
    gaps = (
        (table["probability"] - (table["prediction"] == rows["label"]))
        .groupby(table["cluster"])
        .mean()
    )
    assert gaps.abs().max() < 0.04
    assert model.evaluate(rows["text"], rows["label"]).calibration_error < 0.04


def test_top_labels_and_abstaining(model, unseen):
    texts = [*unseen["text"][:50], "a film"]
    top, probabilities = model.predict_top(texts, 5), model.predict_proba(texts)
    assert top.columns.tolist() == ["label_1", "probability_1", "label_2", "probability_2"]
    assert top["probability_1"].tolist() == probabilities.max(axis=1).tolist()
    expected = np.where(probabilities.max(axis=1) >= 0.85, top["label_1"], None)
    assert model.predict(texts, min_probability=0.85).tolist() == expected.tolist()
    assert expected[-1] is None


def test_only_the_first_tags_of_a_long_text_route_it(train):
    texts = [" ".join(train["text"][at : at + 60]) for at in range(300)]
    model = dcq.DCQClassifier(3, partitioner=dcq.Clara(max_tags=20, equal_sizes=False))
    model.fit(texts, train["label"][:300])
    assert {len(medoid) for medoid in model.model_.router.medoid_tags} == {20}
    longer = [text + " and so on" * 2000 for text in texts[:20]]
    assert model.predict_cluster(longer).tolist() == model.predict_cluster(texts[:20]).tolist()


def test_top_terms_are_words_and_never_those_of_one_text():
    fillers = np.random.default_rng(0).integers(30, size=(2, 200))
    texts = [f"w{a} {TOPICS[n % 3]} w{b} secret{n}x" for n, (a, b) in enumerate(fillers.T)]
    model = dcq.DCQClassifier().fit(texts, np.arange(200) % 3)
    assert model.top_terms(1)["term"].tolist() == TOPICS
    assert "secret" not in str(model.model_.classifier.linear.names)


def test_an_explanation_names_terms_that_add_up_to_the_score(model):
    text = "YAY , what a great film we had today !"
    why = model.explain(text, n=1000)
    assert (why.label, why.cluster) == ("positive", model.predict_cluster([text])[0])
    assert {"great", "great film", "a _ film", "! <end>"} <= set(why.terms["term"])
    score = model.model_.classifier.linear.scores(Batch.from_table(text_table([text])))[0, 0, 0]
    assert why.terms["effect"].sum() == pytest.approx(score, abs=1e-4)
    assert model.explain(text, 1000, "negative").terms["effect"].sum() == pytest.approx(
        -score, abs=1e-4
    )
    assert model.explain("").terms.empty


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("rows_each", [1, 2, 3, 5, 20])
def test_a_handful_of_rows_is_learnt(n_classes, rows_each):
    labels = list(range(n_classes)) * rows_each
    texts = [f"the w{row} is {'xyz'[label] * 2} w{row}s" for row, label in enumerate(labels)]
    for seed in range(4):
        model = dcq.DCQClassifier(random_state=seed).fit(texts, labels, [10**seed] * len(texts))
        assert model.predict(texts).tolist() == labels


@pytest.mark.parametrize("preset", ["fast", "default", "accurate"])
@pytest.mark.parametrize("n_distinct", [2, 20, 500])
def test_a_few_texts_repeated_thousands_of_times(n_distinct, preset):
    texts, labels = np.array([f"ticket w{n}" for n in range(n_distinct)]), np.arange(n_distinct) % 2
    for seed in range(2):
        rows = np.random.default_rng(seed).zipf(1.3, 18_000) % n_distinct
        model = dcq.DCQClassifier(preset=preset, random_state=seed).fit(texts[rows], labels[rows])
        assert (model.predict(texts) == labels)[rows].mean() > 0.99
