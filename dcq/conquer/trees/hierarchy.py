"""The shape of a label tree: balanced groups of the classes whose texts are alike."""

import math

import numpy as np
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.conquer.linear.model import values_of
from dcq.conquer.linear.steps import Examples
from dcq.conquer.trees.balanced_kmeans import balanced_kmeans, unit_rows
from dcq.conquer.trees.tree import Tree
from dcq.corpus.labels import Labels
from dcq.text.terms import count_matrix

_ROWS_PER_CLASS = 100
_DIMENSIONS = 1 << 17
_MAX_ENTRIES, _MAX_ENTRIES_PER_CLASS = 10_000_000, 300
# Narrow nodes make better groups. But a text with several labels is in many, at every level.
_MAX_CHILDREN, _MAX_CHILDREN_IF_MULTILABEL = 48, 128
_FLAT_CLASSES = 31  # Up to this many classes are all children of the root.


def class_sums(examples: Examples, table: np.ndarray, counts: np.ndarray) -> sparse.csr_matrix:
    """Add up the feature vectors of a sample of each class's rows."""
    classes = examples.targets.classes
    draws = np.random.default_rng(0).random(len(classes.values))
    classes = classes.where(draws * counts[classes.values] < _ROWS_PER_CLASS)
    used = np.flatnonzero(classes.lengths)
    rows, members = examples.rows.take(used), count_matrix(classes.take(used), len(counts))
    entries = values_of(rows, table), rows.columns.values % _DIMENSIONS, rows.columns.offsets
    return _strongest(
        members.T.tocsr().astype(np.float32) @ sparse.csr_matrix(entries, (len(used), _DIMENSIONS))
    )


def add_sums(parts: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    n_classes = parts[0].shape[0]
    return _strongest(
        sparse.hstack([sparse.identity(n_classes, np.float32)] * len(parts), "csr")
        @ sparse.vstack(parts, "csr")
    )


def _strongest(sums: sparse.csr_matrix) -> sparse.csr_matrix:
    """Keep only the largest entries of each class's sum."""
    kept = min(_MAX_ENTRIES_PER_CLASS, _MAX_ENTRIES // sums.shape[0])
    for row in np.flatnonzero(np.diff(sums.indptr) > kept):
        values = sums.data[sums.indptr[row] : sums.indptr[row + 1]]
        values[values.argpartition(-kept)[:-kept]] = 0
    sums.eliminate_zeros()
    return sums.sorted_indices()  # This makes a copy, which frees the dropped entries' memory.


def branching(labels: Labels) -> tuple[int, int]:
    """Choose the depth of a tree, and about how many children its nodes have."""
    n_classes = len(labels.classes)
    widest = _MAX_CHILDREN_IF_MULTILABEL if labels.multilabel else _MAX_CHILDREN
    depth = (
        1 if n_classes <= _FLAT_CLASSES else max(2, math.ceil(math.log(n_classes, widest) - 1e-9))
    )
    return depth, math.ceil(n_classes ** (1 / depth) - 1e-9)


def empty_tree(sums: sparse.csr_matrix, shape: tuple[int, int], seed: tuple[int, int]) -> Tree:
    """Build a tree with no weights yet, by clustering the classes level by level."""
    vectors, random = unit_rows(sums), np.random.default_rng(seed)
    (depth, width), sizes = shape, []
    level = [np.arange(sums.shape[0])]
    for _ in range(depth - 1):
        below = []
        for classes in level:
            groups = balanced_kmeans(vectors[classes], min(width, len(classes)), random)
            below += [classes[groups == group] for group in range(groups.max() + 1)]
            sizes.append(groups.max() + 1)
        level = below
    children = np.cumsum([1, *sizes, *map(len, level)], dtype=np.int32)
    nothing = Ragged(np.empty(0, np.int32), np.zeros(1, np.int64)), np.empty(0, np.int16)
    return Tree(
        children,
        np.concatenate(level, dtype=np.int32),
        np.zeros(children[-1], np.float32),
        *nothing,
    )
