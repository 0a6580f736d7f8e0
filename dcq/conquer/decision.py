"""From probabilities to labels, in a way that does not ignore rare classes."""

from typing import NamedTuple

import numpy as np

from dcq.labels import Labels, Targets
from dcq.model_file import storable

_IMBALANCE = 1.5  # Below this ratio of the commonest class to the rarest, the likeliest class wins.
_LEAST_ROWS = 100


@storable
class Decision(NamedTuple):
    """Probabilities are divided by `hurdles`: the greatest wins, or if multi-label all over 1."""

    hurdles: np.ndarray
    multilabel: bool
    at_least_one: bool

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        ratios = probabilities / self.hurdles
        if not self.multilabel:
            return ratios.argmax(axis=1)
        chosen = ratios >= 1
        if self.at_least_one:
            chosen[np.arange(len(chosen)), ratios.argmax(axis=1)] = True
        return chosen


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
    if len(candidates) == 1 or len(truth) < _LEAST_ROWS:
        return candidates[0]

    def f1(decision: Decision) -> float:
        chosen = decision.choose(probabilities)
        flags = chosen if labels.multilabel else chosen[:, None] == np.arange(n_classes)
        axis = None if labels.multilabel else 0
        claimed = (flags * targets.weights[:, None]).sum(axis)
        return np.mean(2 * (truth * flags).sum(axis) / (truth.sum(axis) + claimed + 1e-9))

    # Smoothing over neighbouring rules keeps noise in the held-out rows from choosing.
    scores = np.pad([f1(candidate) for candidate in candidates], 1, "edge")
    return candidates[np.convolve(scores, [1, 2, 1], "valid").argmax()]
