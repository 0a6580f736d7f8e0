"""The tokeniser: one compiled pass over Arrow's bytes, then work per type rather than per token."""

import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.hashing import extend, finish, hash_span
from dcq.compiled.ragged import Ragged
from dcq.support.arrow import pa
from dcq.text.ascii import BLANK
from dcq.text.characters import DIGIT, SPACE, Characters, characters, decode, to_lower
from dcq.text.scanner import LINK, MENTION, PADDING, scan_token

_FIRST_COMBINING_BYTE = 0xCC  # Text with no byte this high is in composed form already.
_HIGH_BITS = np.uint64(0x8080808080808080)
_ANY_MENTION, _ANY_LINK = tuple(map(ord, "@user")), tuple(map(ord, "http://"))


class Types(NamedTuple):
    """The distinct tokens of a batch of texts.

    A form is a token as written. Its word is the form in lower case, with a run of one character
    cut to two, every mention as "@user" and every link as "http://".
    """

    forms: Ragged
    words: Ragged
    form_hashes: np.ndarray
    word_hashes: np.ndarray
    kinds: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Types]) -> Types:
        forms, words, *flat = zip(*parts, strict=True)
        return cls(Ragged.concatenate(forms), Ragged.concatenate(words), *map(np.concatenate, flat))


class Tokens(NamedTuple):
    """A batch of texts, each as a row of indices into `types`."""

    ids: Ragged
    types: Types
    fingerprints: np.ndarray  # A hash of each text's tokens, and so blind to its spacing.

    def words(self, rows: np.ndarray) -> Ragged:
        """Return the hashes of the words of some texts."""
        ids = self.ids.take(rows)
        return Ragged(self.types.word_hashes[ids.values], ids.offsets)

    def compacted(self) -> Tokens:
        """Drop the types that no text has any longer."""
        numbers = np.zeros(len(self.types.kinds), np.int32)
        numbers[self.ids.values] = 1
        used = np.flatnonzero(numbers)
        numbers[used] = np.arange(len(used))
        types = Types._make(part.take(used) for part in self.types)
        return Tokens(Ragged(numbers[self.ids.values], self.ids.offsets), types, self.fingerprints)

    def to_lists(self) -> list[list[str]]:
        forms = np.array(self.types.forms.to_strings(), object)
        return Ragged(forms[self.ids.values], self.ids.offsets).to_lists()


def utf8_rows(texts: pa.LargeStringArray) -> Ragged:
    """View the bytes of an array with no nulls."""
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, 8 * texts.offset)
    values = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]
    values.flags.writeable = False  # Always, so that kernels are compiled once.
    return Ragged(values, offsets - offsets[0])


def tokenise(texts: pa.LargeStringArray, fold_width: bool = True) -> Tokens:
    """Split texts into tokens.

    >>> tokenise(pa.array(["@bo I can't go :( &lt;3"], pa.large_string())).to_lists()
    [['@bo', 'I', 'ca', "n't", 'go', ':(', '<3']]
    """
    return _tokenise(_composed(texts), characters(fold_width), split=True)


def tokenise_one(text: str, fold_width: bool = True) -> Tokens:
    return _tokenise(composed_row(text), characters(fold_width), split=True)


def tokenise_strings(texts: list[str]) -> Tokens:
    """Tokenise without Arrow, which a server that answers one text at a time never imports."""
    return _tokenise(
        _as_rows([unicodedata.normalize("NFC", text) for text in texts]),
        characters(True),
        split=True,
    )


def _as_rows(texts: list[str]) -> Ragged:
    encoded = list(map(str.encode, texts))
    return Ragged.from_lengths(np.frombuffer(b"".join(encoded), np.uint8), list(map(len, encoded)))


def composed_row(text: str) -> Ragged:
    data = unicodedata.normalize("NFC", text).encode()
    return Ragged(np.frombuffer(data, np.uint8), np.array((0, len(data)), np.int64))


