import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sample_rows import WORDS, noisy_rows
from scipy import sparse
from sklearn.metrics import f1_score
from sklearn.naive_bayes import MultinomialNB
from tiny_encoder import topic_rows

import dcq
from dcq.analyses import suggesting
from dcq.analyses.labelled_sample import LabelledSample, models_by_fold
from dcq.analyses.learning_curve import LabelGain, _paired_bootstrap, label_gain
from dcq.pipeline.model import Model


def distinct_texts(n_rows, seed=0, words=WORDS):
    drawn = np.random.default_rng(seed).choice(words, (n_rows, 12))
    return pd.Series([" ".join(row) for row in drawn])


def test_a_first_batch_has_a_text_of_every_subject_however_rare():
    sizes = [200, 100, 40, 20, 20]
    subjects = np.repeat(range(5), sizes)
    texts = pd.concat(
        distinct_texts(size, 0, WORDS[40 * subject :][:40]) for subject, size in enumerate(sizes)
    )
    batch = dcq.suggest(texts, n=20)
    assert batch.columns.tolist() == ["text", "representative"]
    assert batch["text"].tolist() == texts.iloc[batch.index].tolist()
    assert batch["representative"].sum() == 4
    assert set(subjects[batch.index]) == set(range(5))


def test_a_model_gets_texts_that_it_doubts_however_the_rows_are_cut():
    rows = noisy_rows(1_300, 0)
    model, texts = dcq.DCQClassifier(1).fit(rows["text"][:300], rows["label"][:300]), rows["text"]
    batch = dcq.suggest(texts, model, 20)
    confidence = pd.Series(model.predict_proba(texts).max(axis=1))
    assert confidence[batch.index[~batch["representative"]]].max() < confidence.median()
    lazy = dd.from_pandas(rows, npartitions=7)
    pd.testing.assert_frame_equal(dcq.suggest(lazy, dcq.Predictor(model.model_), 20), batch)
    assert set(dcq.suggest(texts, model, 20, random_state=1).index) != set(batch.index)


def test_a_cluster_gives_the_same_batch(model, unseen, request):
    texts, exclude = unseen["text"][:300], unseen["text"][:50]
    expected = dcq.suggest(texts, model, 20, exclude=exclude)
    request.getfixturevalue("client")
    lazy = dd.from_pandas(texts, npartitions=3)
    pd.testing.assert_frame_equal(dcq.suggest(lazy, model, 20, exclude=exclude), expected)


@pytest.mark.parametrize("kind", ["several labels", "trees", "estimator"])
def test_any_kind_of_model_will_do(kind):
    texts, labels = distinct_texts(240), np.arange(90) % 3
    settings = {
        "trees": {"linear": dcq.Linear(trees=1)},
        "estimator": {"estimator": MultinomialNB()},
    }
    given = [[label, 3] for label in labels] if kind == "several labels" else labels
    model = dcq.DCQClassifier(1, **settings.get(kind, {})).fit(texts[:90], given)
    batch = dcq.suggest(texts, model, 10)
    assert len(batch) == 10
    assert batch.index.min() >= 90


def test_an_encoder_scores_a_bounded_number_of_texts(teacher, monkeypatch):
    scored, predict = [], Model.predict_unrouted

    def counting(model, rows):
        scored.append(len(rows))
        return predict(model, rows)

    monkeypatch.setattr(Model, "predict_unrouted", counting)
    monkeypatch.setattr(suggesting, "_MAX_ENCODED", 60)
    assert len(dcq.suggest(topic_rows(600, 5)["text"], teacher, 10)) == 10
    assert sum(scored) == 60


def test_no_text_or_duplicate_is_offered_twice():
    originals = [*("@bob " + distinct_texts(30) + " "), "=)", " -_- "]
    retweets = [f"RT @ann: {text}" for text in originals]
    edited = [f"{text.upper()} http://t.co/a" for text in originals[:30]]
    texts = [*originals, *retweets, *edited, "", None, "  "]
    exclude = ["'" + " ".join(text.split()) for text in originals[20:]]
    with pytest.warns(UserWarning, match="the batch has 20 texts and not 50"):
        batch = dcq.suggest(texts, n=50, exclude=exclude)
    assert sorted(batch.index % 32) == list(range(20))


def test_exclude_keeps_a_model_from_passing_over_texts_by_chance():
    texts = distinct_texts(700)
    model = dcq.DCQClassifier(1).fit(texts[:100], np.arange(100) % 2)
    with pytest.warns(UserWarning, match="the batch has"):
        by_memory, by_both, by_list = (
            dcq.suggest(texts, model, 700, exclude=exclude).index
            for exclude in (None, texts[:50], texts[:100])
        )
    assert min(by_memory.min(), by_both.min()) >= 100
    assert 570 < len(by_memory) < len(by_list) == 600


