"""Choosing the probability below which a model abstains, to reach a precision."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from dcq.conquer.prediction import Prediction
from dcq.corpus.labels import Targets

ROWS_FOR_A_THRESHOLD = 20_000
NEVER = 1.5  # No probability reaches this threshold, so the model never answers.
_L2 = 2.0  # It draws the curve towards leaving the predicted probabilities as they are.
_MIN_ANSWERS = 20


def fit_threshold(prediction: Prediction, targets: Targets, precision: float) -> float:
    """Find the lowest threshold at which the answers reach `precision`, or else return NEVER.

    A smooth curve from predicted to true probabilities stands in for the count of right answers,
    which is noisy just where it matters.
    """
    confidence = prediction.of_predicted(prediction.probabilities).values
    right = prediction.of_predicted(targets.among(prediction.candidates)).values
    order = np.argsort(-confidence, kind="stable")
    confidence, right = confidence[order], right[order]
    expected = _smoothed(confidence, right).cumsum() / np.arange(1, len(confidence) + 1)
    enough = np.flatnonzero(expected >= precision)
    if not len(enough) or enough[-1] + 1 < min(_MIN_ANSWERS, len(confidence)):
        return NEVER
    return 0.0 if enough[-1] == len(confidence) - 1 else float(confidence[enough[-1]])


def reason_for(threshold: float | None, precision: float) -> str:
    """Word the reason that `choices_` gives for a threshold."""
    if threshold == NEVER:
        return f"No threshold gave a precision of {precision:.1%}, so the model always abstains."
    return f"Less likely labels are withheld. It aims at a precision of {precision:.1%}."


def _smoothed(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Estimate the chance that each answer is right.

    This is a logistic regression on the logit of the confidence, with a bend at each quartile.
    """
    logits = logit(confidence.clip(1e-6, 1 - 1e-6))
    knots = np.quantile(logits, [0.25, 0.5, 0.75]) if len(logits) else np.empty(0)
    inputs = np.column_stack(
        [np.ones(len(logits)), logits, *(np.maximum(logits - knot, 0) for knot in knots)]
    )

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = logits + (inputs * change).sum(axis=1)
        loss = (np.logaddexp(0, fitted) - right * fitted).sum() + _L2 * (change**2).sum() / 2
        return loss, ((expit(fitted) - right)[:, None] * inputs).sum(axis=0) + _L2 * change

    change = minimize(objective, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
    return expit(logits + (inputs * change).sum(axis=1))
