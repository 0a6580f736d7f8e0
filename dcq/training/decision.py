"""Choosing the rule that turns probabilities into labels, so that rare classes are not ignored."""

import numpy as np

from dcq.conquer.decision import Decision
from dcq.conquer.labels import Labels, Targets
from dcq.conquer.metrics import f1

_IMBALANCE = 1.5  # Below this ratio of the commonest class to the rarest, the likeliest class wins.
_MIN_ROWS = 100


def fit_decision(probabilities: np.ndarray, targets: Targets, labels: Labels) -> Decision:
    """Choose among a few rules by held-out F1: micro if multi-label, and otherwise macro."""
    n_classes = len(labels.classes)
    truth = targets.indicator(n_classes) * targets.weights[:, None]
    if labels.multilabel:
        always_labelled = bool((targets.classes.lengths > 0).all())
        candidates = [
            Decision(np.full(n_classes, threshold), True, always_labelled)
            for threshold in np.arange(0.5, 0.12, -0.025)
        ]
    else:
        shares = truth.sum(axis=0) + 1
        skewed = labels.counts.max() > _IMBALANCE * labels.counts.min()
        powers = np.arange(0, 1.01, 0.125) if skewed else [0]
        candidates = [Decision(shares**power, False, True) for power in powers]
    if len(candidates) == 1 or len(truth) < _MIN_ROWS:
        return candidates[0]

    def merit(decision: Decision) -> float:
        predicted = decision.choose(probabilities)
        flags = predicted if labels.multilabel else predicted[:, None] == np.arange(n_classes)
        axis = None if labels.multilabel else 0
        claimed = (flags * targets.weights[:, None]).sum(axis)
        return np.mean(f1((truth * flags).sum(axis), truth.sum(axis), claimed))

    # Smoothing over neighbouring rules keeps noise in the held-out rows from choosing.
    scores = np.pad([merit(candidate) for candidate in candidates], 1, "edge")
    return candidates[np.convolve(scores, [1, 2, 1], "valid").argmax()]
