"""The hashed n-grams, against plain Python."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dcq.compiled.ragged import Ragged
from dcq.conquer.linear import ngrams
from dcq.conquer.linear.ngrams import (
    BIGRAM,
    CHAR_NGRAM,
    FORM,
    PLACE,
    SKIP_GRAM,
    TRIGRAM,
    WORD,
    Ngrams,
)
from dcq.conquer.linear.vocabulary import COUNT_BITS, MAX_COUNT, Vocabulary, count_buckets
from dcq.text.character_ngrams import char_ngram_hashes, named_char_ngrams
from dcq.text.tokens import from_token_lists

FAMILIES = (WORD, BIGRAM, TRIGRAM, SKIP_GRAM, FORM, PLACE, CHAR_NGRAM)
TOKENS = st.sampled_from(["a", "A", "b", "ab", "Ab", "ba", "banana", "é", "É", "好", "!"])
TEXTS = st.lists(st.lists(TOKENS, max_size=9), min_size=1, max_size=20)


def plain_pieces(word, shortest, longest):
    padded = f" {word} "
    return [
        padded[start : start + size]
        for start in range(len(padded))
        for size in range(shortest, longest + 1)
        if start + size <= len(padded)
    ]


def plain_ngrams(forms, families):
    """Pairs of a family and an n-gram, in order."""
    words = [form.lower() for form in forms]
    edged = [None, *words, None] if words else []
    by_family = {
        WORD: words,
        BIGRAM: [tuple(edged[at : at + 2]) for at in range(len(edged) - 1)],
        TRIGRAM: [tuple(edged[at : at + 3]) for at in range(len(edged) - 2)],
        SKIP_GRAM: list(zip(words, words[2:], strict=False)),
        FORM: [form for form in forms if form != form.lower()],
        PLACE: [(word, 3 * at // len(words)) for at, word in enumerate(words)],
        CHAR_NGRAM: [piece for word in words for piece in plain_pieces(word, 2, 4)],
    }
    return [(family, ngram) for family in families for ngram in by_family[family]]


def emitted(texts, spec, whole_keys=False):
    """For each text, pairs of a family and a bucket."""
    source, bound = ngrams.source(from_token_lists(texts), spec, whole_keys)
    rows = []
    for row in range(len(texts)):
        n = ngrams.emit_row(source, row)
        assert n <= len(source.buckets)
        rows.append([*zip(source.families[:n].tolist(), source.buckets[:n].tolist(), strict=True)])
    assert sum(map(len, rows)) <= bound
    return rows


def assert_one_to_one(names, hashes):
    assert len(set(zip(names, hashes, strict=True))) == len(set(names)) == len(set(hashes))


@pytest.mark.parametrize("families", [(WORD,), *((WORD, own) for own in FAMILIES[1:]), FAMILIES])
@settings(max_examples=30)
@given(texts=TEXTS)
def test_hashes_are_equal_just_where_ngrams_are(families, texts):
    found = emitted(texts, Ngrams(families, 20, 2, 4), whole_keys=True)
    expected = [plain_ngrams(text, families) for text in texts]
    assert [[f for f, _ in row] for row in found] == [[f for f, _ in row] for row in expected]
    assert_one_to_one([n for row in expected for n in row], [k for row in found for _, k in row])


@settings(max_examples=30)
@given(TEXTS, st.integers(5, 32))
def test_a_bucket_is_the_top_of_the_hash_in_any_batch(texts, bits):
    spec = Ngrams(FAMILIES, bits, 2, 4)
    alone = [emitted([text], spec, whole_keys=True)[0] for text in texts]
    assert emitted(texts, spec) == [[(f, key >> 64 - bits) for f, key in row] for row in alone]


@given(st.lists(st.text("abé好😀", max_size=7), min_size=1), st.integers(1, 4), st.integers(0, 3))
def test_pieces_are_the_runs_of_characters(words, shortest, extra):
    sizes = shortest, shortest + extra
    expected = [plain_pieces(word, *sizes) for word in words]
    flat = [piece for row in expected for piece in row]
    numbers, names = named_char_ngrams(words, *sizes)
    assert [[names[number] for number in row] for row in numbers.to_lists()] == expected
    assert names == list(dict.fromkeys(flat))
    hashes = char_ngram_hashes(Ragged.from_strings(words), *sizes)
    assert hashes.lengths.tolist() == list(map(len, expected))
    assert_one_to_one(flat, hashes.values.tolist())


@settings(max_examples=60)
@given(TEXTS, st.sampled_from([5, 8, 14]), st.sampled_from([0, 0.5, 1]))
@example([["banana"] * 300, [], *[["a", "b", "a"]] * 40], 14, 1)
def test_encoding_counts_the_kept_buckets(texts, bits, share_kept):
    spec, tokens = Ngrams(FAMILIES, bits, 2, 4), from_token_lists(texts)
    kept = np.random.default_rng(0).random(1 << bits) < share_kept
    vocabulary = Vocabulary.from_flags(spec, np.packbits(kept, bitorder="little").view("<u4"))
    column_of = {bucket: column for column, bucket in enumerate(np.flatnonzero(kept).tolist())}
    assert vocabulary.n_columns == len(column_of)
    assert vocabulary.buckets().tolist() == list(column_of)
    assert (vocabulary.columns_of(np.arange(1 << bits)) == kept * kept.cumsum() - 1).all()

    (columns, codes, _), rows = vocabulary.encode(tokens), emitted(texts, spec)
    by_row = zip(rows, columns.to_lists(), Ragged(codes, columns.offsets).to_lists(), strict=True)
    for row, own_columns, own_codes in by_row:
        counts = Counter(bucket for _, bucket in row if bucket in column_of)
        first_family = {bucket: family for family, bucket in reversed(row)}
        assert own_columns == [column_of[bucket] for bucket in counts]
        assert [divmod(code, 1 << COUNT_BITS) for code in own_codes] == [
            (first_family[bucket], min(count, MAX_COUNT)) for bucket, count in counts.items()
        ]
    hits = np.bincount(np.array([b for row in rows for _, b in row], int), minlength=1 << bits)
    assert (count_buckets([tokens], spec) == hits.clip(max=255)).all()
