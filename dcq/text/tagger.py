"""A greedy linear part-of-speech tagger for the 17 Universal Dependencies tags (UPOS).

Features are hashed into the rows of one int8 table. Weights are relative to those of the last tag,
which leaves 16 columns: one vector. Features that depend on a single token are summed once per type
and window position, so tagging a token is a few vector adds.
"""

import zipfile
import zlib
from collections.abc import Iterable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.hashing import extend, hash_span
from dcq.compiled.ragged import Ragged
from dcq.support.errors import DCQError, check_kind
from dcq.support.locations import opened_file
from dcq.text.ascii import NINE, ZERO
from dcq.text.batch import UPOS, Annotator, Batch, Tags, TakesLanguage
from dcq.text.characters import DIGIT, LETTER, Characters, characters, class_of, to_lower
from dcq.text.fields import BREAK_POINT
from dcq.text.inputs import as_texts
from dcq.text.scanner import LINK, MENTION
from dcq.text.tokens import Tokens, Types, from_token_lists, tokenise

LANGUAGES = ("en", "pt")
TABLE_BITS = 18
GAP = 2  # The tokens that count on each side of the one being tagged.
WINDOW = 2 * GAP + 1
NO_TAG = len(UPOS)
LANES = len(UPOS) - 1
N_CONTEXT_FEATURES, N_NAMING_THE_WORD = 7, 4
_NO_SCORES = np.zeros(LANES, np.int16)
_N_STREAMS = 8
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
    """A part-of-speech tagger for English and Portuguese.

    It is a greedy linear tagger for the 17 Universal Dependencies tags (UPOS), and the default
    annotator for clustering.

    Parameters
    ----------
    language : {"en", "pt"}, default="en"
        Selects the weights that ship with dcq. With ``weights`` it may be any language.
    weights : str or path-like, default=None
        A file written by ``dcq train-tagger``, to use instead.

    Attributes
    ----------
    language : str
        The language.
    table : ndarray of int8, of shape (262144, 16)
        The weights, with a row per hashed feature. They are relative to those of the last tag.

    Examples
    --------
    >>> PosTagger("en").tag([["I", "love", "it"]])
    [['PRON', 'VERB', 'PRON']]
    >>> PosTagger("pt").transform(["Eu gosto disso!"]).to_pylist()
    [['PRON', 'VERB', 'ADP', 'PUNCT']]
    """

    columns: tuple[str, ...] = ()

    def __init__(self, language: str = "en", weights: str | PathLike | None = None) -> None:
        if weights is None and language not in LANGUAGES:
            raise DCQError(
                f"no tagger for language {language!r}; choose one of {', '.join(LANGUAGES)}"
            )
        self.language = language
        # A model keeps the weights it was trained with, whatever later releases ship.
        self.table = _shipped_table(language) if weights is None else _read_table(weights)

    @classmethod
    def from_table(cls, language: str, table: np.ndarray) -> PosTagger:
        """Make a tagger from weights in memory, as a saved model holds them.

        Parameters
        ----------
        language : str
            The language.
        table : ndarray of int8, of shape (262144, 16)
            The weights.

        Returns
        -------
        tagger : PosTagger
            A tagger with these attributes.
        """
        tagger = cls.__new__(cls)
        tagger.language, tagger.table = language, table
        return tagger

    def __repr__(self) -> str:
        return f"PosTagger({self.language!r})"

    def annotate(self, batch: Batch) -> Tags:
        """Tag a batch of texts.

        Parameters
        ----------
        batch : Batch
            The tokenised texts.

        Returns
        -------
        tags : Tags
            The UPOS tag of each token.
        """
        return Tags(tag_tokens(batch.tokens, self.table), UPOS)

    def tag(self, sentences: Iterable[Iterable[str]]) -> list[list[str]]:
        """Tag sentences that are already split into tokens.

        Parameters
        ----------
        sentences : iterable of iterables of str
            The tokens of each sentence.

        Returns
        -------
        tags : list of lists of str
            The UPOS tag of each token.
        """
        sentences = list(sentences)
        if any(isinstance(sentence, str) for sentence in sentences):
            raise DCQError("tag() takes lists of tokens; use transform() for raw texts")
        token_lists = [list(sentence) for sentence in sentences]
        if not all(isinstance(token, str) for tokens in token_lists for token in tokens):
            raise DCQError("tag() takes tokens that are strings")
        tags = tag_tokens(from_token_lists(token_lists), self.table)
        return Ragged(np.array(UPOS, object)[tags.values], tags.offsets).to_lists()

    def transform(self, texts: Iterable[str | None]) -> pa.LargeListArray:
        """Tokenise and tag raw texts.

        Parameters
        ----------
        texts : array-like of str
            The texts. A missing one counts as empty.

        Returns
        -------
        tags : pyarrow.LargeListArray
            A list of UPOS tags for each text.
        """
        array, table, step = as_texts(texts), self.table, 50_000
        batches = (array[start : start + step] for start in range(0, len(array) or 1, step))
        tags = Ragged.concatenate(tag_tokens(tokenise(batch), table) for batch in batches)
        names = pa.DictionaryArray.from_arrays(tags.values.view(np.int8), pa.array(UPOS))
        return pa.LargeListArray.from_arrays(tags.offsets, names)


