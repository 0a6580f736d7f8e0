"""The wording of texts, as the search for duplicates compares it.

A text's wording is a row of units. Each is a hash of one token in lower case, whose lowest bits say
what kind of token it is. With 32 bits, two of a million order numbers would often have one hash, so
units have 63. Punctuation and the "RT @name" of a retweet are left out.
"""

from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel
from dcq.compiled.hashing import extend, finish
from dcq.compiled.ragged import Ragged
from dcq.support.arrow import pa, pc
from dcq.text import scanner
from dcq.text.ascii import HASH_SIGN, HYPHEN, LOWER_N, NINE, ZERO
from dcq.text.characters import IDEOGRAPH, MARK, Characters, characters, class_of, to_lower
from dcq.text.tokens import tokenise

# The first three kinds are words. The other two are extras, which reposts often add. A reference is
# a mention, a link or a hashtag, and a symbol is an emoji, an emoticon or a sign such as + or $.
WORD, NUMBER, NEGATION, REFERENCE, SYMBOL = range(5)
KIND_BITS, KIND_MASK = 3, 7

# These are in English, Portuguese, Spanish, French, German, Italian, Dutch, Russian and Chinese.
_NEGATIONS = """
    no not n't never cannot without dont doesnt didnt cant couldnt wont wouldnt shouldnt isnt arent
    wasnt werent hasnt havent aint não nao nunca nem sem sin pas jamais sans nicht kein keine nie
    ohne non senza niet geen nooit не нет без 不 没 沒 无 無 未
"""
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_REPOST_MARKS = "rt via"  # These are left out, with a mention that follows them.
# The roles of tokens that depend on their neighbours.
_PLAIN, _PUNCTUATION, _CLITIC, _REPOST_MARK, _MENTION, _MINUS, _SIGN = range(7)
# Thai, Lao, Myanmar and Khmer have no spaces between words. They are cut where a hash of two
# neighbouring letters says so, into pieces of about a word's length, so that an edit changes only
# the pieces around it (content-defined chunking).
_UNSPACED = ((0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800))
_LETTERS_PER_PIECE = np.uint64(4)
_APOSTROPHE = ord("'")
_BASE = np.uint64(0x9E3779B97F4A7C15)


class Wording(NamedTuple):
    """The wording of a batch of texts."""

    units: Ragged
    # A hash of all of a text's letters and digits, whatever spaces and punctuation divide them.
    letters: np.ndarray


class _Pieces(NamedTuple):
    """The pieces of each distinct token. Most tokens are one piece."""

    starts: np.ndarray
    # A polynomial hash of each piece, and the power of the base by which it shifts what precedes
    # it. So the hash of several pieces follows from theirs.
    hashes: np.ndarray
    shifts: np.ndarray
    # The rest have a value for each token. The first is a hash of a number's points and commas.
    separators: np.ndarray
    kinds: np.ndarray
    roles: np.ndarray


def wording_of(texts: pa.LargeStringArray) -> Wording:
    # Where tokens end must not depend on case, as it does in "&lt;3" and "&LT;3".
    ids, types, _ = tokenise(pc.ascii_lower(texts))
    n_types, n_points = types.forms.n_rows, len(types.forms.values)
    pieces = _Pieces(
        starts=np.zeros(n_types + 1, np.int64),
        hashes=np.empty(n_points, np.uint64),
        shifts=np.empty(n_points, np.uint64),
        separators=np.zeros(n_types, np.uint64),
        kinds=np.empty(n_types, np.uint8),
        roles=np.empty(n_types, np.uint8),
    )
    _cut_into_pieces(characters(), types.forms, types.kinds, pieces)
    for column, words, value in (
        (pieces.kinds, _NEGATIONS, NEGATION),
        (pieces.kinds, _NUMBER_WORDS, NUMBER),
        (pieces.roles, _REPOST_MARKS, _REPOST_MARK),
    ):
        column[np.isin(types.word_hashes, Ragged.from_strings(words.split()).hashes())] = value
    most = np.diff(pieces.starts)[ids.values].sum()
    units = Ragged(np.empty(most, np.int64), np.zeros(ids.n_rows + 1, np.int64))
    _spell(ids, pieces, units, letters := np.empty(ids.n_rows, np.uint64))
    return Wording(Ragged(units.values[: units.offsets[-1]], units.offsets), letters)


@inlined
def _starts_a_piece(previous: int, point: int) -> bool:
    is_unspaced = False
    for first, stop in _UNSPACED:
        is_unspaced |= first <= previous < stop
    return is_unspaced and finish(extend(np.uint64(previous), point)) % _LETTERS_PER_PIECE == 0


