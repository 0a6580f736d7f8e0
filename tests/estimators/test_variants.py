"""Every step of the papers' method, with the others, saved and loaded."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from sklearn import ensemble, linear_model, naive_bayes, neighbors, pipeline, preprocessing, svm

import dcq


@pytest.fixture(scope="module")
def rows(train):
    return train[:900]


@pytest.fixture(scope="module")
def semantic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("usas")
    (folder / "words.tsv").write_text(
        "lemma\tpos\tsemantic_tags\nbook\tNOUN\tQ4.1 Q1\nbook\tverb\tI2\nbe\tverb\tA3\n"
        "take\tVERB\tA9\nMay\tPROPN\tT1\nmay\tAUX\tA7\n"
    )
    (folder / "mwe.tsv").write_text(
        "mwe_template\tsemantic_tags\ntake_VERB off_ADP\tM5\nt*k*_* off_* *_NOUN\tB5\n"
        "book*_* club_NOUN\tS5\nbook_* {ADV} up_*\tN5\n"
    )
    return dcq.SemanticTagger(folder / "words.tsv", folder / "mwe.tsv")


def round_trip(model, X, y, tmp_path):
    """Return the model's accuracy on what it trained on, after checking that it loads the same."""
    expected = model.fit(X, y).predict_table(X)
    model.save(tmp_path / "model.dcq")
    pd.testing.assert_frame_equal(dcq.load(tmp_path / "model.dcq").predict_table(X), expected)
    return (expected["prediction"] == y).mean()


