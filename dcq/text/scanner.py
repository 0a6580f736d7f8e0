"""Where each token ends, and of what kind it is.

The functions read a text as code points and their classes, followed by `PADDING` spaces, so that
they can look ahead without checking the length.
"""

import numpy as np

from dcq.compiled import inlined, simd
from dcq.text.ascii import (
    AT_SIGN,
    HASH_SIGN,
    HYPHEN,
    LESS_THAN,
    LOW_LINE,
    LOWER_N,
    LOWER_T,
    SLASH,
    THREE,
)
from dcq.text.characters import (
    DIGIT,
    IDEOGRAPH,
    JOINER,
    LETTER,
    MARK,
    PICTURE,
    PUNCTUATION,
    SPACE,
    UNDERSCORE,
)

WORD, NUMBER, MENTION, HASHTAG, LINK, EMOTICON, EMOJI, MARKS, SIGN = range(9)
PADDING = 16


def _points(text: str) -> tuple[int, ...]:
    return tuple(map(ord, text))


def _ascii_set(members: str) -> np.ndarray:
    return np.isin(np.arange(128), _points(members))


def _packed(text: str) -> int:
    return int.from_bytes(text.encode())


_EYES, _NOSES = _ascii_set(":;="), _ascii_set("-'^")
_MOUTHS, _LETTER_MOUTHS = _ascii_set(")(][/\\|*@$"), _ascii_set("DPpOoSsdxX3")
_UPRIGHT_EYES, _BRACKETS = _ascii_set("^-><*;"), _ascii_set("()")
_AFTER_LINK = _ascii_set(".,;:!?)\"'>]")
_IN_NUMBER = _ascii_set(".,:")
_EXCLAIMING = _ascii_set("!?")
_HTTP, _HTTPS, _WWW = _packed("http://"), _packed("https:/"), _packed("www.")
_CLITICS = tuple(map(_packed, ["s", "m", "d", "re", "ve", "ll"]))
_APOSTROPHE = ord("'")


@inlined
def _among(members: np.ndarray, point: int) -> bool:
    return point < 128 and members[np.uint64(point)]


@inlined
def _pack(points: np.ndarray, start: int, stop: int) -> int:
    """Pack up to seven characters, in lower case, into one integer."""
    packed = 0
    for at in range(start, stop):
        # Setting the case bit of a control character would make it a colon or a slash.
        packed = packed << 8 | min(max(points[at], 32), 255) | 32
    return packed


@inlined
def _word_end(classes: np.ndarray, at: int) -> int:
    while True:
        step = simd.first_above(classes, at, UNDERSCORE)
        at += step
        if step < 16:
            return at


@inlined
def _run_end(points: np.ndarray, at: int) -> int:
    point = points[at]
    while points[at] == point:
        at += 1
    return at


@inlined
def _clitic_end(points: np.ndarray, classes: np.ndarray, apostrophe: int) -> int:
    """Return the end of an English clitic such as 's or 'll, or 0 if there is none here."""
    end = _word_end(classes, apostrophe + 1)
    if end - apostrophe <= 3:
        letters = _pack(points, apostrophe + 1, end)
        for clitic in _CLITICS:
            if letters == clitic:
                return end
    return 0


@inlined
def _link_end(points: np.ndarray, classes: np.ndarray, start: int) -> int:
    prefix = _pack(points, start, start + 7)
    if (
        prefix != _HTTP
        and prefix != _HTTPS
        and (prefix >> 24 != _WWW or classes[start + 4] > DIGIT)
    ):
        return 0
    end = start
    while classes[end] != SPACE and classes[end] != PICTURE and classes[end] != IDEOGRAPH:
        end += 1
    while _among(_AFTER_LINK, points[end - 1]):
        end -= 1
    return end


@inlined
def _word(points: np.ndarray, classes: np.ndarray, start: int) -> tuple[int, int]:
    end = _word_end(classes, start)
    while classes[np.uint64(end)] == PUNCTUATION:
        point = points[end]
        if point == _APOSTROPHE and classes[end + 1] == LETTER:
            if _clitic_end(points, classes, end):
                break
            negation = points[end - 1] | 32 == LOWER_N and points[end + 1] | 32 == LOWER_T
            if negation and classes[end + 2] > UNDERSCORE and end - start > 1:
                return end - 1, WORD
        elif not (classes[end - 1] == classes[end + 1] == DIGIT and _among(_IN_NUMBER, point)):
            link_end = _link_end(points, classes, start) if end - start <= 5 else 0
            if link_end:
                return link_end, LINK
            break
        end = _word_end(classes, end + 1)
    return end, NUMBER if classes[start] == DIGIT and classes[end - 1] == DIGIT else WORD


@inlined
def _emoticon_end(points: np.ndarray, classes: np.ndarray, start: int) -> int:
    first, second = points[start], points[start + 1]
    if _among(_EYES, first):
        mouth = start + 1 + _among(_NOSES, second)
        if _among(_MOUTHS, points[mouth]) or _among(_LETTER_MOUTHS, points[mouth]):
            end = _run_end(points, mouth)
            if classes[end] > UNDERSCORE or _among(_BRACKETS, points[mouth]):
                return end
    if first == LESS_THAN:
        lobes = start + 1 + (second == SLASH)
        if points[lobes] == THREE and classes[_run_end(points, lobes)] != DIGIT:
            return _run_end(points, lobes)
    if _among(_UPRIGHT_EYES, first) and second == LOW_LINE:
        other_eye = _run_end(points, start + 1)
        if _among(_UPRIGHT_EYES, points[other_eye]):
            return other_eye + 1
    if _among(_BRACKETS, first) and (start == 0 or classes[start - 1] == SPACE):
        eyes = start + 1 + (second == HYPHEN)
        if _among(_EYES, points[eyes]) and classes[eyes + 1] == SPACE:
            return eyes + 1
    return 0


@inlined
def _emoji_end(points: np.ndarray, classes: np.ndarray, start: int) -> int:
    end = start + 1
    if 0x1F1E6 <= points[start] <= 0x1F1FF and 0x1F1E6 <= points[end] <= 0x1F1FF:
        return end + 1  # Two regional letters make a flag.
    while classes[end] == MARK or (points[end - 1] == JOINER and classes[end] == PICTURE):
        end += 1
    return end


@inlined
def scan_token(points: np.ndarray, classes: np.ndarray, start: int) -> tuple[int, int]:
    """Return the end and the kind of the token that begins at `start`, which is no space."""
    character_class = classes[np.uint64(start)]
    if character_class <= UNDERSCORE:
        return _word(points, classes, start)
    if character_class == IDEOGRAPH:  # These scripts have no spaces; n-grams find their words.
        return start + 1, WORD
    if character_class == PICTURE:
        return _emoji_end(points, classes, start), EMOJI
    point = points[start]
    follows_word = start > 0 and classes[start - 1] <= UNDERSCORE
    if point == _APOSTROPHE and follows_word:
        end = _clitic_end(points, classes, start)
        if end:
            return end, WORD
    if classes[start + 1] <= UNDERSCORE:
        if point == AT_SIGN and not follows_word:
            return _word_end(classes, start + 1), MENTION
        if point == HASH_SIGN and classes[start + 1] == LETTER:
            return _word_end(classes, start + 1), HASHTAG
    end = _emoticon_end(points, classes, start)
    if end:
        return end, EMOTICON
    end = _run_end(points, start)
    while _among(_EXCLAIMING, point) and _among(_EXCLAIMING, points[end]):
        end += 1
    return end, MARKS if character_class == PUNCTUATION else SIGN