@inlined
def _kind_and_role(token_kind: int, form: np.ndarray) -> tuple[int, int]:
    if token_kind == scanner.MENTION:
        return REFERENCE, _MENTION
    if token_kind == scanner.LINK or token_kind == scanner.HASHTAG:
        return REFERENCE, _PLAIN
    if token_kind == scanner.MARKS and form[0] != HASH_SIGN:
        return SYMBOL, _MINUS if len(form) == 1 and form[0] == HYPHEN else _PUNCTUATION
    if token_kind == scanner.MARKS or token_kind == scanner.SIGN:
        return SYMBOL, _SIGN
    if token_kind != scanner.WORD and token_kind != scanner.NUMBER:
        return SYMBOL, _PLAIN
    for point in form:
        if ZERO <= point <= NINE:
            return NUMBER, _PLAIN
    is_not = len(form) == 3 and form[0] == LOWER_N and form[1] == _APOSTROPHE
    is_clitic = is_not or form[0] == _APOSTROPHE
    return NUMBER if token_kind == scanner.NUMBER else WORD, _CLITIC if is_clitic else _PLAIN


@kernel
def _cut_into_pieces(tables: Characters, forms: Ragged, kinds: np.ndarray, pieces: _Pieces) -> None:
    n_pieces = 0
    for token in range(len(kinds)):
        form = forms.values[forms.offsets[token] : forms.offsets[token + 1]]
        kind, role = _kind_and_role(kinds[token], form)
        pieces.kinds[token], pieces.roles[token] = kind, role
        state, shift, previous = np.uint64(0), np.uint64(1), 0
        for point in form:
            if kind == WORD and _starts_a_piece(previous, point):
                pieces.hashes[n_pieces], pieces.shifts[n_pieces] = state, shift
                state, shift, n_pieces = np.uint64(0), np.uint64(1), n_pieces + 1
            character_class = class_of(tables, point)
            is_letter = character_class <= MARK or character_class == IDEOGRAPH
            if is_letter or (kind == SYMBOL and point != previous):
                state, shift = state * _BASE + np.uint64(to_lower(tables, point)), shift * _BASE
            elif kind == NUMBER:
                pieces.separators[token] = finish(extend(pieces.separators[token] + state, point))
            previous = point
        pieces.hashes[n_pieces], pieces.shifts[n_pieces] = state, shift
        n_pieces += 1
        pieces.starts[token + 1] = n_pieces


@inlined
def _unit(state: np.uint64, kind: int) -> np.int64:
    return np.int64(finish(extend(state, 0)) >> np.uint64(KIND_BITS + 1)) << KIND_BITS | kind


@inlined
def _after_repost_mark(tokens: np.ndarray, at: int, roles: np.ndarray) -> int:
    """Return the place after the mention that follows the token at `at`, or else `at`."""
    after = at + 1
    while after < len(tokens) and roles[tokens[after]] == _PUNCTUATION:
        after += 1
    return after + 1 if after < len(tokens) and roles[tokens[after]] == _MENTION else at


@kernel
def _spell(ids: Ragged, pieces: _Pieces, units: Ragged, letters: np.ndarray) -> None:
    n_units = 0
    for row in range(len(letters)):
        tokens = ids.values[ids.offsets[row] : ids.offsets[row + 1]]
        whole, state, previous_role, resume = np.uint64(0), np.uint64(0), _PUNCTUATION, 0
        follows_a_letter = False
        for at, token in enumerate(tokens):
            kind, role = pieces.kinds[token], pieces.roles[token]
            if role == _REPOST_MARK:
                resume = _after_repost_mark(tokens, at, pieces.roles)
            if at < resume:
                continue
            if role == _SIGN and follows_a_letter:  # It is part of a name, as in C#, C++ and A+.
                kind, role = WORD, _CLITIC
            follows_a_letter = False
            if role != _PUNCTUATION and role != _MINUS:
                for piece in range(pieces.starts[token], pieces.starts[token + 1]):
                    value, shift = pieces.hashes[piece], pieces.shifts[piece]
                    if role == _CLITIC and previous_role == _PLAIN:  # "Can't" is one word.
                        state, n_units = state * shift + value, n_units - 1
                    else:
                        is_negative = kind == NUMBER and previous_role == _MINUS
                        state = value + pieces.separators[token] + np.uint64(is_negative) * shift
                    units.values[n_units] = _unit(state, kind)
                    n_units += 1
                    whole = whole if kind == SYMBOL else whole * shift + value
                    follows_a_letter = kind == WORD and role == _PLAIN and shift == _BASE
            previous_role = role
        units.offsets[row + 1], letters[row] = n_units, finish(whole)
