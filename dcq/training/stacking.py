"""Training the default classifier: scorers, and then calibrators on their out-of-fold scores."""

from functools import partial
from itertools import chain
from operator import or_
from typing import Any

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.calibration import Calibrator
from dcq.conquer.decision import Decision
from dcq.conquer.encoder.encoder import Encoder
from dcq.conquer.labels import Labels
from dcq.conquer.linear.scorer import NgramScorer
from dcq.conquer.stacked import StackedClassifier, calibrated
from dcq.corpus.distinct import without_copies
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard
from dcq.running.run import FIRST, URGENT
from dcq.training.calibration import fit_shared_calibrator
from dcq.training.clusters import fit_clusters
from dcq.training.decision import fit_decision
from dcq.training.encoder.trainer import ENCODER_SHARE, train_on_vectors
from dcq.training.held_out import OutOfFoldScores, held_out_task
from dcq.training.linear.plan import priors_of
from dcq.training.presets import other_trainers, train_on_ngrams
from dcq.training.protocols import TrainedScorer
from dcq.training.settings import Settings
from dcq.training.shares import fit_share_correction

_MAX_REPEATS = 20


def fit_stacked(
    whole: Corpus, clusters: list[Delayed], n_clusters: int, settings: Settings
) -> Delayed:
    (corpus, clusters), run, labels = without_copies(whole, clusters), whole.run, whole.labels
    priors = run.task(
        "scales",
        priors_of,
        corpus.shards[:COUNTED_SHARDS],
        n_outputs=labels.n_outputs,
        priority=FIRST,
    )
    linear, folds, choices = train_on_ngrams(
        corpus, priors, settings.preset, settings.linear, settings.seed
    )
    trainers = [*other_trainers(settings.preset, labels.n_outputs), *settings.scorers]
    trained = [linear, *(trainer.train(corpus, folds) for trainer in trainers)]
    more_choices: dict[str, tuple[Any, str]] = {
        "copies": (whole.n_copies, "so many rows repeated another, and counted with it as one")
    }
    encoder_share = 0.0
    if isinstance(settings.encoder, Encoder):
        choices, scorer, *scores = run.persist(
            [choices, linear.scorer, *linear.out_of_fold.values()]
        )
        trained[0] = TrainedScorer(scorer, dict(zip(linear.out_of_fold, scores, strict=True)))
        on_vectors, more_choices["encoder"] = train_on_vectors(
            corpus.persisted(), settings.encoder, folds, trained[0]
        )
        if on_vectors:
            trained, encoder_share = [*trained, on_vectors], ENCODER_SHARE
    first, *others = (run.checkpoint(f"scorer-{n}", own.scorer) for n, own in enumerate(trained))
    held_out = {}
    for number in chain(*folds):
        task = held_out_task(corpus, number, [own.out_of_fold[number] for own in trained])
        held_out[number] = run.checkpoint(f"held-out-{number}", task)
    calibrate = partial(run.task, "calibrate", priority=2 * URGENT)
    fit_shared = partial(_shared, labels=labels, last_share=encoder_share)
    priors = run.checkpoint("priors", priors)
    shared = calibrate(fit_shared, list(held_out.values()), priors)
    repeats = [
        run.checkpoint(f"repeats-{n}", run.task("calibrate", _repeats, corpus.shards[n]))
        for n in held_out
    ]
    decision = calibrate(_decide, shared, list(held_out.values()), repeats, labels=labels)
    by_cluster = fit_clusters(corpus, clusters, n_clusters, shared, held_out, folds)
    choices = run.task("trial", or_, run.checkpoint("choices", choices), run.share(more_choices))
    correction = calibrate(fit_share_correction, shared, list(held_out.values()), labels=labels)
    alone = (
        calibrate(_of_linear, first, list(held_out.values()), priors, labels=labels)
        if others
        else None
    )
    parts = first, others, shared, by_cluster, decision, choices, correction, alone
    return run.task("conquer", StackedClassifier, *parts)


def _of_linear(
    linear: NgramScorer, held_out: list[OutOfFoldScores], priors: np.ndarray, labels: Labels
) -> Calibrator:
    alone = [own._replace(scores=own.scores[:, :, : linear.shape[1]]) for own in held_out]
    return fit_shared_calibrator(alone, labels, priors)


def _shared(
    held_out: list[OutOfFoldScores], priors: np.ndarray, labels: Labels, last_share: float
) -> Calibrator:
    return fit_shared_calibrator(held_out, labels, priors, last_share)


def _repeats(shard: Shard) -> np.ndarray:
    """A decision is judged on texts as often as they come, short of letting one dominate."""
    return (
        np.ones(shard.batch.n_rows)
        if shard.repeats is None
        else shard.repeats.clip(max=_MAX_REPEATS)
    )


def _decide(
    calibrator: Calibrator,
    held_out: list[OutOfFoldScores],
    repeats: list[np.ndarray],
    labels: Labels,
) -> Decision:
    scores, targets, _, found = OutOfFoldScores.pooled(held_out)
    candidates, probabilities = calibrated(calibrator.logits(scores), found, labels)
    times = np.concatenate(
        [own[: len(part.scores)] for own, part in zip(repeats, held_out, strict=True)]
    )
    as_met = targets._replace(weights=targets.weights * times)
    return fit_decision(probabilities, as_met, labels, candidates)
