"""Laying out the tasks that train label trees: a task per group of classes, and a few per root."""

from collections.abc import Callable
from copy import replace
from functools import partial
from operator import attrgetter

import numpy as np
from dask.delayed import Delayed

from dcq.compiled.ragged import Ragged
from dcq.conquer.held_out import is_large
from dcq.conquer.linear.ngrams import CHAR_NGRAM
from dcq.conquer.linear.options import Linear
from dcq.conquer.linear.plan import Plan
from dcq.conquer.linear.steps import ClassCounts, Examples, added
from dcq.conquer.linear.train import LinearTasks
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.conquer.trainer import TrainedScorer
from dcq.conquer.trees import nodes, root
from dcq.conquer.trees.hierarchy import add_sums, branching, class_sums, empty_tree
from dcq.conquer.trees.model import LabelTrees
from dcq.conquer.trees.search import USUAL_COST, choose_cost
from dcq.conquer.trees.tree import Tree
from dcq.conquer.trees.weights import Weights, filled
from dcq.corpus.shards import COUNTED_SHARDS, SHARDS_IN_MEMORY, Corpus
from dcq.running.regroup import Grouping, regroup
from dcq.running.run import URGENT

MAX_TREE_COLUMNS, MAX_TREE_COLUMNS_IF_RARE = 2_000_000, 300_000
MAX_TREE_WEIGHTS = 27_000_000  # In all the trees together.
_N_CANDIDATES = 32
_ROWS_PER_SEARCH = 2_000
# Rare character n-grams are mostly noise, so this power draws the IDF towards its usual value.
_IDF_POWER_WITH_CHAR_NGRAMS, _USUAL_IDF = 0.6, 8.0


