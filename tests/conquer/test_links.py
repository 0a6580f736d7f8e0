from pathlib import Path

import numpy as np
import pytest
from sample_rows import WORDS, noisy_rows

import dcq
from dcq.text.links import with_links_opened
from dcq.text.tokens import tokenise_one


def rows_with_links(form, n_rows, seed):
    random, rows = np.random.default_rng(seed), noisy_rows(n_rows, seed)
    labels = random.integers(2, size=n_rows)
    names = np.array([["lantern", "harbour"], ["meadow", "granite"]])[labels, labels[::-1]]
    slots = zip(names, random.integers(10**6, size=n_rows), rows["text"], strict=True)
    return [form.format(*values) for values in slots], labels


@pytest.mark.parametrize(
    "form", ["https://www.{0}.example/p/{1}", "{2} http://a.example/{1}/the-{0}_story?id=7"]
)
def test_a_host_or_a_path_that_tells_the_label_is_learnt(form, tmp_path):
    dcq.DCQClassifier().fit(*rows_with_links(form, 800, 0)).save(tmp_path / "model.dcq")
    model, (texts, labels) = dcq.load(tmp_path / "model.dcq"), rows_with_links(form, 300, 1)
    assert model.choices_["links"][0]
    assert model.score(texts, labels) > 0.97
    assert model.predict_proba(texts[:1]) == pytest.approx(model.predict_proba(texts)[:1])
    assert "lantern" in " ".join(model.top_terms(5)["term"])
    name = next(word for word in ("lantern", "harbour", "meadow", "granite") if word in texts[0])
    assert name in model.explain(texts[0], 2).terms["term"].tolist()


def test_links_that_only_add_noise_stay_closed():
    rows, random = noisy_rows(3_000, 0), np.random.default_rng(0)
    words = WORDS[random.integers(len(WORDS), size=(len(rows), 20))]
    texts = rows["text"] + [" http://a.example/" + "/".join(path) for path in words]
    assert not dcq.DCQClassifier().fit(texts, rows["label"]).choices_["links"][0]


def test_opening_keeps_the_other_tokens_and_is_done_once():
    tokens = with_links_opened(tokenise_one("www.a.example/caf%C3%A9 ok http://a.example, @bo"))
    (words,) = tokens.to_lists()
    assert words[:5] == ["www.a.example/caf%C3%A9", "a", "example", "café", "ok"]
    assert words[5:] == ["http://a.example", "a", "example", ",", "@bo"]
    assert with_links_opened(tokens) is tokens


def test_released_models_keep_their_links_closed():
    path = Path(__file__).parents[1] / "models" / "format-2-clusters.dcq"
    assert not dcq.load(path).model_.stacked.linear.vocabulary.ngrams.links
