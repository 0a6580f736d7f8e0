import pickle

import pytest
from dask_ml.model_selection import GridSearchCV as DaskGridSearchCV
from distributed import get_task_stream
from sklearn import model_selection
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import dcq


@pytest.fixture(scope="module")
def data(train):
    return train["text"][:600].to_numpy(object), train["label"][:600].to_numpy(object)


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
        "check_estimators_unfitted",
    ],
)
def test_the_checks_that_need_no_numeric_input(check):
    getattr(estimator_checks, check)("DCQClassifier", dcq.DCQClassifier())


def test_clone_and_pickle(model, data):
    with pytest.raises(NotFittedError):
        clone(model).predict(data[0])
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.predict_proba(data[0]) == model.predict_proba(data[0])).all()


def test_a_pipeline_in_cross_val_score(data):
    lower = FunctionTransformer(lambda texts: [text.lower() for text in texts])
    pipeline = make_pipeline(lower, dcq.DCQClassifier())
    assert model_selection.cross_val_score(pipeline, *data, cv=2, scoring="roc_auc").min() > 0.75


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # dask-ml's own.
@pytest.mark.parametrize("library", ["sklearn", "dask_ml"])
def test_grid_searches_reach_nested_settings(library, data, client):
    search = pytest.importorskip(f"{library}.model_selection").GridSearchCV(
        dcq.DCQClassifier(2, partitioner=dcq.Clara()), {"partitioner__replicas": [1, 2]}, cv=2
    )
    assert search.fit(*data).best_score_ > 0.7
    assert search.predict(["so great today"]).tolist() == ["positive"]


def test_dask_ml_fits_on_the_workers_and_scores_as_scikit_learn_does(data, client):
    model, grid = dcq.DCQClassifier(linear=dcq.Linear()), {"linear__C": [1e-4, 1.0]}
    with get_task_stream(client) as tasks:
        found = DaskGridSearchCV(model, grid, cv=2, iid=False).fit(*data)
    assert sum("fit-score" in str(task["key"]) for task in tasks.data) == 4
    expected = GridSearchCV(model, grid, cv=2).fit(*data)
    assert found.cv_results_["mean_test_score"] == pytest.approx(
        expected.cv_results_["mean_test_score"]
    )


@pytest.mark.parametrize(
    "step",
    [dcq.Clara(replicas=2), dcq.Terms(dcq.Words(clean=True), min_count=3), dcq.RandomSplit()],
    ids=repr,
)
def test_steps_have_parameters_as_scikit_learn_would_give_them(step):
    values = step.get_params(deep=False)
    twin = type(type(step).__name__, (BaseEstimator,), {"__init__": type(step).__init__})(**values)
    assert step.get_params() == twin.get_params()
    assert repr(clone(step)) == repr(twin)
    with pytest.raises(ValueError, match="no parameter 'nothing'"):
        step.set_params(nothing=1)
