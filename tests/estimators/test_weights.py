import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.metrics import accuracy_score
from sklearn.naive_bayes import MultinomialNB

import dcq

N = 900
WEIGHTS = np.random.default_rng(0).lognormal(size=N)


@pytest.fixture(scope="module")
def rows(train):
    return train[:N]


def fit(rows, weights=None, **settings):
    return dcq.DCQClassifier(**settings).fit(rows["text"], rows["label"], weights)


def assert_same(one, other, rows):
    assert one.classes_.tolist() == other.classes_.tolist()
    assert one.cluster_sizes_.tolist() == other.cluster_sizes_.tolist()
    assert one.model_.labels.counts.tolist() == other.model_.labels.counts.tolist()
    assert one.n_unlabelled_ == other.n_unlabelled_
    assert np.array_equal(one.predict_proba(rows["text"]), other.predict_proba(rows["text"]))


def relabelled(rows, start, label):
    return rows.assign(label=rows["label"].astype(object).where(np.arange(N) < start, label))


@pytest.mark.parametrize("label", ["positive", "other", "Positive", None])
@pytest.mark.parametrize("settings", [{"class_weight": "balanced"}, {"estimator": MultinomialNB()}])
def test_rows_of_weight_zero_are_absent(rows, label, settings):
    with_them = fit(relabelled(rows, 500, label), WEIGHTS * (np.arange(N) < 500), **settings)
    assert_same(with_them, fit(rows[:500], WEIGHTS[:500], **settings), rows)


def test_a_class_of_weight_zero_is_absent(rows):
    more = relabelled(rows, 500, "other")
    with_it, without = fit(more, class_weight={"other": 0}), fit(rows[:500])
    assert_same(with_it, without, rows)
    for model in (with_it, without):
        model.partial_fit(rows["text"], rows["label"])
    assert_same(with_it, without, rows)
    named = dcq.DCQClassifier(class_weight={"other": 0})
    named.partial_fit(more["text"], more["label"], classes=["negative", "other", "positive"])
    assert named.model_.labels.counts[1] == 0
    with pytest.raises(dcq.DCQError, match="'ohter' is not among the classes"):
        fit(more, class_weight={"ohter": 0})


def test_of_several_labels_all_must_weigh_nothing(rows):
    labels = [["a"], ["a", "z"], ["b"], [], ["z"]] * (N // 5)
    rows, settings = rows.assign(label=labels), {"class_weight": {"z": 0}}
    assert_same(fit(rows, **settings), fit(rows[np.arange(N) % 5 < 4], **settings), rows)


def test_absent_rows_do_not_change_the_work_folder(rows, tmp_path):
    fit(rows[:500], np.ones(500), work_dir=tmp_path)
    saved = sorted(tmp_path.rglob("*"))
    fit(rows, np.arange(N) < 500, work_dir=tmp_path)
    assert sorted(tmp_path.rglob("*")) == saved


@pytest.mark.parametrize("estimator", [None, MultinomialNB()])
def test_only_ratios_matter(rows, estimator):
    plain, weighted = fit(rows, estimator=estimator), fit(rows, WEIGHTS, estimator=estimator)
    for scale in (1e-50, 1 / N, 1e300):
        assert_same(fit(rows, np.full(N, scale), estimator=estimator), plain, rows)
        assert_same(fit(rows, WEIGHTS * scale, estimator=estimator), weighted, rows)
    equal = {"negative": 1e50, "positive": 1e50}
    assert_same(fit(rows, class_weight=equal, estimator=estimator), plain, rows)


def test_chunks_and_order_do_not_matter(rows):
    backwards = dd.from_pandas(rows.assign(weight=WEIGHTS)[::-1], 7, sort=False)
    settings = {"class_weight": {"positive": 3}}
    assert_same(
        fit(backwards, backwards["weight"], **settings), fit(rows, WEIGHTS, **settings), rows
    )


def test_updates_are_weighted_alike(rows):
    one, other = fit(rows[:300]), fit(rows[:300])
    one.partial_fit(rows["text"], rows["label"], sample_weight=1e-9 * (np.arange(N) >= 600))
    assert_same(one, other.partial_fit(rows["text"][600:], rows["label"][600:]), rows)


@pytest.mark.parametrize(
    ("weight", "message"), [(0, "zero"), (-1, "negative"), (np.nan, "finite"), ("a", "numbers")]
)
def test_bad_weights_are_refused(rows, model, weight, message):
    with pytest.raises(dcq.DCQError, match=message):
        fit(rows, [weight] * N)
    with pytest.raises(dcq.DCQError, match=message):
        model.score(rows["text"], rows["label"], [weight] * N)


def test_class_weights_that_are_all_zero_are_refused(rows):
    with pytest.raises(dcq.DCQError, match="zero"):
        fit(rows, class_weight={"negative": 0, "positive": 0})


def test_weighted_score_equals_scikit_learns(rows, model):
    expected = accuracy_score(rows["label"], model.predict(rows["text"]), sample_weight=WEIGHTS)
    lazy = dd.from_pandas(rows, 3)
    for scale in (1, 1e306):
        weights = da.from_array(WEIGHTS * scale, 200)
        assert model.score(lazy["text"], lazy["label"], weights) == pytest.approx(expected)
