"""The strong weights of dense tables, and the tree that they fill."""

from dataclasses import dataclass

import numpy as np

from dcq.compiled import floats, kernel, simd
from dcq.compiled.ragged import Ragged
from dcq.conquer.trees.tree import WEIGHT_UNIT, Tree
from dcq.support.bases import Sized

_MIN_WEIGHT = np.float32(56 * WEIGHT_UNIT)


@dataclass(frozen=True)
class Weights(Sized):
    """The sparse weights and the intercepts of consecutive nodes, starting at node `first`."""

    first: int
    offsets: np.ndarray
    columns: np.ndarray
    children: np.ndarray  # The node of each weight, counted from `first`.
    values: np.ndarray


def pruned(table: np.ndarray, columns: np.ndarray, allowance: float) -> tuple[np.ndarray, ...]:
    """Give the columns, children and values of a table's largest weights, up to `allowance`."""
    room = _count_strong(table.ravel())
    out = [np.empty(room, dtype) for dtype in (np.int32, np.uint8, np.int16)]
    kept: slice | np.ndarray = slice(n_strong := _collect(table, columns, *out))
    if n_strong > allowance:
        sizes = np.abs(out[-1][kept])
        n_too_weak = np.count_nonzero(np.bincount(sizes)[::-1].cumsum() > allowance)
        kept = np.flatnonzero(sizes >= n_too_weak)
    return tuple(array[kept].copy() for array in out)


@kernel
def _count_strong(values: np.ndarray) -> int:
    n = 0
    for value in values:
        n += abs(value) >= _MIN_WEIGHT
    return n


@kernel
def _collect(
    table: np.ndarray,
    row_columns: np.ndarray,
    columns: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
) -> int:
    (n_rows, width), n = table.shape, 0
    for row in range(n_rows):
        for first in range(0, width, floats.LANES):
            flags = floats.at_least(
                floats.load(table, row * width + first, width - first), _MIN_WEIGHT
            )
            flags &= ~np.int64(first == 0)  # The scale is no weight.
            while flags:
                at = first + simd.count_bits(~flags & flags - 1)
                columns[n], children[n] = row_columns[row], at - 1
                values[n] = min(max(np.rint(table[row, at] / WEIGHT_UNIT), -32767), 32767)
                flags, n = flags & flags - 1, n + 1
    return n


def filled(tree: Tree, parts: list[Weights], n_columns: int) -> Tree:
    """Fill the tree with these weights, which must cover all its nodes."""
    offsets, counts = np.zeros_like(tree.offsets), np.zeros(n_columns, np.int32)
    for part in parts:
        offsets[part.first : part.first + len(part.offsets)] = part.offsets
        count_columns(part.columns, counts)
    nodes = Ragged.from_lengths(np.empty(counts.sum(), np.int32), counts)
    weights, ends = np.empty(len(nodes.values), np.int16), nodes.offsets.copy()
    for part in sorted(parts, key=lambda part: part.first):
        part_nodes = part.children.astype(np.int32) + part.first
        _place(part.columns, part_nodes, part.values, ends, nodes.values, weights)
    return tree._replace(offsets=offsets, nodes=nodes, weights=weights)


@kernel
def count_columns(columns: np.ndarray, counts: np.ndarray) -> None:
    for column in columns:
        counts[column] += 1


@kernel
def _place(
    columns: np.ndarray,
    entry_nodes: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
) -> None:
    for entry in range(len(columns)):
        at = ends[columns[entry]]
        nodes[at], weights[at], ends[columns[entry]] = entry_nodes[entry], values[entry], at + 1
