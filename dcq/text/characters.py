"""Character classes, and the decoding of UTF-8 and HTML entities into code points."""

import threading
import unicodedata
from functools import cache
from html.entities import name2codepoint
from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined
from dcq.compiled.hashing import hash_span
from dcq.compiled.ragged import Ragged
from dcq.support.process import held_across_forks
from dcq.text.ascii import AMPERSAND, HASH_SIGN, LOWER_A, LOWER_X, NINE, SEMICOLON, ZERO

# The classes that can be inside a word come first, so that one comparison finds them.
LETTER, DIGIT, MARK, UNDERSCORE, SPACE, IDEOGRAPH, PICTURE, SYMBOL, PUNCTUATION, IGNORED = range(10)
JOINER = 0x200D
_EMOJI_STYLE = 0xFE0F
_TABLE_SIZE = 0x20000  # Beyond this lie only ideographs, invisible tags and private use.
_LONGEST_ENTITY = 10

_CLASS_OF_CATEGORY = {
    "L": LETTER,
    "N": DIGIT,
    "M": MARK,
    "Z": SPACE,
    "P": PUNCTUATION,
    "S": SYMBOL,
    "So": PICTURE,
    "Cc": SPACE,
    "Cf": IGNORED,
    "C": PICTURE,  # Unassigned code points are mostly emoji newer than Python's tables.
}
_CLASS_OF_RANGE = [
    (ord("_"), ord("_"), UNDERSCORE),
    (0x200B, 0x200B, SPACE),  # zero-width space
    (JOINER, JOINER, MARK),
    (0x3041, 0x30FA, IDEOGRAPH),  # kana
    (0x3400, 0x9FFF, IDEOGRAPH),
    (0xF900, 0xFAFF, IDEOGRAPH),
    (0xFE00, 0xFE0F, IGNORED),  # variation selectors
    (0x1F3FB, 0x1F3FF, MARK),  # skin tones
]
_BUILDING = held_across_forks(threading.Lock())
_OTHER_WIDTHS = range(0xFF01, 0xFFA0)  # Full-width ASCII, and half-width kana.
_PLAIN_QUOTES = str.maketrans("‘’ʼ´“”", "''''\"\"")


class Characters(NamedTuple):
    """Look-up tables by code point, and the named entities by the hash of their name."""

    classes: np.ndarray
    lower: np.ndarray
    plain: np.ndarray
    entity_hashes: np.ndarray
    entity_values: np.ndarray


def characters(fold_width: bool = True) -> Characters:
    with _BUILDING:  # Without the lock, every thread of a first run would build its own tables.
        return _characters(fold_width)


@cache
def _characters(fold_width: bool) -> Characters:
    plain = np.arange(_TABLE_SIZE, dtype=np.int32)
    categories = list(map(unicodedata.category, map(chr, range(_TABLE_SIZE))))
    class_of = {
        name: _CLASS_OF_CATEGORY.get(name, _CLASS_OF_CATEGORY[name[0]]) for name in set(categories)
    }
    classes = np.frombuffer(bytearray(map(class_of.__getitem__, categories)), np.uint8)
    for first, last, character_class in _CLASS_OF_RANGE:
        classes[first : last + 1] = character_class
    lower = plain.copy()
    capitals = np.flatnonzero(np.strings.isupper(plain.view("U1")))
    lower[capitals] = [ord(chr(capital).lower()[0]) for capital in capitals.tolist()]
    lower[ord("ς")] = ord("σ")
    plain[list(_PLAIN_QUOTES)] = list(_PLAIN_QUOTES.values())
    if fold_width:
        for point in _OTHER_WIDTHS:
            plain[point] = ord(unicodedata.normalize("NFKC", chr(point))[0])
    entities = {**name2codepoint, "apos": ord("'")}
    hashes = Ragged.from_strings(list(entities)).hashes()
    values = np.array(list(entities.values()), np.int32)
    return Characters(classes, lower, plain, hashes, values)


@inlined
def class_of(tables: Characters, point: int) -> np.uint8:
    if point < _TABLE_SIZE:
        return tables.classes[np.uint64(point)]
    return np.uint8(IDEOGRAPH if point < 0xE0000 else IGNORED if point < 0xF0000 else PICTURE)


@inlined
def to_lower(tables: Characters, point: int) -> int:
    return tables.lower[np.uint64(point)] if point < _TABLE_SIZE else point


@inlined
def _numeric_entity(data: np.ndarray, start: int, stop: int) -> int:
    base = 16 if data[start] | 32 == LOWER_X else 10
    value = 0
    for at in range(start + (base == 16), stop):
        byte = data[at]
        digit = byte - ZERO if byte <= NINE else (byte | 32) - LOWER_A + 10
        if not 0 <= digit < base:
            return 0
        value = value * base + digit
    return value if value < 0x110000 and not 0xD800 <= value < 0xE000 else 0


@inlined
def _entity(tables: Characters, data: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """Read what follows an ampersand: return its code point, or 0, and where it ends."""
    for end in range(start + 2, min(stop, start + _LONGEST_ENTITY)):
        if data[end] == SEMICOLON:
            if data[start] == HASH_SIGN:
                return _numeric_entity(data, start + 1, end), end + 1
            name = hash_span(data, start, end)
            for entity in range(len(tables.entity_hashes)):
                if tables.entity_hashes[entity] == name:
                    return int(tables.entity_values[entity]), end + 1
            break
    return 0, start


@inlined
def decode(
    tables: Characters,
    data: np.ndarray,
    at: int,
    stop: int,
    points: np.ndarray,
    classes: np.ndarray,
) -> int:
    """Write the code points of valid UTF-8 and their classes, and return how many there are."""
    text, unusual = data[at:stop], False
    for step in range(len(text)):
        points[step] = byte = text[step]
        unusual |= (byte >= 0x80) | (byte == AMPERSAND)
    if not unusual:
        for step in range(len(text)):
            classes[step] = tables.classes[text[step]]
        return len(text)
    length = 0
    while at < stop:
        point = np.int64(data[np.uint64(at)])
        at += 1
        if point >= 0x80:
            n_more = 1 if point < 0xE0 else 2 if point < 0xF0 else 3
            point &= 0x3F >> n_more
            for _ in range(min(n_more, stop - at)):
                point = point << 6 | data[at] & 0x3F
                at += 1
        while point == AMPERSAND:  # Text that was escaped twice is common.
            value, end = _entity(tables, data, at, stop)
            if not value:
                break
            point, at = value, end
        if 0x80 <= point < _TABLE_SIZE:
            point = tables.plain[point]
        character_class = class_of(tables, point)
        if point == _EMOJI_STYLE and not (length and PICTURE <= classes[length - 1] <= SYMBOL):
            character_class = PICTURE  # All that is left of an emoji that was cut out.
        points[np.uint64(length)], classes[np.uint64(length)] = point, character_class
        length += character_class != IGNORED
    return length
