"""The tasks that update a dense table of weights, and then all that depends on its scores."""

from copy import replace
from functools import partial
from itertools import batched, chain
from operator import attrgetter, itemgetter
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.calibration.train import refit_calibrator
from dcq.conquer.held_out import Folds, OutOfFoldScores, choose_folds, held_out_task
from dcq.conquer.linear.model import linear_scores
from dcq.conquer.linear.plan import significant
from dcq.conquer.linear.steps import Examples
from dcq.conquer.linear.summary import TrainingSummary
from dcq.conquer.linear.train import LinearTasks
from dcq.conquer.linear.update import Learnt, learn, rehearse, with_room
from dcq.conquer.scorer import Scorer
from dcq.conquer.stacking.model import StackedClassifier
from dcq.conquer.stacking.recalibration import (
    refitted,
    with_calibrator,
    with_new_weights,
    with_small_classes_reachable,
    with_sound_threshold,
    without_unearned_leads,
)
from dcq.conquer.stacking.settings import StackingSettings
from dcq.conquer.trainer import score_shards
from dcq.conquer.update import Update
from dcq.corpus.shards import SHARDS_IN_MEMORY

# A batch below this fraction of the rows changes the model little, so the model's scores from
# before it serve as held-out scores (Dawid's prequential method).
_SMALL_BATCH = 0.25
# Of a batch that was chosen by class, one shard in so many is held out to measure its effect.
_HELD_ONE_IN = 3
_MIN_HELD_OUT_ROWS, _ENOUGH_HELD_OUT_ROWS = 100, 2_000


def update_dense(
    tasks: LinearTasks,
    old: Delayed,
    summary: TrainingSummary,
    vocabulary: Delayed,
    update: Update,
    *,
    n_scorers: int,
    settings: StackingSettings,
) -> tuple[Delayed, Delayed]:
    """Return tasks that give the updated classifier and its training summary.

    `old` must give a classifier that has room for all the classes already.
    """
    corpus, run = tasks.corpus, tasks.corpus.run
    scorer = run.task("shared", attrgetter("linear"), old)
    start = run.task("scales", with_room, scorer, run.broadcast(summary), vocabulary, update=update)
    rehearsal = run.task("shared", rehearse, start)
    dense = _DenseUpdate(tasks, tasks.examples(vocabulary), start, rehearsal, update)
    is_small = corpus.n_rows < _SMALL_BATCH * (1 - update.fade) * summary.counts.n_rows
    held_out = []
    if update.is_sample and not (is_small and update.adds_classes):
        held_out = dense.held_out(old, n_scorers, is_small)
    elif not update.is_sample and not update.after.multilabel and not update.fade:
        held_out = dense.changes()
    finish = partial(_finished, update=update, settings=settings, is_small=is_small)
    pair = run.task("calibrate", finish, old, start, dense.learnt(without=[]), held_out)
    return run.task("conquer", itemgetter(0), pair), run.task("conquer", itemgetter(1), pair)


