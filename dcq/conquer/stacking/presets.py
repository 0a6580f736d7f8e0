"""The scorers that each preset trains: one on n-grams, and any others beside it."""

from copy import replace
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.held_out import Folds, choose_folds, is_large
from dcq.conquer.linear.options import GIVEN, Linear
from dcq.conquer.linear.plan import Plan, draft_plan
from dcq.conquer.linear.search import Brief, Trial
from dcq.conquer.linear.train import LinearTasks, train_linear
from dcq.conquer.scorers import SCORERS, module_of
from dcq.conquer.trainer import ScorerTrainer, TrainedScorer
from dcq.conquer.trees.train import MAX_TREE_COLUMNS, MAX_TREE_COLUMNS_IF_RARE, train_trees
from dcq.corpus.shards import Corpus
from dcq.running.run import FIRST
from dcq.support.errors import DCQError

PRESETS = ("fast", "default", "accurate")
_MAX_DENSE_CLASSES, _MAX_FORCED_DENSE_CLASSES = 256, 5_000
_MIN_TREE_CLASSES = 16
_BYTES_PER_COLUMN = 18  # About so much text brings one more n-gram that occurs twice.
_CLEAN_ACCURACY = 0.6  # In the trial. Below it, labels are too noisy for rare n-grams to help.
_ENOUGH_HELD_OUT_ROWS = 2_000
_N_TREES = {"fast": 1, "default": 3, "accurate": 5}
_BYTES_FOR_ALL_TREES = 64 << 20


class NgramTraining(NamedTuple):
    trained: TrainedScorer
    folds: Folds
    choices: Delayed
    summary: Delayed | None = None  # Of a dense table.


def train_on_ngrams(
    corpus: Corpus, priors: Delayed, preset: str, fixed: Linear, seed: int, n_held_out: int
) -> NgramTraining:
    """A dense table of weights; or label trees, where that would be too large."""
    run, labels = corpus.run, corpus.labels
    draft, folds = draft_plan(corpus, preset), choose_folds(corpus)
    n_classes, n_trees, why = len(labels.classes), fixed.trees, GIVEN
    if n_trees == 0 and n_classes > _MAX_FORCED_DENSE_CLASSES:
        raise DCQError(f"with trees=0 the limit is {_MAX_FORCED_DENSE_CLASSES:,} classes")
    if n_trees and n_classes < 3:
        raise DCQError("label trees need at least three classes")
    lacks_room = corpus.n_bytes > _BYTES_PER_COLUMN * draft.max_columns
    crowded = lacks_room and not labels.multilabel and n_classes >= _MIN_TREE_CLASSES
    few = (
        preset == "fast" or n_classes <= _MAX_DENSE_CLASSES or corpus.n_bytes > _BYTES_FOR_ALL_TREES
    )
    usual_trees = _N_TREES[preset] - (_N_TREES["default"] - 1) * (few and preset != "fast")
    if n_trees is None and n_classes > _MAX_DENSE_CLASSES:
        n_trees, why = usual_trees, f"there are over {_MAX_DENSE_CLASSES} classes"
    trainings = draft.passes * (1 if is_large(corpus) else 1 + len(folds))
    effort = (
        4 + (16 * n_trees if n_trees else 6 if crowded else trainings * (1 + labels.n_outputs / 32))
    ) / 5
    trial = Trial(corpus, Brief(draft, fixed, preset, corpus.n_rows, effort))
    if n_trees is None and crowded and trial.accuracy() >= _CLEAN_ACCURACY:
        n_trees = usual_trees
        why = "a dense table has no room for the rare n-grams, which clean labels need"
    elif n_trees is None:
        n_trees, why = 0, "a dense table has room for the n-grams that matter"
    plan = trial.plan(chooses_cost=not n_trees)  # Trees have a trial of their own for C.
    folds = choose_folds(corpus, n_held_out)  # Only now, so that more do not sway the trial.
    whole = run.task("trial", _completed, plan, priors, trees=(n_trees, why), priority=FIRST)
    tasks = LinearTasks(corpus, whole, first_plan=plan)
    if not n_trees:
        trained, choices, summary = train_linear(tasks, folds)
        return NgramTraining(trained, folds, choices, summary)
    is_enough = corpus.n_scorable_rows >= _ENOUGH_HELD_OUT_ROWS * len(corpus.shards)
    held = folds[0][: 1 if is_enough else None]
    trained, choices = train_trees(tasks, held, n_trees, seed, fixed)
    return NgramTraining(trained, [held], choices)


def _completed(plan: Plan, priors: np.ndarray, trees: tuple[int, str]) -> Plan:
    plan = replace(plan, priors=priors, choices=plan.choices | {"trees": trees})
    if not trees[0]:
        return plan
    return replace(plan, max_columns=MAX_TREE_COLUMNS, max_columns_if_rare=MAX_TREE_COLUMNS_IF_RARE)


def other_trainers(preset: str, n_outputs: int) -> list[ScorerTrainer]:
    """Collect the trainers of the scorers that a preset weighs beside the one on n-grams."""
    modules = (module_of(scorer, "train") for scorer in SCORERS)
    offers = (module.trainers_for for module in modules if hasattr(module, "trainers_for"))
    return [trainer for trainers_for in offers for trainer in trainers_for(preset, n_outputs)]
