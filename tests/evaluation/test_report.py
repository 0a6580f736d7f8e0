import json

import numpy as np
import pytest
from sklearn import metrics

import dcq
from dcq.conquer.stacking.model import ClusterClassifier


def test_two_classes_score_as_in_scikit_learn(model, unseen):
    truth, predicted = unseen["label"], model.predict(unseen["text"])
    for positive in (None, "negative"):
        report = model.evaluate(unseen["text"], truth, positive)
        expected = metrics.precision_recall_fscore_support(
            truth, predicted, average="binary", pos_label=positive or "positive"
        )
        assert (report.precision, report.recall, report.f1) == pytest.approx(expected[:3])
    assert report.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))


def test_confusion_matrices_per_cluster_and_summed(model, unseen):
    report = model.evaluate(unseen["text"], unseen["label"])
    truth, table = unseen["label"], model.predict_table(unseen["text"])
    assert (report.confusion_matrix() == metrics.confusion_matrix(truth, table["prediction"])).all(
        axis=None
    )
    for cluster, rows in table.groupby("cluster"):
        expected = metrics.confusion_matrix(truth[rows.index], rows["prediction"])
        assert (report.confusion_matrix(cluster) == expected).all(axis=None)


def test_changes_are_counted_against_the_shared_model(train, unseen):
    model = dcq.DCQClassifier(3).fit(train["text"], train["label"])
    stacked = model.model_.classifier
    stacked.clusters[:] = [ClusterClassifier(stacked.shared_calibrator)] * 3
    alone = model.predict_table(unseen["text"])
    stacked.clusters[1] = ClusterClassifier(
        stacked.shared_calibrator._replace(intercepts=np.array([99.0]))
    )
    report = model.evaluate(unseen["text"], unseen["label"])
    overruled = ((alone["cluster"] == 1) & (alone["prediction"] == "negative")).sum()
    assert report.per_cluster["changed"].tolist() == [0, overruled, 0]
    assert report.shared["accuracy"] == (alone["prediction"] == unseen["label"]).mean()


def test_many_classes_and_one_never_seen(train, unseen):
    def three(rows):
        return np.where(rows["text"].str.contains("film"), "film", rows["label"])

    model, truth = dcq.DCQClassifier().fit(train["text"], three(train)), three(unseen)
    truth[:50] = "other"
    report, predicted = model.evaluate(unseen["text"], truth), model.predict(unseen["text"])
    for average in ("macro", "micro"):
        expected = metrics.precision_recall_fscore_support(
            truth, predicted, average=average, zero_division=0
        )
        assert list(getattr(report, average).values()) == pytest.approx(expected[:3])
    assert report.f1 == report.macro["f1"]
    assert "never saw" in str(report)


def test_labels_match_however_they_are_spelt(train, unseen):
    model = dcq.DCQClassifier().fit(train["text"], (train["label"] == "positive") * 4)
    numbers = (unseen["label"] == "positive") * 4
    spellings = (numbers, numbers * 1.0, numbers.astype(str), " " + (numbers * 1.0).astype(str))
    assert len({model.score(unseen["text"], labels) for labels in spellings}) == 1


def test_it_becomes_json(model, unseen):
    figures = json.loads(json.dumps(model.evaluate(unseen["text"], unseen["label"]).to_dict()))
    assert sum(figures["cluster_sizes"]) == 6_000
    assert (
        np.sum(figures["cluster_confusion_matrices"], axis=0).tolist()
        == figures["confusion_matrix"]
    )
    assert all(isinstance(seconds, float) for seconds in figures["seconds"].values())


def test_it_says_what_its_figures_count():
    texts, labels = [f"about topic{n % 4} {n}" for n in range(40)], list("abcd") * 10
    model = dcq.DCQClassifier().fit(texts, labels)
    report = model.evaluate(texts[:2] + texts[:1] * 25, ["a", "a", *(f"x{n}" for n in range(25))])
    printed = " ".join(str(report).split())
    assert "and 5 more" in printed
    assert "texts has: 3." in printed and "predicted 1 of them, which count as 0" in printed
    assert "What training chose" not in printed
