"""A greedy linear part-of-speech tagger for the 17 Universal Dependencies tags (UPOS).

Features are hashed into the rows of one int8 table, with a column per tag. Those that depend on a
single token are summed once per type and window position, so tagging a token is a few vector adds.
"""

from collections.abc import Iterable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.hashing import extend, hash_span
from dcq.compiled.ragged import Ragged
from dcq.errors import DCQError
from dcq.inputs import as_texts
from dcq.text.characters import DIGIT, LETTER, Characters, characters, class_of, to_lower
from dcq.text.tokens import Tokens, Types, from_token_lists, tokenise

UPOS = (
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN",
    "PUNCT", "SCONJ", "SYM", "VERB", "X",
)  # fmt: skip
LANGUAGES = ("en", "pt")
TABLE_BITS = 18
WINDOW = 5  # Two tokens on each side.
NO_TAG = len(UPOS)
LANES = simd.VECTOR_BYTES // 2
_SHIFT = np.uint64(64 - TABLE_BITS)

# What a type offers as evidence, and where in the window each trait is read: the token itself is
# at position 2.
_WORD, _FORM, _SHAPE, _SHAPED_END, _SUFFIX, _PREFIX, N_TRAITS = 0, 1, 2, 3, 4, 10, 14
_TRAITS_AT = [
    [_WORD, _SHAPE],
    [_WORD, _SHAPE, _SUFFIX + 1, _SUFFIX + 2],
    list(range(N_TRAITS)),
    [_WORD, _SHAPE, _SUFFIX, _SUFFIX + 1, _SUFFIX + 2],
    [_WORD, _SHAPE, _SUFFIX + 1],
]
TEMPLATES = np.array([(at, trait) for at, traits in enumerate(_TRAITS_AT) for trait in traits])


class PosTagger:
    """Tags tokens or raw texts with their parts of speech.

    Parameters
    ----------
    language : "en" or "pt"
        Selects the weights that ship with dcq.
    weights : path, optional
        A file written by `dcq train-tagger`, to use instead.

    Examples
    --------
    >>> PosTagger("en").tag([["I", "love", "it"]])
    [['PRON', 'VERB', 'PRON']]
    >>> PosTagger("pt").transform(["Eu gosto disso!"]).to_pylist()
    [['PRON', 'VERB', 'ADP', 'PUNCT']]
    """

    def __init__(self, language: str = "en", weights: str | PathLike | None = None) -> None:
        self.language = language
        self.weights = weights

    def __repr__(self) -> str:
        weights = "" if self.weights is None else f", weights={self.weights!r}"
        return f"PosTagger({self.language!r}{weights})"

    def tag(self, sentences: Iterable[Iterable[str]]) -> list[list[str]]:
        """Tag sentences that are already split into tokens."""
        sentences = list(sentences)
        if any(isinstance(sentence, str) for sentence in sentences):
            raise DCQError("tag() takes lists of tokens; use transform() for raw texts")
        tags = tag_tokens(from_token_lists([list(s) for s in sentences]), self.table())
        return Ragged(np.array(UPOS, object)[tags.values], tags.offsets).to_lists()

    def transform(self, texts: Any) -> pa.LargeListArray:
        """Tokenise and tag raw texts. Returns an Arrow array with a list of tags per text."""
        texts, table, step = as_texts(texts), self.table(), 50_000
        batches = (texts[start : start + step] for start in range(0, len(texts) or 1, step))
        tags = Ragged.concatenate(tag_tokens(tokenise(batch), table) for batch in batches)
        names = pa.DictionaryArray.from_arrays(tags.values.view(np.int8), pa.array(UPOS))
        return pa.LargeListArray.from_arrays(tags.offsets, names)

    def table(self) -> np.ndarray:
        """The weights, with a row per hashed feature."""
        if self.weights is not None:
            return read_table(Path(self.weights))
        if self.language not in LANGUAGES:
            raise DCQError(
                f"no tagger for language {self.language!r}; choose one of {', '.join(LANGUAGES)}"
            )
        return _shipped_table(self.language)


@cache
def _shipped_table(language: str) -> np.ndarray:
    return read_table(Path(__file__).parent / "data" / f"{language}.npz")


def read_table(path: Path) -> np.ndarray:
    with np.load(path) as file:
        if "weights" not in file or (weights := file["weights"]).shape != (1 << TABLE_BITS, NO_TAG):
            raise DCQError(f"{path} is not a file written by `dcq train-tagger`")
    return pad_table(weights)


def pad_table(weights: np.ndarray) -> np.ndarray:
    """Widen rows to a whole vector. The spare lanes get a score so low that they never win."""
    table = np.full((len(weights), LANES), -128, np.int8)
    table[:, :NO_TAG] = weights
    return table


def tag_tokens(tokens: Tokens, table: np.ndarray) -> Ragged:
    """The index in `UPOS` of each token's tag."""
    traits = type_traits(tokens.types)
    scores = np.empty((len(traits), WINDOW, LANES), np.int16)
    _score_types(table, traits, TEMPLATES, scores)
    tags = np.empty(len(tokens.ids.values), np.uint8)
    _tag(table, traits[:, _WORD].copy(), scores, tokens.ids, tags)
    return Ragged(tags, tokens.ids.offsets)


