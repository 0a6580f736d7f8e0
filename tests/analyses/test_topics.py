import json
import pickle
import zipfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from browsing import MARKUP
from playwright.sync_api import expect
from sklearn.base import clone
from sklearn.metrics import adjusted_mutual_info_score
from tiny_encoder import topic_rows

import dcq
from dcq.analyses.topics import trends
from dcq.analyses.topics.terms import distinctive_terms
from dcq.text.inputs import as_texts

LATIN, THAI = "bcdfghklmnprstv", "กขคงจฉชซญดตถทธน"
HAN = [chr(0x4E00 + 7 * n) for n in range(400)]


def subjects(sizes, letters=LATIN, word_length=6, space=" "):
    """Texts whose words are mostly of their subject, with that subject as the label."""
    random = np.random.default_rng(0)
    words = np.array(
        [
            "".join(word)
            for word in (random.permutation(list(letters))[:word_length] for _ in range(200))
        ]
    )
    labels = random.permutation(np.arange(len(sizes)).repeat(sizes))
    places = np.where(
        random.random((len(labels), 9)) < 0.7,
        20 * labels[:, None] + random.integers(20, size=(len(labels), 9)),
        random.integers(140, 200, size=(len(labels), 9)),
    )
    rows = pd.DataFrame({"text": [space.join(row) for row in words[places]], "label": labels})
    return rows, words


@pytest.fixture(scope="module")
def rows():
    """The last subject is new from the fifth week on."""
    rows, random = subjects([500, 400, 300, 200])[0], np.random.default_rng(1)
    days = random.integers(np.where(rows["label"] == 3, 28, 0), 56)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return rows.assign(date=dates, source=random.choice(["web", MARKUP], len(rows)))


@pytest.fixture(scope="module")
def topics(rows):
    return dcq.TopicModel().fit(rows, by=["date", "source"], every="week")


def test_it_finds_the_subjects_and_their_number(topics, rows):
    found, words = topics.topics_, subjects([1])[1]
    assert np.mean(topics.predict(rows["text"]) == rows["label"]) > 0.99
    assert found["size"].tolist() == np.bincount(topics.predict(rows["text"])).tolist()
    for topic, _, terms, examples in found.itertuples(index=False):
        assert len(terms) == 10 and {*terms} <= {*words[20 * topic : 20 * topic + 20]}
        assert topics.predict(examples).tolist() == [topic] * 3
        assert {*examples} <= {*rows["text"]}


@pytest.mark.parametrize("sizes", [[200, 100], [100, 200], [60, 150, 100]])
@pytest.mark.parametrize("seed", [0, 1])
def test_topics_are_numbered_by_their_rows_with_duplicates(sizes, seed):
    rows = subjects(sizes)[0]
    rows = pd.concat([rows, *[rows[rows["label"] == 0][:1]] * 120])
    model = dcq.TopicModel(len(sizes), random_state=seed).fit(rows["text"])
    predicted = model.predict(rows["text"])
    assert model.topics_["size"].tolist() == sorted(np.bincount(predicted), reverse=True)
    assert model.topics_["size"].tolist() == np.bincount(predicted).tolist()
    assert model.predict_proba(rows["text"]).argmax(axis=1).tolist() == predicted.tolist()
    assert adjusted_mutual_info_score(rows["label"], predicted) > 0.9


@pytest.mark.parametrize(("letters", "word_length"), [(HAN, 2), (THAI, 6)])
def test_it_works_in_scripts_without_spaces(letters, word_length):
    rows, _ = subjects([250, 200, 150], letters, word_length, space="")
    model = dcq.TopicModel(3).fit(rows["text"][:500])
    assert adjusted_mutual_info_score(rows["label"][500:], model.predict(rows["text"][500:])) > 0.9


