"""Readable names for hashed features, found by running texts through the features again."""

import numpy as np

from dcq.conquer import svm
from dcq.conquer.learner import room_for_a_row
from dcq.conquer.ngrams import TRIPLE, Source, emit_row, name, source
from dcq.conquer.vocabulary import COUNT_BITS, Rows, Vocabulary
from dcq.text.tokens import Tokens

TERMS_PER_CLASS = 30
_ENTRIES_SEARCHED = 2_000_000
_CANDIDATE_WEIGHTS = 4_000_000


def strengths(table: np.ndarray, n_texts: np.ndarray) -> np.ndarray:
    """A column per class. A term is strong if it moves the score much, and is not rare."""
    weights = table[:, 1:] * (table[:, 0] * np.sqrt(n_texts))[:, None]
    return np.hstack([-weights, weights]) if weights.shape[1] == 1 else weights


def strongest_terms(
    vocabulary: Vocabulary, table: np.ndarray, n_texts: np.ndarray, texts: list[tuple[Tokens, Rows]]
) -> dict[int, str]:
    """Name each class's strongest words and phrases among those in a sample of `texts`."""
    size = _ENTRIES_SEARCHED // len(texts)
    found_at = np.full(len(table), -1, np.int32)
    for part, (_, rows) in enumerate(texts):
        entries = np.flatnonzero(rows.codes[:size] >> COUNT_BITS <= TRIPLE)
        found_at[rows.columns.values[entries]] = part * size + entries
    # A phrase of one text alone is no trait of a class, and must not travel with the model.
    candidates = np.flatnonzero((found_at >= 0) & (n_texts > 1))
    most = _CANDIDATE_WEIGHTS // table.shape[1]
    if len(candidates) > most:
        candidates = candidates[np.argsort(-n_texts[candidates], kind="stable")[:most]]
    by_class = strengths(table[candidates], n_texts[candidates])
    if len(candidates) > TERMS_PER_CLASS:
        best = np.argpartition(-by_class.T, TERMS_PER_CLASS)[:, :TERMS_PER_CLASS]
        candidates = candidates[np.unique(best)]
    names: dict[int, str] = {}
    parts = found_at[candidates] // size
    for part in np.unique(parts):
        tokens, rows = texts[part]
        text, _ = source(tokens, vocabulary.ngrams)
        for column in candidates[parts == part]:
            row = rows.columns.offsets.searchsorted(found_at[column] % size, "right") - 1
            names |= _names(vocabulary, tokens, text, row, [column])
    return names


def contributions(
    vocabulary: Vocabulary, table: np.ndarray, tokens: Tokens, weights: np.ndarray, n: int
) -> list[tuple[str, float]]:
    """The `n` terms of one text that move a mix of the outputs most, and by how much."""
    rows = vocabulary.encode(tokens)
    columns, values = rows.columns.values, room_for_a_row(rows)
    svm.row_values(rows, 0, table, values)
    effects = values * (table[columns, 1:] * weights).sum(axis=1)
    order = np.argsort(-abs(effects), kind="stable")[:n]
    text, _ = source(tokens, vocabulary.ngrams)
    names = _names(vocabulary, tokens, text, 0, columns[order].tolist())
    return list(zip(names.values(), effects[order].tolist(), strict=True))


def _names(
    vocabulary: Vocabulary, tokens: Tokens, text: Source, row: int, columns: list
) -> dict[int, str]:
    n_ngrams = emit_row(text, row)
    found, families, names = vocabulary.columns_of(text.buckets[:n_ngrams]), text.families, {}
    for column in columns:
        at = (found == column).argmax()
        ordinal = int((families[:at] == families[at]).sum())
        names[int(text.buckets[at])] = name(tokens, row, vocabulary.ngrams, families[at], ordinal)
    return names