def from_token_lists(sentences: list[list[str]], fold_width: bool = True) -> Tokens:
    """Adopt the tokens of another tokeniser as they are."""
    tokens = pa.array([token for sentence in sentences for token in sentence], pa.large_string())
    ids, types, _ = _tokenise(_composed(tokens), characters(fold_width), split=False)
    rows = Ragged.from_lengths(ids.values, [len(sentence) for sentence in sentences])
    return Tokens(rows, types, Ragged(types.form_hashes[rows.values], rows.offsets).hashes())


@kernel
def _find_suspects(rows: Ragged, suspect: np.ndarray) -> None:
    """Flag the texts that composing might change, since Python is slow to try them all."""
    for row in range(len(suspect)):
        suspect[row] = False
        for at in range(rows.offsets[row], rows.offsets[row + 1] - 1):
            lead, second = rows.values[np.uint64(at)], rows.values[np.uint64(at + 1)]
            if lead >= _FIRST_COMBINING_BYTE and not (
                0xD0 <= lead <= 0xD1  # Cyrillic
                or 0xE4 <= lead <= 0xE9  # ideographs
                or (lead == 0xE2 and (second == 0x80 or 0x98 <= second <= 0x9E))  # quotes, symbols
                or (lead == 0xF0 and second == 0x9F)  # emoji
            ):
                suspect[row] = True
                break


def _composed(texts: pa.LargeStringArray) -> Ragged:
    """Return the bytes of the texts in Unicode's composed form, NFC."""
    rows = utf8_rows(texts)
    if rows.values.max(initial=0) < _FIRST_COMBINING_BYTE:
        return rows
    suspect = np.empty(rows.n_rows, np.bool_)
    _find_suspects(rows, suspect)
    places = np.flatnonzero(suspect)
    data, bounds = rows.take(places)
    written = [data[start:stop].tobytes().decode() for start, stop in pairwise(bounds.tolist())]
    composed = [unicodedata.normalize("NFC", text) for text in written]
    if composed == written:
        return rows
    order = np.arange(rows.n_rows)
    order[places] = rows.n_rows + np.arange(len(places))
    rows = Ragged.concatenate([rows, _as_rows(composed)]).take(order)
    rows.values.flags.writeable = False
    return rows


class Scratch(NamedTuple):
    """Room for one text: its code points, their classes, and its tokens' keys, ends and kinds."""

    points: np.ndarray
    classes: np.ndarray
    found: np.ndarray

    @classmethod
    def of(cls, n_bytes: int) -> Scratch:
        n = n_bytes + PADDING + 1
        return cls(np.empty(n, np.int32), np.empty(n, np.uint8), np.empty((n, 4), np.int64))


class TypeTable(NamedTuple):
    table: np.ndarray
    forms: Ragged
    keys: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, n_types: int, n_points: int) -> TypeTable:
        table = np.zeros(1 << n_types.bit_length(), np.int32)
        forms = Ragged(np.empty(n_points, np.int32), np.zeros(n_types + 1, np.int64))
        return cls(table, forms, np.empty(n_types, np.uint64), np.empty(n_types, np.uint8))


def _tokenise(rows: Ragged, tables: Characters, split: bool) -> Tokens:
    n_rows, scratch = rows.n_rows, Scratch.of(rows.longest)
    # Buffers are sized for the worst case; pages that are never written cost nothing.
    most = len(rows.values) + n_rows
    ids = Ragged(np.empty(most, np.int32), np.zeros(n_rows + 1, np.int64))
    fingerprints = np.empty(n_rows, np.uint64)
    n_types, capacity = -1, most // 128 + min(most // 4 + 1, 256)
    while n_types < 0:
        capacity *= 4
        found = TypeTable.of(capacity, most)
        n_types = scan(tables, rows, split, scratch, found, ids)
    forms, kinds = _trimmed(found.forms, n_types), found.kinds[:n_types].copy()
    words = Ragged(np.empty(len(forms.values) + 3 * n_types, np.int32), forms.offsets.copy())
    normalise(tables, forms, kinds, words)
    words = _trimmed(words, n_types)
    types = Types(forms, words, forms.hashes(), words.hashes(), kinds)
    _fingerprint(ids, types.form_hashes, fingerprints)
    return Tokens(_trimmed(ids, n_rows), types, fingerprints)