class _DenseUpdate(NamedTuple):
    tasks: LinearTasks
    examples: list[Delayed]
    start: Delayed
    rehearsal: Delayed
    update: Update

    def learnt(self, without: list[int]) -> Delayed:
        """Learn from the new shards, except those in `without`.

        If they are too many for one task, they are learnt as a series of batches.
        """
        rest = [shard for number, shard in enumerate(self.examples) if number not in without]
        learnt, rehearsal, update = self.start, self.rehearsal, self.update
        for shards in batched(rest, SHARDS_IN_MEMORY, strict=False):
            step = partial(learn, update=update)
            learnt = self.tasks.task("shared", step, learnt, rehearsal, list(shards))
            rehearsal = self.tasks.corpus.run.task("shared", rehearse, learnt)
            update = update._replace(fade=0.0)
        return learnt

    def held_out(self, old: Delayed, n_scorers: int, is_small: bool) -> list[Delayed]:
        """Score some of the new rows with models that have not seen them."""
        corpus, run = self.tasks.corpus, self.tasks.corpus.run
        folds: Folds = choose_folds(corpus, _ENOUGH_HELD_OUT_ROWS)
        if is_small and corpus.n_scorable_rows <= _ENOUGH_HELD_OUT_ROWS:
            folds = [list(range(len(corpus.shards)))]
        scores = dict[int, Delayed]()
        for fold in folds:
            learnt = self.start if is_small else self.learnt(without=fold)
            scores |= {n: run.task("validate", _scores, learnt, self.examples[n]) for n in fold}
        others = [run.task("shared", _scorer, old, number=n) for n in range(n_scorers)]
        by_scorer = [scores, *(score_shards(corpus, other, list(scores)) for other in others)]
        return [
            held_out_task(corpus, n, [by_shard[n] for by_shard in by_scorer]) for n in chain(*folds)
        ]

    def changes(self) -> list[Delayed]:
        """Measure how learning from the rest of the batch moves a few shards' linear scores."""
        corpus = self.tasks.corpus
        held = list(range(0, len(corpus.shards), _HELD_ONE_IN))
        change = partial(corpus.run.task, "validate", _change, self.start, self.learnt(held))
        return [held_out_task(corpus, n, [change(self.examples[n])]) for n in held]


def _scores(learnt: Learnt, examples: Examples) -> np.ndarray:
    return linear_scores(learnt.scorer.table, examples.rows)


def _change(before: Learnt, after: Learnt, examples: Examples) -> np.ndarray:
    return _scores(after, examples) - _scores(before, examples)


def _scorer(stacked: StackedClassifier, number: int) -> Scorer:
    return stacked.scorers[number]


def _texts_for_a_refit(n_rows: float, is_small: bool) -> float:
    """Say how many held-out texts a refit needs: a third of all the rows, within bounds.

    A large batch changes the model so much that the least number will do.
    """
    return np.clip(is_small * n_rows / 3, _MIN_HELD_OUT_ROWS, _ENOUGH_HELD_OUT_ROWS)


def _finished(
    old: StackedClassifier,
    start: Learnt,
    learnt: Learnt,
    held_out: list[OutOfFoldScores],
    *,
    update: Update,
    settings: StackingSettings,
    is_small: bool,
) -> tuple[StackedClassifier, TrainingSummary]:
    """Give the classifier its new weights, and bring its calibration and decision rule in line.

    Held-out scores that are too few for a refit wait in the summary's `pending` for the next
    update.
    """
    will_be_refitted = is_small and bool(held_out) and update.is_sample
    new = with_new_weights(old, start, learnt, will_be_refitted)
    summary, labels = learnt.summary, update.all_labels
    if "C" in old.choices:
        choices = old.choices | {"C": (significant(summary.cost), old.choices["C"][1])}
        new = replace(new, choices=choices)
    if update.source == "teacher":  # The student keeps its teacher's decision.
        new = with_calibrator(new, refit_calibrator(new.shared_calibrator, held_out, labels, 0))
        return replace(new, decision=old.decision), summary._replace(pending=None)
    if settings.metric == "f1":
        new = with_small_classes_reachable(new)
    if held_out and not update.is_sample:
        new = without_unearned_leads(new, start, learnt, held_out, 1 - 1 / _HELD_ONE_IN)
    if not update.is_sample:  # No rows can show how the probabilities now mix the classes up.
        new = replace(new, prevalence_correction=None)
    if settings.min_precision is not None and not is_small:
        new = with_sound_threshold(new, settings.min_precision)
    if not held_out or not update.is_sample:
        return new, summary._replace(pending=None)
    earlier = [summary.pending] if summary.pending and is_small else []
    pooled = OutOfFoldScores.pooled([*earlier, *held_out])
    if pooled.fractions.sum() < _texts_for_a_refit(summary.counts.n_rows, is_small):
        return new, summary._replace(pending=pooled)
    new = refitted(new, learnt, pooled, labels, settings)
    return new, summary._replace(pending=None)
