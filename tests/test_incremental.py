import copy

import dask.dataframe as dd
import pytest
from sklearn.naive_bayes import MultinomialNB

import dcq


def slang(rows):
    return rows["text"].str.replace("great", "zorp").str.replace("awful", "blick")


def test_batches_come_close_to_training_at_once(model, train, unseen):
    stream = dcq.DCQClassifier(4).partial_fit(train["text"][:100], train["label"][:100])
    first = stream.score(unseen["text"], unseen["label"])
    for start in range(100, 6000, 1500):
        stream.partial_fit(
            train["text"][start : start + 1500], train["label"][start : start + 1500]
        )
    assert stream.cluster_sizes_.sum() == 6000
    assert first + 0.1 < stream.score(unseen["text"], unseen["label"]) > 0.88


def test_a_loaded_model_learns_new_words_and_keeps_the_old(model, train, unseen, tmp_path):
    model.save(tmp_path / "model.dcq")
    rows = train[train["text"].str.contains("great|awful")]
    updated = dcq.load(tmp_path / "model.dcq").partial_fit(slang(rows), rows["label"])
    assert updated.predict(["zorp film", "blick film"]).tolist() == ["positive", "negative"]
    assert updated.score(unseen["text"], unseen["label"]) > 0.88


def test_fading_lets_new_rows_overrule_old_ones(model, train, unseen):
    flipped = train["label"][:1000].map({"positive": "negative", "negative": "positive"})
    kept, faded = (
        copy.copy(model).partial_fit(train["text"][:1000], flipped, fade=fade) for fade in (0, 0.9)
    )
    assert (
        faded.score(unseen["text"], unseen["label"])
        < 0.3
        < kept.score(unseen["text"], unseen["label"])
    )


def test_classes_are_fixed_by_the_first_call():
    model = dcq.DCQClassifier().partial_fit(["aa", "aa bb"], [0, 0], classes=[0, 1, 2])
    assert model.partial_fit(["cc", "cc dd", "aa"], [2, 2, 0]).predict(["cc"]).tolist() == [2]
    with pytest.raises(dcq.DCQError, match="3 is not among the classes"):
        model.partial_fit(["ee"], [3])


def test_self_training_is_capped_and_picks_up_slang(model, unseen):
    texts = unseen["text"] + unseen["label"].map({"positive": " zorp", "negative": " blick"})
    taught = [
        copy.copy(model).self_train(each, min_probability=0.8, max_rows=500)
        for each in (texts, dd.from_pandas(texts, 3))
    ]
    assert taught[0].n_self_taught_ == 500
    assert (taught[0].predict_proba(texts) == taught[1].predict_proba(texts)).all()
    assert taught[0].predict(["zorp", "blick"]).tolist() == ["positive", "negative"]
    assert copy.copy(model).self_train(texts, min_probability=1).n_self_taught_ == 0


def test_independent_estimators_cannot_learn_on():
    with pytest.raises(dcq.DCQError, match="default classifier"):
        dcq.DCQClassifier(estimator=MultinomialNB()).partial_fit(["a", "b"], [0, 1])
