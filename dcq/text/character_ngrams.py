"""Character n-grams: the runs of characters in a word that has a space on each side."""

from collections.abc import Sequence

import numpy as np

from dcq.compiled import kernel
from dcq.compiled.hashing import extend
from dcq.compiled.ragged import Ragged
from dcq.text.ascii import BLANK

_SEED = np.uint64(6)  # Saved models find their weights by these hashes.


def char_ngram_hashes(words: Ragged, shortest: int, longest: int) -> Ragged:
    """Hash the character n-grams of each word, giving one row of hashes per word."""
    return _hashes_and_spans(words, shortest, longest, with_spans=False)[0]


def named_char_ngrams(
    words: Sequence[str], shortest: int, longest: int
) -> tuple[Ragged, list[str]]:
    """List the distinct character n-grams, and give each word's as indices into that list.

    >>> named_char_ngrams(["ab"], 3, 4)[1]
    [' ab', ' ab ', 'ab ']
    """
    hashes, spans = _hashes_and_spans(
        Ragged.from_strings(words), shortest, longest, with_spans=True
    )
    _, firsts, numbers = np.unique(hashes.values, return_index=True, return_inverse=True)
    order = firsts.argsort()
    places = zip(hashes.row_of_each_value()[firsts[order]], spans[firsts[order]], strict=True)
    names = [f" {words[word]} "[start:stop] for word, (start, stop) in places]
    return Ragged(order.argsort()[numbers], hashes.offsets), names


def _hashes_and_spans(
    words: Ragged, shortest: int, longest: int, with_spans: bool
) -> tuple[Ragged, np.ndarray]:
    room = (len(words.values) + 2 * words.n_rows) * (longest - shortest + 1)
    hashes, offsets = np.empty(room, np.uint64), np.zeros(words.n_rows + 1, np.int64)
    spans = np.empty((room if with_spans else 0, 2), np.int32)
    cut_char_ngrams(words, shortest, longest, Ragged(hashes, offsets), spans)
    return Ragged(hashes[: offsets[-1]], offsets), spans


@kernel
def cut_char_ngrams(
    words: Ragged, shortest: int, longest: int, out: Ragged, spans: np.ndarray
) -> None:
    """Fill `out` with each word's hashes, and `spans` with their positions unless it is empty."""
    n_written = 0
    for word in range(len(words.offsets) - 1):
        before, after = words.offsets[word] - 1, words.offsets[word + 1]
        for start in range(before, after + 1):
            key = _SEED
            for at in range(start, min(start + longest, after + 1)):
                key = extend(key, words.values[at] if before < at < after else BLANK)
                if at - start + 1 >= shortest:
                    out.values[n_written] = key
                    if len(spans):
                        spans[n_written, 0], spans[n_written, 1] = start - before, at + 1 - before
                    n_written += 1
        out.offsets[word + 1] = n_written
