"""How label trees are stored in a model file, and checked when read."""

from typing import TYPE_CHECKING

import numpy as np

from dcq.conquer.linear.schema import PACKED_FIELDS, ngram_scorer_is_sound
from dcq.persistence.parts import Array, Schema, part, within

if TYPE_CHECKING:
    from dcq.conquer.trees.model import LabelTrees
    from dcq.conquer.trees.tree import Tree


def _label_tree_is_sound(part: Tree) -> bool:
    children, n_nodes = part.children, len(part.offsets)
    downwards = children[0] == 1 and (np.diff(children) > 0).all() and children[-1] == n_nodes
    leaves = np.array_equal(np.sort(part.classes), np.arange(n_nodes - part.first_leaf))
    nodes = part.nodes.values
    rises = np.diff(nodes, prepend=-1, append=n_nodes) > 0
    rises[part.nodes.offsets] = True  # Each column starts again.
    weights = nodes.dtype == np.int32 and len(nodes) == len(part.weights) and rises.all()
    return bool(downwards and leaves and weights and within(nodes, n_nodes))


def _label_trees_are_sound(part: LabelTrees) -> bool:
    sizes = {(tree.nodes.n_rows, len(tree.classes)) for tree in part.trees}
    return (
        ngram_scorer_is_sound(part)
        and sizes == {(len(part.table), part.n_classes)}
        and 0 < part.n_candidates < part.n_classes
    )


def _packed_trees_are_sound(part: LabelTrees) -> bool:
    plain = all(
        [array.dtype for array in tree[:3]] == ["i4", "i4", "f4"]
        and {array.ndim for array in tree[:3]} == {1}
        for tree in part.trees
    )
    return plain and _label_trees_are_sound(part) and all(map(_label_tree_is_sound, part.trees))


PARTS: Schema = {
    "label tree": part(
        "dcq.conquer.trees.tree:Tree",
        _label_tree_is_sound,
        children=Array.of("i4", "bounds"),
        classes=Array.of("i4", "classes"),
        offsets=Array.of("f4", "nodes"),
        nodes=tuple,
        weights=Array.of("i2", "weights"),
    ),
    "label trees": part(
        "dcq.conquer.trees.model:LabelTrees",
        _label_trees_are_sound,
        vocabulary=object,
        table=Array.of("f4", "columns", 1),
        document_frequency=Array.of("f4", "columns"),
        names=dict,
        owners=Array.of("u2", "owned"),
        trees=list,
        n_candidates=int,
        cost=float,
    ),
    "packed trees": part(
        "dcq.conquer.trees.compression:PackedTrees.unpacked",
        _packed_trees_are_sound,
        **PACKED_FIELDS,
        trees=list,
        n_candidates=int,
        cost=float,
    ),
}
