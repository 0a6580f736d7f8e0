"""The tasks of an update. The medoids, and any scorers beside that on n-grams, stay the same."""

from copy import replace
from functools import partial
from operator import attrgetter

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.calibration import Calibrator
from dcq.conquer.labels import Labels
from dcq.conquer.linear.scorer import NgramScorer
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.conquer.scorer import Scorer
from dcq.conquer.stacked import StackedClassifier
from dcq.conquer.trees.scorer import LabelTrees
from dcq.corpus.distinct import without_copies
from dcq.corpus.shards import Corpus
from dcq.divide.routing import Router
from dcq.model.model import Model
from dcq.training.assignment import assign
from dcq.training.calibration import refit_calibrator
from dcq.training.held_out import OutOfFoldScores, choose_folds, held_out_task
from dcq.training.incremental.classes import with_classes
from dcq.training.incremental.evidence import Update, with_old_names
from dcq.training.incremental.linear import update_linear
from dcq.training.incremental.trees import update_trees
from dcq.training.linear.options import GIVEN
from dcq.training.linear.plan import draft_plan
from dcq.training.linear.trainer import LinearTasks
from dcq.training.pipeline import cluster_sizes
from dcq.training.protocols import TrainedScorer, score_shards
from dcq.training.shares import fit_share_correction
from dcq.training.trees.trainer import MAX_TREE_COLUMNS

_MIN_ROWS_FOR_SHARES = 100


def update_model(model: Model, whole: Corpus, fade: float, recalibrate: bool) -> Delayed:
    run, router, n_clusters = whole.run, whole.run.share(model.router), len(model.cluster_sizes)
    clusters = assign(whole, router, model.router.annotator, n_clusters)
    corpus = without_copies(whole, clusters)[0]
    has_trees = isinstance(model.stacked.linear, LabelTrees)
    update = Update(model.labels, whole.labels, int(model.cluster_sizes.sum()), fade)
    labels = replace(whole.labels, counts=update.old_counts + whole.labels.counts)
    old = run.task(
        "shared", with_classes, run.share(model.stacked), before=model.labels, after=labels
    )
    held = choose_folds(corpus)[0] if recalibrate and not (has_trees or update.is_skewed) else []
    linear, out_of_fold = _update_ngrams(
        model.stacked, run.task("shared", attrgetter("linear"), old), corpus, held, update
    )
    others = [run.task("shared", _scorer, old, number=n) for n in range(len(model.stacked.scorers))]
    by_scorer = [out_of_fold, *(score_shards(corpus, each, held) for each in others)]
    held_out = [held_out_task(corpus, n, [own[n] for own in by_scorer]) for n in held]
    updated = run.task("conquer", _assemble, old, linear, held_out, update=update)
    sizes = run.task("assign", cluster_sizes, clusters, n_clusters=n_clusters)
    build = partial(
        _model, labels=labels, earlier_sizes=model.cluster_sizes, folds_width=model.folds_width
    )
    return run.task("conquer", build, router, updated, sizes)


def _update_ngrams(
    stacked: StackedClassifier, old: Delayed, corpus: Corpus, held: list[int], update: Update
) -> TrainedScorer:
    """`old` is the scorer of `stacked`, on the workers."""
    run = corpus.run
    plan = draft_plan(corpus, "default")
    has_trees = isinstance(stacked.linear, LabelTrees)
    max_columns = MAX_TREE_COLUMNS if has_trees else plan.max_columns
    room = max(
        0,
        max_columns - stacked.linear.vocabulary.n_columns,
        max_columns // 10 * update.adds_classes,
    )
    counts = update.old_counts + corpus.labels.counts + 0.5
    plan = replace(
        plan,
        ngrams=stacked.linear.vocabulary.ngrams,
        max_columns=room,
        max_columns_if_rare=min(room, plan.max_columns_if_rare),
        priors=(counts / (update.n_old_rows + corpus.n_rows + 1)).clip(max=0.999)[
            -corpus.labels.n_outputs :
        ],
    )
    if (chosen := stacked.choices.get("C")) and (has_trees or chosen[1] == GIVEN):
        plan = replace(plan, costs=(chosen[0], chosen[0]))
    tasks = LinearTasks(corpus, run.share(plan))
    vocabulary = run.task("vocabulary", attrgetter("vocabulary"), old)
    if room:
        vocabulary = run.task("vocabulary", _union, vocabulary, tasks.vocabulary())
    if has_trees:
        scorer, out_of_fold = update_trees(tasks, old, vocabulary, update)
    else:
        scorer, out_of_fold = update_linear(tasks, old, vocabulary, held, update)
    return TrainedScorer(
        run.task("shared", with_old_names, old, tasks.named(vocabulary, scorer)), out_of_fold
    )


def _union(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    return Vocabulary.from_flags(old.ngrams, old.flags | new.flags)


def _scorer(stacked: StackedClassifier, number: int) -> Scorer:
    return stacked.scorers[number]


def _assemble(
    old: StackedClassifier, linear: NgramScorer, held_out: list[OutOfFoldScores], update: Update
) -> StackedClassifier:
    before = old.shared_calibrator
    after = (
        refit_calibrator(before, held_out, update.after, update.n_old_rows) if held_out else before
    )

    def moved(own: Calibrator) -> Calibrator:
        slopes = own.slopes.copy()
        slopes[: len(after.slopes)] += after.slopes - before.slopes
        return Calibrator(slopes, own.intercepts + after.intercepts - before.intercepts)

    clusters = [replace(own, calibrator=moved(own.calibrator)) for own in old.clusters]
    correction, n_held_out = old.share_correction, sum(len(own.scores) for own in held_out)
    if n_held_out >= _MIN_ROWS_FOR_SHARES or (held_out and update.fade):
        correction = fit_share_correction(after, held_out, update.after)
    return replace(
        old, linear=linear, shared_calibrator=after, clusters=clusters, share_correction=correction
    )


def _model(
    router: Router,
    classifier: StackedClassifier,
    sizes: np.ndarray,
    labels: Labels,
    earlier_sizes: np.ndarray,
    folds_width: bool,
) -> Model:
    return Model(labels, router, classifier, earlier_sizes + sizes, folds_width)
