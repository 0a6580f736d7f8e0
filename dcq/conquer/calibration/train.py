"""Fitting calibrators on out-of-fold scores.

One is fitted on all held-out rows. Each cluster has its own, drawn towards that one by an L2
penalty, and equal to it unless the cluster's held-out rows show that it should differ.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from dcq.compiled.blas import one_blas_thread
from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.held_out import OutOfFoldScores
from dcq.conquer.scorer import offsets_for
from dcq.corpus.labels import Labels

# Fewer held-out texts mislead: leaving one out tilts the model against that text's own class.
_MIN_TEXTS = 100
MIN_TEXTS_OF_A_CLUSTER = 200
_MAX_SCORES, _MAX_SCORES_OF_A_CLUSTER = 200_000, 10_000  # More would only take longer.
_ROWS_ALWAYS_USED = 1_000
_SHARED_L2, _CLUSTER_L2 = 3.0, 100.0


class _Problem(NamedTuple):
    scores: np.ndarray  # By kind, output and row, so that each step is on long runs of memory.
    truth: np.ndarray  # By output and row.
    weights: np.ndarray
    shares: np.ndarray
    exclusive: bool  # Whether the outputs share one unit of probability.
    ranked: bool  # Whether the outputs are a text's candidates, best first, and then no class.

    @classmethod
    def of(
        cls, held_out: OutOfFoldScores, labels: Labels, max_scores: int = _MAX_SCORES
    ) -> _Problem:
        used = held_out.first(max_scores, _ROWS_ALWAYS_USED)
        return cls(
            np.ascontiguousarray(used.scores.T, np.float32),
            np.ascontiguousarray(used.truth(labels).T, np.float32),
            used.targets.weights.astype(np.float32),
            used.shares,
            labels.n_outputs > 1 and not labels.multilabel,
            used.candidates is not None,
        )

    def loss(self, calibrator: Calibrator) -> float:
        return self.loss_and_errors(calibrator)[0]

    def take(self, rows: np.ndarray) -> _Problem:
        scores, truth, weights, shares = (np.take(own, rows, axis=-1) for own in self[:4])
        return _Problem(scores, truth, weights, shares, self.exclusive, self.ranked)

    def loss_and_errors(self, calibrator: Calibrator) -> tuple[float, np.ndarray]:
        logits = np.einsum("sor,s->or", self.scores, calibrator.slopes.astype(np.float32))
        logits += calibrator.intercepts.astype(np.float32)[:, None]
        if self.exclusive:
            logits -= logits.max(axis=0)
            totals = (odds := np.exp(logits)).sum(axis=0)
            losses, probabilities = np.log(totals), odds / totals
        else:
            totals = 1 + np.exp(-abs(logits))
            softplus = np.maximum(logits, 0) + np.log(totals)
            losses, probabilities = softplus.sum(axis=0), np.exp(logits - softplus)
        losses -= np.einsum("or,or->r", logits, self.truth)
        loss = float((self.weights * losses).sum(dtype=float))
        return loss, self.weights * (probabilities - self.truth)


def fit_shared_calibrator(
    held_out: list[OutOfFoldScores], labels: Labels, priors: np.ndarray, last_share: float = 0
) -> Calibrator:
    """With a `last_share`, the last kind of score is a logit, with usually so much of the say."""
    problem = _Problem.of(OutOfFoldScores.pooled(held_out), labels)
    slopes = np.zeros(len(problem.scores))
    if held_out[0].candidates is None:  # These are typical, for when few rows are held out.
        slopes[0] = typical_slope(labels.n_outputs)
        intercepts = slopes[0] * offsets_for(priors).astype(float)
    else:
        slopes[0], intercepts = 1.5, np.full(len(problem.truth), 1.5)
        intercepts[-1] = -3
    if last_share:
        slopes, intercepts = slopes * (1 - last_share), intercepts * (1 - last_share)
        slopes[-1] = last_share
    return _fit(problem, Calibrator(slopes, intercepts), _SHARED_L2, last_is_free=last_share > 0)


def typical_slope(n_outputs: int) -> float:
    """Of a dense table's scores."""
    return 2.5 if n_outputs == 1 else 5.0


