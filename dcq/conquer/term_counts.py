"""Counting terms by name: in one batch, and map-reduced over the shards."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.corpus.shards import Shard
from dcq.running.run import Sized
from dcq.text.batch import Tags

Sizes = tuple[int, int] | None


@dataclass(frozen=True)
class TermMatrix(Sized):
    """How often each text of a batch holds each of the batch's own terms."""

    names: pa.LargeStringArray
    counts: sparse.csr_matrix


@dataclass(frozen=True)
class TermCounts(Sized):
    """For each term: its occurrences, the texts that hold it, and those of each class."""

    names: pa.LargeStringArray
    table: sparse.csr_matrix
    class_sizes: np.ndarray
    n_texts: int


def term_matrix(tags: Tags, ngrams: Sizes, characters: Sizes) -> TermMatrix:
    """An n-gram is named by its words with spaces between, and a run of characters as `[abc]`."""
    names, ids = pa.array(tags.names, pa.large_string()), tags.ids
    parts = list(_ngrams(names, ids, *ngrams)) if ngrams else []
    if characters:
        pieces = Tags.from_lists([_pieces(name, *characters) for name in tags.names])
        counts = _tally(ids, len(names)) @ _tally(pieces.ids, len(pieces.names))
        parts.append(TermMatrix(pa.array(pieces.names, pa.large_string()), counts))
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
            matrices.append(TermMatrix(names, _tally(rows, len(names))))
    return matrices


def _pieces(word: str, shortest: int, longest: int) -> list[str]:
    padded, sizes = f" {word} ", range(shortest, longest + 1)
    return [f"[{padded[at : at + n]}]" for n in sizes for at in range(len(padded) - n + 1)]


def _tally(rows: Ragged, n_columns: int) -> sparse.csr_matrix:
    ones = np.ones(len(rows.values), np.int32)
    matrix = sparse.csr_matrix((ones, *rows), (rows.n_rows, n_columns), copy=True)
    matrix.sum_duplicates()
    return matrix


def count_terms(matrix: TermMatrix, shard: Shard, n_classes: int) -> TermCounts:
    classes, counts = _tally(shard.targets.classes, n_classes), matrix.counts
    present = counts.sign().T
    totals = np.column_stack([counts.sum(axis=0).A1, present.sum(axis=1).A1])
    table = sparse.hstack([sparse.csr_matrix(totals), present @ classes], "csr", np.int64)
    return TermCounts(matrix.names, table, classes.sum(axis=0).A1, counts.shape[0])


def merge_counts(parts: list[TermCounts]) -> TermCounts:
    coded = pa.concat_arrays([part.names for part in parts]).dictionary_encode()
    terms = Ragged(coded.indices.to_numpy(), np.arange(len(coded) + 1))
    table = _tally(terms, len(coded.dictionary)).T @ sparse.vstack([part.table for part in parts])
    sizes = np.sum([part.class_sizes for part in parts], axis=0)
    return TermCounts(coded.dictionary, table.tocsr(), sizes, sum(part.n_texts for part in parts))
