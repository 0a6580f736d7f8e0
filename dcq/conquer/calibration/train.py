"""Fitting calibrators on out-of-fold scores.

The shared calibrator is fitted on all held-out rows. Each cluster has one too, which an L2 penalty
draws towards the shared one. It equals the shared one unless the cluster's held-out rows show that
it should differ.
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
_ROWS_ALWAYS_USED = 1_000  # Even if they have more scores than that.

# The strengths of the L2 penalty. A cluster has few rows, so it is held more firmly.
_SHARED_L2, _CLUSTER_L2 = 3.0, 100.0
# Scores other than the main one have at least this, so that only clear evidence gives them weight.
_MIN_L2_OF_SECONDARY_SCORES = 30.0
# With fewer representative rows than this for each class, the intercepts are held more firmly.
_ENOUGH_ROWS_PER_CLASS = 30
# In a refit, each `_EARLIER_ROWS_PER_L2` rows add 1 to the penalty, up to `_MAX_EARLIER_ROWS`.
_EARLIER_ROWS_PER_L2, _MAX_EARLIER_ROWS = 50, 50_000

# Where a fit starts for a dense table of weights, with one output and with several.
_BINARY_SLOPE, _MULTICLASS_SLOPE = 2.5, 5.0
# Where it starts for label trees. Their last output stands for "none of the candidates".
_TREE_SLOPE, _CANDIDATE_INTERCEPT, _NO_CANDIDATE_INTERCEPT = 1.5, 1.5, -3

_SCALE_SMOOTHING = 0.02  # Keeps a score that is always near 0 from getting a huge slope.
_MAX_CUT_IN_MAIN_SLOPE = 0.8  # As a fraction of it. The other slopes may fall to 0.
_SOLVER_OPTIONS = {"maxiter": 60, "ftol": 1e-6}


class _Problem(NamedTuple):
    """The held-out rows that a calibrator is fitted on, laid out for computing the log loss."""

    scores: np.ndarray  # Kinds x outputs x rows, so that each step is on long runs of memory.
    truth: np.ndarray  # Outputs x rows.
    weights: np.ndarray  # The sample weights.
    fractions: np.ndarray  # How much of a distinct text each row is. Duplicates add up to 1.
    exclusive: bool  # Whether the outputs' probabilities add up to 1.
    ranked: bool  # Whether the outputs are a text's candidates, best first, and then "no class".

    @classmethod
    def of(
        cls, held_out: OutOfFoldScores, labels: Labels, max_scores: int = _MAX_SCORES
    ) -> _Problem:
        used = held_out.first(max_scores, _ROWS_ALWAYS_USED)
        return cls(
            np.ascontiguousarray(used.scores.T, np.float32),
            np.ascontiguousarray(used.truth(labels).T, np.float32),
            used.targets.weights.astype(np.float32),
            used.fractions,
            labels.n_outputs > 1 and not labels.multilabel,
            used.candidates is not None,
        )

    @property
    def n_rows(self) -> int:
        return len(self.fractions)

    @property
    def n_distinct_texts(self) -> float:
        return self.fractions.sum()

    def take(self, rows: np.ndarray) -> _Problem:
        scores, truth, weights, fractions = (np.take(array, rows, axis=-1) for array in self[:4])
        return _Problem(scores, truth, weights, fractions, self.exclusive, self.ranked)

    def loss(self, calibrator: Calibrator) -> float:
        return self.loss_and_errors(calibrator)[0]

    def loss_and_errors(self, calibrator: Calibrator) -> tuple[float, np.ndarray]:
        """Return the weighted sum of the log losses, and its gradient by each logit."""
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
    held_out: list[OutOfFoldScores],
    labels: Labels,
    priors: np.ndarray,
    encoder_weight: float = 0,
    is_flagged: bool = False,
) -> Calibrator:
    """Fit the calibrator that all clusters share.

    If `encoder_weight` is not 0, the last kind of score is an encoder's logit. The fit then starts
    from a weighted mean, in which that logit has this weight and the n-grams' logit has the rest.

    `is_flagged` says that these are the user's representative rows. The scorers may then have had
    many more rows, and so know more of each class than a few held-out rows of it can add.
    """
    problem = _Problem.of(OutOfFoldScores.pooled(held_out), labels)
    prior = _typical_calibrator(problem, labels, priors)
    if encoder_weight:
        prior = _blended_with_encoder(prior, encoder_weight)
    firmness = 1.0
    if is_flagged and problem.exclusive and not problem.ranked:
        firmness = max(1.0, _ENOUGH_ROWS_PER_CLASS * labels.n_outputs / max(1, problem.n_rows))
    return _fit(problem, prior, _SHARED_L2, encoder_weight > 0, firmness)


def typical_slope(n_outputs: int) -> float:
    """Return the slope that usually turns the scores of a dense table of weights into logits."""
    return _BINARY_SLOPE if n_outputs == 1 else _MULTICLASS_SLOPE


def _typical_calibrator(problem: _Problem, labels: Labels, priors: np.ndarray) -> Calibrator:
    """Make the calibrator that a fit starts from, which is kept if few rows are held out.

    It uses the main score alone.
    """
    slopes = np.zeros(len(problem.scores))
    if problem.ranked:
        slopes[0], intercepts = _TREE_SLOPE, np.full(len(problem.truth), _CANDIDATE_INTERCEPT)
        intercepts[-1] = _NO_CANDIDATE_INTERCEPT
    else:
        slopes[0] = typical_slope(labels.n_outputs)
        intercepts = slopes[0] * offsets_for(priors).astype(float)
    return Calibrator(slopes, intercepts)


def _blended_with_encoder(calibrator: Calibrator, weight: float) -> Calibrator:
    """Average a calibrator's logits with the last kind of score, which is a logit already."""
    slopes, intercepts = calibrator.slopes * (1 - weight), calibrator.intercepts * (1 - weight)
    slopes[-1] = weight
    return Calibrator(slopes, intercepts)


