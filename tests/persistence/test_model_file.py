import inspect
import io
import json
import re
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, chi2, f_classif, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

import dcq
from dcq.persistence import estimator_file
from dcq.persistence.codec import checksum

RELEASED = Path(__file__).parents[1] / "models"


class Majority(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.label_ = int(np.bincount(y).argmax())
        return self

    def predict(self, X):
        return np.full(X.shape[0], self.label_)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.dcq")
    return tmp_path / "model.dcq"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_loaded_model_is_the_same(model, path, unseen):
    loaded = dcq.load(path)
    pd.testing.assert_frame_equal(
        loaded.predict_table(unseen["text"]), model.predict_table(unseen["text"])
    )
    assert loaded.get_params() == model.get_params()
    assert list(path.parent.iterdir()) == [path]


def test_a_users_class_must_be_trusted(train, tmp_path):
    model = dcq.DCQClassifier(2, estimator=Majority()).fit(train["text"], train["label"])
    model.save(tmp_path / "own.dcq")
    with pytest.raises(dcq.DCQError, match=r"trusted=.*Majority"):
        dcq.load(tmp_path / "own.dcq")
    loaded = dcq.load(tmp_path / "own.dcq", trusted=[f"{__name__}.Majority"])
    assert loaded.predict(["hello"]) == model.predict(["hello"])


def reseal(path, change, members=()):
    """Change a file's document, and give it the checksum that it then should have."""

    def changed(name, content):
        if name != "model.json":
            return content
        document = json.loads(change(content.decode()))
        return json.dumps(
            document | {"checksum": checksum(json.dumps(document["sections"]).encode())}
        )

    rewrite(path, changed)
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in members:
            if name not in archive.namelist():
                archive.writestr(name, content)


def as_member(array):
    np.save(content := io.BytesIO(), array, allow_pickle=True)
    return f"{checksum(content.getvalue())}.npy", content.getvalue()


def test_pickles_and_foreign_classes_are_refused(model, path):
    member = as_member(np.array([{}], object))
    reseal(path, lambda document: re.sub(r"\w+\.npy", member[0], document), [member])
    with pytest.raises(dcq.DCQError, match="allow_pickle"):
        dcq.load(path)
    model.save(path)
    reseal(path, lambda document: document.replace('"stacked classifier"', '"subprocess:Popen"'))
    with pytest.raises(dcq.DCQError, match="Popen"):
        dcq.load(path)


def test_a_changed_document_is_refused(path):
    rewrite(path, lambda name, content: content.replace(b'"max_tags": 64', b'"max_tags": 24'))
    with pytest.raises(dcq.DCQError, match="checksum"):
        dcq.load(path)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("kind", ["networks", "pam-mean", "k-means", "estimator-list"])
def test_an_array_of_the_wrong_size_is_refused_even_under_a_true_checksum(kind, tmp_path):
    dcq.load(RELEASED / f"format-1-{kind}.dcq").save(path := tmp_path / "model.dcq")
    whole = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(whole)) as archive:
        arrays = {n: np.load(io.BytesIO(archive.read(n))) for n in archive.namelist() if "npy" in n}
    for name, array in arrays.items():
        if not array.size:
            continue
        path.write_bytes(whole)
        member = as_member(array[..., :-1].copy())
        reseal(path, partial(re.sub, name, member[0]), [member])
        with pytest.raises(dcq.DCQError, match=r"shape|sizes"):
            dcq.load(path)


def test_the_file_names_no_class_or_module(path):
    with zipfile.ZipFile(path) as archive:
        document = archive.read("model.json").decode()
    assert not re.search(r"dcq\.|Scorer|Router|Classifier", document)


