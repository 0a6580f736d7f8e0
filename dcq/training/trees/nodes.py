"""Training the children of a node against each other, on the rows of the classes below it.

A few children at a time get a dense table, of which only the strong weights are kept.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.ragged import Ragged
from dcq.conquer.linear import svm
from dcq.conquer.trees.tree import WEIGHT_UNIT, Tree
from dcq.support.sized import Sized
from dcq.training.linear.plan import Plan, offsets_for
from dcq.training.linear.steps import Examples, train_pass

BLOCK = 31  # With the scale, a row of the table is two cache lines.
_N_BINS, _BINS_PER_UNIT, _MIN_BIN = 1024, 512, 14
_MIN_WEIGHT = np.float32(_MIN_BIN / _BINS_PER_UNIT)
# By the entries in a node's rows: the passes without the held-out ones, and then with them.
_PASSES = ((4_000_000, 3, 2), (30_000_000, 2, 1), (np.inf, 1, 1))


@dataclass(frozen=True)
class Weights(Sized):
    """Those of some consecutive nodes."""

    first: int
    offsets: np.ndarray
    columns: np.ndarray
    children: np.ndarray  # Counted from the first.
    values: np.ndarray


class Layout(NamedTuple):
    """What all the tasks of one tree share."""

    tree: Tree
    paths: np.ndarray
    allowances: np.ndarray  # How many weights each node may keep.
    cost: float

    @classmethod
    def of(cls, tree: Tree, plan: Plan, max_weights: int) -> "Layout":
        paths = tree.paths()
        sizes = np.sqrt(np.bincount(paths.ravel(), np.tile(plan.priors, len(paths))))
        return cls(tree, paths, max_weights * sizes / sizes.sum(), plan.costs[0])


class NodeRows(NamedTuple):
    rest: list[Examples]
    held_out: list[Examples]
    scales: np.ndarray
    columns: np.ndarray  # The vocabulary's number for each of theirs.


Trained = list[tuple[Weights, Weights]]  # Without the held-out rows, and with them.


def train_root(
    layout: Layout, table: np.ndarray, rest: list[Examples], held_out: list[Examples], block: int
) -> Trained:
    rows = NodeRows(rest, held_out, table[:, 0], np.arange(len(table), dtype=np.int32))
    return [_train_block(layout, rows, 0, own) for own in blocks(layout.tree, 0)[block : block + 1]]


def train_group(
    layout: Layout,
    table: np.ndarray,
    rest: list[Examples],
    held_out: list[Examples],
    node: int,
    level: int = 1,
) -> Trained:
    """All the nodes below `node`, which is `level` levels below the root."""
    if level == 1 and node >= layout.tree.children[1]:
        return []  # The classes made fewer groups than were asked for.
    rest, held_out = (
        [Examples.concatenate([below(layout.paths, level, node, part) for part in own])]
        for own in (rest, held_out)
    )
    trained, rows = [], renumbered(rest, held_out, table)
    for own in blocks(layout.tree, node):
        trained.append(_train_block(layout, rows, level, own))
        for child in own if level + 1 < len(layout.paths) else ():
            trained += train_group(layout, table, rest, held_out, child, level + 1)
    return trained


def blocks(tree: Tree, node: int) -> list[range]:
    first, end = tree.children[node : node + 2].tolist()
    return [
        range(own[0], own[-1] + 1)
        for own in np.array_split(range(first, end), -((first - end) // BLOCK))
    ]


def below(paths: np.ndarray, level: int, node: int, examples: Examples) -> Examples:
    classes = examples.targets.classes
    places = np.flatnonzero(paths[level - 1][classes.values] == node)
    return examples.take(np.unique(classes.offsets.searchsorted(places, "right") - 1))


def renumbered(rest: list[Examples], held_out: list[Examples], table: np.ndarray) -> NodeRows:
    """With only the columns that these rows have."""
    used = np.zeros(len(table), np.int64)
    for part in (*rest, *held_out):
        _count(part.rows.columns.values, used)
    columns, numbers = np.flatnonzero(used).astype(np.int32), np.empty(len(table), np.uint32)
    numbers[columns] = np.arange(len(columns))

    def local(part: Examples) -> Examples:
        values, offsets = part.rows.columns
        _look_up(numbers, values, own := np.empty_like(values))
        return replace(part, rows=part.rows._replace(columns=Ragged(own, offsets)))

    return NodeRows(list(map(local, rest)), list(map(local, held_out)), table[columns, 0], columns)


def positives(part: Examples, nodes_of_classes: np.ndarray, children: range) -> Ragged:
    nodes = nodes_of_classes[part.targets.classes.values] - np.int32(children.start)
    return Ragged(nodes, part.targets.classes.offsets).where((nodes >= 0) & (nodes < len(children)))


def problem(part: Examples, outputs: Ragged, offsets: np.ndarray, cost: float) -> svm.Problem:
    duals = np.zeros((outputs.n_rows, len(offsets)), np.float32)
    return svm.Problem(part.rows, outputs, np.float32(cost) * part.targets.weights, offsets, duals)


def empty_table(scales: np.ndarray, n_outputs: int) -> np.ndarray:
    """With rows that are whole cache lines."""
    table = simd.zeros((len(scales), -(-(1 + n_outputs) // 16) * 16), np.float32)
    table[:, 0] = scales
    return table


def _train_block(
    layout: Layout, rows: NodeRows, level: int, children: range
) -> tuple[Weights, Weights]:
    parts, width = [*rows.rest, *rows.held_out], len(children)
    outputs = [positives(part, layout.paths[level], children) for part in parts]
    hits = np.bincount(np.concatenate([own.values for own in outputs]), minlength=width)
    offsets = offsets_for((hits / (1 + sum(own.n_rows for own in outputs))).clip(max=1))
    problems = [problem(*own, offsets, layout.cost) for own in zip(parts, outputs, strict=True)]
    table, allowance = (
        empty_table(rows.scales, width),
        layout.allowances[children.start : children.stop].sum(),
    )
    n_entries = sum(len(part.rows.codes) for part in parts)
    without, whole = next(passes for limit, *passes in _PASSES if n_entries <= limit)
    rest, held_out = problems[: len(rows.rest)], problems[len(rows.rest) :]
    found = []
    for turns in (rest * without, held_out + (rest + held_out) * whole):
        for turn in turns:
            train_pass(turn, table)
        found.append(Weights(children.start, offsets, *pruned(table, rows.columns, allowance)))
    return found[0], found[1]


def pruned(table: np.ndarray, columns: np.ndarray, allowance: float) -> tuple[np.ndarray, ...]:
    """The columns, children and values of the greatest weights."""
    counts = np.zeros(_N_BINS, np.int64)
    _histogram(table, counts)
    from_each = counts[::-1].cumsum()[::-1]
    first = min(_N_BINS - 1, max(_MIN_BIN, int(np.count_nonzero(from_each > allowance))))
    out = tuple(np.empty(from_each[first], dtype) for dtype in (np.int32, np.uint8, np.int16))
    _collect(table, columns, first, *out)
    return out


@inlined
def _bin(weight: np.float32) -> int:
    return min(int(abs(weight) * _BINS_PER_UNIT), _N_BINS - 1)


@inlined
def _n_strong(weights: np.ndarray) -> int:
    """Most rows have none, which this finds at the speed of vectors."""
    n = np.int32(0)
    for at in range(len(weights)):
        n += np.int32(abs(weights[at]) >= _MIN_WEIGHT)
    return int(n)


@kernel
def _histogram(table: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(table)):
        for child in range(table.shape[1] - 1 if _n_strong(table[row, 1:]) else 0):
            counts[_bin(table[row, 1 + child])] += 1


@kernel
def _collect(
    table: np.ndarray,
    own: np.ndarray,
    first_bin: int,
    columns: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
) -> None:
    n = 0
    for row in range(len(table)):
        for child in range(table.shape[1] - 1 if _n_strong(table[row, 1:]) else 0):
            weight = table[row, 1 + child]
            if _bin(weight) >= first_bin:
                columns[n], children[n] = own[row], child
                values[n] = min(max(np.rint(weight / WEIGHT_UNIT), -32767), 32767)
                n += 1


def filled(tree: Tree, parts: list[Weights], n_columns: int) -> Tree:
    """The tree with these weights, which cover all its nodes."""
    offsets, counts = np.zeros_like(tree.offsets), np.zeros(n_columns, np.int64)
    for part in parts:
        offsets[part.first : part.first + len(part.offsets)] = part.offsets
        _count(part.columns, counts)
    nodes = Ragged.from_lengths(np.empty(counts.sum(), np.int32), counts)
    weights, ends = np.empty(counts.sum(), np.int16), nodes.offsets.copy()
    for part in sorted(parts, key=lambda part: part.first):
        _place(
            part.columns,
            part.children.astype(np.int32) + part.first,
            part.values,
            ends,
            nodes.values,
            weights,
        )
    return tree._replace(offsets=offsets, nodes=nodes, weights=weights)


@kernel
def _count(columns: np.ndarray, counts: np.ndarray) -> None:
    for column in columns:
        counts[column] += 1


@kernel
def _look_up(numbers: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(columns)):
        out[at] = numbers[columns[at]]


@kernel
def _place(
    columns: np.ndarray,
    own: np.ndarray,
    values: np.ndarray,
    ends: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
) -> None:
    for entry in range(len(columns)):
        at = ends[columns[entry]]
        nodes[at], weights[at], ends[columns[entry]] = own[entry], values[entry], at + 1
