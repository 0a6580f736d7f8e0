"""Texts as vectors of named terms: words, tags, and runs of them or of their characters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.support.bases import Sized
from dcq.text.batch import Annotator, Tags
from dcq.text.character_ngrams import named_char_ngrams

Sizes = tuple[int, int] | None


@dataclass(frozen=True)
class TermMatrix(Sized):
    """How often each text of a batch holds each of the batch's own terms."""

    names: pa.LargeStringArray
    counts: sparse.csr_matrix


def term_matrix(tags: Tags, ngrams: Sizes, characters: Sizes) -> TermMatrix:
    """Count the terms of each text.

    An n-gram is named by its words with spaces between them, and a character n-gram as `[abc]`.
    """
    names, ids = pa.array(tags.names, pa.large_string()), tags.ids
    parts = list(_ngrams(names, ids, *ngrams)) if ngrams else []
    if characters:
        character_ngrams, spelt = named_char_ngrams(tags.names, *characters)
        counts = count_matrix(ids, len(names)) @ count_matrix(character_ngrams, len(spelt))
        parts.append(
            TermMatrix(pa.array([f"[{ngram}]" for ngram in spelt], pa.large_string()), counts)
        )
    return TermMatrix(
        pa.concat_arrays([part.names for part in parts]),
        sparse.hstack([part.counts for part in parts], "csr"),
    )


def _ngrams(words: pa.Array, ids: Ragged, shortest: int, longest: int) -> list[TermMatrix]:
    matrices, names, grams = [], words, ids.values.astype(np.int64)
    starts, ends = np.arange(len(grams)), ids.offsets[1:][ids.row_of_each_value()]
    for size in range(1, longest + 1):
        if size > 1:
            fits = starts + size <= ends
            starts, ends = starts[fits], ends[fits]
            grams, pairs = pd.factorize(grams[fits] * len(words) + ids.values[starts + size - 1])
            front, last = np.divmod(pairs, max(len(words), 1))
            space = pa.scalar(" ", pa.large_string())
            names = pc.binary_join_element_wise(names.take(front), words.take(last), space)
        if size >= shortest:
            rows = Ragged.from_lengths(grams, np.maximum(ids.lengths - size + 1, 0))
            matrices.append(TermMatrix(names, count_matrix(rows, len(names))))
    return matrices


def count_matrix(rows: Ragged, n_columns: int) -> sparse.csr_matrix:
    ones = np.ones(len(rows.values), np.int32)
    matrix = sparse.csr_matrix((ones, *rows), (rows.n_rows, n_columns), copy=True)
    matrix.sum_duplicates()
    return matrix


@dataclass(frozen=True)
class TermVocabulary(Sized):
    """The chosen terms, in alphabetical order, which is that of the columns."""

    annotator: Annotator
    ngrams: Sizes
    characters: Sizes
    weighting: str
    names: list[str]
    scores: np.ndarray
    idf: np.ndarray
    n_candidates: int  # Terms that reached the minimum count.

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_columns"}

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    def transform(self, tags: Tags) -> sparse.csr_matrix:
        return self.weigh(term_matrix(tags, self.ngrams, self.characters))

    def weigh(self, matrix: TermMatrix) -> sparse.csr_matrix:
        """Keep the vocabulary's columns of a matrix of counts, and apply the weighting."""
        known = self._columns
        columns = np.array([known.get(name, -1) for name in matrix.names.to_pylist()], np.int32)
        present = np.flatnonzero(columns >= 0)
        moves = (np.ones(len(present)), (present, columns[present]))
        vectors = matrix.counts @ sparse.csr_matrix(moves, (len(columns), len(self.names)))
        vectors.sort_indices()
        if self.weighting.endswith("binary"):
            vectors.data[:] = 1
        if self.weighting == "tfidf":
            vectors.data *= self.idf[vectors.indices]
        if self.weighting not in ("binary", "tf"):
            lengths = np.sqrt(vectors.power(2).sum(axis=1).A1)
            vectors.data /= np.repeat(lengths, np.diff(vectors.indptr))
        return vectors
