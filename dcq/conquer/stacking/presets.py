"""The scorers that each preset trains: one on n-grams, and any others beside it."""

from copy import replace
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.held_out import Folds, choose_folds, is_large
from dcq.conquer.linear.options import GIVEN, Linear
from dcq.conquer.linear.plan import Plan, draft_plan
from dcq.conquer.linear.search import HyperparameterSearch, SearchConfig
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
_BYTES_PER_COLUMN = 18  # About this much text brings one more n-gram that occurs twice.
# Below this accuracy in the hyperparameter search, labels are too noisy for rare n-grams to help.
_CLEAN_ACCURACY = 0.6
_ENOUGH_HELD_OUT_ROWS = 2_000
_N_TREES = {"fast": 1, "default": 3, "accurate": 5}
_BYTES_FOR_ALL_TREES = 64 << 20

# A rough model of the time that training spends on one n-gram. Only the ratios matter.
_TIME_BESIDES_PASSES = 4  # For hashing, counting and encoding it.
_TIME_PER_TREE = 16
_TIME_IF_UNDECIDED = 6  # Over the feature budget, where the search may yet lead to trees.
_OUTPUTS_THAT_DOUBLE_A_PASS = 32  # A pass over a dense table with few outputs takes a time of 1.
_TIME_WITH_ONE_PASS = _TIME_BESIDES_PASSES + 1


class NgramTraining(NamedTuple):
    """The tasks that train the scorer on n-grams, and the folds that they hold out."""

    trained: TrainedScorer
    folds: Folds
    choices: Delayed
    summary: Delayed | None = None  # What an update needs. Only a dense table has one.


def train_on_ngrams(
    corpus: Corpus, priors: Delayed, preset: str, fixed: Linear, seed: int, n_held_out: int
) -> NgramTraining:
    """Lay out the training of a dense table of weights, or of label trees if that is too large."""
    run, labels = corpus.run, corpus.labels
    draft, folds = draft_plan(corpus, preset), choose_folds(corpus)
    n_classes, n_trees, why = len(labels.classes), fixed.trees, GIVEN
    if n_trees == 0 and n_classes > _MAX_FORCED_DENSE_CLASSES:
        raise DCQError(f"with trees=0 the limit is {_MAX_FORCED_DENSE_CLASSES:,} classes")
    if n_trees and n_classes < 3:
        raise DCQError("label trees need at least three classes")
    over_budget = _is_over_feature_budget(corpus, draft)
    if n_trees is None and n_classes > _MAX_DENSE_CLASSES:
        n_trees, why = (
            _usual_n_trees(corpus, preset),
            f"With over {_MAX_DENSE_CLASSES} classes, trees are faster than scoring every class.",
        )
    n_passes = draft.passes * (1 if is_large(corpus) else 1 + len(folds))
    relative_cost = _relative_cost(n_trees, over_budget, n_passes, labels.n_outputs)
    config = SearchConfig(draft, fixed, preset, corpus.n_rows, relative_cost)
    search = HyperparameterSearch(corpus, config)
    if n_trees is None and over_budget and search.accuracy() >= _CLEAN_ACCURACY:
        n_trees = _usual_n_trees(corpus, preset)
        why = "They have room for the rare n-grams, which one linear model would have to drop."
    elif n_trees is None:
        n_trees, why = (
            0,
            "They are needed only with very many classes, or with many classes and much text.",
        )
    plan = search.plan(chooses_cost=not n_trees)  # Trees have a search of their own for C.
    # The final folds are chosen only now, so that holding out more rows does not sway the search.
    folds = choose_folds(corpus, n_held_out)
    whole = run.task("trial", _completed, plan, priors, trees=(n_trees, why), priority=FIRST)
    tasks = LinearTasks(corpus, whole, first_plan=plan)
    if not n_trees:
        trained, choices, summary = train_linear(tasks, folds)
        return NgramTraining(trained, folds, choices, summary)
    is_enough = corpus.n_scorable_rows >= _ENOUGH_HELD_OUT_ROWS * len(corpus.shards)
    held = folds[0][: 1 if is_enough else None]
    trained, choices = train_trees(tasks, held, n_trees, seed, fixed)
    return NgramTraining(trained, [held], choices)


def _is_over_feature_budget(corpus: Corpus, draft: Plan) -> bool:
    """Tell whether a dense table would lack room for the n-grams, and trees could replace it."""
    labels = corpus.labels
    lacks_room = corpus.n_bytes > _BYTES_PER_COLUMN * draft.max_columns
    return lacks_room and not labels.multilabel and len(labels.classes) >= _MIN_TREE_CLASSES


def _usual_n_trees(corpus: Corpus, preset: str) -> int:
    """Give the number of label trees, if the user has not fixed it.

    A preset gets its full number only for very many classes and a corpus of moderate size, since
    each tree goes over the corpus again. Otherwise "default" gets one tree, and "accurate" keeps
    its lead over that.
    """
    has_many_classes = len(corpus.labels.classes) > _MAX_DENSE_CLASSES
    if preset == "fast" or (has_many_classes and corpus.n_bytes <= _BYTES_FOR_ALL_TREES):
        return _N_TREES[preset]
    return _N_TREES[preset] - (_N_TREES["default"] - 1)


def _relative_cost(n_trees: int | None, over_budget: bool, n_passes: int, n_outputs: int) -> float:
    """Estimate the training time of one n-gram, where about 1 is a single pass for two classes.

    The search multiplies the price of more n-grams by this. `n_passes` counts the passes of every
    fold's fit as well as those of the final one.
    """
    training: float
    if n_trees:
        training = _TIME_PER_TREE * n_trees
    elif over_budget:
        training = _TIME_IF_UNDECIDED
    else:
        training = n_passes * (1 + n_outputs / _OUTPUTS_THAT_DOUBLE_A_PASS)
    return (_TIME_BESIDES_PASSES + training) / _TIME_WITH_ONE_PASS


def _completed(plan: Plan, priors: np.ndarray, trees: tuple[int, str]) -> Plan:
    """Add the class prevalence and the choice of trees, which have their own feature budget."""
    plan = replace(plan, priors=priors, choices=plan.choices | {"trees": trees})
    if not trees[0]:
        return plan
    return replace(plan, max_columns=MAX_TREE_COLUMNS, max_columns_if_rare=MAX_TREE_COLUMNS_IF_RARE)


def other_trainers(preset: str, n_outputs: int) -> list[ScorerTrainer]:
    """Collect the trainers of the scorers that a preset weighs beside the one on n-grams."""
    modules = (module_of(scorer, "train") for scorer in SCORERS)
    offers = (module.trainers_for for module in modules if hasattr(module, "trainers_for"))
    return [trainer for trainers_for in offers for trainer in trainers_for(preset, n_outputs)]
