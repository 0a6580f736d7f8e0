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
_MAX_REPEATS = 20  # A group of duplicates counts as at most so many rows.
# Favouring rare classes may cost this much accuracy. The best rule for F1 seldom costs more.
_MAX_COST_IN_ACCURACY = 0.025
# A few hundred representative rows are too few to compare rules on. Their labels are then blended
# with their calibrated probabilities, which count as this many rows.
_ROWS_WORTH_THE_PROBABILITIES = 1_000


def fit_decision(
    probabilities: np.ndarray,
    targets: Targets,
    labels: Labels,
    candidates: np.ndarray | None = None,
    metric: str = "f1",
    is_flagged: bool = False,
) -> Decision:
    """Choose among a few rules by held-out F1: micro if multi-label, and otherwise macro.

    With one label per text, the thresholds are the class sizes to a power from 0 to 1. With
    several, all labels have the same threshold, of 0.5 or less. If `metric` is "accuracy", the
    likeliest class wins, or else the threshold that gets most texts wholly right.

    `is_flagged` says that these are the user's representative rows. Only they show the classes'
    sizes, and F1 is taken partly in expectation (Lewis, 1995), since they may be few.
    """
    n_classes, weights = len(labels.classes), targets.weights
    candidates = every_class(*probabilities.shape) if candidates is None else candidates
    truth = targets.among(candidates)
    class_sizes = np.bincount(
        targets.classes.values, weights[targets.classes.row_of_each_value()], n_classes
    )
    skewed = metric == "f1" and _is_skewed(class_sizes if is_flagged else labels.counts)
    is_blended = is_flagged and metric == "f1"
    if is_blended:
        trust = len(weights) / (len(weights) + _ROWS_WORTH_THE_PROBABILITIES)
        truth = trust * truth + (1 - trust) * probabilities
        expected = np.bincount(
            candidates.ravel(), (weights[:, None] * probabilities).ravel(), n_classes
        )
        class_sizes = trust * class_sizes + (1 - trust) * expected
    if labels.multilabel:
        always_labelled = bool((targets.classes.lengths > 0).all())
        rules = [
            Decision(np.full(n_classes, level), True, always_labelled)
            for level in np.arange(0.5, 0.12, -0.025)
        ]
    else:
        measurable = len(weights) >= _MIN_ROWS_PER_CLASS * n_classes
        powers = np.arange(0, 1.01, 0.125) if skewed and measurable else [0]
        rules = [Decision((class_sizes + 1) ** power, False, True) for power in powers]
    if len(rules) == 1 or (len(truth) < _MIN_ROWS and not is_blended):
        return rules[0]

    def merit(decision: Decision) -> float:
        predicted = decision.choose(probabilities, candidates)
        if metric == "accuracy":
            return float(weights @ (predicted == truth).all(axis=1))
        at = np.nonzero(predicted) if labels.multilabel else (np.arange(len(predicted)), predicted)
        claimed, hits = (
            np.bincount(candidates[at], weights[at[0]] * counted, n_classes)
            for counted in (1, truth[at])
        )
        counts = np.array([hits, class_sizes, claimed])
        if labels.multilabel and is_blended:
            # Micro-F1 is too flat for a few rows to find its peak, so the rare labels get a say.
            return trust * f1(*counts.sum(axis=1)).mean() + (1 - trust) * f1(*counts).mean()
        return f1(*(counts.sum(axis=1) if labels.multilabel else counts)).mean()

    if not labels.multilabel:
        rows = np.arange(len(truth))
        right = [weights @ truth[rows, rule.choose(probabilities, candidates)] for rule in rules]
        costs = np.maximum.accumulate(right[0] - np.array(right)) / weights.sum()
        rules = rules[: np.count_nonzero(costs <= _MAX_COST_IN_ACCURACY)]
    # Smoothing over neighbouring rules keeps noise in the held-out rows from choosing.
    scores = np.pad([merit(rule) for rule in rules], 1, "edge")
    return rules[np.convolve(scores, [1, 2, 1], "valid").argmax()]


def _is_skewed(class_sizes: np.ndarray) -> bool:
    return bool(class_sizes.max() > _IMBALANCE * class_sizes.min())


def frequencies_of(repeats: Repeats) -> np.ndarray:
    """Return the weight that each row has when decision rules are compared.

    A row counts as often as its text came with its hard label, but with a limit, so that no much
    repeated text dominates.
    """
    return repeats.counts / repeats.fractions * (_MAX_REPEATS / repeats.sizes).clip(max=1)


def decide(
    calibrator: Calibrator,
    held_out: list[OutOfFoldScores],
    frequencies: list[np.ndarray],
    labels: Labels,
    metric: str,
    is_flagged: bool = False,
) -> Decision:
    """Fit the decision rule on calibrated held-out scores.

    `frequencies` has an array for each part of `held_out`, as `frequencies_of` gives it.
    """
    scores, targets, _, found = OutOfFoldScores.pooled(held_out).first(*ENOUGH_SCORES)
    candidates, probabilities = calibrated(calibrator.logits(scores), found, labels)
    times = np.concatenate(
        [by_row[: len(part.scores)] for by_row, part in zip(frequencies, held_out, strict=True)]
    )[: len(scores)]
    weighted = targets._replace(weights=targets.weights * times)
    return fit_decision(probabilities, weighted, labels, candidates, metric, is_flagged)
