"""Training the root of a large corpus's tree by parameter mixing, with a replica per shard."""

import numpy as np

from dcq.compiled import kernel
from dcq.conquer.linear.steps import Examples, train_pass
from dcq.conquer.replicas import merging_factors
from dcq.conquer.trees.model import LabelTrees
from dcq.conquer.trees.nodes import Layout, blocks, empty_table, problems_of
from dcq.conquer.trees.tree import WEIGHT_UNIT
from dcq.conquer.trees.weights import Weights, pruned

_PASSES = 2


def train_replica(layout: Layout, base: LabelTrees, shard: Examples, block: int) -> Weights | None:
    """Train one block of the root's children on one shard."""
    for children in blocks(layout.tree, 0)[block : block + 1]:
        (problem,) = problems_of(layout, [shard], 0, children)
        table = empty_table(base.table[:, 0], len(children))
        for _ in range(_PASSES):
            train_pass(problem, table)
        return _strongest(layout, table, children, problem.offsets)
    return None  # The classes made fewer groups than were asked for.


def merge_replicas(layout: Layout, base: LabelTrees, replicas: list[Weights]) -> Weights | None:
    """Merge the replicas' weights as `replicas.merged_rows` does, and prune the result."""
    if replicas[0] is None:
        return None
    offsets = np.mean([replica.offsets for replica in replicas], axis=0)
    factors = WEIGHT_UNIT * merging_factors(len(replicas), base.document_frequency / len(replicas))
    table = empty_table(base.table[:, 0], len(offsets))
    for replica in replicas:
        _add(replica.columns, replica.children, replica.values, factors, table)
    return _strongest(
        layout, table, range(replicas[0].first, replicas[0].first + len(offsets)), offsets
    )


def _strongest(layout: Layout, table: np.ndarray, children: range, offsets: np.ndarray) -> Weights:
    columns = np.arange(len(table), dtype=np.int32)
    return Weights(children.start, offsets, *pruned(table, columns, layout.allowance(children)))


@kernel
def _add(
    columns: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
    table: np.ndarray,
) -> None:
    for at, column in enumerate(columns):
        table[column, 1 + children[at]] += factors[column] * values[at]
