"""Readable names for hashed features, found by running a sample of the texts through them again.

Several n-grams can share a column. Its owner is the one that fills most of it, and is known by a
few more bits of its hash.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.conquer.linear.model import NgramScorer
from dcq.conquer.linear.ngrams import TRIGRAM, WORD, NgramSource, emit, emit_row, name, source
from dcq.conquer.linear.vocabulary import Vocabulary, look_up
from dcq.text.tokens import Tokens

TERMS_PER_CLASS = 30
MIN_TEXTS_OF_A_WORD, MIN_TEXTS_OF_A_PHRASE = 2, 5  # A rarer term could give a text away.
UNKNOWN_OWNER = 0
_MAX_FRACTION_OF_OTHERS = 0.02
_NGRAMS_SEARCHED, _MAX_NGRAMS_SEARCHED_WHOLE = 1_500_000, 12_000_000
_MAX_NAMES = 10_000
_OWNER, _VOTES, _OTHERS, _TEXT = range(4)


class Census(NamedTuple):
    """Which n-gram owns each column, according to a sample of the texts."""

    owners: np.ndarray
    columns: np.ndarray  # The columns that may be named.
    texts: np.ndarray  # For each of those, a text that has its owner, numbered through `batches`.
    batches: list[Tokens]


def take_census(vocabulary: Vocabulary, batches: list[Tokens], whole: bool) -> Census:
    """Find the owner of each column, and the columns that are common and pure enough to name.

    If the batches are the `whole` corpus and it is small, every n-gram is counted.
    """
    batches = list(map(vocabulary.ngrams.read, batches))
    sources = [source(tokens, vocabulary.ngrams, whole_keys=True) for tokens in batches]
    total = sum(size for _, size in sources)
    fraction = (
        1 if whole and total <= _MAX_NGRAMS_SEARCHED_WHOLE else min(1, _NGRAMS_SEARCHED / total)
    )
    rows = _distinct_rows(batches, fraction)
    firsts = np.cumsum([0, *(tokens.ids.n_rows for tokens in batches)])
    tallies = np.zeros((vocabulary.n_columns, 4), np.int32)
    shift = np.uint64(64 - vocabulary.ngrams.bits)
    for electing in (True, False):
        tallies[:, _VOTES] = 0
        for (text, _), batch_rows, first in zip(sources, rows, firsts, strict=False):
            _tally(text, batch_rows, first, vocabulary.index, shift, electing, tallies)
    owners, votes, others, texts = tallies.T
    enough = np.flatnonzero(votes >= MIN_TEXTS_OF_A_WORD * MIN_TEXTS_OF_A_PHRASE)
    pure = enough[others[enough] * MIN_TEXTS_OF_A_WORD <= _MAX_FRACTION_OF_OTHERS * votes[enough]]
    return Census(owners.astype(np.uint16), pure, texts[pure] - 1, batches)


def _distinct_rows(batches: list[Tokens], fraction: float) -> list[np.ndarray]:
    """Select, from the first `fraction` of each batch, the rows whose words are not duplicates."""
    hashes = [
        tokens.words(np.arange(math.ceil(fraction * tokens.ids.n_rows))).hashes()
        for tokens in batches
    ]
    distinct = np.zeros(sum(map(len, hashes)), bool)
    distinct[np.unique(np.concatenate(hashes), return_index=True)[1]] = True
    parts = np.split(distinct, np.cumsum([len(part) for part in hashes])[:-1])
    return [np.flatnonzero(part) for part in parts]


def owner_of(keys: np.ndarray) -> np.ndarray:
    """Extract the bits of an n-gram's hash that tell it from the others in its bucket."""
    return (keys >> np.uint64(16) | np.uint64(1)) & np.uint64(0xFFFF)


_owner_of = inlined(owner_of)


@kernel
def _tally(
    text: NgramSource,
    rows: np.ndarray,
    first_text: int,
    index: np.ndarray,
    shift: np.uint64,
    electing: bool,
    tallies: np.ndarray,
) -> None:
    """First elect owners by Boyer and Moore's majority vote; then count the texts for and against.

    A text gives a word more votes than a phrase, in inverse proportion to the texts they need.
    """
    for row in rows:
        keys, number = text.buckets[: emit(text, row)], first_text + row + 1
        for key in keys:
            simd.prefetch(tallies, 4 * look_up(index, np.uint32(key >> shift))[0])
        for at in range(len(keys)):
            column, kept = look_up(index, np.uint32(keys[at] >> shift))
            if not kept:
                continue
            tally, owner, family = tallies[column], _owner_of(keys[at]), text.families[at]
            if electing:
                if not tally[_VOTES]:
                    tally[_OWNER] = owner
                tally[_VOTES] += 1 if tally[_OWNER] == owner else -1
            elif tally[_OWNER] != owner:
                tally[_OTHERS] += 1
            elif family <= TRIGRAM and tally[_TEXT] != number:
                tally[_VOTES] += MIN_TEXTS_OF_A_PHRASE if family == WORD else MIN_TEXTS_OF_A_WORD
                tally[_TEXT] = number


def with_names[Named: NgramScorer](scorer: Named, census: Census) -> Named:
    """Give the scorer the names of each class's strongest words and phrases, by bucket."""
    order = np.argsort(-scorer.document_frequency[census.columns], kind="stable")
    places, _, strengths = scorer.strongest(census.columns[order], TERMS_PER_CLASS)
    places = places[np.argsort(-strengths, kind="stable")]
    chosen = order[places[np.sort(np.unique(places, return_index=True)[1])][:_MAX_NAMES]]
    names = _names(scorer.vocabulary, census, census.columns[chosen], census.texts[chosen])
    return replace(scorer, names=names, owners=census.owners)


def _names(
    vocabulary: Vocabulary, census: Census, columns: np.ndarray, texts: np.ndarray
) -> dict[int, str]:
    """Spell out the owner of each column, by finding it again in the text given for it."""
    names, ngrams, first = {}, vocabulary.ngrams, 0
    for tokens in census.batches:
        here = (first <= texts) & (texts < first + tokens.ids.n_rows)
        text = source(tokens, ngrams, whole_keys=True)[0]
        for column, row in zip(columns[here], texts[here] - first, strict=True):
            keys = text.buckets[: emit_row(text, row)]
            buckets, families = keys >> np.uint64(64 - ngrams.bits), text.families
            owned = owner_of(keys) == census.owners[column]
            at = (owned & (vocabulary.columns_of(buckets) == column)).argmax()
            ordinal = int((families[:at] == families[at]).sum())
            names[int(buckets[at])] = name(tokens, row, families[at], ordinal)
        first += tokens.ids.n_rows
    return names
