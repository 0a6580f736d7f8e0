"""Choosing the probability below which a model abstains, to reach a precision."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from dcq.conquer.prediction import Prediction
from dcq.corpus.labels import Targets

ROWS_FOR_A_THRESHOLD = 20_000
NEVER = 1.5
_PULL = 2.0  # Towards taking the probabilities at their word.
_MIN_ANSWERS = 20


def fit_threshold(prediction: Prediction, targets: Targets, precision: float) -> float:
    """The lowest at which the answers are right so often, or NEVER.

    A smooth curve from stated to true probabilities stands in for the count of right answers, which
    is noisy just where it matters.
    """
    stated = prediction.of_predicted(prediction.probabilities).values
    right = prediction.of_predicted(targets.among(prediction.candidates)).values
    order = np.argsort(-stated, kind="stable")
    stated, right = stated[order], right[order]
    expected = _smoothed(stated, right).cumsum() / np.arange(1, len(stated) + 1)
    enough = np.flatnonzero(expected >= precision)
    if not len(enough) or enough[-1] + 1 < min(_MIN_ANSWERS, len(stated)):
        return NEVER
    return 0.0 if enough[-1] == len(stated) - 1 else float(stated[enough[-1]])


def reason_for(threshold: float | None, precision: float) -> str:
    if threshold == NEVER:
        return f"no threshold gave a precision of {precision:.1%}, so the model always abstains"
    return f"from there up, answers for held-out rows had a precision of {precision:.1%}"


def _smoothed(stated: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By a logistic regression on the stated logit, with a bend at each quartile."""
    logits = logit(stated.clip(1e-6, 1 - 1e-6))
    knots = np.quantile(logits, [0.25, 0.5, 0.75]) if len(logits) else np.empty(0)
    inputs = np.column_stack(
        [np.ones(len(logits)), logits, *(np.maximum(logits - own, 0) for own in knots)]
    )

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        own = logits + (inputs * change).sum(axis=1)
        loss = (np.logaddexp(0, own) - right * own).sum() + _PULL * (change**2).sum() / 2
        return loss, ((expit(own) - right)[:, None] * inputs).sum(axis=0) + _PULL * change

    change = minimize(objective, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
    return expit(logits + (inputs * change).sum(axis=1))
