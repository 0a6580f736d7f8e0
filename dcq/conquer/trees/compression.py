"""Label trees for a small file: fewer of them, with weights packed as a linear scorer's are."""

from dataclasses import dataclass
from functools import partial
from typing import Unpack

import numpy as np

from dcq.compiled.ragged import Ragged
from dcq.conquer.linear.compression import CommonFields, PackedScorer, Packer, SparseWeights
from dcq.conquer.trees.model import LabelTrees
from dcq.conquer.trees.tree import WEIGHT_UNIT, Tree

_BYTES_PER_WEIGHT = 0.5  # With less room, one tree does better than several.
_GREATEST_WEIGHT = np.iinfo(np.int16).max


@dataclass(frozen=True, kw_only=True)
class PackedTrees(PackedScorer):
    trees: list[tuple]  # Each tree's children, classes and offsets.
    n_candidates: int
    cost: float

    def assemble(
        self,
        scales: np.ndarray,
        tables: list[tuple[Ragged, np.ndarray]],
        **common: Unpack[CommonFields],
    ) -> LabelTrees:
        trees = []
        for (children, classes, offsets), (nodes, weights) in zip(self.trees, tables, strict=True):
            units = np.rint(weights / WEIGHT_UNIT).clip(-_GREATEST_WEIGHT, _GREATEST_WEIGHT)
            trees.append(Tree(children, classes, offsets, nodes, units.astype(np.int16)))
        return LabelTrees(
            **common,
            table=scales.reshape(-1, 1),
            trees=trees,
            n_candidates=self.n_candidates,
            cost=self.cost,
        )


def packer_for(scorer: LabelTrees, exclusive: bool, n_bytes: int) -> Packer:
    """Keep as many trees as have room in `n_bytes`, and at least one."""
    n_fitting = n_bytes / (1 + _BYTES_PER_WEIGHT * len(scorer.trees[0].weights))
    trees = scorer.trees[: max(1, int(n_fitting))]
    tables = [
        SparseWeights(tree.nodes.row_of_each_value(), tree.nodes.values, WEIGHT_UNIT * tree.weights)
        for tree in trees
    ]
    shapes = [(tree.children, tree.classes, tree.offsets) for tree in trees]
    build = partial(PackedTrees, trees=shapes, n_candidates=scorer.n_candidates, cost=scorer.cost)
    n_dropped = len(scorer.trees) - len(trees)
    return Packer(scorer, tables, build, [f"{n_dropped} of the label trees"] if n_dropped else [])
