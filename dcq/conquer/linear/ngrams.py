"""The shared model's features: the n-grams of a text, hashed into buckets."""

from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel
from dcq.compiled.hashing import extend
from dcq.compiled.ragged import Ragged
from dcq.text.character_ngrams import char_ngram_hashes
from dcq.text.links import with_links_opened
from dcq.text.tokens import Tokens

# The families of n-grams, in order: a word; a bigram; a trigram; a skip-gram, which is two words
# with one between; a word as written, where that differs from its normal form; a word with the
# third of the text that it is in; and a character n-gram of a word.
WORD, BIGRAM, TRIGRAM, SKIP_GRAM, FORM, PLACE, CHAR_NGRAM = range(7)
N_FAMILIES = 7
EDGE = np.uint64(0)  # Stands for the word before a text and the word after it.


class Ngrams(NamedTuple):
    """Which n-grams a model has. The model file calls a character n-gram a "piece"."""

    families: tuple[int, ...]
    bits: int  # There are 2 ** bits buckets.
    shortest_char_ngram: int
    longest_char_ngram: int
    # The fraction of a text's squared norm that its character n-grams get. Its word n-grams get the
    # rest.
    char_ngram_weight: float = 0.5
    links: bool = False  # Whether the host and the path of a link are words of the text.

    def read(self, tokens: Tokens) -> Tokens:
        """Give the tokens that the n-grams are made of, with links split into words if need be."""
        return with_links_opened(tokens) if self.links else tokens

    @property
    def char_ngram_range(self) -> tuple[int, int]:
        return self.shortest_char_ngram, self.longest_char_ngram


class NgramSource(NamedTuple):
    """What `emit` reads, and the buffers that it fills for one text."""

    ids: Ragged
    word_hashes: np.ndarray
    form_hashes: np.ndarray
    char_ngrams: Ragged
    enabled: int  # A bit per family.
    shift: np.uint64
    words: np.ndarray
    buckets: np.ndarray
    families: np.ndarray

    @classmethod
    def of(
        cls,
        ngrams: Ngrams,
        ids: Ragged,
        hashes: tuple[np.ndarray, np.ndarray],
        char_ngrams: Ragged,
        size: int,
        whole_keys: bool = False,
    ) -> NgramSource:
        """Allocate the buffers for texts of up to `size` n-grams.

        `hashes` are the hashes of the words and those of their written forms.
        """
        enabled = sum(1 << family for family in ngrams.families)
        shift = np.uint64(0 if whole_keys else 64 - ngrams.bits)
        buckets = np.empty(size, np.uint64 if whole_keys else np.uint32)
        words, families = np.empty(size, np.uint64), np.empty(size, np.uint8)
        return cls(ids, *hashes, char_ngrams, enabled, shift, words, buckets, families)


def source(tokens: Tokens, ngrams: Ngrams, whole_keys: bool = False) -> tuple[NgramSource, int]:
    """Prepare a batch for `emit`, and bound the number of n-grams in all of it.

    With `whole_keys`, buckets are the n-grams' 64-bit hashes.
    """
    tokens = ngrams.read(tokens)
    families, words = ngrams.families, tokens.types.words
    char_ngrams = Ragged(np.empty(0, np.uint64), np.zeros(words.n_rows + 1, np.int64))
    total = len({WORD, *families} - {CHAR_NGRAM}) * len(tokens.ids.values) + tokens.ids.n_rows
    size = (N_FAMILIES - 1) * tokens.ids.longest + 3
    if CHAR_NGRAM in families:
        char_ngrams = char_ngram_hashes(words, *ngrams.char_ngram_range)
        of_texts = Ragged(char_ngrams.lengths[tokens.ids.values], tokens.ids.offsets).sums()
        total, size = total + int(of_texts.sum()), size + int(of_texts.max(initial=0))
    hashes = tokens.types.word_hashes, tokens.types.form_hashes
    return NgramSource.of(ngrams, tokens.ids, hashes, char_ngrams, size, whole_keys), total


@inlined
def _put(out: NgramSource, n: np.int64, family: np.int64, key: np.uint64) -> np.int64:
    out.buckets[np.uint64(n)], out.families[np.uint64(n)] = key >> out.shift, family
    return n + 1


@inlined
def emit(text: NgramSource, row: int) -> np.int64:
    """Fill `text.buckets` and `text.families` with one row's n-grams, and return their number."""
    ids, words = text.ids.values[text.ids.offsets[row] : text.ids.offsets[row + 1]], text.words
    length, n = len(ids), np.int64(0)
    words[0] = words[length + 1] = EDGE
    for at in range(length):
        words[at + 1] = text.word_hashes[np.uint64(ids[at])]
    for at in range(length):
        n = _put(text, n, np.int64(WORD), words[at + 1])
    if text.enabled >> BIGRAM & 1:
        for at in range(length + (length > 0)):
            n = _put(text, n, np.int64(BIGRAM), extend(words[at], words[at + 1]))
    if text.enabled >> TRIGRAM & 1:
        for at in range(length):
            bigram = extend(words[at], words[at + 1])
            n = _put(text, n, np.int64(TRIGRAM), extend(bigram, words[at + 2]))
    if text.enabled >> SKIP_GRAM & 1:
        for at in range(length - 2):
            n = _put(text, n, np.int64(SKIP_GRAM), extend(~words[at + 1], words[at + 3]))
    if text.enabled >> FORM & 1:
        for at in range(length):
            form = text.form_hashes[np.uint64(ids[at])]
            n = _put(text, n, np.int64(FORM), ~form) - (form == words[at + 1])
    if text.enabled >> PLACE & 1:
        for at in range(length):
            third = 1 + (3 * at >= length) + (3 * at >= 2 * length)
            n = _put(text, n, np.int64(PLACE), extend(words[at + 1], np.uint64(third)))
    if text.enabled >> CHAR_NGRAM & 1:
        for word in ids:
            for key in text.char_ngrams.values[
                text.char_ngrams.offsets[word] : text.char_ngrams.offsets[word + 1]
            ]:
                n = _put(text, n, np.int64(CHAR_NGRAM), key)
    return n


@kernel
def emit_row(text: NgramSource, row: int) -> np.int64:
    return emit(text, row)


def name(tokens: Tokens, row: int, family: int, ordinal: int) -> str:
    """Spell out the word or phrase that `emit` gives as the `ordinal`-th of its family."""
    ids = tokens.ids.slice(row, row + 1).values

    def word(at: int) -> str:
        edge = "<start>" if at < 0 else "<end>"
        return tokens.types.words.string(ids[at]) if 0 <= at < len(ids) else edge

    steps = {WORD: [0], BIGRAM: [-1, 0], TRIGRAM: [-1, 0, 1], SKIP_GRAM: [0, 2]}[family]
    return (" _ " if family == SKIP_GRAM else " ").join(word(ordinal + step) for step in steps)
