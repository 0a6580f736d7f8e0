"""Small logistic classifiers that turn the shared model's scores into probabilities.

The shared model has one, fitted on all held-out rows. Each cluster has its own, pulled towards that
one, and equal to it unless the cluster's held-out rows show that it should differ.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from dcq.conquer.shared import HeldOut
from dcq.labels import Labels
from dcq.model_file import storable
from dcq.running.events import mention

# Fewer held-out texts mislead: leaving one out tilts the model against that text's own class.
_LEAST_TEXTS = 100
_LEAST_TEXTS_OF_A_CLUSTER = 200
_SHARED_PULL, _CLUSTER_PULL = 3.0, 100.0


@storable
class Head(NamedTuple):
    slopes: np.ndarray  # One per summary of the scores.
    intercepts: np.ndarray  # One per output.

    def logits(self, scores: np.ndarray) -> np.ndarray:
        # Not a matrix product, whose rounding depends on the batch and the number of threads.
        return np.einsum("ros,s->ro", scores, self.slopes.astype(np.float32)) + self.intercepts


class _Problem(NamedTuple):
    scores: np.ndarray
    truth: np.ndarray
    weights: np.ndarray
    shares: np.ndarray
    exclusive: bool  # Whether the outputs share one unit of probability.

    def take(self, rows: np.ndarray) -> "_Problem":
        scores, truth, weights, shares, exclusive = self
        return _Problem(scores[rows], truth[rows], weights[rows], shares[rows], exclusive)

    def losses_and_errors(self, head: Head) -> tuple[np.ndarray, np.ndarray]:
        logits = head.logits(self.scores)
        if self.exclusive:
            logs = log_softmax(logits, axis=1)
            losses, chances = -logs[self.truth], np.exp(logs)
        else:
            chances = expit(logits)
            losses = -np.log(np.where(self.truth, chances, 1 - chances) + 1e-15).sum(axis=1)
        return self.weights * losses, self.weights[:, None] * (chances - self.truth)


def probabilities(logits: np.ndarray, labels: Labels) -> np.ndarray:
    """A column per class."""
    if labels.n_outputs == 1:
        return expit(np.hstack([-logits, logits]))
    return expit(logits) if labels.multilabel else softmax(logits, axis=1)


def _problem(held_out: list[HeldOut], labels: Labels) -> _Problem:
    scores, targets, shares = HeldOut.pooled(held_out)
    return _Problem(
        scores,
        targets.indicator(len(labels.classes))[:, -labels.n_outputs :],
        targets.weights,
        shares,
        exclusive=labels.n_outputs > 1 and not labels.multilabel,
    )


def fit_shared_head(held_out: list[HeldOut], labels: Labels, offsets: np.ndarray) -> Head:
    problem = _problem(held_out, labels)
    slopes = np.zeros(problem.scores.shape[2])
    slopes[0] = 2.5 if labels.n_outputs == 1 else 5  # Typical, for when few rows are held out.
    return _fit(problem, Head(slopes, slopes[0] * offsets.astype(float)), _SHARED_PULL)


def refit_head(head: Head, held_out: list[HeldOut], labels: Labels, n_earlier_rows: int) -> Head:
    """The more rows a head has behind it, the less new ones move it."""
    return _fit(_problem(held_out, labels), head, _SHARED_PULL + min(n_earlier_rows, 50_000) / 50)


def fit_cluster_head(
    shared: Head, held_out: list[HeldOut], clusters: list[np.ndarray], labels: Labels, cluster: int
) -> Head:
    problem = _problem(held_out, labels).take(np.flatnonzero(np.concatenate(clusters) == cluster))
    head = _checked_fit(problem, shared)
    logits = head.logits(problem.scores)
    chosen = logits == logits.max(axis=1, keepdims=True) if problem.exclusive else logits > 0
    n_right = int((chosen == problem.truth).all(axis=1).sum())
    mention(held_out=[(cluster, len(logits))], held_out_right=[(cluster, n_right)])
    return head


def _checked_fit(problem: _Problem, shared: Head) -> Head:
    if problem.shares.sum() < _LEAST_TEXTS_OF_A_CLUSTER:
        return shared
    halves = [problem.take(np.arange(first, len(problem.truth), 2)) for first in (0, 1)]
    gain = sum(
        checked.losses_and_errors(shared)[0].sum()
        - checked.losses_and_errors(_fit(fitted, shared, _CLUSTER_PULL))[0].sum()
        for fitted, checked in (halves, halves[::-1])
    )
    return _fit(problem, shared, _CLUSTER_PULL) if gain > 0 else shared


def _fit(problem: _Problem, prior: Head, pull: float) -> Head:
    """Minimise the log loss plus `pull` / 2 times the squared change in logits from `prior`."""
    if problem.shares.sum() < _LEAST_TEXTS:
        return prior
    n_slopes = len(prior.slopes)
    spreads = np.sqrt(np.square(problem.scores).mean(axis=(0, 1), dtype=float)) + 0.02
    pulls = np.full(n_slopes + len(prior.intercepts), pull)
    pulls[1:n_slopes] = max(pull, 30.0)  # The details must earn their place.

    def head(change: np.ndarray) -> Head:
        return Head(
            prior.slopes + change[:n_slopes] / spreads, prior.intercepts + change[n_slopes:]
        )

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        losses, errors = problem.losses_and_errors(head(change))
        slopes = np.einsum("ros,ro->s", problem.scores, errors.astype(np.float32)) / spreads
        gradient = np.concatenate([slopes, errors.sum(axis=0)]) + pulls * change
        return losses.sum() + (pulls * change**2).sum() / 2, gradient

    # Whatever noise the rows hold, a higher score, or part of one, must mean a likelier class.
    room = prior.slopes * spreads * np.r_[0.8, np.ones(n_slopes - 1)]
    bounds = [(-each, None) for each in room] + [(None, None)] * len(prior.intercepts)
    options = {"maxiter": 60, "ftol": 1e-6}
    start = np.zeros(len(pulls))
    return head(minimize(objective, start, jac=True, bounds=bounds, options=options).x)
