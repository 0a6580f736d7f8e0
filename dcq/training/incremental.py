"""Folding new rows into a trained default model, without the rows that it was trained on."""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.calibration import Calibrator
from dcq.conquer.labels import Labels
from dcq.conquer.linear.naming import UNKNOWN_OWNER
from dcq.conquer.linear.scorer import LinearScorer
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.conquer.scorer import Scorer
from dcq.conquer.stacked import StackedClassifier
from dcq.corpus.shards import Corpus
from dcq.model.model import Model
from dcq.training.assignment import assign
from dcq.training.calibration import refit_calibrator
from dcq.training.held_out import OutOfFoldScores, choose_folds, held_out_task
from dcq.training.linear import steps
from dcq.training.linear.plan import Plan, make_plan
from dcq.training.linear.steps import SvmState
from dcq.training.linear.trainer import LinearTasks
from dcq.training.pipeline import assemble
from dcq.training.protocols import TrainedScorer, score_shards

# A weight moves all the way to what the new rows want while few texts stand behind it, and then by
# their share of the evidence. This many texts are "few".
_FEW_TEXTS = 30


def update_model(model: Model, corpus: Corpus, fade: float, recalibrate: bool) -> Delayed:
    """The linear scorer and the calibration learn. Medoids and other scorers stay the same."""
    run, stacked, router = corpus.run, model.stacked, corpus.run.share(model.router)
    clusters = assign(corpus, router, model.router.annotator)
    update = _Update(
        int(model.cluster_sizes.sum()), fade, choose_folds(corpus)[0] if recalibrate else []
    )
    old = run.share(stacked)
    linear, out_of_fold = _update_linear(corpus, stacked.linear, old, update)
    others = [run.task("shared", _scorer, old, number=n) for n in range(1, len(stacked.scorers))]
    by_scorer = [out_of_fold, *(score_shards(corpus, each, update.held) for each in others)]
    held_out = [held_out_task(corpus, n, [own[n] for own in by_scorer]) for n in update.held]
    updated = run.task(
        "conquer", _assemble, old, linear, held_out, labels=corpus.labels, update=update
    )
    labels = replace(model.labels, counts=model.labels.counts + corpus.labels.counts)
    build = partial(assemble, labels=labels, earlier_sizes=model.cluster_sizes)
    return run.task("conquer", build, router, updated, clusters)


class _Update(NamedTuple):
    n_old_rows: int
    fade: float
    held: list[int]  # The shards to recalibrate on.


def _scorer(stacked: StackedClassifier, number: int) -> Scorer:
    return stacked.scorers[number]


def _update_linear(
    corpus: Corpus, linear: LinearScorer, old: Delayed, update: _Update
) -> TrainedScorer:
    """`old` is the classifier that has `linear`, on the workers."""
    run, plan, held = corpus.run, make_plan(corpus, "default"), update.held
    room = max(0, plan.max_columns - linear.vocabulary.n_columns)
    plan = replace(
        plan,
        ngrams=linear.vocabulary.ngrams,
        offsets=linear.offsets,
        max_columns=room,
        max_columns_if_rare=min(room, plan.max_columns_if_rare),
    )
    tasks = LinearTasks(corpus, plan)
    vocabulary = run.task("vocabulary", _widen, old, tasks.vocabulary(), room=room)
    examples = tasks.examples(vocabulary)
    counts = tasks.class_counts(vocabulary, examples)
    start = run.task("scales", _start, old, vocabulary, counts, plan=plan, update=update)
    tempered = partial(run.task, "shared", _temper, old, vocabulary, start, fade=update.fade)
    state = tasks.partial_fit(start, [e for number, e in enumerate(examples) if number not in held])
    so_far, last = tempered(state), [examples[number] for number in held]
    state = tempered(tasks.partial_fit(state, last)) if last else so_far
    out_of_fold = {number: tasks.scores(so_far, examples[number]) for number in held}
    return TrainedScorer(tasks.finish(vocabulary, state), out_of_fold)


def _widen(old: StackedClassifier, new: Vocabulary, room: int) -> Vocabulary:
    known = old.linear.vocabulary
    return Vocabulary.from_flags(new.ngrams, known.flags | new.flags) if room else known


def _old_columns(old: StackedClassifier, vocabulary: Vocabulary) -> np.ndarray:
    return vocabulary.columns_of(old.linear.vocabulary.buckets())


def _start(
    old: StackedClassifier, vocabulary: Vocabulary, counts: list, plan: Plan, update: _Update
) -> SvmState:
    state, weighted = steps.start(counts, plan, update.n_old_rows), old.linear.table[:, 0] > 0
    columns = _old_columns(old, vocabulary)[weighted]
    state.table[columns] = old.linear.table[weighted]
    state.table[:, 1:] *= 1 - update.fade
    return state


def _temper(
    old: StackedClassifier, vocabulary: Vocabulary, start: SvmState, end: SvmState, fade: float
) -> SvmState:
    document_frequency = end.document_frequency.copy()
    document_frequency[_old_columns(old, vocabulary)] += (1 - fade) * old.linear.document_frequency
    shares = (end.document_frequency + _FEW_TEXTS) / (document_frequency + _FEW_TEXTS)
    table = start.table + shares[:, None] * (end.average - start.table)
    return SvmState(table, table, 0, document_frequency)


def _assemble(
    old: StackedClassifier,
    linear: LinearScorer,
    held_out: list[OutOfFoldScores],
    labels: Labels,
    update: _Update,
) -> StackedClassifier:
    before = old.shared_calibrator
    after = refit_calibrator(before, held_out, labels, update.n_old_rows) if held_out else before

    def moved(own: Calibrator) -> Calibrator:
        slopes = own.slopes.copy()
        slopes[: len(after.slopes)] += after.slopes - before.slopes
        return Calibrator(slopes, own.intercepts + after.intercepts - before.intercepts)

    clusters = [replace(own, calibrator=moved(own.calibrator)) for own in old.clusters]
    scorers = [_with_old_names(old, linear), *old.scorers[1:]]
    return StackedClassifier(scorers, after, clusters, old.decision)


def _with_old_names(old: StackedClassifier, new: LinearScorer) -> LinearScorer:
    """New rows may hold another n-gram of an old column, which must not give it its name."""
    owners, known = new.owners.copy(), old.linear.owners != UNKNOWN_OWNER
    owners[_old_columns(old, new.vocabulary)[known]] = old.linear.owners[known]
    columns = new.vocabulary.columns_of(np.array(list(new.names)))
    names = dict(compress(new.names.items(), owners[columns] == new.owners[columns]))
    return replace(new, names=names | old.linear.names, owners=owners)