def log_loss(calibrator: Calibrator, held_out: list[OutOfFoldScores], labels: Labels) -> float:
    """Return the weighted sum, not the mean, of the held-out rows' log losses."""
    return _Problem.of(OutOfFoldScores.pooled(held_out), labels).loss(calibrator)


def refit_calibrator(
    calibrator: Calibrator, held_out: list[OutOfFoldScores], labels: Labels, n_earlier_rows: int
) -> Calibrator:
    """Adjust a fitted calibrator to new held-out rows."""
    problem = _Problem.of(OutOfFoldScores.pooled(held_out), labels)
    return _fit(problem, calibrator, _l2_for_refit(n_earlier_rows))


def _l2_for_refit(n_earlier_rows: int) -> float:
    """Choose a penalty by which new rows move a calibrator less, the more rows came before them.

    It has a limit, so that a model that has seen very many rows can still adapt.
    """
    return _SHARED_L2 + min(n_earlier_rows, _MAX_EARLIER_ROWS) / _EARLIER_ROWS_PER_L2


class ClusterCalibration(NamedTuple):
    """A cluster's calibrator, and its log loss over `n_rows` in two-fold cross-validation."""

    calibrator: Calibrator
    loss: float
    n_rows: int


def fit_cluster_calibrator(
    shared: Calibrator, held_out: OutOfFoldScores, labels: Labels, weak_penalty: bool = False
) -> ClusterCalibration:
    """Fit a cluster's calibrator, or keep the shared one if that cross-validates as well.

    `held_out` has the cluster's rows. It may have one more kind of score than `shared` weighs, from
    the cluster's word model. With `weak_penalty`, the fit can move much further from `shared`.
    """
    problem = _Problem.of(held_out, labels, _MAX_SCORES_OF_A_CLUSTER)
    l2 = _SHARED_L2 if weak_penalty else _CLUSTER_L2
    if len(problem.scores) > len(shared.slopes):
        shared = shared._replace(slopes=np.append(shared.slopes, 0))
    calibrator, loss = shared, problem.loss(shared)
    if problem.n_distinct_texts >= MIN_TEXTS_OF_A_CLUSTER:
        loss_if_fitted = _two_fold_loss(problem, shared, l2)
        if loss_if_fitted < loss:
            calibrator, loss = _fit(problem, shared, l2), loss_if_fitted
    return ClusterCalibration(calibrator, loss, problem.n_rows)


