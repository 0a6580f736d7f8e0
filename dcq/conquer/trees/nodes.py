"""Training the children of a node against each other, on the rows of the classes below it.

A few children at a time get a dense table, of which only the strong weights are kept.
"""

from copy import replace
from typing import NamedTuple

import numpy as np

from dcq.compiled import kernel, simd
from dcq.compiled.ragged import Ragged
from dcq.conquer.linear import svm
from dcq.conquer.linear.plan import Plan, offsets_for
from dcq.conquer.linear.steps import Examples, train_pass
from dcq.conquer.trees.tree import Tree
from dcq.conquer.trees.weights import Weights, count_columns, pruned
from dcq.running.events import log_progress

# So many children are trained together. With the scale, a row of their table is two cache lines.
BLOCK = 31
# Each entry is a limit on the feature values in a node's rows, the number of passes without the
# held-out rows, and the number of passes with them.
_PASSES = ((4_000_000, 3, 2), (8_000_000, 2, 1), (np.inf, 1, 1))


class Layout(NamedTuple):
    """What all the tasks of one tree share."""

    tree: Tree
    paths: np.ndarray
    allowances: np.ndarray  # How many weights each node may keep.
    cost: float

    @classmethod
    def of(cls, tree: Tree, plan: Plan, max_weights: int, cost: float | None = None) -> Layout:
        paths = tree.paths()
        sizes = np.sqrt(np.bincount(paths.ravel(), np.tile(plan.priors, len(paths))))
        return cls(tree, paths, max_weights * sizes / sizes.sum(), cost or plan.costs[0])

    def allowance(self, children: range) -> float:
        return self.allowances[children.start : children.stop].sum()


class NodeRows(NamedTuple):
    """The rows that train one node's children, with only the columns that they need."""

    rest: list[Examples]
    held_out: list[Examples]
    scales: np.ndarray
    columns: np.ndarray  # The vocabulary's number for each of the renumbered columns.


# For each block of children: its weights trained without the held-out rows, and with them.
Trained = list[tuple[Weights, Weights]]


def train_root(
    layout: Layout, table: np.ndarray, rest: list[Examples], held_out: list[Examples], block: int
) -> Trained:
    """Train one block of the root's children, if the root has that many blocks."""
    rows = NodeRows(rest, held_out, table[:, 0], np.arange(len(table), dtype=np.int32))
    return [
        _train_block(layout, rows, 0, children)
        for children in blocks(layout.tree, 0)[block : block + 1]
    ]


def train_group(
    layout: Layout,
    table: np.ndarray,
    rest: list[Examples],
    held_out: list[Examples],
    node: int,
    level: int = 1,
) -> Trained:
    """Train all the nodes below `node`, which is `level` levels below the root."""
    if level == 1 and node >= layout.tree.children[1]:
        return []  # The classes made fewer groups than were asked for.
    rest, held_out = (
        [Examples.concatenate([below(layout.paths, level, node, part) for part in parts])]
        for parts in (rest, held_out)
    )
    trained, rows = [], renumbered(rest, held_out, table)
    for children in blocks(layout.tree, node):
        trained.append(_train_block(layout, rows, level, children))
        for child in children if level + 1 < len(layout.paths) else ():
            trained += train_group(layout, table, rest, held_out, child, level + 1)
    return trained


def blocks(tree: Tree, node: int) -> list[range]:
    """Split a node's children into even ranges of at most BLOCK."""
    first, end = tree.children[node : node + 2].tolist()
    return [
        range(block[0], block[-1] + 1)
        for block in np.array_split(range(first, end), -((first - end) // BLOCK))
    ]


def below(paths: np.ndarray, level: int, node: int, examples: Examples) -> Examples:
    """Select the rows that have a class below `node`, which is `level` levels below the root."""
    classes = examples.targets.classes
    places = np.flatnonzero(paths[level - 1][classes.values] == node)
    return examples.take(np.unique(classes.offsets.searchsorted(places, "right") - 1))


def renumbered(rest: list[Examples], held_out: list[Examples], table: np.ndarray) -> NodeRows:
    """Renumber the columns so that only those that these rows have are left."""
    used = np.zeros(len(table), np.int32)
    for part in (*rest, *held_out):
        count_columns(part.rows.columns.values, used)
    columns, numbers = np.flatnonzero(used > 0).astype(np.int32), np.empty(len(table), np.uint32)
    numbers[columns] = np.arange(len(columns))

    def local(part: Examples) -> Examples:
        values, offsets = part.rows.columns
        _look_up(numbers, values, local_columns := np.empty_like(values))
        return replace(part, rows=part.rows._replace(columns=Ragged(local_columns, offsets)))

    return NodeRows(list(map(local, rest)), list(map(local, held_out)), table[columns, 0], columns)


def positives(part: Examples, nodes_of_classes: np.ndarray, children: range) -> Ragged:
    """List for each row those of `children` that lead to its classes, counted from the first."""
    nodes = nodes_of_classes[part.targets.classes.values] - np.int32(children.start)
    return Ragged(nodes, part.targets.classes.offsets).where((nodes >= 0) & (nodes < len(children)))


def problem(part: Examples, outputs: Ragged, offsets: np.ndarray, cost: float) -> svm.Problem:
    duals = np.zeros((outputs.n_rows, len(offsets)), np.float32)
    return svm.Problem(part.rows, outputs, np.float32(cost) * part.targets.weights, offsets, duals)


def empty_table(scales: np.ndarray, n_outputs: int) -> np.ndarray:
    """Make a table with these scales and no weights, whose rows are whole cache lines."""
    table = simd.zeros((len(scales), -(-(1 + n_outputs) // 16) * 16), np.float32)
    table[:, 0] = scales
    return table


def problems_of(
    layout: Layout, parts: list[Examples], level: int, children: range
) -> list[svm.Problem]:
    """Set up the SVM problem of each part, with intercepts from the children's prevalence."""
    outputs = [positives(part, layout.paths[level], children) for part in parts]
    hits = np.bincount(
        np.concatenate([positive.values for positive in outputs]), minlength=len(children)
    )
    offsets = offsets_for((hits / (1 + sum(positive.n_rows for positive in outputs))).clip(max=1))
    return [problem(*pair, offsets, layout.cost) for pair in zip(parts, outputs, strict=True)]


def _train_block(
    layout: Layout, rows: NodeRows, level: int, children: range
) -> tuple[Weights, Weights]:
    problems = problems_of(layout, [*rows.rest, *rows.held_out], level, children)
    table, found = empty_table(rows.scales, len(children)), []
    n_entries = sum(len(part.rows.codes) for part in problems)
    without, whole = next(passes for limit, *passes in _PASSES if n_entries <= limit)
    rest, held_out = problems[: len(rows.rest)], problems[len(rows.rest) :]
    schedules, n_done = (rest * without, held_out + (rest + held_out) * whole), 0
    for turns in schedules:
        for turn in turns:
            train_pass(turn, table)
            n_done += 1
            if level == 0:  # A block of the root is a whole task, but a lower one is only a part.
                log_progress(n_done / sum(map(len, schedules)))
        strong = pruned(table, rows.columns, layout.allowance(children))
        found.append(Weights(children.start, problems[0].offsets, *strong))
    return found[0], found[1]


@kernel
def _look_up(numbers: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(columns)):
        out[at] = numbers[columns[at]]
