import numpy as np
import pandas as pd
import pytest
from sample_rows import WORDS, noisy_rows, shards_of

import dcq
from dcq.corpus import duplicates
from dcq.text.inputs import as_texts
from dcq.text.sketches import N_MINHASHES, exact_hashes, sketch
from dcq.text.tokens import utf8_rows


def near_copies(rows, times):
    tails = np.random.default_rng(0).choice(WORDS, (times, len(rows)))
    varied = (rows.assign(text=f"@u{n} " + rows["text"] + " " + tails[n]) for n in range(times))
    return pd.concat([rows, *varied], ignore_index=True)


def sketches(*texts):
    return sketch(utf8_rows(as_texts(texts)), np.arange(len(texts)))[0][:, 1:N_MINHASHES]


def test_a_retweet_is_an_exact_copy():
    texts = ["so good", "RT @bo: so good", "RT @a_1: RT @bo:  so good", "so good!", "RT @bo"]
    hashes = exact_hashes(utf8_rows(as_texts(texts)))
    assert (hashes == hashes[0]).tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("n_shared", [4, 10, 16, 20])
def test_sketches_agree_as_far_as_the_words_do(n_shared):
    shares = []
    for seed in range(200):
        words = np.random.default_rng(seed).permutation(WORDS)
        one, other = sketches(" ".join(words[:20]), " ".join(words[20 - n_shared : 40 - n_shared]))
        shares.append((one == other).mean())
    assert np.mean(shares) == pytest.approx(n_shared / (40 - n_shared), abs=0.03)


def test_a_sketch_ignores_names_links_numbers_and_case_and_needs_no_spaces():
    one, other = sketches(
        "Order 17 is on its way, @bo http://a.b/c", "order 2,048 is on its WAY @al"
    )
    assert (one == other).all()
    text = "".join(map(chr, range(0x4E00, 0x4E50)))
    one, other, unlike = sketches(text, text + "你好", text[::-1])
    assert (one == other).mean() > 0.7 > 0.2 > (one == unlike).mean()


@pytest.mark.parametrize("rows_per_part", [10**6, 900])
def test_near_copies_share_a_shard(rows_per_part, monkeypatch):
    monkeypatch.setattr(duplicates, "_ROWS_PER_PART", rows_per_part)
    corpus, shards = shards_of(near_copies(noisy_rows(500, 0), 7))
    assert 3_470 <= corpus.n_copies <= 3_500
    assert sum(len(set(shard.groups)) for shard in shards) == corpus.n_rows - corpus.n_copies
    assert sum(shard.batch.n_rows for shard in shards) == 4_000


@pytest.mark.parametrize(("times", "found"), [(0, False), (7, True)])
def test_a_large_corpus_is_searched_if_a_sample_shows_near_copies(times, found, monkeypatch):
    monkeypatch.setattr(duplicates, "_ALWAYS_SEARCHED_ROWS", 0)
    assert (shards_of(near_copies(noisy_rows(1_000, 0), times))[0].n_copies > 6_900) == found


def test_near_copies_cost_neither_accuracy_nor_calibration():
    rows, new = noisy_rows(4_000, 0), noisy_rows(4_000, 1)
    plain, copied = (
        dcq.DCQClassifier(1).fit(own["text"], own["label"]).evaluate(new["text"], new["label"])
        for own in (rows, near_copies(rows, 7))
    )
    assert copied.accuracy > plain.accuracy - 0.01
    assert copied.calibration_error < plain.calibration_error + 0.015
    assert copied.choices["copies"][0] > 27_500


def test_short_texts_with_a_word_added_are_copies_where_near_copies_are_rife():
    short = noisy_rows(200, 1).assign(text=lambda rows: rows["text"].str[:11])
    assert shards_of(near_copies(short, 7))[0].n_copies < 50
    corpus = shards_of(near_copies(pd.concat([short, noisy_rows(500, 0)], ignore_index=True), 7))[0]
    assert 690 <= corpus.n_rows - corpus.n_copies <= 710


def test_groups_do_not_depend_on_the_order_of_the_rows():
    rows = near_copies(noisy_rows(300, 0), 3)
    one, other = (dcq.DCQClassifier().fit(own["text"], own["label"]) for own in (rows, rows[::-1]))
    assert (one.predict_proba(rows["text"]) == other.predict_proba(rows["text"])).all()


def test_copies_that_disagree_count_by_their_shares():
    texts = [f"RT @u{n}: {word} again" for word in WORDS[:300] for n in range(10)]
    labels = [n < (8 if number % 2 else 3) for number in range(300) for n in range(10)]
    model = dcq.DCQClassifier().fit(texts, labels)
    stated = model.predict_proba([f"{word} again" for word in WORDS[:300]])[:, 1]
    assert model.n_copies_ == 2_700
    assert stated.mean() == pytest.approx(0.55, abs=0.05)
    assert stated[1::2].mean() > 0.55 > 0.5 > stated[::2].mean()


def test_texts_that_differ_in_the_word_that_decides_are_no_copies():
    texts = [
        f"thank you for your order of the {word} which we will send as soon as we can"
        for word in WORDS
    ]
    model = dcq.DCQClassifier().fit(texts, labels := np.arange(len(texts)) % 2)
    assert model.n_copies_ == 0
    assert model.score(texts, labels) > 0.95


def test_cross_validation_keeps_copies_in_one_fold():
    rows = noisy_rows(300, 0).assign(label=np.random.default_rng(5).random(300) < 0.5)
    rows = near_copies(rows, 4)
    scores = dcq.cross_validate(dcq.DCQClassifier(), rows["text"], rows["label"], folds=3)
    assert scores["accuracy"].mean() < 0.6
