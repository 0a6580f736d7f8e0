"""Choosing C for label trees, by how well a few groups tell their own classes apart."""

from collections.abc import Callable
from copy import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.linear.margins import gain_over, losses_of, margins_of
from dcq.conquer.linear.model import linear_scores
from dcq.conquer.linear.plan import Plan
from dcq.conquer.linear.steps import Examples, train_pass
from dcq.conquer.trees import nodes
from dcq.conquer.trees.tree import Tree
from dcq.running.run import URGENT, Run

USUAL_COST = 1.2
_COSTS = (USUAL_COST, 0.5, 3.0)
_MAX_ROWS, _ENOUGH_HELD_OUT_ROWS = 25_000, 2_500
_PASSES = 3


def choose_cost(
    run: Run, plan: Delayed, inputs: tuple[Delayed, Delayed, list[Delayed], list[Delayed]]
) -> Delayed:
    """Lay out the tasks that try each C, and return one that gives the plan with the best.

    `inputs` are an empty tree, the scales, the shards to train on and the shards to score.
    """
    task = partial(run.task, "trial", priority=URGENT + 1)
    groups = task(_groups, *inputs)
    return task(_with_best, plan, [task(_losses, groups, cost=cost) for cost in _COSTS])


class _Group(NamedTuple):
    rows: nodes.NodeRows
    path: np.ndarray
    children: range


def _groups(
    tree: Tree, table: np.ndarray, rest: list[Examples], held_out: list[Examples]
) -> list[_Group]:
    """Draw groups of sibling classes at random, until there are enough rows to train or score."""
    paths, groups, room = tree.paths(), [], np.array([_MAX_ROWS, _ENOUGH_HELD_OUT_ROWS])
    level = len(paths) - 1
    for node in np.random.default_rng(0).permutation(np.unique(paths[-2])) if level else [0]:
        train, test = (
            _first_rows(parts, n_rows, partial(nodes.below, paths, level, node) if level else None)
            for parts, n_rows in zip((rest, held_out), room, strict=True)
        )
        children = range(*tree.children[node : node + 2])
        groups.append(_Group(nodes.renumbered([train], [test], table), paths[-1], children))
        room -= train.outputs.n_rows, test.outputs.n_rows
        if room.min() <= 0:
            break
    return groups


def _first_rows(parts: list[Examples], n_rows: int, select: Callable | None) -> Examples:
    found = []
    for part in map(select, parts) if select else parts:
        found.append(part if part.outputs.n_rows <= n_rows else part.take(np.arange(n_rows)))
        if (n_rows := n_rows - part.outputs.n_rows) <= 0:
            break
    return Examples.concatenate(found)


def _losses(groups: list[_Group], cost: float) -> np.ndarray:
    """Train each group at this C, and give the loss of each held-out row."""
    margins, weights = [], []
    for ((train,), (test,), scales, _), path, children in groups:
        if len(children) < 2:
            continue
        table = nodes.empty_table(scales, len(children))
        offsets = np.full(len(children), -1, np.float32)
        problem = nodes.problem(train, nodes.positives(train, path, children), offsets, cost)
        for _ in range(_PASSES):
            train_pass(problem, table)
        scores = linear_scores(table, test.rows)[:, : len(children), 0] + offsets
        margins.append(
            margins_of(scores, test.targets._replace(classes=nodes.positives(test, path, children)))
        )
        weights.append(test.targets.weights)
    return losses_of(np.concatenate([[], *margins]), np.concatenate([[], *weights]))


def _with_best(plan: Plan, losses: list[np.ndarray]) -> Plan:
    """Put the best C in the plan. The usual one stays unless another is clearly better."""
    gains = [gain_over(losses[0], candidate, n_errors=1.5) for candidate in losses]
    best = max(range(len(gains)), key=lambda number: gains[number][1])
    why = f"{_COSTS[1]} and {_COSTS[2]} were no better on {len(losses[0]):,} held-out rows."
    if best:
        why = f"Compared with {_COSTS[0]}, it lowered the validation loss by {gains[best][0]:.1%}."
    return replace(
        plan, costs=(_COSTS[best],) * 2, choices=plan.choices | {"C": (_COSTS[best], why)}
    )