def type_traits(types: Types) -> np.ndarray:
    """A row of hashes per type, and a last row of zeros for the space beyond a text's ends."""
    traits = np.zeros((len(types.kinds) + 1, N_TRAITS), np.uint64)
    _describe(characters(), types, traits)
    return traits


@inlined
def _shape(tables: Characters, points: np.ndarray, start: int, stop: int, kind: int) -> np.uint64:
    """Hash the first runs of capitals, small letters, digits and marks: "Xx", "d.d"."""
    shape, previous, n_runs = np.uint64(kind), -1, 0
    for at in range(start, stop):
        point = points[at]
        character_class = class_of(tables, point)
        code = point if point < 128 and character_class > DIGIT else character_class + 1
        if character_class == LETTER and to_lower(tables, point) != point:
            code = 0
        if code != previous and n_runs < 4:
            shape, previous, n_runs = extend(shape, code), code, n_runs + 1
    return extend(shape, np.int64(stop - start == 1))


@kernel
def _describe(tables: Characters, types: Types, traits: np.ndarray) -> None:
    forms, words = types.forms, types.words
    for index in range(len(types.kinds)):
        start, stop = words.offsets[index], words.offsets[index + 1]
        for size in range(1, _PREFIX - _SUFFIX + 1):
            traits[index, _SUFFIX + size - 1] = hash_span(words.values, max(start, stop - size), stop)
        for size in range(1, N_TRAITS - _PREFIX + 1):
            traits[index, _PREFIX + size - 1] = hash_span(words.values, start, min(stop, start + size))
        shape = _shape(
            tables, forms.values, forms.offsets[index], forms.offsets[index + 1], types.kinds[index]
        )
        traits[index, _WORD] = types.word_hashes[index]
        traits[index, _FORM] = extend(types.word_hashes[index], shape)
        traits[index, _SHAPE] = shape
        traits[index, _SHAPED_END] = extend(traits[index, _SUFFIX + 1], shape)


@inlined
def trait_row(trait: np.uint64, template: int) -> np.uint64:
    return extend(trait, template) >> _SHIFT


@inlined
def context_rows(
    before: np.uint64, word: np.uint64, after: np.uint64, last_tag: int, earlier_tag: int
) -> tuple[np.uint64, ...]:
    """The rows of the features that join neighbouring words and the tags already given."""
    return (
        extend(extend(before, word), before) >> _SHIFT,
        extend(extend(word, after), after) >> _SHIFT,
        extend(word, last_tag + 100) >> _SHIFT,
        extend(after, last_tag + 200) >> _SHIFT,
        extend(np.uint64(earlier_tag), last_tag + 300) >> _SHIFT,
        extend(np.uint64(0), last_tag + 400) >> _SHIFT,
    )


@inlined
def neighbour(ids: np.ndarray, at: int, start: int, stop: int, beyond: int) -> np.uint64:
    return np.uint64(ids[np.uint64(at)] if start <= at < stop else beyond)


@kernel
def _score_types(
    table: np.ndarray, traits: np.ndarray, templates: np.ndarray, scores: np.ndarray
) -> None:
    for index in range(len(traits)):
        template = 0
        for position in range(WINDOW):
            total = simd.fill(scores, 0)
            while template < len(templates) and templates[template, 0] == position:
                row = trait_row(traits[index, templates[template, 1]], template)
                total = total + simd.load_widened(table, np.int64(row) * LANES)
                template += 1
            simd.store(scores, (index * WINDOW + position) * LANES, total)


@kernel
def _tag(
    table: np.ndarray, words: np.ndarray, scores: np.ndarray, ids: Ragged, tags: np.ndarray
) -> None:
    beyond, n_tokens = len(words) - 1, len(tags)
    for text in range(len(ids.offsets) - 1):
        start, stop = ids.offsets[text], ids.offsets[text + 1]
        last_tag = earlier_tag = np.int64(NO_TAG)
        for at in range(start, stop):
            upcoming = np.int64(neighbour(ids.values, at + 8, start, n_tokens, beyond))
            total = simd.fill(scores, 0)
            for position in range(WINDOW):
                simd.prefetch(scores, (upcoming * WINDOW + position) * LANES)
                index = np.int64(neighbour(ids.values, at + position - 2, start, stop, beyond))
                total = total + simd.load(scores, (index * WINDOW + position) * LANES)
            before = words[neighbour(ids.values, at - 1, start, stop, beyond)]
            word = words[neighbour(ids.values, at, start, stop, beyond)]
            after = words[neighbour(ids.values, at + 1, start, stop, beyond)]
            for row in context_rows(before, word, after, last_tag, earlier_tag):
                total = total + simd.load_widened(table, np.int64(row) * LANES)
            earlier_tag, last_tag = last_tag, simd.argmax(total)
            tags[np.uint64(at)] = last_tag
