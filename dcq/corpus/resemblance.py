"""Deciding whether one text is a copy of another, from their wording.

Two texts are copies if few edits of words turn one into the other (Lee et al., 2022), and if the
words that they share are too unlikely to have been written twice. As in record linkage (Fellegi and
Sunter, 1969), a shared word is evidence in proportion to its information, -log2 of its frequency in
the corpus. So "how do I activate my card" is no copy of "how do I cancel my card".
"""

from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel
from dcq.compiled.hashing import extend, finish
from dcq.compiled.ragged import Ragged
from dcq.text.wording import KIND_BITS, KIND_MASK, NEGATION, NUMBER, REFERENCE, SYMBOL

# At most this fraction of the longer text's words are edited. For added words that is a Jaccard
# similarity of 0.75, which is a usual threshold for near-duplicates.
MAX_EDITED = 0.25
# Replacing words is how templates are filled in, so beyond a few words less of it is allowed.
_FEW_WORDS, _MAX_REPLACED = 2, 0.15
# A word of a tweet has about 10 bits, so copies share about six ordinary words if one is replaced,
# and three if words are only added. With these, tweets with one edit are found about as often as by
# MinHash at a threshold of 0.7, while a fifth as many questions of Banking77 join another intent.
MIN_BITS_TO_REPLACE, _MIN_BITS_TO_ADD = 55, 30
# A text of fewer words may be changed in meaning by an extra, as "I love" is by "#python".
_MIN_WORDS_TO_ADD_EXTRAS = 3
# Words are counted in this many buckets, which limits a word's information to about 20 bits.
_N_BUCKETS = 1 << 20
# A corpus counts as this many words longer, so that the words of a tiny one are not all common.
_PRIOR_WORDS = 1_000


class Texts(NamedTuple):
    """The wording of a whole corpus, with room to compare any two of its texts."""

    units: Ragged
    letters: np.ndarray
    bits: np.ndarray  # The information of the words in each bucket.
    keys: np.ndarray  # This and the next make a hash table of counts.
    counts: np.ndarray

    @classmethod
    def of(cls, units: Ragged, letters: np.ndarray, counted_rows: np.ndarray) -> Texts:
        """Take the frequencies of words from `counted_rows`."""
        _count_words(units, counted_rows, counts := np.zeros(_N_BUCKETS, np.int64))
        bits = np.log2((counts.sum() + _PRIOR_WORDS) / counts.clip(1)).round().astype(np.uint8)
        size = 8 << (units.longest + 1).bit_length()
        return cls(units, letters, bits, np.empty(size, np.int64), np.empty(size, np.int32))


class _Difference(NamedTuple):
    """What one text has and another lacks."""

    n_words: int
    bits: int
    kinds: int  # A bit is set for each kind of unit that is among them.


@inlined
def is_word(unit: int) -> bool:
    return unit & KIND_MASK <= NEGATION


@inlined
def _bucket(unit: int) -> int:
    return unit >> KIND_BITS & _N_BUCKETS - 1


@kernel
def _count_words(units: Ragged, rows: np.ndarray, counts: np.ndarray) -> None:
    for row in rows:
        for unit in units.values[units.offsets[row] : units.offsets[row + 1]]:
            counts[_bucket(unit)] += is_word(unit)


@inlined
def words_and_bits(texts: Texts, row: int) -> tuple[int, int]:
    """Return the number of a text's words, and the sum of their information."""
    n_words = bits = 0
    for unit in texts.units.values[texts.units.offsets[row] : texts.units.offsets[row + 1]]:
        if is_word(unit):
            n_words, bits = n_words + 1, bits + texts.bits[_bucket(unit)]
    return n_words, bits


@inlined
def _clear(texts: Texts, n_keys: int) -> int:
    """Empty enough of the hash table for this many keys, and return the mask of its slots."""
    size = 4
    while size < 2 * n_keys:
        size *= 2
    for slot in range(size):
        texts.keys[slot], texts.counts[slot] = -1, 0
    return size - 1


@inlined
def _add(texts: Texts, mask: int, key: int, step: int) -> int:
    """Add to the count of a key, and return the new count."""
    slot = key & mask
    while texts.keys[slot] != key and texts.keys[slot] >= 0:
        slot = slot + 1 & mask
    texts.keys[slot] = key
    texts.counts[slot] += step
    return texts.counts[slot]


