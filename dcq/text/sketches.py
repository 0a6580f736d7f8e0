"""Fingerprints of raw texts, which duplicates share wholly and near-duplicates mostly.

A sketch starts with a byte from each of 16 MinHashes of a text's words, so the fraction of those in
which two sketches agree estimates the Jaccard similarity. The very first byte is instead a hash of
the two opening words, which even a short text shares with its duplicates. Then come 32-bit hashes
of all the words, and of all but a few at either end. A sketch ignores case, punctuation, mentions,
links and numbers.
"""

import string

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.hashing import hash_bytes, hash_span
from dcq.compiled.ragged import Ragged

N_MINHASHES = 16
TRIMS = ((0, 0), (0, 1), (0, 2), (1, 0))  # The words left out at the start, and at the end.
SKETCH_BYTES = N_MINHASHES + 4 * len(TRIMS)
# This bit of the hash of all the words is set if they are too few for MinHashes to be trusted.
SHORT = 1
_MIN_WORDS = 5
_SPACE, _IGNORED, _DIGIT, _LETTER, _MASKS, _WIDE = 0, 1, 2, 4, 8, 16
_ODD = np.uint32(0x9E3779B1)
_FACTORS = np.random.default_rng(0).integers(1 << 31, size=N_MINHASHES, dtype=np.uint32) * 2 + 1
_RETWEET = tuple(b"RT @")


def _byte_classes() -> np.ndarray:
    classes = np.full(256, _IGNORED, np.uint8)
    classes[: ord(" ") + 1], classes[0x80:], classes[0xE0:] = _SPACE, _LETTER, _LETTER | _WIDE
    classes[list(string.digits.encode())] = _DIGIT
    classes[list(string.ascii_letters.encode())] = _LETTER
    classes[list(b"@/")] = _MASKS
    return classes


_CLASSES = _byte_classes()


def exact_hashes(texts: Ragged) -> np.ndarray:
    """Hash rows of UTF-8, without any "RT @name:" at their start."""
    hashes = np.empty(texts.n_rows, np.uint64)
    _hash_exactly(texts, hashes)
    return hashes


def sketch(texts: Ragged, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sketches of some rows of UTF-8, and their lengths without any retweet marks."""
    sketches = np.empty((len(rows), SKETCH_BYTES), np.uint8)
    lengths = np.empty(len(rows), np.uint64)
    words = np.empty(texts.lengths.max(initial=0) + 2, np.uint32)
    _sketch(texts, rows, words, np.empty(N_MINHASHES, np.uint32), sketches, lengths)
    return sketches, lengths


@inlined
def after_retweet_marks(data: np.ndarray, at: int, stop: int) -> int:
    while stop - at > len(_RETWEET):
        for step in range(len(_RETWEET)):
            if data[at + step] != _RETWEET[step]:
                return at
        at += len(_RETWEET)
        while at < stop and _CLASSES[data[at]] != _SPACE:
            at += 1
        while at < stop and _CLASSES[data[at]] == _SPACE:
            at += 1
    return at


@inlined
def _hash_words(text: np.ndarray, words: np.ndarray) -> np.int64:
    """Write a hash of each word to `words`, and return their number.

    The loop is free of branches, except for scripts that may have no spaces.
    """
    n, state, seen = np.uint64(0), np.uint32(0), np.uint8(0)
    for at in range(len(text)):
        byte = text[at]
        kind = _CLASSES[byte]
        if kind & _WIDE and at >= 9 and not seen & _MASKS:  # Each three characters are a word.
            words[n] = hash_span(text, at - 9, at)
            n += np.uint64(1)
        words[n] = state
        ended, counts = kind == _SPACE, kind & (_DIGIT | _LETTER) != 0
        n += np.uint64(ended & (seen & (_LETTER | _MASKS) == _LETTER))
        extended = np.uint32((state ^ np.uint32(byte | (byte < 0x80) << 5)) * _ODD)
        state = extended if counts else np.uint32(0) if ended else state
        seen = np.uint8(0) if ended else np.uint8(seen | kind)
    words[n] = state
    return np.int64(n) + (seen & (_LETTER | _MASKS) == _LETTER)


@kernel
def _hash_exactly(texts: Ragged, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        stop = texts.offsets[row + 1]
        hashes[row] = hash_bytes(
            texts.values, after_retweet_marks(texts.values, texts.offsets[row], stop), stop
        )


@kernel
def _sketch(
    texts: Ragged,
    rows: np.ndarray,
    words: np.ndarray,
    minima: np.ndarray,
    sketches: np.ndarray,
    lengths: np.ndarray,
) -> None:
    for number, row in enumerate(rows):
        stop = texts.offsets[row + 1]
        start = after_retweet_marks(texts.values, texts.offsets[row], stop)
        lengths[number], n_words = stop - start, _hash_words(texts.values[start:stop], words)
        if not n_words:
            words[0], n_words = hash_bytes(texts.values, start, stop), 1
        trimmed = sketches[number, N_MINHASHES:].view(np.uint32)
        for at, (first, last) in enumerate(TRIMS):
            n_left = max(0, n_words - first - last)
            trimmed[at] = hash_span(words, first, first + n_left) >> 33 << 1 | (n_left < _MIN_WORDS)
        least = simd.fill(minima, -1)
        for word in words[:n_words]:
            mixed = simd.fill(minima, (word ^ word >> 15) * _ODD >> 7)
            least = simd.minimum(least, mixed * simd.load(_FACTORS, 0))
        simd.store(minima, 0, least)
        minima[0] = hash_span(words, 0, min(2, n_words))
        for lane in range(N_MINHASHES):
            sketches[number, lane] = np.uint32(minima[lane] * _ODD) >> 24
