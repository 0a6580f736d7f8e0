"""`find_duplicates`: what is a copy and what is not, whatever holds the texts."""

import random

import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dcq
from dcq.corpus import joining

TEXT = "The night ferry to Lisbon can't sail because of a storm, so we sleep in the harbour"


def are_copies(*texts, **options):
    return not dcq.find_duplicates(texts, **options).any()


@pytest.mark.parametrize(
    "copy",
    [
        TEXT,
        f"RT @ana: RT @bo: {TEXT}",
        f'rt @ana "{TEXT}" (via @bo)',
        TEXT.upper(),
        TEXT.replace("'", "").replace(",", "") + "!!",
        f"@ana {TEXT} #travel https://t.co/a1 😀",
        TEXT.replace("night", "evening"),
        TEXT.replace("night", "evening").replace("storm", "gale"),
        TEXT.replace("a storm", "a bad storm"),
        TEXT.replace("night ", ""),
        TEXT[:45] + "…",
        f"RT @ana: {TEXT[:50]}... https://t.co/a1",
    ],
)
def test_a_copy_is_found_before_or_after_its_original(copy):
    assert are_copies(TEXT, copy)
    assert are_copies(copy, TEXT)
    assert are_copies(TEXT, copy, exact=True) == (copy == TEXT)


@pytest.mark.parametrize(
    "pair",
    [
        (
            "这家酒店的位置很方便，房间干净，早餐也很丰富",
            "这家酒店的位置很方便 房间整洁 早餐也很丰富！",
        ),
        (
            "วันนี้อากาศดีมากเราจึงออกไปเดินเล่นที่สวนสาธารณะใกล้บ้าน",
            "วันนี้อากาศดีมากเราจึงออกไปวิ่งเล่นที่สวนสาธารณะใกล้บ้าน",
        ),
        ("Москва слезам не верит", "МОСКВА СЛЕЗАМ НЕ ВЕРИТ."),
        ("café", "cafe\u0301"),
        ("you &lt;3", "YOU &LT;3"),
    ],
)
def test_copies_in_other_scripts(pair):
    assert are_copies(*pair)


@pytest.mark.parametrize(
    "pair",
    [
        ("I love this film so much", "I hate this film so much"),
        (TEXT, TEXT.replace("can't", "can")),
        ("这家酒店的位置很方便，房间干净", "这家酒店的位置不方便，房间干净"),
        (f"{TEXT} for 2 days", f"{TEXT} for 3 days"),
        (f"{TEXT} from 2 to 3", f"{TEXT} from 3 to 2"),
        ("take 1.5 mg", "take 15 mg"),
        ("it is -5 here", "it is 5 here"),
        ("flights from Paris to Rome", "flights from Rome to Paris"),
        ("how to sort a list in C#", "how to sort a list in C++"),
        ("back at work on Monday :)", "back at work on Monday :("),
        ("I love", "I love #python"),
        ("look https://t.co/a", "look https://t.co/b"),
        ("https://t.co/a", "https://t.co/b"),
        ("😀", "😡"),
        ("!!!", "???"),
        ("Good morning everyone...", "Good morning everyone, off to work"),
        ("", ""),
        (" ", " "),
        (None, None),
    ],
)
def test_texts_that_differ_are_kept_apart(pair):
    assert not are_copies(*pair)


def test_common_words_are_weak_evidence():
    opening = "how do I go about trying to"
    pair = [f"{opening} activate my card", f"{opening} cancel my card"]
    others = [f"{opening} {number} my card" for number in range(1_000)]
    assert are_copies(*pair)
    assert dcq.find_duplicates(pair + others)[1] == 1


def test_no_two_of_many_numbers_are_equal_by_chance():
    texts = [f"order {number}" for number in range(100_000)]
    assert len(np.unique(dcq.find_duplicates(texts))) == len(texts)


