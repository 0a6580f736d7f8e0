"""What each word and phrase of a text adds to the linear score."""

from collections import defaultdict

import numpy as np

from dcq.conquer.linear.model import NgramScorer
from dcq.conquer.linear.naming import UNKNOWN_OWNER, owner_of
from dcq.conquer.linear.ngrams import (
    BIGRAM,
    CHAR_NGRAM,
    FORM,
    SKIP_GRAM,
    TRIGRAM,
    WORD,
    NgramSource,
    emit_row,
    name,
    source,
)
from dcq.conquer.linear.vocabulary import COUNT_BITS, Rows
from dcq.text.tokens import Tokens, from_token_lists

COLLISIONS = "<hash collisions>"
_PHRASES = (BIGRAM, TRIGRAM, SKIP_GRAM)


def contributions(
    scorer: NgramScorer, tokens: Tokens, output: int, n: int | None
) -> list[tuple[str, float]]:
    """List the `n` terms of one text that move an output most, each with its effect.

    A word's effect includes those of its written form, its place and its character n-grams.
    """
    tokens = scorer.vocabulary.ngrams.read(tokens)
    vocabulary, rows = scorer.vocabulary, scorer.vocabulary.encode(tokens)
    known, effects = rows.columns.values, _effects(scorer, rows, np.array([output]))
    text = source(tokens, vocabulary.ngrams, whole_keys=True)[0]
    keys = text.buckets[: emit_row(text, 0)]
    columns = vocabulary.columns_of(keys >> np.uint64(64 - vocabulary.ngrams.bits))
    families = text.families[: len(keys)]
    ordinals = np.arange(len(keys)) - families.searchsorted(families)
    at = np.flatnonzero(columns >= 0)
    order = known.argsort()
    entries = order[known.searchsorted(columns[at], sorter=order)]
    ngram_effects = (effects / np.bincount(entries, minlength=len(known)))[entries]
    owners = scorer.owners[columns[at]] if len(scorer.owners) else np.full(len(at), UNKNOWN_OWNER)
    colliding = (owners != UNKNOWN_OWNER) & (owners != owner_of(keys[at]))

    # A term is one of the text's distinct words, or else a phrase, by its hash.
    is_phrase = np.isin(families[at], _PHRASES)
    places = np.where(is_phrase, 0, _places(text, tokens, families, ordinals)[at])
    terms = np.where(is_phrase, keys[at], text.word_hashes[tokens.ids.values[places]])
    terms[colliding] = 0
    _, firsts, term = np.unique(terms, return_index=True, return_inverse=True)
    totals, named = np.bincount(term, ngram_effects), defaultdict[str, float](float)
    for best in np.argsort(-abs(totals), kind="stable")[:n]:
        first = firsts[best]
        kind = (families[at[first]], ordinals[at[first]]) if is_phrase[first] else None
        spelt = name(tokens, 0, *(kind or (WORD, places[first])))
        named[COLLISIONS if colliding[first] else spelt] += float(totals[best])
    return list(named.items())


def _places(
    text: NgramSource, tokens: Tokens, families: np.ndarray, ordinals: np.ndarray
) -> np.ndarray:
    """Find the position in the text of the word that each single-word n-gram comes from."""
    ids, places = tokens.ids.values, ordinals.copy()
    if (families == FORM).any():
        places[families == FORM] = np.flatnonzero(text.form_hashes[ids] != text.word_hashes[ids])
    places[families == CHAR_NGRAM] = np.repeat(np.arange(len(ids)), text.char_ngrams.lengths[ids])
    return places


def counts_for(
    scorer: NgramScorer, words: list[str], outputs: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Tell whether each word moves its output in the direction of its sign.

    The word counts with its character n-grams, and must do so both inside a text and alone.
    """
    rows = scorer.vocabulary.encode(from_token_lists([[word] for word in words], fold_width=False))
    row = rows.columns.row_of_each_value()
    effects = signs[row] * _effects(scorer, rows, outputs)
    inside = effects * ~np.isin(rows.codes >> COUNT_BITS, _PHRASES)
    return (np.bincount(row, effects, len(words)) > 0) & (np.bincount(row, inside, len(words)) > 0)


def _effects(scorer: NgramScorer, rows: Rows, outputs: np.ndarray) -> np.ndarray:
    """Compute what each entry adds to the output that is given for its row."""
    return scorer.values(rows) * scorer.weights(
        rows.columns.values, outputs[rows.columns.row_of_each_value()]
    )
