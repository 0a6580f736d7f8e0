"""Updating label trees. A new class becomes a leaf beside the class that its rows were given."""

from copy import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.conquer.linear.model import linear_scores
from dcq.conquer.linear.plan import Plan
from dcq.conquer.linear.steps import Examples, train_pass
from dcq.conquer.linear.train import LinearTasks
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.conquer.trainer import TrainedScorer
from dcq.conquer.trees import nodes
from dcq.conquer.trees.model import LabelTrees
from dcq.conquer.trees.train import count_texts, treeless
from dcq.conquer.trees.tree import WEIGHT_UNIT, Tree
from dcq.conquer.trees.weights import pruned
from dcq.conquer.update import Update, fraction_of_evidence, old_columns, stretch
from dcq.corpus.shards import SHARDS_IN_MEMORY

_PASSES = 2


def update_trees(
    tasks: LinearTasks, old: Delayed, vocabulary: Delayed, update: Update
) -> TrainedScorer:
    """Lay out the tasks that add any new classes to the trees and train them on the new rows."""
    examples = tasks.examples(vocabulary)
    steps = [
        examples[at : at + SHARDS_IN_MEMORY] for at in range(0, len(examples), SHARDS_IN_MEMORY)
    ]
    scorer = tasks.task("scales", partial(_start, update=update), old, vocabulary, steps[0])
    for number, shards in enumerate(steps):
        is_new = (update.old_counts == 0) & (number == 0)
        scorer = tasks.task("trees", partial(_learn, is_new=is_new), scorer, shards)
    return TrainedScorer(scorer, {})


def _start(
    old: LabelTrees, vocabulary: Vocabulary, shards: list[Examples], plan: Plan, update: Update
) -> LabelTrees:
    """Widen the old trees for the new columns and classes, and fade their weights."""
    new = treeless(vocabulary, [count_texts(vocabulary, shards)], plan, update.n_old_rows)
    columns = old_columns(old, vocabulary)
    new.table[columns], new.document_frequency[:] = old.table, 0
    new.document_frequency[columns] = (1 - update.fade) * old.document_frequency
    places = update.places
    trees = []
    for tree in old.trees:
        lengths = np.zeros(vocabulary.n_columns, np.int64)
        lengths[columns] = tree.nodes.lengths
        weights = (
            np.rint((1 - update.fade) * tree.weights).astype(np.int16)
            if update.fade
            else tree.weights
        )
        trees.append(
            tree._replace(nodes=Ragged.from_lengths(tree.nodes.values, lengths), weights=weights)
        )
    searchable = replace(new, trees=trees, n_candidates=old.n_candidates)
    added = np.setdiff1d(np.arange(len(update.after.classes), dtype=np.int32), places)
    neighbours = _neighbours(searchable, Examples.concatenate(shards), added)
    trees = [_with_leaves(tree, places, added, neighbours) for tree in trees]
    return replace(searchable, trees=trees)


def _neighbours(old: LabelTrees, batch: Examples, added: np.ndarray) -> np.ndarray:
    """Find for each new class the old one that is predicted for most of its rows."""
    classes = batch.targets.classes
    entries = np.flatnonzero(np.isin(classes.values, added))
    given = old.search_rows(batch.rows.take(classes.row_of_each_value()[entries]))[0][:, 0]
    votes = np.ones(len(given)), (added.searchsorted(classes.values[entries]), given)
    counts = sparse.csr_matrix(votes, (len(added), old.n_classes))
    return counts.argmax(axis=1).A1 if len(added) else added


