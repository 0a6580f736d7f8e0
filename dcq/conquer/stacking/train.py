"""Training the default classifier: scorers, and then calibrators on their out-of-fold scores."""

from functools import partial
from itertools import chain
from operator import itemgetter, or_
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.calibration.decision import Decision
from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.calibration.train import fit_shared_calibrator
from dcq.conquer.encoder.encoder import Encoder
from dcq.conquer.encoder.train import ENCODER_WEIGHT, train_on_vectors
from dcq.conquer.held_out import (
    ENOUGH_ROWS,
    OutOfFoldScores,
    held_out_task,
    is_large,
)
from dcq.conquer.linear.model import NgramScorer
from dcq.conquer.linear.plan import priors_of
from dcq.conquer.linear.search import MIN_SEARCH_ROWS
from dcq.conquer.prediction import Choices
from dcq.conquer.repeats.train import count_repeats
from dcq.conquer.stacking.abstaining import ROWS_FOR_A_THRESHOLD, fit_threshold, reason_for
from dcq.conquer.stacking.clusters import fit_clusters
from dcq.conquer.stacking.deciding import decide
from dcq.conquer.stacking.model import StackedClassifier
from dcq.conquer.stacking.presets import other_trainers, train_on_ngrams
from dcq.conquer.stacking.prevalence_training import fit_prevalence_correction
from dcq.conquer.stacking.settings import StackingSettings
from dcq.conquer.stacking.validation import HeldOutRows, Validation, Validator, row_origins
from dcq.conquer.stacking.with_repeats import add_scores_with_repeats
from dcq.conquer.trainer import TrainedScorer
from dcq.corpus.distinct import without_duplicates
from dcq.corpus.labels import Labels
from dcq.corpus.shards import COUNTED_SHARDS, Corpus
from dcq.running.run import FIRST, URGENT


class StackedFit(NamedTuple):
    """Tasks that give the classifier, its `Validation`, and a dense table's training summary."""

    classifier: Delayed
    validation: Delayed
    summary: Delayed | None


def fit_stacked(
    whole: Corpus, clusters: list[Delayed], n_clusters: int, settings: StackingSettings
) -> StackedFit:
    """Lay out the tasks that train the default classifier.

    Duplicates are thinned, and the scorers are trained. The calibrators, the decision rule and the
    prevalence correction are then fitted on the scorers' out-of-fold scores.
    """
    thinned, run, labels = without_duplicates(whole, clusters), whole.run, whole.labels
    corpus, clusters = thinned.corpus, thinned.by_row
    priors = run.task(
        "scales",
        priors_of,
        corpus.shards[:COUNTED_SHARDS],
        n_outputs=labels.n_outputs,
        priority=FIRST,
    )
    linear, folds, choices, summary = train_on_ngrams(
        corpus,
        priors,
        settings.preset,
        settings.linear,
        settings.seed,
        ENOUGH_ROWS if settings.min_precision is None else ROWS_FOR_A_THRESHOLD,
    )
    trainers = [*other_trainers(settings.preset, labels.n_outputs), *settings.scorers]
    trained = [linear, *(trainer.train(corpus, folds) for trainer in trainers)]
    about_duplicates = (
        "Rows with the same text, or nearly, are never on both sides of a validation."
    )
    more_choices: Choices = {"copies": (whole.n_copies, about_duplicates)}
    encoder_weight = 0.0
    if isinstance(settings.encoder, Encoder):
        choices, scorer, *scores = run.persist(
            [choices, linear.scorer, *linear.out_of_fold.values()]
        )
        trained[0] = TrainedScorer(scorer, dict(zip(linear.out_of_fold, scores, strict=True)))
        on_vectors, more_choices["encoder"] = train_on_vectors(
            corpus.persisted(), settings.encoder, folds, trained[0]
        )
        if on_vectors:
            trained, encoder_weight = [*trained, on_vectors], ENCODER_WEIGHT
    first, *others = (run.checkpoint(f"scorer-{n}", fit.scorer) for n, fit in enumerate(trained))
    held_out = {}
    for number in chain(*folds):
        task = held_out_task(corpus, number, [fit.out_of_fold[number] for fit in trained])
        held_out[number] = run.checkpoint(f"held-out-{number}", task)
    calibrate = partial(run.task, "calibrate", priority=2 * URGENT)
    is_flagged = corpus.n_representative is not None
    fit_shared = partial(
        _fit_shared, labels=labels, encoder_weight=encoder_weight, is_flagged=is_flagged
    )
    if is_flagged:
        priors = calibrate(_priors_of, list(held_out.values()), priors, labels=labels)
    priors = run.checkpoint("priors", priors)
    shared = calibrate(fit_shared, list(held_out.values()), priors)
    origins = [
        run.checkpoint(f"groups-{n}", run.task("calibrate", row_origins, corpus.shards[n]))
        for n in held_out
    ]
    deciding = partial(decide, labels=labels, metric=settings.metric, is_flagged=is_flagged)
    frequencies = [calibrate(itemgetter(2), of_shard) for of_shard in origins]
    decision = calibrate(deciding, shared, list(held_out.values()), frequencies)
    fitted = fit_clusters(corpus, clusters, n_clusters, shared, held_out, folds)
    by_cluster = run.task("conquer", _nth, fitted, n=0)
    overlaps_search = corpus.n_rows >= MIN_SEARCH_ROWS and not is_large(corpus)
    held_clusters = [run.checkpoint(f"held-out-clusters-{n}", clusters[n]) for n in held_out]
    rows = calibrate(HeldOutRows.of, list(held_out.values()), origins, held_clusters)
    validator = Validator(labels, fit_shared, deciding, settings.min_precision, overlaps_search)
    validation = validator.tasks(calibrate, rows, run.task("conquer", _nth, fitted, n=1), priors)
    choices = run.task(
        "trial", or_, run.checkpoint("choices", choices), run.broadcast(more_choices)
    )
    if settings.min_precision is not None:
        decision = calibrate(_abstaining, decision, validation, precision=settings.min_precision)
        choices = calibrate(_with_threshold, choices, decision, precision=settings.min_precision)
    correction = calibrate(
        fit_prevalence_correction, shared, list(held_out.values()), labels=labels
    )
    fallback = (
        calibrate(_linear_calibrator, first, list(held_out.values()), priors, labels=labels)
        if others
        else None
    )
    repeated = count_repeats(whole, thinned)
    if repeated is not None:  # In a list, as a work folder takes None for a stage that is not done.
        listed = run.checkpoint("repeated", run.task("copies", list, [repeated]))
        repeated = run.task("copies", itemgetter(0), listed)
    parts = first, others, shared, by_cluster, decision, choices, correction, fallback, repeated
    classifier = run.task("conquer", StackedClassifier, *parts)
    if whole.n_copies:
        validation = add_scores_with_repeats(corpus, classifier, validation)
    summary = None if summary is None else run.checkpoint("summary", summary)
    return StackedFit(classifier, validation, summary)