def _trimmed(rows: Ragged, n_rows: int) -> Ragged:
    return Ragged(rows.values[: rows.offsets[n_rows]].copy(), rows.offsets[: n_rows + 1].copy())


@inlined
def _key(points: np.ndarray, start: int, end: int) -> np.uint64:
    """Return a key that tells tokens apart.

    Most tokens fit in eight bytes, and packing those is quicker than hashing them.
    """
    packed = simd.pack_eight(points, start, end - start)
    if end - start > 8 or packed & _HIGH_BITS or points[np.uint64(max(end - 1, 0))] == 127:
        return hash_span(points, start, end)
    return finish(extend(packed, 0))


@inlined
def _find_slot(table: np.ndarray, keys: np.ndarray, key: np.uint64) -> np.uint64:
    """Probe a table of type numbers, counted from 1, for this key or an empty slot."""
    mask = np.uint64(len(table) - 1)
    slot = key & mask
    while table[slot] and keys[np.uint64(table[slot] - 1)] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def scan(
    tables: Characters, rows: Ragged, split: bool, scratch: Scratch, types: TypeTable, ids: Ragged
) -> int:
    """Split texts into tokens, and number each by its type.

    Return the number of types, or -1 if there is no room for them.
    """
    (points, classes, found), (table, forms, keys, kinds) = scratch, types
    n_types = n_tokens = 0
    for row in range(len(ids.offsets) - 1):
        length = decode(
            tables, rows.values, rows.offsets[row], rows.offsets[row + 1], points, classes
        )
        for at in range(PADDING + 1):
            points[np.uint64(length + at)], classes[np.uint64(length + at)] = BLANK, SPACE
        start = n_found = 0
        if not split:
            length = max(length, 1)  # An empty token is still a token.
        while start < length:
            if split and classes[np.uint64(start)] == SPACE:
                start += 1
                continue
            end, kind = length, 0
            if classes[np.uint64(start)] != SPACE:
                end, kind = scan_token(points, classes, start)
            if not split:
                end = length
            key, entry = _key(points, start, end), found[n_found]
            entry[0], entry[1], entry[2], entry[3] = key, start, end, kind
            simd.prefetch(table, key & np.uint64(len(table) - 1))
            start, n_found = end + (classes[np.uint64(end)] == SPACE), n_found + 1
        for token in range(n_found):
            key, start, end, kind = found[token]
            slot = _find_slot(table, keys, np.uint64(key))
            if not table[slot]:
                if n_types == len(keys):
                    return -1
                first = forms.offsets[n_types]
                for step in range(end - start):
                    forms.values[np.uint64(first + step)] = points[np.uint64(start + step)]
                keys[n_types], kinds[n_types] = key, kind
                n_types += 1
                forms.offsets[n_types], table[slot] = first + end - start, n_types
            ids.values[np.uint64(n_tokens)] = table[slot] - 1
            n_tokens += 1
        ids.offsets[row + 1] = n_tokens
    return n_types


@kernel
def _fingerprint(ids: Ragged, form_hashes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        state = np.uint64(0)
        for form in ids.values[ids.offsets[row] : ids.offsets[row + 1]]:
            state = extend(state, form_hashes[np.uint64(form)])
        out[row] = finish(state)


@kernel
def normalise(tables: Characters, forms: Ragged, kinds: np.ndarray, words: Ragged) -> None:
    """Write the word of each form, as `Types` describes it."""
    end = 0
    for form in range(len(kinds)):
        if kinds[form] == MENTION:
            for point in _ANY_MENTION:
                words.values[end] = point
                end += 1
        elif kinds[form] == LINK:
            for point in _ANY_LINK:
                words.values[end] = point
                end += 1
        else:
            previous = repeats = -1
            for at in range(forms.offsets[form], forms.offsets[form + 1]):
                point = to_lower(tables, forms.values[at])
                repeats = repeats + 1 if point == previous else 0
                if repeats < 2 or (point < 128 and tables.classes[point] == DIGIT):
                    words.values[end] = previous = point
                    end += 1
        words.offsets[form + 1] = end
