"""The words and two-word phrases that set each topic apart from the others."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from dcq.conquer.linear.naming import MIN_TEXTS_OF_A_PHRASE, MIN_TEXTS_OF_A_WORD
from dcq.support.terminal import is_invisible
from dcq.text.content_words import is_content
from dcq.text.tokens import tokenise

N_TERMS = 10
_N_CANDIDATES = 10 * N_TERMS
_MAX_CHARACTERS = 30  # In a script without spaces, a longer token is most of a text.
_PSEUDO_TEXTS = 2  # A term's rate in a topic is drawn towards its usual one by so many occurrences.
# A word gives way to a phrase that holds it in this fraction of its texts: "york" to "new york".
_BOUND_FRACTION = 0.5
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff] [\u3040-\u30ff\u3400-\u9fff]")


def distinctive_terms(texts: pa.Array, topics: np.ndarray, n_topics: int) -> list[list[str]]:
    """List each topic's terms, the most distinctive first.

    A term's score is the log of how much commoner it is in the topic than in all the texts, over
    the standard error of that log, after Monroe et al. (2008). So it must be neither rare nor
    spread over all topics.
    """
    words, terms, counts = _counted(texts, topics, n_topics)
    overall = np.asarray(counts.sum(axis=0)).ravel()
    fractions = np.asarray(counts.sum(axis=1)).ravel() / max(1, overall.sum())
    listed = []
    for topic in range(n_topics):
        columns, n_texts = counts[topic].indices, counts[topic].data
        lifts = (n_texts + _PSEUDO_TEXTS) / (overall[columns] * fractions[topic] + _PSEUDO_TEXTS)
        scores = np.log(lifts) * np.sqrt(n_texts)
        fewest = np.where(terms[columns, 1] < 0, MIN_TEXTS_OF_A_WORD, MIN_TEXTS_OF_A_PHRASE)
        scores[n_texts < fewest] = 0  # A rarer term could give a text away.
        best = np.argsort(-scores, kind="stable")[: min(_N_CANDIDATES, np.sum(scores > 0))]
        spelt = (tuple(words[word] for word in term if word >= 0) for term in terms[columns[best]])
        listed.append(_without_overlaps(dict(zip(spelt, n_texts[best], strict=True))))
    return listed


def _counted(
    texts: pa.Array, topics: np.ndarray, n_topics: int
) -> tuple[list[str], np.ndarray, sparse.csr_matrix]:
    """Give the words, the terms, and the number of texts that have each term in each topic.

    A term is a row of two positions in the words, of which the second is -1 for a single word.
    """
    ids, types, _ = tokenise(texts)
    _, firsts, numbers = np.unique(types.word_hashes, return_index=True, return_inverse=True)
    is_word = is_content(types) & (types.words.lengths <= _MAX_CHARACTERS)
    tokens, rows = np.where(is_word, numbers, -1)[ids.values], ids.row_of_each_value()
    singles = np.flatnonzero(tokens >= 0)
    pairs = np.flatnonzero((tokens[:-1] >= 0) & (tokens[1:] >= 0) & (rows[:-1] == rows[1:]))
    base = len(firsts) + 1
    columns, codes = pd.factorize(
        np.r_[tokens[singles] * base, tokens[pairs] * base + tokens[pairs + 1] + 1]
    )
    entries = np.ones(len(columns), bool), (rows[np.r_[singles, pairs]], columns)
    has_term = sparse.csr_matrix(entries, (len(texts), len(codes)))
    members = np.ones(len(texts), int), (topics, np.arange(len(texts)))
    counts = sparse.csr_matrix(members, (n_topics, len(texts))) @ has_term
    terms = np.column_stack([codes // base, codes % base - 1])
    return types.words.take(firsts).to_strings(), terms, counts


def _without_overlaps(n_texts: dict[tuple[str, ...], int]) -> list[str]:
    """Choose from the candidates, which are in order, so that no word is in two terms."""
    phrases = sorted((term for term in n_texts if len(term) > 1), key=lambda term: -n_texts[term])
    chosen, used = [], set[str]()
    for term, count in n_texts.items():
        holders = (phrase for phrase in phrases if term[0] in phrase and len(term) == 1)
        term = next((p for p in holders if n_texts[p] >= _BOUND_FRACTION * count), term)
        if used.isdisjoint(term) and not any(map(is_invisible, term)):
            chosen.append(_written(term))
            used.update(term)
    return chosen[:N_TERMS]


def _written(words: Iterable[str]) -> str:
    """Join words as their script does. In Chinese and Japanese, each token is one character."""
    phrase = " ".join(words)
    return phrase.replace(" ", "") if _UNSPACED.fullmatch(phrase) else phrase