@inlined
def _difference(texts: Texts, units: np.ndarray, others: np.ndarray) -> _Difference:
    mask = _clear(texts, len(units) + len(others))
    for unit in others:
        _add(texts, mask, unit >> KIND_BITS, 1)
    n_words = bits = kinds = 0
    for unit in units:
        if _add(texts, mask, unit >> KIND_BITS, -1) < 0:
            kinds |= 1 << (unit & KIND_MASK)
            if is_word(unit):
                n_words, bits = n_words + 1, bits + texts.bits[_bucket(unit)]
    return _Difference(n_words, bits, kinds)


@inlined
def _add_bigrams(texts: Texts, mask: int, units: np.ndarray, step: int) -> int:
    """Add to the counts of a text's bigrams, and return how many of them went below zero."""
    previous = n_negative = 0
    for at in range(len(units) + 1):
        unit = units[at] if at < len(units) else 0  # Zero stands for the start and the end.
        if is_word(unit):
            key = np.int64(finish(extend(extend(np.uint64(0), previous), unit)) >> np.uint64(1))
            n_negative += _add(texts, mask, key, step) < 0
            previous = unit
    return n_negative


@inlined
def _n_broken_bigrams(texts: Texts, units: np.ndarray, others: np.ndarray) -> int:
    mask = _clear(texts, len(units) + len(others) + 2)
    _add_bigrams(texts, mask, others, 1)
    return _add_bigrams(texts, mask, units, -1)


@inlined
def _n_negations(units: np.ndarray) -> int:
    found = 0
    for unit in units:
        found += unit & KIND_MASK == NEGATION
    return found


@inlined
def _has_numbers_of(units: np.ndarray, others: np.ndarray) -> bool:
    """Say whether all the numbers of `others` are among `units`, in the same order."""
    at = 0
    for number in others:
        if number & KIND_MASK == NUMBER:
            while at < len(units) and units[at] != number:
                at += 1
            at += 1
    return at <= len(units)


@kernel
def are_copies(texts: Texts, row: int, other: int, leeway: int) -> bool:
    """Say whether two rows are copies, with `leeway` times as many edits allowed as usual."""
    values, offsets = texts.units
    units = values[offsets[row] : offsets[row + 1]]
    others = values[offsets[other] : offsets[other + 1]]
    has_equal_letters = texts.letters[row] == texts.letters[other]
    numbers_agree = _has_numbers_of(units, others) or _has_numbers_of(others, units)
    if not (has_equal_letters or (numbers_agree and _n_negations(units) == _n_negations(others))):
        return False
    n_words, bits = words_and_bits(texts, row)
    n_other_words, other_bits = words_and_bits(texts, other)
    extra, missing = _difference(texts, units, others), _difference(texts, others, units)
    replaced_kinds, longest = extra.kinds & missing.kinds, max(n_words, n_other_words)
    shared_bits = min(bits - extra.bits, other_bits - missing.bits)
    if replaced_kinds & 1 << SYMBOL or not longest:
        return False
    if has_equal_letters:  # In a long text, "1,500" may be "1500" with its punctuation stripped.
        return numbers_agree or shared_bits >= MIN_BITS_TO_REPLACE
    # An edit breaks at most two bigrams (Ukkonen, 1992), which shows the words that were moved.
    n_broken = max(_n_broken_bigrams(texts, units, others), _n_broken_bigrams(texts, others, units))
    n_edits = max(extra.n_words, missing.n_words, (n_broken + 1) // 2)
    n_replaced = n_edits - abs(n_words - n_other_words)
    if n_edits > leeway * MAX_EDITED * longest:
        return False
    if n_replaced:
        most = leeway * max(_FEW_WORDS, _MAX_REPLACED * longest)
        return n_replaced <= most and shared_bits >= MIN_BITS_TO_REPLACE
    only_adds_extras = not n_edits and not replaced_kinds & 1 << REFERENCE
    if only_adds_extras and longest >= _MIN_WORDS_TO_ADD_EXTRAS:
        return True
    return shared_bits >= _MIN_BITS_TO_ADD
