"""Repeats are evidence, and reposts that were cut short are copies."""

import numpy as np
import pandas as pd
import pytest
from sample_rows import WORDS, noisy_rows, shards_of

import dcq

ROWS, NEW = (noisy_rows(1_500, seed).astype({"label": str}) for seed in (0, 1))


def with_rows(texts, labels):
    return pd.concat([ROWS, pd.DataFrame({"text": texts, "label": labels})], ignore_index=True)


def fitted(rows, **settings):
    return dcq.DCQClassifier(**settings).fit(rows["text"], rows["label"])


@pytest.mark.parametrize("slot", ["fixed", "{number}", "{word}"])
def test_a_class_that_is_one_template_is_predicted_and_counted(slot):
    form = f"your code is {slot} so keep it to yourself and tell nobody else at all"
    texts = [form.format(number=1_000 + n, word=WORDS[n]) for n in range(600)]
    model = fitted(with_rows(texts[:400], "code"))
    assert (model.predict(texts[400:]) == "code").all()
    assert (model.predict(NEW["text"]) == "code").sum() == 0
    for n_codes in (0, 200):
        shares = model.estimate_shares([*NEW["text"][:800], *texts[400 : 400 + n_codes]])
        share = shares.set_index("label").loc["code", "share"]
        assert share == pytest.approx(n_codes / (800 + n_codes), abs=0.02)


def test_probabilities_follow_the_counts_on_every_path(tmp_path):
    labels = ["True"] * 70 + ["False"] * 20 + ["third"] * 10
    fitted(with_rows("so it goes", labels)).save(tmp_path / "model.dcq")
    model = dcq.load_predictor(tmp_path / "model.dcq")
    alone, among = model.predict_proba(["so  it goes"]), model.predict_proba(["so it goes", "bab"])
    assert alone[0] == pytest.approx([0.2, 0.7, 0.1], abs=0.01)
    assert (alone[0] == among[0]).all()


def test_a_number_that_decides_the_label_makes_no_template():
    texts = [f"the server answered with status {code} to the request" for code in (200, 500)]
    model = fitted(with_rows(np.repeat(texts, 50), np.repeat(["True", "False"], 50)))
    assert model.predict(texts).tolist() == ["True", "False"]
    assert len(model.model_.stacked.repeated.keys) == 2


def test_a_text_that_is_seldom_repeated_is_not_kept():
    assert fitted(with_rows(["call bob now"] * 4, "True")).model_.stacked.repeated is None


def test_updates_add_to_the_counts_and_fade_them():
    model = fitted(with_rows(["so it goes"] * 60, "True"))
    for _ in range(10):
        model.partial_fit(["so it goes"] * 4, ["A new class"] * 4)
    assert model.predict_proba(["so it goes"])[0] == pytest.approx([0.4, 0, 0.6], abs=0.02)
    model.partial_fit(["so it goes"] * 90, ["False"] * 90, fade=0.9)
    assert model.predict_proba(["so it goes"])[0, 1] == pytest.approx(0.9, abs=0.02)


def test_the_validation_gives_both_figures(tmp_path):
    def with_repeats(rows):
        return pd.concat([rows, *[ROWS[:30]] * 100])

    fitted(with_repeats(ROWS)).save(tmp_path / "model.dcq")
    model, test = dcq.load(tmp_path / "model.dcq"), with_repeats(NEW)
    report, tested = model.validation_, model.evaluate(test["text"], test["label"])
    assert report.accuracy == pytest.approx(model.score(NEW["text"], NEW["label"]), abs=0.05)
    assert report.with_repeats == pytest.approx(tested.with_repeats, abs=0.02)
    assert tested.with_repeats["accuracy"] == tested.accuracy > report.accuracy + 0.15
    assert "with repeats" in str(report)
    assert "with repeats" not in str(fitted(ROWS).validation_)


@pytest.mark.parametrize("several", [False, True])
def test_an_audit_flags_the_row_that_contradicts_its_copies(several):
    rows = with_rows(ROWS["text"][0] + " bab", [str(ROWS["label"][0] != "True")] * 100)[1:]
    labels = [*rows["label"][:-1], ROWS["label"][0]]
    found = dcq.suspect_labels(rows["text"], [[label] for label in labels] if several else labels)
    assert found.index[found.index >= len(ROWS) - 1].tolist() == [len(rows) - 1]


@pytest.mark.parametrize("ending", ["…", "...", " … https://t.example/a1"])
def test_a_repost_that_was_cut_short_joins_its_whole_text(ending):
    whole = ROWS[:300]
    lengths = np.random.default_rng(0).integers(28, 50, len(whole))
    cut = [f"RT @a: {text[:n]}{ending}" for text, n in zip(whole["text"], lengths, strict=True)]
    corpus, _ = shards_of(pd.concat([whole, whole.assign(text=cut)]))
    assert corpus.n_copies == len(whole)


def test_texts_that_only_open_alike_are_no_copies():
    opening = "well I never thought that "
    rows = ROWS[:200].assign(text=opening + ROWS["text"][:200])
    assert shards_of(pd.concat([rows, rows[:1].assign(text=opening + "...")]))[0].n_copies == 0