def _with_leaves(tree: Tree, places: np.ndarray, added: np.ndarray, neighbours: np.ndarray) -> Tree:
    """Renumber the old classes by `places`, and add a leaf beside each new class's neighbour."""
    after = 1 + tree.paths()[-1][neighbours]  # The node that each new leaf goes before.
    order = after.argsort(kind="stable")
    after, added = after[order], added[order]

    def moved(old_nodes: np.ndarray) -> np.ndarray:
        return (old_nodes + after.searchsorted(old_nodes, "right")).astype(np.int32)

    return Tree(
        children=moved(tree.children),
        classes=np.insert(places[tree.classes], after - tree.first_leaf, added),
        offsets=np.insert(tree.offsets, after, -1),
        nodes=Ragged(moved(np.arange(len(tree.offsets)))[tree.nodes.values], tree.nodes.offsets),
        weights=tree.weights,
    )


def _learn(
    scorer: LabelTrees, shards: list[Examples], plan: Plan, is_new: np.ndarray
) -> LabelTrees:
    batch = Examples.concatenate(shards)
    counts = np.bincount(batch.rows.columns.values, minlength=len(scorer.table)).astype(np.float32)
    fractions = fraction_of_evidence(scorer.document_frequency, counts)
    trees = [
        _TreeUpdate(batch, scorer.table, fractions, plan.costs[0], is_new).apply(tree)
        for tree in scorer.trees
    ]
    return replace(scorer, trees=trees, document_frequency=scorer.document_frequency + counts)


class _TreeUpdate(NamedTuple):
    """A batch of new rows, and the settings with which every tree learns from it."""

    batch: Examples
    table: np.ndarray
    fractions: np.ndarray  # How much of their change the weights of each column keep.
    cost: float
    is_new: np.ndarray  # Flags for the classes that the trees have not been trained on.

    def apply(self, tree: Tree) -> Tree:
        paths, shape = tree.paths(), (len(self.table), len(tree.offsets))
        weights = sparse.csr_matrix((tree.weights * WEIGHT_UNIT, *tree.nodes), shape)
        by_node, changes = weights.tocsc(), []
        for level in range(len(paths)):
            for node in (
                np.unique(paths[level - 1][self.batch.targets.classes.values]) if level else [0]
            ):
                part = nodes.below(paths, level, node, self.batch) if level else self.batch
                rows = nodes.renumbered([part], [], self.table)
                for children in nodes.blocks(tree, node):
                    before = (
                        by_node[:, children.start : children.stop].tocsr()[rows.columns].toarray()
                    )
                    changes.append(self._change(tree, rows, paths[level], children, before))
        values, *at = map(np.concatenate, zip(*changes, strict=True))
        weights = (weights + sparse.csr_matrix((values, at), shape)).sorted_indices()
        units = np.rint(weights.data / WEIGHT_UNIT).clip(-32767, 32767).astype(np.int16)
        return tree._replace(
            nodes=Ragged(weights.indices.astype(np.int32), weights.indptr.astype(np.int64)),
            weights=units,
        )

    def _change(
        self,
        tree: Tree,
        rows: nodes.NodeRows,
        path: np.ndarray,
        children: range,
        before: np.ndarray,
    ) -> tuple[np.ndarray, ...]:
        """Train some children, and give the values, columns and nodes of the large changes."""
        (part,), offsets = rows.rest, tree.offsets[children.start : children.stop]
        problem = nodes.problem(part, nodes.positives(part, path, children), offsets, self.cost)
        table = np.column_stack([rows.scales, before])
        for _ in range(_PASSES):
            train_pass(problem, table)
        table[:, 1:] = self.fractions[rows.columns, None] * (table[:, 1:] - before)
        if children.start >= tree.first_leaf:
            classes = tree.classes[
                children.start - tree.first_leaf : children.stop - tree.first_leaf
            ]
            for child in np.flatnonzero(self.is_new[classes]):
                class_rows = problem.outputs.row_of_each_value()[problem.outputs.values == child]
                if len(class_rows):
                    gained = linear_scores(table, part.rows.take(class_rows))[:, child, 0].mean()
                    table[:, 1 + child] *= stretch(gained, offsets[child])
        columns, places, units = pruned(table, rows.columns, np.inf)
        return units * WEIGHT_UNIT, columns, children.start + places.astype(np.int32)