def in_language(annotator: Annotator | None, language: str) -> Annotator:
    """Complete an annotator that was given no language. None stands for parts of speech."""
    if annotator is None:
        return PosTagger(language)
    check_kind("a source of tags or words", annotator, Annotator, "PosTagger()")
    return annotator.in_language(language) if isinstance(annotator, TakesLanguage) else annotator


@cache
def _shipped_table(language: str) -> np.ndarray:
    return _read_table(Path(__file__).parent / "data" / f"{language}.npz")


def _read_table(path: str | PathLike) -> np.ndarray:
    try:
        with opened_file(path) as packed, zipfile.ZipFile(packed).open("weights.npy") as file:
            weights = np.lib.format.read_array(file)
    except OSError as error:
        raise DCQError(f"cannot read the tagger's weights at {path}: {error.strerror}") from None
    except zipfile.BadZipFile, zlib.error, KeyError, ValueError:
        weights = np.empty(0)
    if weights.shape != (1 << TABLE_BITS, LANES) or weights.dtype != np.int8:
        raise DCQError(f"{path} is not a file written by `dcq train-tagger`")
    return np.ascontiguousarray(weights)


class _Streams(NamedTuple):
    """A line of tokens, cut into stretches that are tagged by turns."""

    line: np.ndarray
    bounds: np.ndarray
    waiting: np.ndarray  # For each stretch, the table's rows for its next token.


