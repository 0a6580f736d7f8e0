"""The tasks of an update. The medoids, and any scorers beside that on n-grams, stay the same."""

from copy import replace
from functools import partial
from itertools import batched, chain
from operator import attrgetter, itemgetter
from typing import Literal, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.labels import Labels
from dcq.conquer.linear.scorer import LinearScorer, NgramScorer, linear_scores
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.conquer.repeats import RepeatedTexts
from dcq.conquer.scorer import Scorer
from dcq.conquer.stacked import StackedClassifier
from dcq.conquer.trees.scorer import LabelTrees
from dcq.corpus.distinct import without_copies
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus
from dcq.divide.routing import Router
from dcq.model.model import Model
from dcq.training.assignment import assign
from dcq.training.calibration import refit_calibrator
from dcq.training.held_out import Folds, OutOfFoldScores, choose_folds, held_out_task
from dcq.training.incremental import mix
from dcq.training.incremental.classes import with_classes
from dcq.training.incremental.evidence import Update, with_old_names
from dcq.training.incremental.linear import Learnt, learn, rehearse, with_room
from dcq.training.incremental.recalibration import (
    following,
    held_back,
    refitted,
    with_calibrator,
    with_small_classes_heard,
)
from dcq.training.incremental.trees import update_trees
from dcq.training.linear.plan import draft_plan, significant
from dcq.training.linear.steps import Examples
from dcq.training.linear.trainer import LinearTasks
from dcq.training.pipeline import Fit, cluster_sizes
from dcq.training.protocols import score_shards
from dcq.training.repeats import count_repeats
from dcq.training.settings import Settings
from dcq.training.summary import TrainingSummary
from dcq.training.trees.trainer import MAX_TREE_COLUMNS, MAX_TREE_COLUMNS_IF_RARE

# Where the labels come from: the user, the model's own sure predictions, or a teacher.
type Source = Literal["user", "model", "teacher"]

# A batch below this share of the rows changes the model little, so the model's scores from before
# it serve as held-out scores (Dawid's prequential method).
_SMALL_BATCH = 0.25
_HELD_ONE_IN = 3  # Of a batch that was chosen by class, to measure its effect on.
# Held-out scores are used once they are a third of all the rows, within these bounds.
_MIN_HELD_OUT_ROWS, _ENOUGH_HELD_OUT_ROWS = 100, 2_000


class UpdateOptions(NamedTuple):
    settings: Settings
    fade: float
    source: Source


def update_model(
    model: Model, summary: TrainingSummary | None, whole: Corpus, options: UpdateOptions
) -> Fit:
    run, router, n_clusters = whole.run, whole.run.share(model.router), len(model.cluster_sizes)
    clusters = assign(whole, router, model.router.annotator, n_clusters)
    thinned, linear = without_copies(whole, clusters), model.stacked.linear
    update = _describe(model, whole, options)
    labels = replace(whole.labels, counts=update.old_counts + whole.labels.counts)
    old = run.task("shared", with_classes, run.share(model.stacked), update=update)
    tasks = _linear_tasks(model.stacked, thinned.corpus, update, options.settings)
    old_scorer = run.task("shared", attrgetter("linear"), old)
    vocabulary = _vocabulary(tasks, old_scorer, _room(linear, thinned.corpus, update))
    if isinstance(linear, LinearScorer):
        summary = summary or TrainingSummary.of_weights(linear, model.labels, update.n_old_rows)
        start = run.task(
            "scales", with_room, old_scorer, run.share(summary), vocabulary, update=update
        )
        is_small = thinned.corpus.n_rows < _SMALL_BATCH * (1 - update.fade) * summary.counts.n_rows
        dense = _DenseUpdate(
            tasks, tasks.examples(vocabulary), start, run.task("shared", rehearse, start), update
        )
        learnt = dense.learnt(without=[])
        held_out = []
        if update.is_sample and not (is_small and update.adds_classes):
            held_out = dense.held_out(old, len(model.stacked.scorers), is_small)
        elif not update.is_sample and not labels.multilabel and not update.fade:
            held_out = dense.changes()
        finish = partial(
            _finished, update=update, labels=labels, options=options, is_small=is_small
        )
        pair = run.task("calibrate", finish, old, start, learnt, held_out)
        updated, new_summary = (run.task("conquer", itemgetter(n), pair) for n in (0, 1))
        scorer = run.task("shared", attrgetter("scorer"), learnt)
    else:
        updated, new_summary = old, None
        scorer = update_trees(tasks, old_scorer, vocabulary, update).scorer
    scorer = run.task("shared", with_old_names, old_scorer, tasks.named(vocabulary, scorer))
    repeated: Delayed | None = run.task("copies", attrgetter("repeated"), old)
    if options.source == "user":
        repeated = count_repeats(whole, thinned, repeated, options.fade, update.is_sample)
    sizes = run.task("assign", cluster_sizes, clusters, n_clusters=n_clusters)
    build = partial(
        _model, labels=labels, earlier_sizes=model.cluster_sizes, folds_width=model.folds_width
    )
    return Fit(
        run.task("conquer", build, router, updated, scorer, repeated, sizes), None, new_summary
    )