def _priors_of(held_out: list[OutOfFoldScores], of_all: np.ndarray, labels: Labels) -> np.ndarray:
    """Estimate the fraction of representative rows that are positive for each output.

    It is drawn towards that of all the rows, as far as chance explains the difference (James and
    Stein, 1961).
    """
    rows = OutOfFoldScores.pooled(held_out)
    outputs = rows.targets.positive_outputs(labels.n_outputs)
    positives = np.bincount(
        outputs.values, rows.fractions.repeat(outputs.lengths), labels.n_outputs
    )
    n_rows = rows.fractions.sum() + 1
    observed = (positives + 0.5) / n_rows
    noise, distance = (of_all * (1 - of_all)).sum() / n_rows, np.square(observed - of_all).sum()
    return observed + (of_all - observed) * noise / max(noise, distance)


def _nth(pairs: list[tuple], n: int) -> list:
    return [pair[n] for pair in pairs]


def _abstaining(decision: Decision, validation: Validation, precision: float) -> Decision:
    threshold = fit_threshold(validation.prediction, validation.targets, precision)
    return decision._replace(min_probability=threshold)


def _with_threshold(choices: dict, decision: Decision, precision: float) -> dict:
    why = reason_for(decision.min_probability, precision)
    return choices | {"min_probability": (round(decision.min_probability or 0, 4), why)}


def _linear_calibrator(
    linear: NgramScorer, held_out: list[OutOfFoldScores], priors: np.ndarray, labels: Labels
) -> Calibrator:
    """Fit a calibrator for the linear scorer alone, for use if the other scorers are dropped."""
    alone = [part._replace(scores=part.scores[:, :, : linear.shape[1]]) for part in held_out]
    return fit_shared_calibrator(alone, labels, priors)


def _fit_shared(
    held_out: list[OutOfFoldScores],
    priors: np.ndarray,
    labels: Labels,
    encoder_weight: float,
    is_flagged: bool,
) -> Calibrator:
    return fit_shared_calibrator(held_out, labels, priors, encoder_weight, is_flagged)
