"""Models with scikit-learn's estimators outlive its versions."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import dcq
from dcq.persistence import estimator_file
from dcq.persistence.portable import PortableEstimator

RELEASED = Path(__file__).parents[1] / "models"
PORTABLE = [
    LinearSVC(C=3),
    LogisticRegression(class_weight={"negative": 2}),
    SGDClassifier(loss="log_loss"),
    DecisionTreeClassifier(max_depth=5),
    RandomForestClassifier(5),
    ExtraTreesClassifier(5, min_samples_leaf=2),
]


@pytest.mark.parametrize("estimator", PORTABLE, ids=lambda each: type(each).__name__)
def test_linear_models_and_forests_are_saved_as_plain_arrays(estimator, train, unseen, tmp_path):
    model = dcq.DCQClassifier(2, estimator=estimator).fit(train["text"][:600], train["label"][:600])
    model.save(path := tmp_path / "model.dcq")
    with zipfile.ZipFile(path) as archive:
        assert not [name for name in archive.namelist() if name.endswith(".skops")]
    loaded = dcq.load(path)
    assert (loaded.predict_proba(unseen["text"]) == model.predict_proba(unseen["text"])).all()
    assert loaded.estimator.get_params() == estimator.get_params()
    learnt = "coef_" if hasattr(model.estimators_[0], "coef_") else "feature_importances_"
    np.testing.assert_array_equal(*(getattr(m.estimators_[0], learnt) for m in (loaded, model)))


def test_a_released_linear_model_loads_without_a_warning_and_can_be_cloned():
    model = dcq.load(RELEASED / "format-1-estimator-labels.dcq")
    assert sklearn.clone(model).estimator.get_params()["C"] == LogisticRegression().C


def test_a_parameter_that_was_removed_is_named():
    with pytest.warns(UserWarning, match="no longer has the parameters .'gone'."):
        assert PortableEstimator.restore("LinearSVC", {"C": 2, "gone": 1}, {}).C == 2


def saved_by_an_old_version(change=str):
    fitted = MultinomialNB().fit(sparse.eye(4, format="csr"), [0, 1, 0, 1])
    with zipfile.ZipFile(io.BytesIO(estimator_file.dumps(fitted))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    version = json.dumps(json.dumps(sklearn.__version__))
    schema = members["schema.json"].decode().replace(version, json.dumps('"1.2.3"'))
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in (members | {"schema.json": change(schema)}).items():
            archive.writestr(name, member)
    return content.getvalue()


def test_another_estimator_of_another_version_loads_with_a_warning():
    with pytest.warns(InconsistentVersionWarning, match=r"MultinomialNB from version 1\.2\.3"):
        estimator = estimator_file.loads(saved_by_an_old_version(), set())
    assert estimator.predict(np.eye(4)).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("name", ["feature_log_prob_", "MultinomialNB"])
def test_one_that_will_not_load_names_the_version_that_saved_it(name):
    content = saved_by_an_old_version(lambda schema: schema.replace(name, "Renamed"))
    with pytest.raises(dcq.DCQError, match=r"scikit-learn 1\.2\.3"):
        estimator_file.loads(content, set())


def test_an_estimator_s_class_weights_go_by_label(train):
    texts, labels = train["text"][:400], (train["label"][:400] == "positive") + 1
    model = dcq.DCQClassifier(1, estimator=LogisticRegression(class_weight={1: 100}))
    assert (model.fit(texts, labels).predict(texts) == 1).mean() > 0.9