def test_versions_addresses_and_names_with_signs_stay_apart():
    texts = [f"bump to {a}.{b}.{c}" for a in range(12) for b in range(30) for c in range(12)]
    texts += [f"{name} developer" for name in ("C", "C#", "C++", "F#", "F")]
    assert len(np.unique(dcq.find_duplicates(texts))) == len(texts)


def test_a_cut_text_does_not_join_two_whole_ones():
    endings = ["and eat cold beans by torchlight until dawn", "while the crew mends a torn sail"]
    texts = [f"{TEXT}…", *(f"{TEXT} {ending}" for ending in endings)]
    assert dcq.find_duplicates(texts).tolist() == [0, 0, 2]


def word(rng):
    return "".join(rng.choices("bcdfghklm", k=7))


def test_small_edits_do_not_chain():
    rng = random.Random(0)
    texts = [[word(rng) for _ in range(20)]]
    for at in range(20):
        texts.append([*texts[-1][:at], word(rng), *texts[-1][at + 1 :]])
    rng.shuffle(texts)
    firsts = dcq.find_duplicates([" ".join(words) for words in texts])
    assert 1 < len(set(firsts)) < 10
    for words, first in zip(texts, firsts, strict=True):
        assert len(set(words) - set(texts[first])) <= 6


@pytest.fixture(scope="module")
def families():
    """Texts with up to three copies each, in no order, and the first row of each one's family."""
    rng, rows = random.Random(0), []
    vocabulary = [word(rng) for _ in range(3_000)]
    for family in range(1_000):
        words = rng.choices(vocabulary, k=rng.randrange(12, 30))
        text, at = " ".join(words), rng.randrange(len(words))
        edited = " ".join([*words[:at], word(rng), *words[at + 1 :]])
        copies = [text, f"RT @a: {text.title()}", edited, f"{text[:-9]}…"]
        rows += [(copy, family) for copy in [text, *rng.sample(copies, rng.randrange(4))]]
    rng.shuffle(rows)
    first_of = {}
    firsts = [first_of.setdefault(family, row) for row, (_, family) in enumerate(rows)]
    return [text for text, _ in rows], firsts


@pytest.mark.parametrize(
    "holder",
    [
        list,
        lambda texts: pd.DataFrame({"id": 0, "text": texts}, index=range(len(texts), 0, -1)),
        lambda texts: dd.from_pandas(pd.Series(texts), npartitions=7),
        lambda texts: db.from_sequence(texts, npartitions=3),
    ],
)
def test_planted_families_are_found_exactly(holder, families):
    texts, expected = families
    firsts = dcq.find_duplicates(holder(texts))
    assert (type(firsts), firsts.dtype) == (np.ndarray, np.int64)
    assert firsts.tolist() == expected


@pytest.mark.usefixtures("client")
def test_on_a_cluster(families):
    texts, expected = families
    assert dcq.find_duplicates(dd.from_pandas(pd.Series(texts), npartitions=3)).tolist() == expected


def test_exact_agrees_with_a_dictionary(families):
    first_of = {}
    expected = [first_of.setdefault(text, row) for row, text in enumerate(families[0])]
    assert dcq.find_duplicates(families[0], exact=True).tolist() == expected


def test_no_rows_and_empty_partitions():
    assert dcq.find_duplicates([]).tolist() == []
    texts = dd.from_pandas(pd.Series(["a", "b", "b", "b"]), npartitions=4)
    assert dcq.find_duplicates(texts[texts != "a"]).tolist() == [0, 0, 0]


def test_bad_input_is_refused(monkeypatch):
    with pytest.raises(dcq.DCQError, match="not one string"):
        dcq.find_duplicates("text")
    with pytest.raises(dcq.DCQError, match="exact must be"):
        dcq.find_duplicates(["text"], exact="no")
    monkeypatch.setattr(joining, "MAX_ROWS", 1)
    with pytest.raises(dcq.DCQError, match="more than 1 rows"):
        dcq.find_duplicates(["a", "b"])
