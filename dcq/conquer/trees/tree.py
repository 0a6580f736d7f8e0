"""A tree of classes, with a linear SVM at each node (Parabel; Prabhu et al., 2018)."""

from typing import NamedTuple

import numpy as np

from dcq.compiled import inlined, kernel, simd
from dcq.compiled.ragged import Ragged

WEIGHT_UNIT = np.float32(1 / 2048)
BEAM = 10
_MAX_GAP = np.float32(3.5)  # A node that scores so far below the best is not worth opening.


class Tree(NamedTuple):
    """Nodes are numbered level by level from the root, which is 0. All leaves are at one level."""

    children: np.ndarray  # Node n has the children from children[n] up to children[n + 1].
    classes: np.ndarray  # The class of each leaf.
    offsets: np.ndarray  # Each node's intercept.
    nodes: Ragged  # For each column, the nodes that have a weight for it, in order.
    weights: np.ndarray  # Those weights, as multiples of WEIGHT_UNIT.

    @property
    def first_leaf(self) -> int:
        return len(self.children) - 1

    def paths(self) -> np.ndarray:
        """Give a row for each level below the root, with each class's node at that level."""
        parents = np.append(0, np.arange(self.first_leaf).repeat(np.diff(self.children)))
        levels = [self.first_leaf + self.classes.argsort()]
        while (above := parents[levels[0]]).any():
            levels.insert(0, above)
        return np.array(levels, np.int32)

    def path_weights(self, columns: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Add up each column's weights over the nodes that lead to the class paired with it."""
        sums = np.zeros(len(columns), np.float32)
        for level in self.paths():
            _add_weights(self, columns.astype(np.int64), level[classes], sums)
        return sums


class Ranking(NamedTuple):
    """The best few nodes or classes for each text, best first, padded with -1."""

    numbers: np.ndarray
    scores: np.ndarray  # The logarithm of a rough probability.

    @classmethod
    def empty(cls, *shape: int) -> Ranking:
        return cls(np.empty(shape, np.int32), np.empty(shape, np.float32))


def search(tree: Tree, columns: Ragged, values: np.ndarray, out: Ranking) -> None:
    """Fill `out` with each text's best classes, by beam search."""
    margins = np.empty(len(tree.offsets), np.float32)
    _search(tree, columns, values, margins, Ranking.empty(2, BEAM), out)


@inlined
def _first_from(nodes: np.ndarray, start: int, stop: int, node: int) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if nodes[np.uint64(middle)] < node else (start, middle)
    return start


@kernel
def _add_weights(tree: Tree, columns: np.ndarray, nodes: np.ndarray, sums: np.ndarray) -> None:
    for entry in range(len(columns)):
        start, stop = tree.nodes.offsets[columns[entry]], tree.nodes.offsets[columns[entry] + 1]
        at = _first_from(tree.nodes.values, start, stop, nodes[entry])
        if at < stop and tree.nodes.values[at] == nodes[entry]:
            sums[entry] += WEIGHT_UNIT * tree.weights[at]


@inlined
def clear(best: Ranking, row: int) -> None:
    for at in range(best.numbers.shape[1]):
        best.numbers[row, at], best.scores[row, at] = -1, -np.inf


@inlined
def offer(best: Ranking, row: int, number: int, score: np.float32) -> None:
    """Insert a node or class in a row of the ranking, if it scores above the last."""
    numbers, scores = best.numbers[row], best.scores[row]
    at = len(numbers) - 1
    if score > scores[at]:
        while at and scores[at - 1] < score:
            numbers[at], scores[at] = numbers[at - 1], scores[at - 1]
            at -= 1
        numbers[at], scores[at] = number, score


@inlined
def _score_children(
    tree: Tree, parents: np.ndarray, columns: np.ndarray, values: np.ndarray, margins: np.ndarray
) -> None:
    nodes, bounds = tree.nodes
    for column in columns:
        simd.prefetch(nodes, bounds[column])
        simd.prefetch(tree.weights, bounds[column])
    for parent in parents:
        first, end = tree.children[parent], tree.children[parent + 1]
        for child in range(first, end):
            margins[child] = tree.offsets[child]
        for entry in range(len(columns)):
            stop, value = bounds[columns[entry] + 1], values[entry] * WEIGHT_UNIT
            at = _first_from(nodes, bounds[columns[entry]], stop, first)
            while at < stop and nodes[np.uint64(at)] < end:
                margins[np.uint64(nodes[np.uint64(at)])] += value * tree.weights[np.uint64(at)]
                at += 1


@kernel
def _search(
    tree: Tree,
    columns: Ragged,
    values: np.ndarray,
    margins: np.ndarray,
    beams: Ranking,
    out: Ranking,
) -> None:
    first_leaf = len(tree.children) - 1
    for row in range(len(out.numbers)):
        start, stop, turn = columns.offsets[row], columns.offsets[row + 1], np.int64(0)
        clear(out, row)
        clear(beams, turn)
        beams.numbers[turn, 0] = beams.scores[turn, 0] = 0
        while beams.numbers[turn, 0] >= 0:
            n_open = 1
            while n_open < BEAM and beams.scores[turn, n_open] > beams.scores[turn, 0] - _MAX_GAP:
                n_open += 1
            parents = beams.numbers[turn, :n_open]
            _score_children(tree, parents, columns.values[start:stop], values[start:stop], margins)
            clear(beams, 1 - turn)
            for at in range(n_open):
                for child in range(tree.children[parents[at]], tree.children[parents[at] + 1]):
                    loss = max(np.float32(0), np.float32(1) - margins[child]) ** 2
                    score = np.float32(beams.scores[turn, at] - loss)
                    if child < first_leaf:
                        offer(beams, 1 - turn, child, score)
                    else:
                        offer(out, row, tree.classes[child - first_leaf], score)
            turn = 1 - turn
