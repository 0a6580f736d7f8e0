"""Choosing the rule that turns probabilities into labels, so that rare classes are not ignored."""

import numpy as np

from dcq.conquer.calibration.decision import Decision
from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.held_out import ENOUGH_SCORES, OutOfFoldScores
from dcq.conquer.metrics import f1
from dcq.conquer.prediction import every_class
from dcq.conquer.stacking.model import calibrated
from dcq.corpus.labels import Labels, Targets
from dcq.corpus.shards import Repeats

METRICS = ("f1", "accuracy")
_IMBALANCE = 1.5  # Below this ratio of the commonest class to the rarest, the likeliest class wins.
_MIN_ROWS, _MIN_ROWS_PER_CLASS = 100, 5
_MAX_REPEATS = 20
_MAX_COST_IN_ACCURACY = 0.025  # Of favouring rare classes. The best rule for F1 seldom costs more.


def fit_decision(
    probabilities: np.ndarray,
    targets: Targets,
    labels: Labels,
    candidates: np.ndarray | None = None,
    metric: str = "f1",
) -> Decision:
    """Choose among a few rules by held-out F1: micro if multi-label, and otherwise macro.

    For accuracy the likeliest class wins, or the threshold that gets most texts wholly right.
    """
    n_classes, weights = len(labels.classes), targets.weights
    candidates = every_class(*probabilities.shape) if candidates is None else candidates
    truth = targets.among(candidates)
    true = np.bincount(
        targets.classes.values, weights[targets.classes.row_of_each_value()], n_classes
    )
    if labels.multilabel:
        always = bool((targets.classes.lengths > 0).all())
        rules = [
            Decision(np.full(n_classes, level), True, always)
            for level in np.arange(0.5, 0.12, -0.025)
        ]
    else:
        skewed = metric == "f1" and labels.counts.max() > _IMBALANCE * labels.counts.min()
        measurable = len(weights) >= _MIN_ROWS_PER_CLASS * n_classes
        powers = np.arange(0, 1.01, 0.125) if skewed and measurable else [0]
        rules = [Decision((true + 1) ** power, False, True) for power in powers]
    if len(rules) == 1 or len(truth) < _MIN_ROWS:
        return rules[0]

    def merit(decision: Decision) -> float:
        predicted = decision.choose(probabilities, candidates)
        if metric == "accuracy":
            return float(weights @ (predicted == truth).all(axis=1))
        at = np.nonzero(predicted) if labels.multilabel else (np.arange(len(predicted)), predicted)
        claimed, hits = (
            np.bincount(candidates[at], weights[at[0]] * own, n_classes) for own in (1, truth[at])
        )
        counts = np.array([hits, true, claimed])
        return f1(*(counts.sum(axis=1) if labels.multilabel else counts)).mean()

    if not labels.multilabel:
        rows = np.arange(len(truth))
        right = [weights @ truth[rows, rule.choose(probabilities, candidates)] for rule in rules]
        costs = np.maximum.accumulate(right[0] - np.array(right)) / weights.sum()
        rules = rules[: np.count_nonzero(costs <= _MAX_COST_IN_ACCURACY)]
    # Smoothing over neighbouring rules keeps noise in the held-out rows from choosing.
    scores = np.pad([merit(rule) for rule in rules], 1, "edge")
    return rules[np.convolve(scores, [1, 2, 1], "valid").argmax()]


def frequencies_of(repeats: Repeats) -> np.ndarray:
    """A decision is judged on plain labels as often as they come, short of letting one dominate."""
    return repeats.counts / repeats.shares * (_MAX_REPEATS / repeats.sizes).clip(max=1)


def decide(
    calibrator: Calibrator,
    held_out: list[OutOfFoldScores],
    frequencies: list[np.ndarray],
    labels: Labels,
    metric: str,
) -> Decision:
    """`frequencies` are those of each shard's rows, as `frequencies_of` gives them."""
    scores, targets, _, found = OutOfFoldScores.pooled(held_out).first(*ENOUGH_SCORES)
    candidates, probabilities = calibrated(calibrator.logits(scores), found, labels)
    times = np.concatenate(
        [own[: len(part.scores)] for own, part in zip(frequencies, held_out, strict=True)]
    )[: len(scores)]
    as_met = targets._replace(weights=targets.weights * times)
    return fit_decision(probabilities, as_met, labels, candidates, metric)
