"""Steps that a user wrote, through the five protocols."""

from dataclasses import dataclass
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import cluster
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.svm import LinearSVC

import dcq


class Cases:
    columns = ()

    def annotate(self, batch):
        texts = batch.tokens.to_lists()
        return dcq.Tags.from_lists([["X" if t.isupper() else "x" for t in own] for own in texts])


@dataclass
class LengthRouter:
    bounds: np.ndarray
    annotator: Cases

    def route(self, batch, tags):
        return self.bounds.searchsorted([len(own) for own in tags.to_lists()])


def fit_router(shard, n_clusters):
    lengths = [len(own) for own in shard.batch.tokens.to_lists()]
    return LengthRouter(np.quantile(lengths, np.arange(1, n_clusters) / n_clusters), Cases())


class ByLength:
    def annotator(self, language):
        return Cases()

    def partition(self, corpus, n_clusters, language, seed):
        first = corpus.shards[0]
        return dcq.Partition(corpus.run.task("sample", fit_router, first, n_clusters=n_clusters))


@dataclass
class StarScorer:
    slopes: np.ndarray
    columns = ("stars",)

    def scores(self, batch):
        return np.outer(batch.columns["stars"].to_numpy(), self.slopes)


def fit_stars(shards, n_outputs):
    stars = np.concatenate([shard.batch.columns["stars"].to_numpy() for shard in shards])
    truth = np.concatenate([shard.targets.indicator(2)[:, 1] for shard in shards])
    return StarScorer(np.full(n_outputs, np.corrcoef(stars, truth)[0, 1]))


@dataclass
class StarTrainer:
    n_outputs: int = 1
    columns = ("stars",)

    def train(self, corpus, folds):
        fit = partial(fit_stars, n_outputs=self.n_outputs)
        return dcq.TrainedScorer.by_folds(corpus, folds, fit)


OWN_CLASSES = [Cases, LengthRouter, ByLength, StarScorer, StarTrainer]


def reviews(n_rows, seed):
    """Only the stars tell the label, so the words alone are right half the time."""
    stars = np.random.default_rng(seed + 100).choice([-2, -1, 1, 2], n_rows)
    return dcq.generate_corpus(n_rows, seed)[["text"]].assign(stars=stars), stars > 0


def unfitted():
    return dcq.DCQClassifier(2, partitioner=ByLength(), scorers=[StarTrainer()])


@pytest.fixture(scope="module")
def own():
    return unfitted().fit(*reviews(1_500, 0))


def test_the_classes_meet_the_protocols():
    steps = Cases(), LengthRouter(None, None), ByLength(), StarScorer(None), StarTrainer()
    protocols = dcq.Annotator, dcq.Router, dcq.Partitioner, dcq.Scorer, dcq.ScorerTrainer
    assert all(map(isinstance, steps, protocols, strict=True))


def test_own_steps_route_and_score(own):
    assert own.score(*reviews(500, 1)) > 0.95
    rows = pd.DataFrame({"text": ["so so", "so " * 40], "stars": [2, -2]})
    assert own.predict(rows).tolist() == [True, False]
    assert own.predict_cluster(rows).tolist() == [0, 1]
    assert own.cluster_sizes_.min() > 400


def test_an_own_annotator_is_clustered_and_counted(train):
    texts, loud = train["text"][:400], np.arange(400) % 2 == 0
    texts = texts.mask(loud, texts.str.upper() + " OH NO")
    steps = {"partitioner": dcq.Clara(Cases()), "features": dcq.Terms(Cases())}
    model = dcq.DCQClassifier(2, estimator=LinearSVC(), **steps).fit(texts, loud)
    assert sorted(model.terms_) == ["X", "x"]
    assert model.score(texts, loud) > 0.9


def test_cross_validation():
    models = {"own": unfitted(), "plain": dcq.DCQClassifier()}
    scores = dcq.cross_validate(models, *reviews(1_500, 0), folds=2).groupby("model")["accuracy"]
    assert scores.min()["own"] > 0.95
    assert scores.max()["plain"] < 0.6


def test_incremental_learning_keeps_own_steps():
    model = unfitted().partial_fit(*reviews(1_500, 0)).partial_fit(*reviews(1_000, 2))
    assert model.cluster_sizes_.sum() == 2_500
    assert model.score(*reviews(500, 1)) > 0.95


@pytest.mark.parametrize("processes", [False, True])
def test_a_cluster_gives_the_same_model(own, processes):
    rows, _ = reviews(200, 1)
    expected = own.predict_proba(rows)
    with dcq.local_cluster(1, processes=processes, dashboard_port=0):
        lazy = unfitted().fit(*reviews(1_500, 0)).predict_proba(dd.from_pandas(rows, 2))
        assert (lazy.compute().to_numpy() == expected).all()


@pytest.mark.parametrize("load", [dcq.load, dcq.load_predictor])
def test_own_steps_load_only_if_trusted(own, load, tmp_path):
    own.save(path := tmp_path / "model.dcq")
    with pytest.raises(dcq.DCQError, match=r"trusted=.*LengthRouter"):
        load(path)
    rows, _ = reviews(200, 1)
    assert (load(path, trusted=OWN_CLASSES).predict_proba(rows) == own.predict_proba(rows)).all()


def test_a_loaded_model_can_be_fitted_again(own, tmp_path):
    own.save(path := tmp_path / "model.dcq")
    model = dcq.load(path, trusted=OWN_CLASSES).fit(*reviews(1_500, 2))
    assert model.score(*reviews(500, 1)) > 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": TfidfVectorizer(), "estimator": LinearSVC()}, "dcq.Terms.*TfidfVectorizer"),
        ({"features": TfidfVectorizer()}, "features"),
        ({"partitioner": cluster.KMeans()}, "partitioner must be a dcq.Partitioner.*KMeans"),
        ({"partitioner": dcq.Clara}, "partitioner must be a dcq.Partitioner"),
        ({"scorers": [LinearSVC()]}, "dcq.ScorerTrainer.*LinearSVC"),
        ({"partitioner": dcq.Clara(tags="x")}, "dcq.Annotator.*'x'"),
        ({"partitioner": dcq.KMeans(terms=TfidfVectorizer())}, "terms must be a dcq.Terms"),
        ({"features": dcq.Terms(select=SelectKBest()), "estimator": LinearSVC()}, "dcq.Select"),
        ({"scorers": [StarTrainer()], "estimator": LinearSVC()}, "default classifier"),
        ({"scorers": [StarTrainer(n_outputs=2)]}, "scores of shape"),
    ],
)
def test_a_step_of_the_wrong_kind_is_named(settings, message):
    with pytest.raises(dcq.DCQError, match=message):
        dcq.DCQClassifier(2, **settings).fit(*reviews(200, 0))
