"""Choosing the words and bigrams that the networks know."""

import numpy as np
import pandas as pd

from dcq.conquer.gru.inputs import Lexicon, keys_of
from dcq.conquer.linear.ngrams import BIGRAM, WORD, Ngrams
from dcq.conquer.linear.vocabulary import count_buckets, select
from dcq.corpus.shards import Shard

# For each kind of input: the least count that one needs, and the most that are kept.
_WORDS, _PREFIXES, _SUFFIXES, _BIGRAMS = (4, 30_000), (8, 12_000), (30, 4_000), (10, 45_000)
_NGRAMS = Ngrams((WORD, BIGRAM), 24, 1, 1)


def common_words(shards: list[Shard]) -> np.ndarray:
    """Return the sorted hashes of the common words, prefixes and suffixes.

    Prefixes are counted only in the words that are not common.
    """
    batches = [shard.batch.tokens for shard in shards]
    words, prefixes, suffixes = np.concatenate(
        [keys_of(tokens.types) for tokens in batches], axis=1
    )
    counts = np.concatenate(
        [np.bincount(tokens.ids.values, minlength=len(tokens.types.kinds)) for tokens in batches]
    )
    known = _commonest(words, counts, *_WORDS)
    rare = ~pd.Series(words, copy=False).isin(known).to_numpy()
    others = (
        _commonest(prefixes[rare], counts[rare], *_PREFIXES),
        _commonest(suffixes, counts, *_SUFFIXES),
    )
    return np.unique(np.concatenate([known, *others]))


def count_bigrams(shards: list[Shard]) -> np.ndarray:
    return count_buckets([shard.batch.tokens for shard in shards], _NGRAMS)


def choose_lexicon(word_hashes: np.ndarray, counts: np.ndarray) -> Lexicon:
    counts = counts * (counts >= _BIGRAMS[0])
    counts[word_hashes >> np.uint64(64 - _NGRAMS.bits)] = 0  # These are words, not bigrams.
    return Lexicon(word_hashes, select(counts, _NGRAMS, 0, _BIGRAMS[1]))


def _commonest(keys: np.ndarray, counts: np.ndarray, least: int, most: int) -> np.ndarray:
    numbers, distinct = pd.factorize(keys)
    totals = np.bincount(numbers, counts)
    kept = np.argsort(-totals, kind="stable")[:most]
    return distinct[kept[totals[kept] >= least]]