def _describe(model: Model, corpus: Corpus, options: UpdateOptions) -> Update:
    update = Update(model.labels, corpus.labels, int(model.cluster_sizes.sum()), options.fade, True)
    if options.source == "user" and corpus.n_representative is None:
        is_sample = not mix.is_chosen_by_class(update.old_counts, corpus.labels.counts)
    else:
        is_sample = options.source == "teacher" or bool(corpus.n_representative)
    return update._replace(is_sample=is_sample)


def _room(old: NgramScorer, corpus: Corpus, update: Update) -> int:
    """How many n-grams the vocabulary may gain."""
    limit = (
        MAX_TREE_COLUMNS
        if isinstance(old, LabelTrees)
        else draft_plan(corpus, "default").max_columns
    )
    return max(0, limit - old.vocabulary.n_columns, limit // 10 * update.adds_classes)


def _linear_tasks(
    old: StackedClassifier, corpus: Corpus, update: Update, settings: Settings
) -> LinearTasks:
    plan, room = draft_plan(corpus, "default"), _room(old.linear, corpus, update)
    counts = update.old_counts + corpus.labels.counts + 0.5
    priors = (counts / (update.n_old_rows + corpus.n_rows + 1)).clip(max=0.999)
    has_trees = isinstance(old.linear, LabelTrees)
    cost = settings.linear.C or (old.choices["C"][0] if has_trees else 0)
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
    return LinearTasks(corpus, corpus.run.share(plan))


def _vocabulary(tasks: LinearTasks, old: Delayed, room: int) -> Delayed:
    run = tasks.corpus.run
    vocabulary = run.task("vocabulary", attrgetter("vocabulary"), old)
    return run.task("vocabulary", _union, vocabulary, tasks.vocabulary()) if room else vocabulary


def _union(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    return Vocabulary.from_flags(old.ngrams, old.flags | new.flags)


class _DenseUpdate(NamedTuple):
    tasks: LinearTasks
    examples: list[Delayed]
    start: Delayed
    rehearsal: Delayed
    update: Update

    def learnt(self, without: list[int]) -> Delayed:
        """Shards that are too many for one task are learnt as a series of batches."""
        rest = [shard for number, shard in enumerate(self.examples) if number not in without]
        learnt, rehearsal, update = self.start, self.rehearsal, self.update
        for shards in batched(rest, SHARDS_IN_MEMORY, strict=False):
            step = partial(learn, update=update)
            learnt = self.tasks.task("shared", step, learnt, rehearsal, list(shards))
            rehearsal = self.tasks.corpus.run.task("shared", rehearse, learnt)
            update = update._replace(fade=0.0)
        return learnt

    def held_out(self, old: Delayed, n_scorers: int, is_small: bool) -> list[Delayed]:
        """The scores of some new rows, from models that have not seen them."""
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
        return [held_out_task(corpus, n, [own[n] for own in by_scorer]) for n in chain(*folds)]

    def changes(self) -> list[Delayed]:
        """How the other rows of the batch move the linear scores of a few shards."""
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


def _finished(
    old: StackedClassifier,
    start: Learnt,
    learnt: Learnt,
    held_out: list[OutOfFoldScores],
    *,
    update: Update,
    labels: Labels,
    options: UpdateOptions,
    is_small: bool,
) -> tuple[StackedClassifier, TrainingSummary]:
    new, summary = following(old, start, learnt, update), learnt.summary
    if "C" in old.choices:
        choices = old.choices | {"C": (significant(summary.cost), old.choices["C"][1])}
        new = replace(new, choices=choices)
    if (
        options.source == "teacher"
    ):  # Its probabilities are to be the teacher's, and so its decision.
        new = with_calibrator(new, refit_calibrator(new.shared_calibrator, held_out, labels, 0))
        return replace(new, decision=old.decision), summary._replace(pending=None)
    if options.settings.metric == "f1":
        new = with_small_classes_heard(new)
    if held_out and not update.is_sample:
        new = held_back(new, start, learnt, held_out, 1 - 1 / _HELD_ONE_IN)
    if not held_out or not update.is_sample:
        return new, summary._replace(pending=None)
    earlier = [summary.pending] if summary.pending and is_small else []
    pooled = OutOfFoldScores.pooled([*earlier, *held_out])
    wanted = np.clip(
        is_small * summary.counts.n_rows / 3, _MIN_HELD_OUT_ROWS, _ENOUGH_HELD_OUT_ROWS
    )
    if pooled.shares.sum() < wanted:
        return new, summary._replace(pending=pooled)
    new = refitted(new, learnt, pooled, labels, options.settings.metric)
    return new, summary._replace(pending=None)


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
