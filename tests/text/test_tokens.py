import os
import subprocess
import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dcq.files.records import Dialect, _scan
from dcq.text import scanner
from dcq.text.characters import IGNORED, SPACE, characters
from dcq.text.tokens import from_token_lists, tokenise

PIECES = [
    *" \n\x0f@#&;:'()<3_^-/.!1aé\u0301\u200d\ufe0f\u2126😂🇧中",
    *["http://", "http:", "www.", "n't", "'ll", "&amp;", "&#", "&#x1F600;", "\u1112\u1161"],
]
texts = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=20).map("".join)


def run(*strings):
    return tokenise(pa.array(strings, pa.large_string()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@bo_1: mail a@b", "@bo_1 : mail a @ b"),
        ("(http://t.co/a?b=1), www.x.org.", "( http://t.co/a?b=1 ) , www.x.org ."),
        ("#win#2day #1", "#win # 2day # 1"),
        ("ok:) :-((( ;D <33 ^_^ (:", "ok :) :-((( ;D <33 ^_^ (:"),
        ("note:Do", "note : Do"),
        ("hi😂😂👍🏽🇧🇷🇵🇹👩\u200d💻", "hi 😂 😂 👍🏽 🇧🇷 🇵🇹 👩\u200d💻"),
        ("I'm DON'T we’ll o'clock 'so'", "I 'm DO N'T we 'll o'clock ' so '"),
        ("&quot;a&quot; &amp;lt;3 &#233;&#xE9; &nope;", '" a " <3 éé & nope ;'),
        ("1,000.50 at 9:30... what?!?", "1,000.50 at 9:30 ... what ?!?"),
        ("Привет, мир", "Привет , мир"),
        ("नमस्ते दुनिया। مرحبا؟", "नमस्ते दुनिया । مرحبا ؟"),
        ("我爱ねこ。한국어", "我 爱 ね こ 。 한국어"),
        ("http:\x0f\x0f", "http :"),
        (" \t\u00a0\u200b\x85", ""),
    ],
)
def test_tokens(text, expected):
    assert run(text).to_lists() == [expected.split()]


@pytest.mark.parametrize(
    ("form", "word", "kind"),
    [
        ("SOooOO", "soo", scanner.WORD),
        ("ΟΔΌΣ", "οδόσ", scanner.WORD),
        ("10000", "10000", scanner.NUMBER),
        ("@Bo", "@user", scanner.MENTION),
        ("www.a", "http://", scanner.LINK),
        ("HTTPS://t.co/x", "http://", scanner.LINK),
        ("#Yesss", "#yess", scanner.HASHTAG),
        (":))))", ":))", scanner.EMOTICON),
        ("😂", "😂", scanner.EMOJI),
        ("!!!!", "!!", scanner.MARKS),
    ],
)
def test_words_and_kinds(form, word, kind):
    types = run(form).types
    assert (types.words.to_strings(), types.kinds.tolist()) == ([word], [kind])


@pytest.mark.parametrize("text", ["ação", "Việt", "한국어", "がぎ", "йод"])
def test_decomposed_text_equals_composed(text):
    assert run("", unicodedata.normalize("NFD", text), "a").to_lists()[1] == run(text).to_lists()[0]


def test_every_character_is_composed():
    every = [f"e{chr(point)}" for point in range(0x20000) if not 0xD800 <= point < 0xE000]
    composed = [unicodedata.normalize("NFC", text) for text in every]
    assert np.array_equal(run(*every).fingerprints, run(*composed).fingerprints)


@given(texts.map(lambda text: text.replace("&", "")))
def test_no_visible_text_is_lost(text):
    tables = characters()
    visible = [
        chr(tables.plain[point]) if point < 0x20000 else chr(point)
        for point in map(ord, unicodedata.normalize("NFC", text))
        if not 0xE0000 <= point < 0xF0000
        and (point >= 0x20000 or tables.classes[point] not in (SPACE, IGNORED))
    ]
    assert "".join(run(text).to_lists()[0]) == "".join(visible)


@given(st.lists(texts, max_size=5))
@example(["\u2126", "e\u0301"])
@example(["http:\x0f\x0f"])
def test_batch_does_not_matter(batch):
    together = tokenise(pa.array(["sliced off", *batch], pa.large_string())[1:])
    alone = [run(text) for text in batch]
    assert together.to_lists() == [tokens.to_lists()[0] for tokens in alone]
    assert together.fingerprints.tolist() == [tokens.fingerprints[0] for tokens in alone]
    assert from_token_lists([batch]).ids.lengths.tolist() == [len(batch)]


@given(st.lists(texts, max_size=5), st.text(" \t\r\n\u00a0", min_size=1, max_size=4))
def test_spacing_does_not_matter(parts, gap):
    tokens = run(" ".join(parts), gap + gap.join(parts) + gap)
    assert tokens.to_lists()[0] == tokens.to_lists()[1]
    assert tokens.fingerprints[0] == tokens.fingerprints[1]


def test_fingerprints_tell_texts_apart():
    assert len(set(run("a b", "b a", "ab", "A b", "").fingerprints)) == 5


def test_type_table_grows():
    words = [f"w{number}" for number in range(30_000)]
    tokens = run(" ".join(words), " ".join(words[::-1]))
    assert tokens.to_lists() == [words, words[::-1]]
    assert tokens.types.forms.to_strings() == words


@given(st.text('",\r\n -01.a', max_size=30), st.integers(1, 3))
def test_record_scanner_stops_at_a_line_end(text, n_columns):
    dialect = Dialect(ord(","), ord('"'), n_columns, 0)
    end, _, n_lines, *_ = _scan(
        np.frombuffer(text.encode(), np.uint8),
        dialect,
        True,
        np.frombuffer(b"a,1", np.uint8),
        np.empty(0, np.int64),
    )
    assert end == 0 or text[end - 1] in "\r\n"
    assert n_lines == text[:end].count("\n")


def test_kernels_stay_in_bounds(tmp_path):
    # Cached machine code has no checks, so this needs a cache of its own.
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    chosen = "batch_does_not_matter or type_table or record_scanner"
    options = ["-q", "-p", "no:cacheprovider", "-W", "ignore:Cannot cache compiled function"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", __file__, "-k", chosen, *options],
        env=os.environ | checked,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
