import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tiny_encoder import topic_rows

import dcq
from dcq.cli import main
from dcq.corpus.labels import LISTS, Labels, indicator
from dcq.corpus.soft_labels import MAX_OUTCOMES, SoftLabels, as_map


def texts_and_chances(n_rows, seed):
    random = np.random.default_rng(seed)
    kinds = random.integers(2, size=n_rows)
    texts = [f"{'xy'[kind]} a{random.integers(99)} b{random.integers(99)}" for kind in kinds]
    return texts, np.array([[0.7, 0.2, 0.1], [0.3, 0.05, 0.65]])[kinds]


def dictionaries(chances):
    return [dict(zip("abc", row, strict=True)) for row in chances.tolist()]


@pytest.mark.parametrize("scale", [1, 1.4])
def test_probabilities_are_learnt_as_they_are(scale):
    (texts, chances), (new, expected) = (texts_and_chances(3_000, seed) for seed in (0, 1))
    model = dcq.DCQClassifier().fit(texts, dictionaries(scale * chances))
    assert model.model_.labels.multilabel == (scale > 1)
    assert abs(model.predict_proba(new) - scale * expected).mean() < 0.04
    assert model.n_copies_ == len(texts) - len(set(texts))
    assert model.score(new, dictionaries(scale * expected)) > 0.95
    assert model.validation_.accuracy > 0.95


@pytest.mark.parametrize("multilabel", [False, True])
def test_outcomes_keep_the_probabilities_and_are_few(multilabel):
    chances = np.random.default_rng(0).dirichlet(np.full(30, 0.2), 4_000)
    given = as_map(pa.array([{f"{n:02}": p for n, p in enumerate(row)} for row in chances]))
    labels = Labels(np.array([f"{n:02}" for n in range(30)], object), np.ones(30), LISTS, None)
    rows, classes, weights = SoftLabels.of(given, labels).outcomes(multilabel)
    found = np.zeros_like(chances)
    np.add.at(found, rows, weights[:, None] * indicator(classes, 30))
    assert np.bincount(rows).max() <= MAX_OUTCOMES + 1
    assert abs(found - chances).max() < 1 / MAX_OUTCOMES
    assert abs((found - chances).mean(axis=0)).max() < 0.003


@pytest.mark.parametrize("undecided", [(0.5, 0.5), (0, 0), (1, 1)])
def test_one_undecided_row_leaves_one_label_for_each_text(undecided, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = topic_rows(60, 0)
    labels = [{"t0": label == "t0", "t1": label == "t1"} for label in rows["label"]]
    labels = [{name: float(value) for name, value in cell.items()} for cell in labels[:-1]]
    rows["label"] = [*labels, dict(zip(["t0", "t1"], map(float, undecided), strict=True))]
    rows.to_json("a.jsonl", orient="records", lines=True)
    rows.to_parquet("a.parquet")
    expected = dcq.DCQClassifier().fit(rows["text"], rows["label"])
    assert not expected.model_.labels.multilabel
    assert expected.n_unlabelled_ == (undecided == (0, 0))
    for name in ("a.jsonl", "a.parquet"):
        assert main(["train", name, "-o", "model.dcq"]) == 0
        found = dcq.load("model.dcq").predict_proba(rows["text"])
        assert (found == expected.predict_proba(rows["text"])).all()


def test_files_and_dask_give_the_same_model_as_lists(tmp_path):
    texts, chances = texts_and_chances(400, 0)
    cells = [{"text": t, "label": p} for t, p in zip(texts, dictionaries(chances), strict=True)]
    cells[0]["label"] = {"a": 1.0}
    expected = dcq.DCQClassifier().fit(texts, [cell["label"] for cell in cells])
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, cells[1:])))
    pd.DataFrame({"text": texts[:1], "label": "a"}).to_csv(tmp_path / "b.csv", index=False)
    rows = dcq.read_corpus([tmp_path / "a.jsonl", tmp_path / "b.csv"])
    assert isinstance(rows, dd.DataFrame)
    found = dcq.DCQClassifier().fit(rows["text"], rows["label"])
    assert (found.predict_proba(texts) == expected.predict_proba(texts)).all()


def test_keys_may_be_integers():
    texts, chances = texts_and_chances(300, 0)
    labels = pd.Series([dict(enumerate(row)) for row in chances.tolist()])
    model, by_name = (dcq.DCQClassifier().fit(texts, y) for y in (labels, dictionaries(chances)))
    assert model.classes_.tolist() == [0, 1, 2]
    assert (model.predict_proba(texts) == by_name.predict_proba(texts)).all()


def test_a_value_that_is_no_probability_is_named():
    with pytest.raises(dcq.DCQError, match=r"'b' has 1\.5"):
        dcq.DCQClassifier().fit(["x", "y"], [{"a": 1.0}, {"b": 1.5}])
