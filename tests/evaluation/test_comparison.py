from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from bokeh.embed import json_item
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.svm import LinearSVC

import dcq


@dataclass
class CountingTagger:
    seen: ClassVar[list] = []
    columns = ()

    def annotate(self, batch):
        self.seen.extend(batch.tokens.fingerprints.tolist())
        return dcq.PosTagger().annotate(batch)


@pytest.fixture(scope="module")
def scores(train):
    models = {
        "pos": dcq.DCQClassifier(partitioner=dcq.Clara(CountingTagger()), estimator=LinearSVC()),
        "random": dcq.DCQClassifier(partitioner=dcq.RandomSplit(), estimator=LinearSVC()),
        "shared": dcq.DCQClassifier(partitioner=dcq.RandomSplit()),
    }
    return dcq.cross_validate(
        models, train["text"][:1500], train["label"][:1500], folds=3, n_clusters=[1, 4]
    )


def test_the_table_is_tidy_and_each_text_is_tagged_once(scores):
    assert len(scores.drop_duplicates(["model", "n_clusters", "fold"])) == len(scores) == 18
    assert scores["micro_f1"].tolist() == pytest.approx(scores["accuracy"].tolist())
    assert scores["f1"].min() > 0.55
    assert len(CountingTagger.seen) == 1500


def test_folds_are_stratified_and_terms_come_from_training_rows_only(client):
    texts, labels = [f"only{n}" for n in range(200)], [0] * 180 + [1] * 20
    model = dcq.DCQClassifier(estimator=DummyClassifier(), features=dcq.Terms())
    table = dcq.cross_validate(model, texts, labels, folds=10)
    assert Counter(zip(table["accuracy"], table["n_terms"], strict=True)) == {(0.9, 180): 10}


def test_relative_f1(scores):
    f1 = scores.set_index(["model", "n_clusters", "fold"])["f1"]
    for baseline, whole in ((None, "pos"), ("shared", "shared")):
        relative = dcq.relative_f1(scores, baseline).set_index(f1.index)["relative_f1"]
        assert relative["pos", 4, 2] == f1["pos", 4, 2] / f1[whole, 1, 2]
    with pytest.raises(dcq.DCQError, match="include 1"):
        dcq.relative_f1(scores[scores["n_clusters"] > 1])


def test_the_paired_test_is_the_t_test_with_the_correction():
    random = np.random.default_rng(0)
    base = random.normal(0.8, 0.02, 10)
    f1 = {
        "base": base,
        "near": base + random.normal(0, 0.01, 10),
        "far": base + random.normal(0.05, 0.01, 10),
    }
    table = (
        pd.DataFrame(f1)
        .rename_axis("fold")
        .reset_index()
        .melt("fold", var_name="model", value_name="f1")
    )
    result = dcq.paired_test(table.assign(n_clusters=1), "base").set_index("model")
    corrected = stats.ttest_rel(f1["near"], base).statistic / np.sqrt(1 + 10 / 9)
    assert result["p_value"]["near"] == pytest.approx(2 * stats.t.sf(abs(corrected), 9))
    assert result["significant"].tolist() == [False, False, True]


def test_the_plot_has_a_line_of_means_per_model(scores):
    plot = dcq.plot_scores(scores)
    means = scores[scores["model"] == "pos"].groupby("n_clusters")["f1"].mean()
    assert list(plot.renderers[1].data_source.data["y"]) == means.tolist()
    assert "shared" in str(json_item(plot))