def log_loss(calibrator: Calibrator, held_out: list[OutOfFoldScores], labels: Labels) -> float:
    return _Problem.of(OutOfFoldScores.pooled(held_out), labels).loss(calibrator)


def refit_calibrator(
    calibrator: Calibrator, held_out: list[OutOfFoldScores], labels: Labels, n_earlier_rows: int
) -> Calibrator:
    """The more rows a calibrator has behind it, the less new ones move it."""
    return _fit(
        _Problem.of(OutOfFoldScores.pooled(held_out), labels),
        calibrator,
        _SHARED_L2 + min(n_earlier_rows, 50_000) / 50,
    )


class Checked(NamedTuple):
    calibrator: Calibrator
    loss: float  # In a two-fold check.
    n_rows: int


def fit_cluster_calibrator(
    shared: Calibrator, held_out: OutOfFoldScores, labels: Labels, freely: bool = False
) -> Checked:
    """`held_out` has the cluster's rows, and may have a last kind of score that is its own."""
    problem = _Problem.of(held_out, labels, _MAX_SCORES_OF_A_CLUSTER)
    l2 = _SHARED_L2 if freely else _CLUSTER_L2
    if len(problem.scores) > len(shared.slopes):
        shared = shared._replace(slopes=np.append(shared.slopes, 0))
    calibrator, loss = shared, problem.loss(shared)
    if problem.shares.sum() >= MIN_TEXTS_OF_A_CLUSTER:
        halves = [problem.take(np.arange(first, len(problem.shares), 2)) for first in (0, 1)]
        own = sum(test.loss(_fit(train, shared, l2)) for train, test in (halves, halves[::-1]))
        if own < loss:
            calibrator, loss = _fit(problem, shared, l2), own
    return Checked(calibrator, loss, len(problem.shares))


@one_blas_thread()  # The optimiser's idle threads would spin on the other cores.
def _fit(problem: _Problem, prior: Calibrator, l2: float, last_is_free: bool = False) -> Calibrator:
    """Minimise the log loss plus `l2` / 2 times the squared change in logits from `prior`."""
    if problem.shares.sum() < _MIN_TEXTS:
        return prior
    n_slopes, ties = len(prior.slopes), np.arange(len(prior.intercepts))
    if problem.ranked:  # Candidates share an intercept, so that it cannot reorder them.
        ties = (ties == ties[-1]).astype(int)
    spreads = np.sqrt(np.square(problem.scores).mean(axis=(1, 2), dtype=float)) + 0.02
    penalties = np.full(n_slopes + ties[-1] + 1, l2)
    penalties[1 : n_slopes - last_is_free] = max(l2, 30.0)  # The details must earn their place.

    def calibrator(change: np.ndarray) -> Calibrator:
        return Calibrator(
            prior.slopes + change[:n_slopes] / spreads, prior.intercepts + change[n_slopes:][ties]
        )

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        loss, errors = problem.loss_and_errors(calibrator(change))
        slopes = np.einsum("sor,or->s", problem.scores, errors) / spreads
        gradient = (
            np.concatenate([slopes, np.bincount(ties, errors.sum(axis=1))]) + penalties * change
        )
        return loss + (penalties * change**2).sum() / 2, gradient

    # Whatever noise the rows hold, a higher score, or part of one, must mean a likelier class.
    room = prior.slopes * spreads * np.r_[0.8, np.ones(n_slopes - 1)]
    bounds = [(-each, None) for each in room] + [(None, None)] * (ties[-1] + 1)
    options = {"maxiter": 60, "ftol": 1e-6}
    start = np.zeros(len(penalties))
    return calibrator(minimize(objective, start, jac=True, bounds=bounds, options=options).x)