def test_order_chunks_and_a_cluster_change_nothing(topics, rows, client, visit):
    frame = dd.from_pandas(rows[::-1].reset_index(drop=True), npartitions=3)
    with visit(dcq.add_dashboard(client)) as page:
        other = clone(topics).fit(frame, by=["date", "source"], every="week")
        expect(page.locator("#model")).to_contain_text("4 topics of 1,400 texts")
        expect(page.locator("#topics")).to_contain_text(topics.topics_["terms"][0][0])
        expect(page.locator("#stages")).to_contain_text("neighbours")
        expect(page.locator("#clusters")).to_be_hidden()
    pd.testing.assert_frame_equal(other.topics_, topics.topics_)
    assert other.counts_["size"].tolist() == topics.counts_["size"].tolist()
    assert other.predict(frame["text"]).compute().tolist() == topics.predict(rows)[::-1].tolist()


def test_an_encoder_finds_topics_that_words_cannot(tiny_encoder, tmp_path):
    rows = topic_rows(150, 0, n_topics=4)

    def agreement(model):
        return adjusted_mutual_info_score(
            rows["label"], model.fit(rows["text"]).predict(rows["text"])
        )

    model = dcq.TopicModel(4, encoder=tiny_encoder)
    assert agreement(model) > agreement(dcq.TopicModel(4)) + 0.3
    assert not model.model_.encodes
    model.save(tmp_path / "t.dcq")
    assert dcq.load(tmp_path / "t.dcq").encoder == "tiny"


def test_counts_are_those_of_the_predictions_without_blank_texts(topics, rows):
    new = rows[:300].assign(text=rows["text"].mask(rows.index % 10 == 0, " "))
    new["source"] = new["source"].mask(new.index % 7 == 0)
    counts = topics.count(frame := dd.from_pandas(new, npartitions=3), by="source")
    pd.testing.assert_frame_equal(topics.count(frame["text"], by=frame["source"]), counts)
    new = new[new.index % 10 != 0].assign(topic=lambda kept: topics.predict(kept["text"]))
    expected = new.groupby(["source", "topic"], dropna=False).size()
    assert counts["size"].tolist() == expected.tolist()
    np.testing.assert_allclose(counts.groupby("source", dropna=False)["share"].sum(), 1)
    assert topics.count(rows)["size"].tolist() == topics.topics_["size"].tolist()
    assert topics.count([""], by=["a"]).empty


def test_a_file_or_a_pickle_has_texts_only_if_asked(topics, rows, tmp_path):
    example, path = topics.topics_["examples"][0][0], tmp_path / "t.dcq"
    assert example.encode() not in pickle.dumps(topics)
    for examples in (True, False):
        topics.save(path, examples)
        with zipfile.ZipFile(path) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        assert (example.encode() in content) == examples
        loaded = dcq.load(path, kind=dcq.TopicModel)
        same = ["topic", "size", "terms", *["examples"] * examples]
        pd.testing.assert_frame_equal(loaded.topics_[same], topics.topics_[same])
    expected = topics.predict_proba(rows["text"])
    for model in (loaded, dcq.load_predictor(path), pickle.loads(pickle.dumps(topics))):
        np.testing.assert_array_equal(model.predict_proba(rows["text"]), expected)
    with pytest.raises(dcq.DCQError, match="holds a TopicModel"):
        dcq.load(path, kind=dcq.DCQClassifier)


def test_a_compressed_model_fits_and_keeps_its_topics(topics, rows, tmp_path):
    topics.compress("8kB").save(path := tmp_path / "small.dcq", examples=True)
    assert path.stat().st_size <= 8_000
    assert np.mean(dcq.load(path).predict(rows["text"]) == topics.predict(rows["text"])) > 0.98


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        ([], {}, "in 0 distinct texts"),
        (["same", "RT @a: same", "", None], {}, "in 1 distinct texts"),
        (["rain", "snow", "hail"], {"n_topics": 4}, "cannot find 4 topics in 3"),
        (["rain", "snow", "hail"], {}, "no words in common"),
        (["1", "2", "3 3"], {}, "no words in common"),
        (["cold rain", "rain cold x", "goal", "goal y"], {"n_topics": 3}, "ask for fewer"),
        (["rain"], {"n_topics": 501}, "n_topics must be"),
        (["rain"], {"encoder": 3}, "encoder must be"),
    ],
)
def test_texts_that_have_no_topics_are_refused(texts, settings, message):
    with pytest.raises(dcq.DCQError, match=message):
        dcq.TopicModel(**settings).fit(texts)