def tag_tokens(tokens: Tokens, table: np.ndarray) -> Ragged:
    """Return the index in `UPOS` of each token's tag."""
    line, starts, traits = describe(tokens)
    scores = np.empty((len(traits), WINDOW, LANES), np.int16)
    _score_types(table, traits, TEMPLATES, scores)
    tags = np.full(len(line), NO_TAG, np.uint8)
    bounds = starts[starts.searchsorted(np.arange(_N_STREAMS + 1) * starts[-1] // _N_STREAMS)]
    waiting = np.zeros((_N_STREAMS, N_CONTEXT_FEATURES), np.int64)
    _tag(table, traits[:, : _SHAPED_END + 1].copy(), scores, _Streams(line, bounds, waiting), tags)
    return Ragged(tags[tags != NO_TAG], tokens.ids.offsets)


def describe(tokens: Tokens) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the tokens in one line, where each text starts in it, and a table of traits.

    A token is its row in the table. All mentions share a row, as do all links. The last row, of
    zeros, fills the `GAP` on each side of a text.
    """
    kinds = tokens.types.kinds
    stand_in = np.arange(len(kinds), dtype=np.int32)
    for alike in (kinds == MENTION, kinds == LINK):
        stand_in[alike] = stand_in[alike][:1]
    described = stand_in == np.arange(len(kinds))
    rows = (np.cumsum(described, dtype=np.int32) - 1)[stand_in]
    traits = np.zeros((described.sum() + 1, N_TRAITS), np.uint64)
    _describe(characters(), tokens.types, np.flatnonzero(described), traits)
    starts = tokens.ids.offsets + GAP * np.arange(1, len(tokens.ids.offsets) + 1)
    line = np.full(starts[-1] + WINDOW, len(traits) - 1, np.uint32)
    _line_up(tokens.ids, rows, starts, line)
    return line, starts, traits


@kernel
def _line_up(ids: Ragged, rows: np.ndarray, starts: np.ndarray, line: np.ndarray) -> None:
    for text in range(len(starts) - 1):
        text_ids, out = ids.values[ids.offsets[text] : ids.offsets[text + 1]], line[starts[text] :]
        for at in range(len(text_ids)):
            out[at] = rows[np.uint64(text_ids[at])]


@inlined
def _shape(tables: Characters, points: np.ndarray, start: int, stop: int, kind: int) -> np.uint64:
    """Hash the first runs of capitals, small letters, digits and marks: "Xx", "d.d"."""
    shape, previous, n_runs = np.uint64(kind), -1, 0
    if kind in (MENTION, LINK):
        return shape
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
def _describe(tables: Characters, types: Types, chosen: np.ndarray, traits: np.ndarray) -> None:
    forms, letters = types.forms, types.words.values
    for row in range(len(chosen)):
        index, out = chosen[row], traits[row]
        start, stop = types.words.offsets[index], types.words.offsets[index + 1]
        for at in range(start + 1, min(start + 3, stop - 1)):  # Pass over the mark of a field.
            if letters[at] == BREAK_POINT and ZERO <= letters[at - 1] <= NINE:
                start = at + 1
        for size in range(1, _PREFIX - _SUFFIX + 1):
            out[_SUFFIX + size - 1] = hash_span(letters, max(start, stop - size), stop)
        for size in range(1, N_TRAITS - _PREFIX + 1):
            out[_PREFIX + size - 1] = hash_span(letters, start, min(stop, start + size))
        shape = _shape(
            tables, forms.values, forms.offsets[index], forms.offsets[index + 1], types.kinds[index]
        )
        out[_WORD], out[_SHAPE] = hash_span(letters, start, stop), shape
        out[_FORM], out[_SHAPED_END] = extend(out[_WORD], shape), extend(out[_SUFFIX + 1], shape)


@inlined
def trait_row(trait: np.uint64, template: int) -> np.uint64:
    return extend(trait, template) >> _SHIFT


@inlined
def context_rows(
    traits: np.ndarray,
    before: np.uint64,
    token: np.uint64,
    after: np.uint64,
    last_tag: int,
    earlier_tag: int,
) -> tuple[np.uint64, ...]:
    """Return the table's rows for features that join neighbouring tokens and earlier tags."""
    word, next_word, shape = traits[token, _WORD], traits[after, _WORD], traits[token, _SHAPE]
    return (
        extend(traits[before, _WORD], word) >> _SHIFT,
        extend(~word, next_word) >> _SHIFT,
        extend(word, last_tag + 100) >> _SHIFT,
        extend(word, traits[after, _SHAPED_END]) >> _SHIFT,
        # The features above name the word itself, and those below do not.
        extend(traits[token, _SHAPED_END], last_tag + 200) >> _SHIFT,
        extend(extend(traits[before, _SHAPE], shape), traits[after, _SHAPE]) >> _SHIFT,
        extend(extend(shape, earlier_tag), last_tag) >> _SHIFT,
    )


@kernel
def _score_types(
    table: np.ndarray, traits: np.ndarray, templates: np.ndarray, scores: np.ndarray
) -> None:
    for index in range(len(traits)):
        upcoming = traits[min(index + 2, len(traits) - 1)]
        for template in range(len(templates)):
            row = trait_row(upcoming[templates[template, 1]], template)
            simd.prefetch(table, np.int64(row) * LANES)
        template = 0
        for position in range(WINDOW):
            total = simd.load_sixteen(_NO_SCORES, 0)
            while template < len(templates) and templates[template, 0] == position:
                row = trait_row(traits[index, templates[template, 1]], template)
                total = total + simd.load_sixteen(table, np.int64(row) * LANES)
                template += 1
            simd.store(scores, (index * WINDOW + position) * LANES, total)


@kernel
def _tag(
    table: np.ndarray, traits: np.ndarray, scores: np.ndarray, streams: _Streams, tags: np.ndarray
) -> None:
    """Tag stretches of the line by turns, so that one's weights are fetched during the others.

    A turn tags the token whose rows are `waiting`, and finds the rows of the next.
    """
    (line, bounds, waiting), longest = streams, 0
    for stream in range(_N_STREAMS):
        longest = max(longest, bounds[stream + 1] - bounds[stream])
    for step in range(longest):
        for stream in range(_N_STREAMS):
            at, rows = bounds[stream] + step - 1, waiting[stream]
            if at + 1 >= bounds[stream + 1]:
                continue
            total, first = simd.load_sixteen(_NO_SCORES, 0), max(at - GAP, 0)
            for position in range(WINDOW):
                index = np.int64(line[np.uint64(first + position)])
                total = total + simd.load_sixteen(scores, (index * WINDOW + position) * LANES)
            for feature in range(N_CONTEXT_FEATURES):
                total = total + simd.load_sixteen(table, rows[feature])
            tag, token = simd.argmax(total), line[np.uint64(at)]
            tags[np.uint64(at)] = tag = NO_TAG if token == len(traits) - 1 else tag
            upcoming = np.int64(line[np.uint64(at + GAP + 1)])
            for position in range(0, WINDOW, 2):
                simd.prefetch(scores, (upcoming * WINDOW + position) * LANES)
            simd.prefetch(traits, upcoming * traits.shape[1])
            found = context_rows(
                traits,
                token,
                line[np.uint64(at + 1)],
                line[np.uint64(at + 2)],
                tag,
                tags[np.uint64(at - 1)],
            )
            for feature in range(N_CONTEXT_FEATURES):
                rows[feature] = np.int64(found[feature]) * LANES
                simd.prefetch(table, rows[feature])
