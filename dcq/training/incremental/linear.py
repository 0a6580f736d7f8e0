"""Updating a dense table of weights."""

from copy import replace
from functools import partial

import numpy as np
from dask.delayed import Delayed
from scipy import sparse

from dcq.conquer.linear.scorer import LinearScorer, values_of
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.corpus.shards import SHARDS_IN_MEMORY
from dcq.training.incremental.evidence import Update, old_columns, shares_of_evidence, stretch
from dcq.training.linear import steps
from dcq.training.linear.plan import Plan
from dcq.training.linear.steps import Examples, SvmState
from dcq.training.linear.trainer import LinearTasks
from dcq.training.protocols import TrainedScorer

# A new class starts with a share of its rivals' weights, and they give way to it faster than usual.
_INHERITED, _YIELDING, _MARGIN = 0.1, 2, 0.7


def update_linear(
    tasks: LinearTasks, old: Delayed, vocabulary: Delayed, held: list[int], update: Update
) -> TrainedScorer:
    """`old` is a task that gives the `LinearScorer`, which has room for all the classes."""
    run, examples = tasks.corpus.run, tasks.examples(vocabulary)
    counts = tasks.class_counts(vocabulary, examples)
    start = tasks.task("scales", partial(_start, update=update), old, vocabulary, counts)
    temper = partial(
        run.task,
        "shared",
        _temper,
        old,
        vocabulary,
        start,
        examples[:SHARDS_IN_MEMORY],
        update=update,
    )
    state = tasks.partial_fit(start, [e for number, e in enumerate(examples) if number not in held])
    so_far, last = temper(state), [examples[number] for number in held]
    state = temper(tasks.partial_fit(state, last)) if last else so_far
    out_of_fold = {number: tasks.scores(so_far, examples[number]) for number in held}
    return TrainedScorer(run.task("shared", steps.finish, vocabulary, state), out_of_fold)


def _start(
    old: LinearScorer, vocabulary: Vocabulary, counts: steps.ClassCounts, plan: Plan, update: Update
) -> SvmState:
    state, weighted = steps.start(counts, plan, update.n_old_rows), old.table[:, 0] > 0
    state.table[old_columns(old, vocabulary)[weighted]] = old.table[weighted]
    state.table[:, 1:] *= 1 - update.fade
    return replace(state, offsets=old.offsets)


def _temper(
    old: LinearScorer,
    vocabulary: Vocabulary,
    start: SvmState,
    shards: list[Examples],
    end: SvmState,
    update: Update,
) -> SvmState:
    earlier = np.zeros_like(end.document_frequency)
    earlier[old_columns(old, vocabulary)] = (1 - update.fade) * old.document_frequency
    shares = shares_of_evidence(earlier, end.document_frequency)
    if update.is_skewed and not update.adds_classes:
        shares **= 2  # With few rows against them, the new rows pull on every word that they have.
    change = shares[:, None] * (end.average - start.table)
    if update.is_skewed:
        _even_out(
            change[:, 1:], Examples.concatenate(shards), start, earlier / update.n_old_rows, update
        )
    table = start.table + change
    return SvmState(table, table, start.offsets, earlier + end.document_frequency)


def _even_out(
    change: np.ndarray, batch: Examples, start: SvmState, old_shares: np.ndarray, update: Update
) -> None:
    """Rows of few classes would claim all texts for those. So old rows keep their mean scores."""
    columns, shape = batch.rows.columns, (batch.outputs.n_rows, len(change))
    vectors = sparse.csr_matrix((values_of(batch.rows, start.table), *columns), shape)
    frequencies, rows = vectors.getnnz(axis=0), batch.outputs.row_of_each_value()
    new = np.flatnonzero(update.old_counts == 0)[: None if change.shape[1] > 1 else 0]
    by_class = {n: vectors[own] for n in new if len(own := rows[batch.outputs.values == n])}
    if by_class:
        change[:, update.old_counts > 0] *= _YIELDING
        familiar = (1 - frequencies / (frequencies + old_shares * update.n_old_rows + 1e-9)) ** 4
        for output, own in by_class.items():
            change[:, output] += _INHERITED * familiar * _of_rivals(own, start.table)
    old_mean = old_shares * vectors.sum(axis=0).A1 / np.maximum(frequencies, 1)
    change -= np.outer(
        old_mean / ((old_mean**2).sum() + 1e-9), np.einsum("c,co->o", old_mean, change)
    )
    for output, own in by_class.items():
        change[:, output] *= stretch(
            (own @ change[:, output]).mean(), start.offsets[output], _MARGIN
        )


def _of_rivals(vectors: sparse.csr_matrix, table: np.ndarray) -> np.ndarray:
    """The positive weights of the classes that these rows were taken for."""
    rivals, counts = np.unique((vectors @ table)[:, 1:].argmax(axis=1), return_counts=True)
    return np.einsum("cr,r->c", table[:, 1 + rivals].clip(0), np.sqrt(counts / counts.sum()))