def _two_fold_loss(problem: _Problem, prior: Calibrator, l2: float) -> float:
    """Fit on the even rows and test on the odd ones, then the reverse, and add up the losses."""
    halves = [problem.take(np.arange(first, problem.n_rows, 2)) for first in (0, 1)]
    return sum(test.loss(_fit(train, prior, l2)) for train, test in (halves, halves[::-1]))


@one_blas_thread()  # The optimiser's idle threads would spin on the other cores.
def _fit(
    problem: _Problem,
    prior: Calibrator,
    l2: float,
    has_encoder: bool = False,
    firmness: float = 1.0,
) -> Calibrator:
    """Minimise the log loss plus `l2` / 2 times the squared change in logits from `prior`.

    The optimiser's variables are the changes: first to the slopes, each times the scale of its kind
    of score, and then to the intercepts. The penalty of those is multiplied by `firmness`.
    """
    if problem.n_distinct_texts < _MIN_TEXTS:
        return prior
    ties = _intercept_ties(len(prior.intercepts), problem.ranked)
    n_slopes, n_intercepts = len(prior.slopes), ties[-1] + 1
    scales = _score_scales(problem.scores)
    penalties = _penalties(l2, n_slopes, n_intercepts, has_encoder)
    penalties[n_slopes:] *= firmness

    def calibrator(change: np.ndarray) -> Calibrator:
        return Calibrator(
            prior.slopes + change[:n_slopes] / scales, prior.intercepts + change[n_slopes:][ties]
        )

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        loss, errors = problem.loss_and_errors(calibrator(change))
        by_slope = np.einsum("sor,or->s", problem.scores, errors) / scales
        by_intercept = np.bincount(ties, errors.sum(axis=1))
        gradient = np.concatenate([by_slope, by_intercept]) + penalties * change
        return loss + (penalties * change**2).sum() / 2, gradient

    bounds = [(-cut, None) for cut in _greatest_cuts(prior.slopes * scales)]
    bounds += [(None, None)] * n_intercepts
    start = np.zeros(len(penalties))
    return calibrator(
        minimize(objective, start, jac=True, bounds=bounds, options=_SOLVER_OPTIONS).x
    )


def _intercept_ties(n_outputs: int, ranked: bool) -> np.ndarray:
    """Give each output the index of the variable that moves its intercept.

    Ranked candidates all have the same one, so that it cannot reorder them.
    """
    outputs = np.arange(n_outputs)
    return (outputs == outputs[-1]).astype(int) if ranked else outputs


def _score_scales(scores: np.ndarray) -> np.ndarray:
    """Measure each kind of score by its root mean square, so that one penalty suits them all."""
    return np.sqrt(np.square(scores).mean(axis=(1, 2), dtype=float)) + _SCALE_SMOOTHING


def _penalties(l2: float, n_slopes: int, n_intercepts: int, has_encoder: bool) -> np.ndarray:
    """Give each variable its L2 penalty.

    The first kind of score is the main one. The others are secondary, except for an encoder's.
    """
    penalties = np.full(n_slopes + n_intercepts, l2)
    secondary = slice(1, n_slopes - 1 if has_encoder else n_slopes)
    penalties[secondary] = max(l2, _MIN_L2_OF_SECONDARY_SCORES)
    return penalties


def _greatest_cuts(slopes: np.ndarray) -> np.ndarray:
    """Limit how far each slope may fall, so that none turns negative and the main one stays over 0.

    Whatever noise the rows hold, a higher score, or part of one, must mean a likelier class.
    """
    return slopes * np.r_[_MAX_CUT_IN_MAIN_SLOPE, np.ones(len(slopes) - 1)]