@pytest.mark.parametrize("texts", [[], ["", None], ["a", "a"]])
def test_a_corpus_with_next_to_nothing_gives_what_there_is(texts):
    with pytest.warns(UserWarning, match="and not 5"):
        assert dcq.suggest(texts, n=5)["text"].tolist() == list(filter(None, texts))[:1]


def test_texts_with_nothing_in_common_still_fill_a_batch():
    assert dcq.suggest([chr(0x4E00 + n) for n in range(60)], n=20)["text"].nunique() == 20


def test_bad_arguments_are_refused():
    for arguments, message in [
        ({"n": 0}, "n must be"),
        ({"n": 10**6}, "to 5,000"),
        ({"model": "m.dcq"}, "dcq.load"),
        ({"exclude": "a text"}, "not one string"),
    ]:
        with pytest.raises(dcq.DCQError, match=message):
            dcq.suggest(["a"], **arguments)


def test_a_much_repeated_text_is_offered_only_as_a_random_row():
    repeated = distinct_texts(10, 1)
    texts = pd.concat([distinct_texts(40), repeated.repeat(96)], ignore_index=True)
    batch = dcq.suggest(texts, n=25)
    assert batch["text"].isin(repeated).sum() >= 4
    assert batch["representative"][batch["text"].isin(repeated)].all()


def test_shares_use_the_representative_rows_alone(model, unseen):
    rows = unseen[:500].assign(text=distinct_texts(500))
    sample, wrong = rows[:100], rows[100:400].assign(label=model.classes_[0])
    batches = pd.concat([sample.assign(representative="TRUE"), wrong.assign(representative="")])
    pd.testing.assert_frame_equal(
        model.estimate_shares(rows, labelled=batches), model.estimate_shares(rows, labelled=sample)
    )
    with pytest.raises(dcq.DCQError, match="at least 20 representative rows"):
        model.estimate_shares(rows, labelled=batches[90:])


def test_shares_weigh_a_much_repeated_text_of_a_batch_by_its_duplicates(model, unseen):
    first, second = model.classes_
    misread = unseen["text"][model.predict_proba(unseen["text"])[:, 0].argmax()]
    viral = pd.DataFrame({"text": [misread] * 1_000, "label": second, "day": 1})
    others = unseen.assign(text=unseen["text"] + " " + distinct_texts(2_000), day=unseen.index % 2)
    rows = pd.concat([others, viral], ignore_index=True)
    batch = dcq.suggest(rows, n=500)
    batch = batch.join(rows[["label", "day"]])
    shares = model.estimate_shares(rows, "day", labelled=batch).query("label == @first")
    truth = (rows["label"] == first).groupby(rows["day"]).mean().to_numpy()
    assert shares["share"].to_numpy() == pytest.approx(truth, abs=0.08)


def test_the_gain_from_labels_is_clear_only_while_there_is_more_to_learn():
    def gain(n_words):
        words = np.random.default_rng(0).integers(n_words, size=360)
        texts = (
            distinct_texts(360, words=WORDS[-99:]) + " " + (WORDS[words] + " ").astype(object) * 3
        )
        return label_gain(texts, words % 2, np.arange(360) < 300, dcq.DCQClassifier(1))

    assert str(gain(150)).startswith("More labels are still helping.")
    assert str(gain(2)).startswith("More labels are helping little")
    assert str(LabelGain(0.01, -0.05, 0.07, 80)).startswith("It is not yet clear")


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_the_gain_is_the_difference_of_scikit_learns_f1(average):
    truth, worse, better = sides = np.random.default_rng(0).random((3, 80, 4)) < 0.4
    found = _paired_bootstrap(*map(sparse.csr_matrix, sides * 1.0), average == "micro")
    expected = f1_score(truth, better, average=average) - f1_score(truth, worse, average=average)
    assert found.gain == pytest.approx(expected)


def test_the_models_that_score_a_batch_learn_from_its_chosen_rows_too(model, train):
    batch = train[:200].drop_duplicates("text").assign(representative=lambda rows: rows.index < 40)
    sample = LabelledSample.of(batch, model.model_, [], None)
    learnt = models_by_fold(sample, lambda rows: {*rows["text"].to_pylist()})
    assert sample.rows["text"].to_pylist() == batch["text"][batch["representative"]].tolist()
    assert {sum(text in texts for texts in learnt) for text in batch["text"]} == {4}
