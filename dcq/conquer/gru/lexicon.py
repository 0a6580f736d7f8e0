"""Choosing the words and pairs that the networks know."""

import numpy as np
import pandas as pd

from dcq.conquer.gru.inputs import Lexicon, keys_of
from dcq.conquer.linear.ngrams import PAIR, WORD, Ngrams
from dcq.conquer.linear.vocabulary import count_buckets, select
from dcq.corpus.shards import Shard

# The least count, and how many at most.
_WORDS, _STARTS, _ENDINGS, _PAIRS = (4, 30_000), (8, 12_000), (30, 4_000), (10, 45_000)
_NGRAMS = Ngrams((WORD, PAIR), 24, 1, 1)


def common_words(shards: list[Shard]) -> np.ndarray:
    """And the common starts of the other words, and the common endings of all."""
    batches = [shard.batch.tokens for shard in shards]
    words, starts, endings = np.concatenate([keys_of(own.types) for own in batches], axis=1)
    counts = np.concatenate(
        [np.bincount(own.ids.values, minlength=len(own.types.kinds)) for own in batches]
    )
    known = _commonest(words, counts, *_WORDS)
    rare = ~pd.Series(words, copy=False).isin(known).to_numpy()
    others = (
        _commonest(starts[rare], counts[rare], *_STARTS),
        _commonest(endings, counts, *_ENDINGS),
    )
    return np.unique(np.concatenate([known, *others]))


def count_pairs(shards: list[Shard]) -> np.ndarray:
    return count_buckets([shard.batch.tokens for shard in shards], _NGRAMS)


def choose_lexicon(word_hashes: np.ndarray, counts: np.ndarray) -> Lexicon:
    counts = counts * (counts >= _PAIRS[0])
    counts[word_hashes >> np.uint64(64 - _NGRAMS.bits)] = 0  # Words are always counted too.
    return Lexicon(word_hashes, select(counts, _NGRAMS, 0, _PAIRS[1]))


def _commonest(keys: np.ndarray, counts: np.ndarray, least: int, most: int) -> np.ndarray:
    numbers, distinct = pd.factorize(keys)
    totals = np.bincount(numbers, counts)
    kept = np.argsort(-totals, kind="stable")[:most]
    return distinct[kept[totals[kept] >= least]]
