"""The tasks of an update. The medoids, and all scorers but the one on n-grams, stay the same."""

from copy import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple, cast

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.linear import class_mix as mix
from dcq.conquer.linear.model import LinearScorer, NgramScorer
from dcq.conquer.linear.plan import draft_plan
from dcq.conquer.linear.summary import TrainingSummary
from dcq.conquer.linear.train import LinearTasks
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.conquer.repeats.model import RepeatedTexts
from dcq.conquer.repeats.train import count_repeats
from dcq.conquer.stacking.dense_update import update_dense
from dcq.conquer.stacking.model import StackedClassifier
from dcq.conquer.stacking.new_classes import with_classes
from dcq.conquer.trees.model import LabelTrees
from dcq.conquer.trees.train import MAX_TREE_COLUMNS, MAX_TREE_COLUMNS_IF_RARE
from dcq.conquer.trees.update import update_trees
from dcq.conquer.update import Source, Update, with_old_names
from dcq.corpus.distinct import without_duplicates
from dcq.corpus.labels import Labels
from dcq.corpus.shards import Corpus
from dcq.divide.assignment import assign
from dcq.divide.routing import Router
from dcq.pipeline.model import Model
from dcq.pipeline.settings import Settings
from dcq.pipeline.train import Fit, cluster_sizes


class UpdateOptions(NamedTuple):
    settings: Settings
    fade: float
    source: Source


def update_model(
    model: Model, summary: TrainingSummary | None, whole: Corpus, options: UpdateOptions
) -> Fit:
    run, router, n_clusters = whole.run, whole.run.broadcast(model.router), len(model.cluster_sizes)
    clusters = assign(whole, router, model.router.annotator, n_clusters)
    thinned, linear = without_duplicates(whole, clusters), model.stacked.linear
    update = _describe(model, whole, options)
    old = run.task("shared", with_classes, run.broadcast(model.stacked), update=update)
    tasks = _linear_tasks(model.stacked, thinned.corpus, update, options.settings)
    old_scorer = run.task("shared", attrgetter("linear"), old)
    vocabulary = _vocabulary(tasks, old_scorer, _room(linear, thinned.corpus, update))
    if linear.scores_every_output:
        summary = summary or TrainingSummary.of_weights(
            cast(LinearScorer, linear), model.labels, update.n_old_rows
        )
        if whole.n_representative is not None:
            summary = summary._replace(keeps_mix=True)
        updated, new_summary = update_dense(
            tasks,
            old,
            summary,
            vocabulary,
            update,
            n_scorers=len(model.stacked.scorers),
            settings=options.settings,
        )
        scorer = run.task("shared", attrgetter("linear"), updated)
    else:
        updated, new_summary = (
            old
            if update.is_sample
            else run.task("shared", replace, old, prevalence_correction=None),
            None,
        )
        scorer = update_trees(tasks, old_scorer, vocabulary, update).scorer
    scorer = run.task("shared", with_old_names, old_scorer, tasks.named(vocabulary, scorer))
    repeated: Delayed | None = run.task("copies", attrgetter("repeated"), old)
    if options.source == "user":
        repeated = count_repeats(whole, thinned, repeated, options.fade, update.is_sample)
    sizes = run.task("assign", cluster_sizes, clusters, n_clusters=n_clusters)
    build = partial(
        _model,
        labels=update.all_labels,
        earlier_sizes=model.cluster_sizes,
        folds_width=model.folds_width,
    )
    return Fit(
        run.task("conquer", build, router, updated, scorer, repeated, sizes), None, new_summary
    )


def _describe(model: Model, corpus: Corpus, options: UpdateOptions) -> Update:
    """Describe the update, deciding whether its rows are a random sample of the corpus."""
    update = Update(
        model.labels, corpus.labels, int(model.cluster_sizes.sum()), options.fade, options.source
    )
    if options.source == "user" and corpus.n_representative is None:
        is_sample = not mix.is_chosen_by_class(update.old_counts, corpus.labels.counts)
    else:
        is_sample = options.source == "teacher" or bool(corpus.n_representative)
    return update._replace(is_sample=is_sample)


def _room(old: NgramScorer, corpus: Corpus, update: Update) -> int:
    """Count the n-grams that the vocabulary may gain."""
    dense_limit = draft_plan(corpus, "default").max_columns
    limit = dense_limit if old.scores_every_output else MAX_TREE_COLUMNS
    return max(0, limit - old.vocabulary.n_columns, limit // 10 * update.adds_classes)


def _linear_tasks(
    old: StackedClassifier, corpus: Corpus, update: Update, settings: Settings
) -> LinearTasks:
    plan, room = draft_plan(corpus, "default"), _room(old.linear, corpus, update)
    counts = update.old_counts + corpus.labels.counts + 0.5
    priors = (counts / (update.n_old_rows + corpus.n_rows + 1)).clip(max=0.999)
    has_trees = not old.linear.scores_every_output
    cost = settings.linear.C or (cast(LabelTrees, old.linear).cost if has_trees else 0)
    plan = replace(
        plan,
        ngrams=old.linear.vocabulary.ngrams,
        max_columns=room,
        max_columns_if_rare=min(
            room, MAX_TREE_COLUMNS_IF_RARE if has_trees else plan.max_columns_if_rare
        ),
        priors=priors[-corpus.labels.n_outputs :],
        costs=(cost, cost),
    )
    return LinearTasks(corpus, corpus.run.broadcast(plan))


def _vocabulary(tasks: LinearTasks, old: Delayed, room: int) -> Delayed:
    run = tasks.corpus.run
    vocabulary = run.task("vocabulary", attrgetter("vocabulary"), old)
    return run.task("vocabulary", _union, vocabulary, tasks.vocabulary()) if room else vocabulary


def _union(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    return Vocabulary.from_flags(old.ngrams, old.flags | new.flags)


def _model(
    router: Router,
    classifier: StackedClassifier,
    linear: NgramScorer,
    repeated: RepeatedTexts | None,
    sizes: np.ndarray,
    *,
    labels: Labels,
    earlier_sizes: np.ndarray,
    folds_width: bool,
) -> Model:
    classifier = replace(classifier, linear=linear, repeated=repeated)
    return Model(labels, router, classifier, earlier_sizes + sizes, folds_width)