def test_a_newer_format_asks_for_an_upgrade(path):
    def newer(name, content):
        return json.dumps(json.loads(content) | {"format": 99}) if name == "model.json" else content

    rewrite(path, newer)
    with pytest.raises(dcq.DCQError, match=r"format 99.*Upgrade"):
        dcq.load(path)


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_file_cut_short(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(dcq.DCQError, match="cut short"):
        dcq.load(path)


def test_an_unfitted_model_is_not_saved(path):
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        dcq.DCQClassifier().save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("indices", ["children_left", "feature"])
def test_a_tree_that_points_outside_itself_is_refused(indices, train, tmp_path):
    model = dcq.DCQClassifier(estimator=DecisionTreeClassifier(max_depth=2))
    getattr(model.fit(train["text"], train["label"]).estimators_[0].tree_, indices)[0] = 10**6
    model.save(tmp_path / "tree.dcq")
    with pytest.raises(dcq.DCQError, match="points outside"):
        dcq.load(tmp_path / "tree.dcq")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("saved", sorted(RELEASED.glob("*.dcq")), ids=lambda path: path.stem)
def test_models_of_released_formats_still_say_the_same(saved, tmp_path):
    """Each was saved, with its answers, by the release whose format it is named for."""
    expected = json.loads(saved.with_suffix(".json").read_text("utf-8"))
    texts = pd.DataFrame({"text": expected["texts"], "pos": expected.get("pos", "")})
    dcq.load(saved).save(tmp_path / "again.dcq")
    for model in (dcq.load(saved), dcq.load(tmp_path / "again.dcq")):
        predicted = model.predict(texts)
        assert model.predict_cluster(texts).tolist() == expected["clusters"]
        assert getattr(predicted, "toarray", predicted.copy)().tolist() == expected["labels"]
        assert model.predict_proba(texts) == pytest.approx(
            np.array(expected["probabilities"]), abs=1e-4
        )
        assert set(model.get_params()) >= set(expected.get("parameters", ()))
        labels = predicted
        if saved.stem == "format-1-indicator":
            labels = pd.DataFrame(predicted, columns=model.classes_)
        assert model.evaluate(texts, labels).accuracy == 1
        if model.estimator is not None:
            assert len(model.terms_) == expected["n_terms"]
            continue
        assert model.top_terms(2)["term"].tolist() == expected["terms"]
        assert model.partial_fit(texts, labels).cluster_sizes_.sum() > 300


def test_any_changed_array_is_refused(path):
    with zipfile.ZipFile(path) as archive:
        arrays = [name for name in archive.namelist() if name.endswith(".npy")]
    whole = path.read_bytes()
    for array in arrays[:: len(arrays) // 4]:
        path.write_bytes(whole)
        rewrite(path, lambda name, c, array=array: c[:-1] + bytes([c[-1] ^ (name == array)]))
        with pytest.raises(dcq.DCQError, match="checksum"):
            dcq.load(path)


def every_classifier():
    base = LogisticRegression()
    for _, kind in all_estimators("classifier"):
        needs = inspect.signature(kind).parameters
        if kind.__name__ not in ("ClassifierChain", "MultiOutputClassifier"):
            given = {"estimator": base, "estimators": [("only", base)]}
            yield kind(**{name: given[name] for name in given if name in needs})
    for score in (chi2, f_classif, mutual_info_classif):
        yield make_pipeline(SelectKBest(score, k=3), base)
    yield MLPClassifier(solver="sgd")


@pytest.mark.filterwarnings("ignore")
def test_every_classifier_of_scikit_learn_loads():
    vectors, labels = np.random.default_rng(0).random((40, 5)), np.arange(40) % 2
    for classifier in every_classifier():
        content = estimator_file.dumps(classifier.fit(vectors, labels))
        loaded = estimator_file.loads(content, set())
        assert (loaded.predict(vectors) == classifier.predict(vectors)).all()


def test_what_a_trusted_module_only_imports_is_not_trusted():
    assert estimator_file._is_harmless("sklearn.metrics._scorer._Scorer")
    assert not estimator_file._is_harmless("sklearn.metrics._scorer.partial")