@pytest.mark.parametrize(
    "partitioner",
    [
        dcq.Clara(sample_size=200, replicas=3, equal_sizes=False),
        dcq.Clara(routing="mean"),
        dcq.Clara(dcq.Words(), routing="neighbour", reference_rows=500),
        dcq.Pam(),
        dcq.RandomSplit(),
        dcq.KMeans(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("estimator", [None, linear_model.LogisticRegression(alpha=0.1)], ids=repr)
def test_partitioners(partitioner, estimator, rows, tmp_path):
    model = dcq.DCQClassifier(3, partitioner=partitioner, estimator=estimator)
    assert round_trip(model, rows["text"], rows["label"], tmp_path) > 0.78
    assert model.cluster_sizes_.sum() == len(rows)


@pytest.mark.parametrize(
    "estimator",
    [
        svm.LinearSVC(),
        svm.SVC(),
        naive_bayes.GaussianNB(),
        naive_bayes.MultinomialNB(),
        neighbors.KNeighborsClassifier(3),
        linear_model.SGDClassifier(),
        ensemble.RandomForestClassifier(10),
        ensemble.BaggingClassifier(),
        ensemble.AdaBoostClassifier(n_estimators=30),
        ensemble.GradientBoostingClassifier(n_estimators=20),
        ensemble.HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=3),
        pipeline.make_pipeline(preprocessing.MaxAbsScaler(), svm.LinearSVC()),
        [svm.LinearSVC(C=5), naive_bayes.BernoulliNB()],
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_learners(estimator, rows, tmp_path):
    model = dcq.DCQClassifier(2, estimator=estimator)
    assert round_trip(model, rows["text"], rows["label"], tmp_path) > 0.6
    assert model.predict_proba(rows["text"]).sum(axis=1) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # dask-ml's own.
def test_a_grid_is_tuned_per_cluster(rows, tmp_path, client):
    from dask_ml.model_selection import GridSearchCV

    search = GridSearchCV(svm.LinearSVC(), {"C": [1e-6, 1.0]}, cv=3)
    model = dcq.DCQClassifier(2, estimator=search)
    assert round_trip(model, rows["text"], rows["label"], tmp_path) > 0.8
    assert [estimator.C for estimator in model.estimators_] == [1.0, 1.0]


def tag_lists(texts):
    return dcq.PosTagger().transform(texts).to_pylist()


def test_strict_clara_keeps_the_most_balanced_replica_and_the_nearest_medoid(rows):
    partitioner = dcq.Clara(sample_size=30, replicas=8, equal_sizes=False)
    model = dcq.DCQClassifier(4, partitioner=partitioner).fit(rows["text"], rows["label"])
    router, tags = model.model_.router, tag_lists(rows["text"])
    assert all(medoid in tags for medoid in router.medoid_tags)
    nearest = cdist(tags, router.medoid_tags, scorer=Levenshtein.distance).argmin(axis=1)
    assert model.predict_cluster(rows["text"]).tolist() == nearest.tolist()
    assert (model.cluster_sizes_ / len(rows)).std() == router.replica_fractions.std(axis=1).min()


@pytest.mark.parametrize("routing", ["mean", "neighbour"])
def test_routing_equals_the_full_matrix(routing, rows, unseen):
    texts = unseen["text"][:200] + " and more"
    by_medoid, model = (
        dcq.DCQClassifier(4, partitioner=dcq.Pam(routing=each)).fit(rows["text"], rows["label"])
        for each in ("medoid", routing)
    )
    clusters = by_medoid.predict_cluster(rows["text"])
    matrix = cdist(tag_lists(texts), tag_lists(rows["text"]), scorer=Levenshtein.distance)
    reduce = np.mean if routing == "mean" else np.min
    costs = np.transpose([reduce(matrix[:, clusters == c], axis=1) for c in range(4)])
    assert costs[np.arange(200), model.predict_cluster(texts)] == pytest.approx(costs.min(axis=1))


def test_pam_on_too_many_rows_is_refused_with_the_memory_it_needs():
    with pytest.raises(dcq.DCQError, match=r"2,000,000 distances needs 4,000\.0 GB"):
        dcq.DCQClassifier(partitioner=dcq.Pam()).fit(["a", "b"] * 1_000_000, [0, 1] * 1_000_000)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Books/book/NOUN book/book/VERB book/book/ADJ", "Q4.1 I2 I2"),
        ("May/may/AUX May/May/PROPN is/be/AUX", "A7 T1 A3"),
        ("zzz/zzz/NOUN 7/7/NUM ././PUNCT", "Z99 N1 PUNCT"),
        ("took/take/VERB off/off/ADP shoes/shoe/NOUN", "M5 M5 Z99"),
        ("talks/talk/VERB off/off/ADP shoes/shoe/NOUN", "B5 B5 B5"),
        ("Bookish/bookish/ADJ club/club/NOUN book/book/NOUN", "S5 S5 Q4.1"),
    ],
)
def test_semantic_tags(sentence, expected, semantic):
    tokens, lemmas, tags = zip(*(part.split("/") for part in sentence.split()), strict=True)
    club = semantic.tag([tokens, ["club"]], [lemmas, ["club"]], [tags, ["NOUN"]])
    assert club == [expected.split(), ["Z99"]]


def test_semantic_tags_as_sequences_and_as_features(semantic, rows, tmp_path):
    model = dcq.DCQClassifier(
        2, partitioner=dcq.Clara(semantic), features=dcq.Terms(semantic), estimator=svm.LinearSVC()
    )
    round_trip(model, rows["text"], rows["label"], tmp_path)
    assert {"A3", "PUNCT", "Q4.1", "Z99"} <= set(model.terms_)


@pytest.mark.parametrize("join", [list, " ".join])
def test_a_column_of_tags_equals_the_tagger_that_made_it(join, rows, tmp_path):
    frame = rows.assign(pos=[join(tags) for tags in tag_lists(rows["text"])])
    model = dcq.DCQClassifier(3, partitioner=dcq.Clara(dcq.TagColumn("pos")))
    round_trip(model, frame, rows["label"], tmp_path)
    expected = dcq.DCQClassifier(3).fit(rows["text"], rows["label"]).predict_cluster(rows["text"])
    assert model.predict_cluster(frame).tolist() == expected.tolist()
    with pytest.raises(dcq.DCQError, match="column 'pos'"):
        model.predict(["no tags here"])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # spaCy's own.
def test_a_spacy_pipeline(rows, tmp_path):
    spacy = pytest.importorskip("spacy")
    language = spacy.blank("de")
    ruler = language.add_pipe("attribute_ruler")
    ruler.add([[{"IS_ALPHA": True}]], {"POS": "NOUN"})
    ruler.add([[{"IS_ALPHA": False}]], {"POS": "SYM"})
    language.to_disk(tmp_path / "pipeline")
    model = dcq.DCQClassifier(3, partitioner=dcq.Clara(dcq.SpacyTagger(tmp_path / "pipeline")))
    assert round_trip(model, rows["text"], rows["label"], tmp_path) > 0.8
    assert model.model_.router.alphabet == ("NOUN", "SYM")


def test_the_recipe_runs_out_of_core(train, unseen, client, tmp_path):
    model = dcq.recipe("santos2019").set_params(partitioner__replicas=2)
    rows = dd.from_pandas(train, 3)
    report = model.fit(rows["text"], rows["label"]).evaluate(unseen["text"], unseen["label"])
    assert (
        report.to_dict()["n_terms"] == len(model.terms_) < report.terms["n_terms_before_selection"]
    )
    assert "awful" in model.terms_
    assert "film" not in model.terms_
    assert report.f1 > 0.75
