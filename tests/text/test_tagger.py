import pickle
from pathlib import Path

import numpy as np
import pytest

import dcq
from dcq.text import tagger
from dcq.text.tagger_training import train_tagger
from dcq.text.tokens import from_token_lists
from dcq.text.treebank import read_conllu, score_tagger

WORDS = [
    "I",
    "love",
    "the",
    "old",
    "Rio",
    "runs",
    ",",
    "42",
    "@a",
    "@b",
    "www.x",
    "😂",
    "do",
    "não",
]
TREEBANK = """\
# text = Gosto do mar.
1 Gosto _ VERB
2-3 do _ _
2 de _ ADP
3 o _ DET
4 mar _ NOUN
4.1 vazio _ _
5 . _ PUNCT

1 Ela _ PRON
2 canta _ VERB
"""


def sentences(n):
    random = np.random.default_rng(0)
    return [random.choice(WORDS, random.integers(12)).tolist() for _ in range(n)]


def extend(state, value):
    return ((state ^ state >> 32) + value + 0xD6E8FEB86659FD93) * 0x9E3779B97F4A7C15 % 2**64


def slow_tags(sentence, table):
    line, _, traits = tagger.describe(from_token_lists([sentence]))
    padded = traits[line].tolist()
    tags = [tagger.NO_TAG] * 2
    for at in range(len(sentence)):
        window = padded[at : at + tagger.WINDOW]
        before, own, after = window[1:4]  # Traits 0, 2 and 3: word, shape, shape with ending.
        hashes = [extend(window[p][trait], n) for n, (p, trait) in enumerate(tagger.TEMPLATES)]
        hashes += [
            extend(before[0], own[0]),
            extend(2**64 - 1 - own[0], after[0]),
            extend(own[0], tags[-1] + 100),
            extend(own[0], after[3]),
            extend(own[3], tags[-1] + 200),
            extend(extend(before[2], own[2]), after[2]),
            extend(extend(own[2], tags[-2]), tags[-1]),
        ]
        rows = [value >> 64 - tagger.TABLE_BITS for value in hashes]
        tags.append(int(np.append(table[rows].sum(axis=0), 0).argmax()))
    return [tagger.UPOS[tag] for tag in tags[2:]]


@pytest.mark.parametrize("language", tagger.LANGUAGES)
def test_a_batch_equals_slow_tagging_of_each_sentence(language):
    pos, batch = dcq.PosTagger(language), sentences(100)
    assert pos.tag(batch) == [slow_tags(sentence, pos.table) for sentence in batch]


def test_batch_does_not_matter():
    pos, texts = dcq.PosTagger(), [" ".join(sentence) for sentence in sentences(40)]
    assert pos.transform(texts).to_pylist() == [pos.transform([t])[0].as_py() for t in texts]


def test_empty_input():
    pos = dcq.PosTagger()
    assert pos.tag([]) == pos.transform([]).to_pylist() == []
    assert pos.transform(["", None, " ", "I"]).to_pylist() == [[], [], [], ["PRON"]]
    assert [len(tags) for tags in pos.tag([[], [""], ["New York", " ", ""]])] == [0, 1, 3]


def test_pickling_keeps_the_weights():
    pos = dcq.PosTagger("pt")
    assert np.array_equal(pickle.loads(pickle.dumps(pos)).table, pos.table)


@pytest.mark.parametrize("language", tagger.LANGUAGES)
def test_shipped_weights_are_small(language):
    assert (Path(tagger.__file__).parent / "data" / f"{language}.npz").stat().st_size <= 4_000_000


def test_training(tmp_path):
    lines = [row if "#" in row else row.replace(" ", "\t") for row in TREEBANK.splitlines()]
    (tmp_path / "tiny.conllu").write_text("\n".join(lines))
    treebank = read_conllu(tmp_path / "tiny.conllu")
    assert [form for form, _ in treebank[0].words] == ["Gosto", "de", "o", "mar", "."]
    assert [sentence.text for sentence in treebank] == ["Gosto do mar.", "Ela canta"]

    train_tagger(treebank * 10, tmp_path / "tiny.npz")
    pos = dcq.PosTagger(weights=tmp_path / "tiny.npz")
    assert pos.transform(["Gosto do mar."]).to_pylist() == [["VERB", "ADP", "NOUN", "PUNCT"]]
    assert set(score_tagger(pos, treebank).values()) == {1}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dcq.PosTagger("xx"), "'xx'.*en, pt"),
        (lambda: dcq.PosTagger().tag(["raw text"]), "transform"),
        (lambda: dcq.PosTagger().tag([["a", None]]), "strings"),
        (lambda: dcq.PosTagger().transform([1, 2]), "strings"),
        (lambda: dcq.PosTagger(weights="absent.npz"), "cannot read.*absent.npz"),
        (lambda: dcq.PosTagger(weights=__file__), "train-tagger"),
        (lambda: read_conllu("absent.conllu"), "cannot read absent.conllu"),
        (lambda: read_conllu(__file__), "not CoNLL-U"),
        (lambda: train_tagger([], Path("unwritten.npz")), "no sentences"),
    ],
)
def test_errors(call, message):
    with pytest.raises(dcq.DCQError, match=message):
        call()
