import json
import re
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pytest
from scipy import sparse

import dcq
from dcq.conquer.trees.balanced_kmeans import balanced_kmeans, unit_rows
from dcq.conquer.trees.tree import WEIGHT_UNIT
from dcq.corpus import shards
from dcq.corpus.generated import generate_classes
from dcq.text.batch import Batch
from dcq.text.inputs import text_table

N_CLASSES = 600


@pytest.fixture(scope="module")
def rows():
    return generate_classes(9_000, N_CLASSES)


@pytest.fixture(scope="module")
def new():
    return generate_classes(2_000, N_CLASSES, seed=1)


@pytest.fixture(scope="module")
def many(rows):
    return dcq.DCQClassifier().fit(rows["text"], rows["label"])


def test_trees_switch_on_and_are_as_good_as_a_dense_table(many, rows, new):
    dense = dcq.DCQClassifier(linear=dcq.Linear(trees=0)).fit(rows["text"], rows["label"])
    assert (many.choices_["trees"][0], dense.choices_["trees"][0]) == (3, 0)
    report = many.evaluate(new["text"], new["label"])
    assert report.accuracy > max(0.85, dense.score(new["text"], new["label"]) - 0.02)
    assert report.calibration_error < 0.05
    assert "trees" in many.seconds_


def test_the_beam_finds_what_scoring_every_path_does(rows, new):
    model = dcq.DCQClassifier(linear=dcq.Linear(trees=1)).fit(rows["text"], rows["label"])
    scorer, batch = model.model_.stacked.linear, Batch.from_table(text_table(new["text"][:200]))
    (tree,), encoded = scorer.trees, scorer.vocabulary.encode(batch.tokens)
    vectors = sparse.csr_matrix(
        (scorer.values(encoded), *encoded.columns), (200, len(scorer.table))
    )
    weights = sparse.csr_matrix(
        (tree.weights * WEIGHT_UNIT, *tree.nodes), (len(scorer.table), len(tree.offsets))
    )
    losses = np.maximum(0, 1 - (vectors @ weights).toarray() - tree.offsets) ** 2
    expected, (candidates, scores) = -losses[:, tree.paths()].sum(axis=1), scorer.search(batch)
    assert scores[:, 0, 0] == pytest.approx(expected[np.arange(200), candidates[:, 0]], abs=1e-4)
    assert (candidates[:, 0] == expected.argmax(axis=1)).mean() > 0.98
    assert all(len(set(own)) == len(own) for own in candidates.tolist())


def test_groups_are_balanced_and_hold_what_is_alike():
    random, kinds = np.random.default_rng(0), np.arange(400) % 8
    vectors = random.random((400, 80)) * (np.arange(80) // 10 == kinds[:, None]) + 0.05
    groups = balanced_kmeans(unit_rows(sparse.csr_matrix(vectors, dtype="f4")), 8, random)
    assert np.bincount(groups).max() <= 60
    assert np.mean([np.bincount(groups[kinds == kind]).max() for kind in range(8)]) > 35


def test_every_output_agrees_with_predict_proba(many, new, tmp_path):
    many.save(tmp_path / "model.dcq")
    texts, loaded = new["text"][:300], dcq.load_predictor(tmp_path / "model.dcq")
    probabilities, top = many.predict_proba(texts), loaded.predict_top(texts, 50)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (top["label_1"] == probabilities.argmax(axis=1)).all()
    assert (top["label_1"] == loaded.predict(texts)).all()
    assert top["probability_3"].tolist() == probabilities[np.arange(300), top["label_3"]].tolist()
    assert (top.filter(like="label").nunique(axis=1) == 50).all()
    assert (many.predict_proba(texts[:1]) == probabilities[:1]).all()
    assert len(many.predict([])) == 0


def test_the_report_has_precision_at_k(many, new, tmp_path):
    report, top = many.evaluate(new["text"], new["label"]), many.predict_top(new["text"], 5)
    hits = top.filter(like="label").eq(new["label"], axis=0).to_numpy()
    assert report.precision_at_k == pytest.approx({k: hits[:, :k].mean() for k in range(1, 6)})
    assert report.confusions["texts"].sum() == round(len(new) * (1 - report.accuracy))
    assert json.loads(json.dumps(report.to_dict()))["choices"]["trees"]["value"] == 3
    report.to_html(tmp_path / "report.html")
    assert "among the 5 likeliest" in str(report)


def test_several_labels(rows, new):
    def paired(own):
        others = own[::-1].reset_index(drop=True)
        return own["text"] + others["text"], [
            sorted({*pair}) for pair in zip(own["label"], others["label"], strict=True)
        ]

    model, (texts, truth) = dcq.DCQClassifier().fit(*paired(rows)), paired(new)
    report, predicted = model.evaluate(texts, truth), model.predict(texts)
    hits = sum(len({*own} & {*true}) for own, true in zip(predicted, truth, strict=True))
    assert report.micro["f1"] == pytest.approx(2 * hits / sum(map(len, [*predicted, *truth])))
    assert report.micro["f1"] > 0.75
    assert all(own == sorted(own) for own in predicted)


def test_explanations_name_a_class_by_its_own_words(many, rows):
    words = rows["text"].map(lambda text: re.sub(r"(.)\1\1+", r"\1\1", text))
    said = ("<start> " + words + "<end>").groupby(rows["label"]).sum()
    terms = many.top_terms(1)
    assert len(terms) > 0.9 * N_CLASSES
    assert [
        term
        for label, term, _ in terms.to_numpy()
        if not re.search(term.replace("_", r"\S+"), said[label])
    ] == []
    word = terms[~terms["term"].str.contains(" ")].iloc[0]
    why = many.explain(f"{word['term']} qqq")
    assert (why.label, why.terms["term"][0]) == (word["label"], word["term"])


def test_nothing_is_dense_in_rows_or_classes_by_classes(tmp_path):
    rows = generate_classes(20_000, 10_000)
    dcq.DCQClassifier(preset="fast").fit(rows["text"][:900], rows["label"][:900])  # Compiles.
    tracemalloc.start()
    model = dcq.DCQClassifier(1, preset="fast").fit(rows["text"], rows["label"])
    model.predict_top(rows["text"]), model.evaluate(rows["text"], rows["label"]).to_dict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 10_000**2


def test_a_corpus_of_many_shards_on_a_cluster(many, rows, new, client, monkeypatch):
    lazy = dd.from_pandas(rows, 3)
    same = dcq.DCQClassifier().fit(lazy["text"], lazy["label"])
    assert (same.predict_proba(new["text"][:50]) == many.predict_proba(new["text"][:50])).all()
    monkeypatch.setattr(shards, "_BYTES_PER_SHARD", 25_000)
    assert (
        dcq.DCQClassifier().fit(lazy["text"], lazy["label"]).score(new["text"], new["label"]) > 0.83
    )


def test_a_few_classes_may_have_a_tree_too(new):
    rows = generate_classes(300, 5)
    model = dcq.DCQClassifier(linear=dcq.Linear(trees=2)).fit(rows["text"], rows["label"])
    assert model.score(rows["text"], rows["label"]) > 0.9
