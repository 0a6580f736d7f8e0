"""A few label trees, which give each text its likeliest classes and scores for only those."""

from dataclasses import dataclass

import numpy as np

from dcq.compiled import kernel
from dcq.compiled.ragged import Ragged
from dcq.conquer.linear.model import NgramScorer
from dcq.conquer.linear.vocabulary import Rows
from dcq.conquer.trees.tree import WEIGHT_UNIT, Ranking, Tree, clear, offer, search
from dcq.text.batch import Batch

NO_CLASS = -1  # A last candidate, which stands for all the classes that were not found.
_LOWEST_SCORE = np.float32(-20)


@dataclass(frozen=True, kw_only=True)
class LabelTrees(NgramScorer):
    trees: list[Tree]
    n_candidates: int
    cost: float  # The C that they were trained with, which an update goes on with.
    folder, scores_every_output = "trees", False

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    def description(self) -> dict[str, tuple[str, str]]:
        tree = self.trees[0]
        n_groups = len(set(tree.paths()[-2].tolist())) if tree.first_leaf > 1 else 1
        size = self.n_classes // n_groups
        remark = (
            f"A first classifier picks the group, and a second one of its {size:,} or so classes."
        )
        return {"groups of classes": (f"{n_groups:,}", remark)}

    @property
    def n_classes(self) -> int:
        return len(self.trees[0].classes)

    @property
    def shape(self) -> tuple[int, int]:
        return 1 + self.n_candidates, 2

    def search(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return self.search_rows(self.vocabulary.encode(batch.tokens))

    def search_rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        values, n_rows, width = self.values(rows), rows.columns.n_rows, self.shape[0] - 1
        by_tree, best = Ranking.empty(len(self.trees), n_rows, width), Ranking.empty(n_rows, width)
        for number, tree in enumerate(self.trees):
            search(tree, rows.columns, values, Ranking._make(part[number] for part in by_tree))
        _average(by_tree, np.zeros(self.n_classes, np.float32), best)
        last, kinds = [(0, 0), (0, 1)], np.stack([best.scores, np.exp(best.scores)], axis=2)
        return np.pad(best.numbers, last, constant_values=NO_CLASS), np.pad(kinds, [*last, (0, 0)])

    def weights(self, columns: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.mean([tree.path_weights(columns, outputs) for tree in self.trees], axis=0)

    def strongest(self, columns: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Judge by one tree's leaves, which tell a class from those that are most like it."""
        tree = self.trees[0]
        nodes = tree.nodes.take(columns)
        weights = Ragged(tree.weights, tree.nodes.offsets).take(columns).values
        kept = np.flatnonzero((nodes.values >= tree.first_leaf) & (weights > 0))
        places = nodes.offsets.searchsorted(kept, "right") - 1
        classes = tree.classes[nodes.values[kept] - tree.first_leaf]
        strengths = WEIGHT_UNIT * weights[kept] * self.prominence(columns)[places]
        order = (classes.astype(np.int64) << 32 | ~strengths.view(np.uint32)).argsort()
        best = order[np.arange(len(order)) - classes[order].searchsorted(classes[order]) < n]
        return places[best], classes[best], strengths[best]


@kernel
def _average(by_tree: Ranking, sums: np.ndarray, best: Ranking) -> None:
    """Rank each text's classes by their mean probability over the trees, into `best`.

    `sums` is a buffer with a zero for each class, and is left that way.
    """
    n_trees, n_rows, width = by_tree.numbers.shape
    for row in range(n_rows):
        for tree in range(n_trees):
            for at in range(width):
                number = by_tree.numbers[tree, row, at]
                if number >= 0:
                    sums[number] += np.exp(max(by_tree.scores[tree, row, at], _LOWEST_SCORE))
        clear(best, row)
        for tree in range(n_trees):
            for at in range(width):
                number = by_tree.numbers[tree, row, at]
                if number >= 0 and sums[number]:
                    offer(best, row, number, np.float32(np.log(sums[number] / n_trees)))
                    sums[number] = 0
        spare = 0
        for at in range(width):  # A narrow beam finds too few, so others make up the number.
            while best.numbers[row, at] < 0:
                taken = False
                for other in best.numbers[row]:
                    taken |= other == spare
                if not taken:
                    best.numbers[row, at], best.scores[row, at] = spare, _LOWEST_SCORE
                spare += 1
