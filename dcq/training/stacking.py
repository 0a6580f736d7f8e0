"""Training the default classifier: scorers, and then calibrators on their out-of-fold scores."""

from functools import partial

from dask.delayed import Delayed

from dcq.conquer.calibration import Calibrator, to_probabilities
from dcq.conquer.decision import Decision
from dcq.conquer.labels import Labels
from dcq.conquer.stacked import StackedClassifier
from dcq.corpus.shards import Corpus
from dcq.running.run import URGENT
from dcq.training.calibration import fit_shared_calibrator
from dcq.training.clusters import fit_clusters
from dcq.training.decision import fit_decision
from dcq.training.held_out import OutOfFoldScores, choose_folds, held_out_task
from dcq.training.presets import preset_trainers
from dcq.training.settings import Settings


def fit_stacked(
    corpus: Corpus, clusters: list[Delayed], n_clusters: int, settings: Settings
) -> Delayed:
    run, labels, folds = corpus.run, corpus.labels, choose_folds(corpus)
    trainers = [*preset_trainers(settings.preset, folds), *settings.scorers]
    trained = [trainer.train(corpus, folds) for trainer in trainers]
    scorers = [run.checkpoint(f"scorer-{n}", own.scorer) for n, own in enumerate(trained)]
    held, held_out = [number for fold in folds for number in fold], []
    for number in held:
        task = held_out_task(corpus, number, [own.out_of_fold[number] for own in trained])
        held_out.append(run.checkpoint(f"held-out-{number}", task))
    calibrate = partial(run.task, "calibrate", labels=labels, priority=2 * URGENT)
    shared = calibrate(fit_shared_calibrator, held_out, priors=corpus.priors)
    decision = calibrate(_decide, shared, held_out)
    by_cluster = fit_clusters(corpus, clusters, n_clusters, shared, held_out)
    return run.task("conquer", StackedClassifier, scorers, shared, by_cluster, decision)


def _decide(calibrator: Calibrator, held_out: list[OutOfFoldScores], labels: Labels) -> Decision:
    scores, targets, _ = OutOfFoldScores.pooled(held_out)
    return fit_decision(to_probabilities(calibrator.logits(scores), labels), targets, labels)