def train_trees(
    tasks: LinearTasks, held: list[int], n_trees: int, seed: int, fixed: Linear
) -> tuple[TrainedScorer, Delayed]:
    """Lay out the tasks that train the trees. Also return one that gives the choices made.

    The task of each `held` shard gives its rows' candidates and their scores.
    """
    corpus, run, vocabulary = tasks.corpus, tasks.corpus.run, tasks.vocabulary()
    examples = tasks.examples(vocabulary)
    count = partial(run.task, "scales", count_texts, vocabulary, priority=URGENT)
    counts = [count(examples[:COUNTED_SHARDS][first::4]) for first in range(4)]
    base = tasks.task("scales", treeless, vocabulary, counts)
    table = run.task("scales", attrgetter("table"), base, priority=URGENT)
    sums = corpus.map(
        "group", class_sums, examples, table, priority=URGENT, counts=corpus.labels.counts
    )
    sums_of_all, trees = run.reduce("group", add_sums, sums), []
    plan, rest = tasks.plan, [shard for n, shard in enumerate(examples) if n not in held]
    held_out, shape = [examples[n] for n in held], branching(corpus.labels)
    for number in range(n_trees):
        task = partial(run.task, priority=URGENT - number)  # A tree at a time takes least memory.
        tree = task("group", empty_tree, sums_of_all, shape=shape, seed=(seed, number))
        if number == 0 and fixed.C is None:
            tried, n_held = rest[:COUNTED_SHARDS], len(held)  # The held-out rows choose nothing.
            plan = choose_cost(run, plan, (tree, table, tried[n_held:], tried[:n_held]))
        lay_out = partial(task, "group", nodes.Layout.of, max_weights=MAX_TREE_WEIGHTS // n_trees)
        layout, train = lay_out(tree, plan), partial(task, "trees")
        trained = _group_tasks(corpus, task, layout, table, rest, held_out)
        for block in range(-(-shape[1] // nodes.BLOCK)):
            sides = rest[:COUNTED_SHARDS], held_out
            if is_large(corpus) and shape[0] > 1:  # It need not wait for the groups' C.
                usual = lay_out(tree, tasks.plan, cost=USUAL_COST if fixed.C is None else fixed.C)
                trained.append(
                    _root_by_replicas(train, (usual, base), *sides, block, corpus.rows_per_shard)
                )
            else:
                rows = corpus.rows_per_shard * sum(map(len, sides))
                trained.append(
                    train(nodes.train_root, layout, table, *sides, block=block, rows=rows)
                )
        trees.append([train(_filled, tree, trained, table, side=side) for side in (0, 1)])
    without, whole = (
        run.task("trees", _with_trees, base, list(forest), plan)
        for forest in zip(*trees, strict=True)
    )
    search, out_of_fold = partial(run.task, "validate", priority=URGENT), {}
    n_parts = -(-corpus.rows_per_shard // _ROWS_PER_SEARCH) or 1
    for n in held:
        search_part = partial(search, _search, without, examples[n], n_parts=n_parts)
        out_of_fold[n] = search(_joined, [search_part(part=number) for number in range(n_parts)])
    choices = run.task("trial", attrgetter("choices"), plan)
    return TrainedScorer(tasks.named(vocabulary, whole), out_of_fold), choices


def _root_by_replicas(
    task: Callable[..., Delayed],
    inputs: tuple[Delayed, Delayed],
    rest: list[Delayed],
    held_out: list[Delayed],
    block: int,
    rows_per_shard: int,
) -> Delayed:
    """Train a replica on each shard, and merge them without the held-out shards and with them."""
    replicas = [
        task(root.train_replica, *inputs, shard, block=block, rows=rows_per_shard)
        for shard in (*rest, *held_out)
    ]
    return task(
        _as_trained,
        *(
            task(root.merge_replicas, *inputs, merged)
            for merged in (replicas[: len(rest)], replicas)
        ),
    )


def _as_trained(without: Weights | None, whole: Weights | None) -> nodes.Trained:
    return [(without, whole)] if without and whole else []


def _group_tasks(
    corpus: Corpus,
    task: Callable[..., Delayed],
    layout: Delayed,
    table: Delayed,
    rest: list[Delayed],
    held_out: list[Delayed],
) -> list[Delayed]:
    """Make a task for each child of the root, which trains all the nodes below that child."""
    depth, width = branching(corpus.labels)
    by_group = [rest] * (width if depth > 1 else 0)
    if by_group and len(corpus.shards) > SHARDS_IN_MEMORY:
        pairs = [task("trees", _pair, layout, part) for part in rest]
        into = Grouping(width, _of_group, Examples.concatenate)
        by_group = [
            [group] for group in regroup(corpus.run, "trees", pairs, 4 * corpus.n_bytes, into)
        ]
    rows = corpus.n_rows // width
    return [
        task("trees", nodes.train_group, layout, table, shards, held_out, node=node, rows=rows)
        for node, shards in enumerate(by_group, 1)
    ]


def _pair(layout: nodes.Layout, examples: Examples) -> tuple[np.ndarray, Examples]:
    return layout.paths, examples


def _of_group(pair: tuple[np.ndarray, Examples], target: int) -> Examples:
    return nodes.below(pair[0], 1, 1 + target, pair[1])


def count_texts(vocabulary: Vocabulary, shards: list[Examples]) -> ClassCounts:
    counts = ClassCounts.empty(vocabulary.n_columns, 0)
    for shard in shards:
        no_outputs = Ragged(np.empty(0, np.int32), 0 * shard.outputs.offsets)
        counts.add(replace(shard, outputs=no_outputs), with_char_ngrams=False)
    return counts


def treeless(
    vocabulary: Vocabulary, parts: list[ClassCounts], plan: Plan, n_earlier_rows: int = 0
) -> LabelTrees:
    """Make a scorer with no trees yet, whose scales come from inverse document frequency."""
    counts = added(parts)
    frequencies = counts.document_frequency
    idf = 1 + np.log(np.float32(1 + n_earlier_rows + counts.n_rows) / (1 + frequencies[:, None]))
    power = _IDF_POWER_WITH_CHAR_NGRAMS if CHAR_NGRAM in plan.ngrams.families else 1
    return LabelTrees(
        cost=float(plan.costs[0]),
        vocabulary=vocabulary,
        table=(_USUAL_IDF * (idf / _USUAL_IDF) ** power).astype(np.float32),
        document_frequency=frequencies,
        trees=[],
        n_candidates=min(_N_CANDIDATES, len(plan.priors) - 1),
    )


def _filled(tree: Tree, trained: list[nodes.Trained], table: np.ndarray, side: int) -> Tree:
    """Fill the tree with the weights trained without the held-out rows (side 0) or with them."""
    return filled(tree, [pair[side] for blocks in trained for pair in blocks], len(table))


def _with_trees(base: LabelTrees, trees: list[Tree], plan: Plan) -> LabelTrees:
    return replace(base, trees=trees, cost=float(plan.costs[0]))


def _search(scorer: LabelTrees, examples: Examples, part: int, n_parts: int) -> tuple:
    rows = np.array_split(np.arange(examples.outputs.n_rows), n_parts)[part]
    return scorer.search_rows(examples.rows.take(rows))


def _joined(parts: list[tuple]) -> tuple:
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
