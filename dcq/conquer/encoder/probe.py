"""Logistic regression on vectors, for one label per text or several, even if a class is absent."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from dcq.compiled.blas import one_blas_thread
from dcq.conquer.encoder.model import Probe
from dcq.corpus.labels import Labels, Targets, indicator

_SCORES_PER_BLOCK = 1 << 20
_INTERCEPT_INPUT = 0.3  # A constant feature. The greater it is, the less intercepts are penalised.
_COST_PER_CLASS, _MIN_COST, _MAX_COST = 0.35, 0.7, 12


class Encoded(NamedTuple):
    vectors: np.ndarray
    targets: Targets
    shards: np.ndarray  # The number of the shard that each row is from.


def costs_to_try(n_classes: int) -> tuple[float, float]:
    """Return two values of C, the inverse of the L2 penalty. More classes give greater ones."""
    usual = float(np.clip(_COST_PER_CLASS * n_classes, _MIN_COST, _MAX_COST))
    return usual, 4 * usual


def fit_probe(rows: Encoded, labels: Labels, cost: float, without: list[int]) -> Probe:
    """Fit a probe on the rows of all shards but those in `without`.

    The vectors are centred and scaled for the fit, and the result is for the vectors as they were.
    """
    kept, n_outputs = np.flatnonzero(~np.isin(rows.shards, without)), labels.n_outputs
    targets, vectors = rows.targets.take(kept), rows.vectors[kept].astype(np.float32)
    centre = vectors.sum(axis=0) / max(1, len(kept))
    spread = np.float32(np.sqrt(np.square(vectors - centre).sum() / max(1, len(kept))) or 1)
    inputs = np.pad((vectors - centre) / spread, [(0, 0), (0, 1)], constant_values=_INTERCEPT_INPUT)
    positives = targets.positive_outputs(n_outputs)
    exclusive = n_outputs > 1 and not labels.multilabel
    totals = np.bincount(
        positives.values, targets.weights[positives.row_of_each_value()], n_outputs
    )
    priors = (totals + 0.5) / (targets.weights.sum() + 1)
    offsets = np.log(priors if exclusive else priors / (1 - priors)).astype(np.float32)
    offsets -= offsets.mean() * exclusive

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(n_outputs, -1).astype(np.float32)
        loss, gradient = np.square(flat).sum() / (2 * cost), weights / np.float32(cost)
        for first in range(0, len(inputs), step := max(1, _SCORES_PER_BLOCK // n_outputs)):
            block = inputs[first : first + step]
            row_weights = targets.weights[first : first + step, None]
            logits = block @ weights.T + offsets
            truth = indicator(positives.slice(first, first + step), n_outputs)
            if exclusive:
                losses, probabilities = -(logs := log_softmax(logits, axis=1)) * truth, np.exp(logs)
            else:
                losses, probabilities = np.logaddexp(0, logits) - logits * truth, expit(logits)
            loss += (row_weights * losses).sum(dtype=float)
            gradient += (row_weights * (probabilities - truth)).T @ block
        return loss, gradient.ravel().astype(float)

    start = np.zeros(n_outputs * inputs.shape[1])
    options = {"maxiter": 60, "ftol": 1e-5, "maxcor": 6}
    with one_blas_thread():
        result = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    fitted = result.x.reshape(n_outputs, -1)
    weights = fitted[:, :-1] / spread
    intercepts = offsets + _INTERCEPT_INPUT * fitted[:, -1] - (weights * centre).sum(axis=1)
    return Probe(weights.astype(np.float32), intercepts.astype(np.float32))