def test_terms_are_phrases_where_words_belong_together_and_are_never_rare():
    texts = [f"the new york {word}" for word in ["aa", "bb", "cc", "dd", "ee", "secret"]]
    texts += [f"{word}的北京" for word in "甲乙丙丁戊"]
    found = distinctive_terms(as_texts(texts), np.repeat([0, 1], [6, 5]), 3)
    assert found[0] == ["new york"] and len(found[1][0]) == 2 and found[2] == []


def test_changes_are_found_where_they_are_and_seldom_by_chance():
    random, shares = np.random.default_rng(0), np.full((30, 10), 0.1)
    assert sum(bool(trends.changes(random.multinomial(300, shares))) for _ in range(100)) <= 2
    shares[20:, 0], shares[5:8, 1], shares[:12, 2] = 0.3, 0.4, 0.3
    found = trends.changes(random.multinomial(3_000, shares / shares.sum(axis=1, keepdims=True)))
    periods = pd.date_range("2024-01-01", periods=30)
    assert {change.topic: (change.first, change.last) for change in found[:3]} == {
        0: (20, 29),
        1: (5, 7),
        2: (0, 11),
    }
    sentences = {change.topic: change.sentence(periods) for change in found}
    assert "rose" in sentences[0] and "from 2024-01-21 on" in sentences[0]
    assert (
        "2024-01-06, and fell back on 2024-01-09" in sentences[1]
        and "from 2024-01-13 on" in sentences[2]
    )


def test_the_page_shows_a_new_subject_and_keeps_markup_as_text(rows, visit, tmp_path):
    marked = rows.assign(text=f"{MARKUP} " + rows["text"])
    model, path = dcq.TopicModel(4).fit(marked, by=["date", "source"], every="week"), tmp_path / "p"
    model.to_html(quiet := path.with_suffix(".htm"))
    assert model.topics_["examples"][0][0][-30:] not in quiet.read_text("utf-8")
    model.to_html(path := path.with_suffix(".html"), examples=True, data=MARKUP)
    with visit(path.as_uri()) as page:
        expect(page.locator("#changes tr").nth(1)).to_contain_text("3: ")
        expect(page.locator("#changes tr").nth(1)).to_contain_text("from 2024-01-29 on")
        expect(page.locator("#topic-0 rect")).to_have_count(8)
        expect(page.locator("#topic-0 q").first).to_contain_text(MARKUP)
        expect(page.locator(".groups th")).to_have_text(["topic", MARKUP, "web"])
        page.fill("#search", "no such word")
        expect(page.locator("#no-match")).to_be_visible()
        page.fill("#search", model.topics_["terms"][2][0].upper())
        expect(page.locator("#topic-2")).to_be_visible()


def test_the_commands_go_from_a_file_to_the_rows_of_a_topic(command, topics, rows):
    rows.rename(columns={"text": "Body"}).to_csv("in.csv", index=False, sep=";")
    out, _ = command("topics in.csv --text body --by date --every week -o t.dcq --counts c.csv")
    assert topics.topics_["terms"][0][0] in out and topics.topics_["examples"][0][0] not in out
    assert "Topic 3" in out and "from 2024-01-29 on" in out
    assert pd.read_csv("c.csv").groupby("topic")["size"].sum().equals(topics.topics_["size"])
    command("compress t.dcq --size 20kB -o small.dcq")
    command("predict small.dcq in.csv -o out.jsonl")
    predicted = [
        json.loads(line)["prediction"] for line in Path("out.jsonl").read_text().splitlines()
    ]
    assert predicted == topics.predict(rows["text"]).tolist()
    command("filter t.dcq in.csv --keep 2 -o kept.csv")
    assert (pd.read_csv("kept.csv", sep=";")["label"] == 2).mean() > 0.98
    for words, message in {
        "evaluate t.dcq in.csv": "holds a TopicModel",
        "topics in.csv --text body -o topics.csv": "-o saves a model",
        "topics in.csv --text body --counts in.csv": "is an input",
        "topics in.csv --text body --by source --every day": "needs a column of dates",
    }.items():
        assert message in command(words, status=1)[1]
