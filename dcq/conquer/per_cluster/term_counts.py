"""Counting terms by name: in one batch, and map-reduced over the shards."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.corpus.shards import Shard
from dcq.support.bases import Sized
from dcq.text.terms import TermMatrix, count_matrix


@dataclass(frozen=True)
class TermCounts(Sized):
    """Counts of terms, with a row of `table` for each name.

    The columns are the term's occurrences, the texts that hold it, and then those of each class.
    """

    names: pa.LargeStringArray
    table: sparse.csr_matrix
    class_sizes: np.ndarray
    n_texts: int


def count_terms(matrix: TermMatrix, shard: Shard, n_classes: int) -> TermCounts:
    classes, counts = count_matrix(shard.targets.classes, n_classes), matrix.counts
    present = counts.sign().T
    totals = np.column_stack([counts.sum(axis=0).A1, present.sum(axis=1).A1])
    table = sparse.hstack([sparse.csr_matrix(totals), present @ classes], "csr", np.int64)
    return TermCounts(matrix.names, table, classes.sum(axis=0).A1, counts.shape[0])


def merge_counts(parts: list[TermCounts]) -> TermCounts:
    coded = pa.concat_arrays([part.names for part in parts]).dictionary_encode()
    terms = Ragged(coded.indices.to_numpy(), np.arange(len(coded) + 1))
    table = count_matrix(terms, len(coded.dictionary)).T @ sparse.vstack(
        [part.table for part in parts]
    )
    sizes = np.sum([part.class_sizes for part in parts], axis=0)
    return TermCounts(coded.dictionary, table.tocsr(), sizes, sum(part.n_texts for part in parts))
