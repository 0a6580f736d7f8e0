"""Measuring on held-out rows how the probabilities confuse the classes."""

import numpy as np

from dcq.compiled.blas import one_blas_thread
from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.held_out import ENOUGH_SCORES, OutOfFoldScores
from dcq.conquer.prediction import Prediction
from dcq.conquer.stacking.model import calibrated
from dcq.conquer.stacking.prevalence import PrevalenceCorrection
from dcq.corpus.labels import Labels
from dcq.text.terms import count_matrix

_MAX_JOINT_CLASSES = 256
# Each class gets so many imaginary rows of an average class, with this variance. So one with few
# held-out rows is taken to be like the others.
_PSEUDO_ROWS, _PSEUDO_VARIANCE = 2, 0.05
_DRIFT, _ROWS_OF_DRIFT = 0.13, 2_000  # See `_drift`.


@one_blas_thread()
def fit_prevalence_correction(
    calibrator: Calibrator, held_out: list[OutOfFoldScores], labels: Labels
) -> PrevalenceCorrection:
    """Fit the correction that turns mean probabilities into class prevalence.

    Up to `_MAX_JOINT_CLASSES` exclusive classes are corrected together, by inverting their soft
    confusion matrix. Otherwise each class is corrected against all the rest.
    """
    scores, targets, fractions, found = OutOfFoldScores.pooled(held_out).first(*ENOUGH_SCORES)
    candidates, probabilities = calibrated(calibrator.logits(scores), found, labels)
    (classes, weights), n_classes = targets, len(labels.classes)
    rows, truth = classes.row_of_each_value(), targets.among(candidates)
    priors = (np.bincount(classes.values, weights[rows], n_classes) + 0.5) / (weights.sum() + 1)
    counts = np.bincount(classes.values, fractions[rows], n_classes)
    # The mean probability that a text's true class gets, with Laplace smoothing.
    usual = (fractions @ (probabilities * truth).sum(axis=1) + 1) / (counts.sum() + 2)
    drift = _drift(usual, labels.counts.sum())
    if labels.multilabel or n_classes > _MAX_JOINT_CLASSES:
        # The sums of each class's probabilities and of their squares, with the class and without.
        inside, outside = (
            np.array(
                [
                    np.bincount(
                        candidates.ravel(),
                        (fractions[:, None] * flags * probabilities**power).ravel(),
                        n_classes,
                    )
                    for power in (1, 2)
                ]
            )
            for flags in (truth, ~truth)
        )
        inside += _PSEUDO_ROWS * np.array([[usual], [usual**2 + _PSEUDO_VARIANCE]])
        sizes = np.column_stack([counts, fractions.sum() - counts]) + _PSEUDO_ROWS
        means, squares = np.stack([inside, outside], axis=2) / sizes
        factors = 1 / (means[:, 0] - means[:, 1]).clip(1e-3)
        variances = factors[:, None] ** 2 * (squares - means**2).clip(0)
        parts = np.column_stack([factors, -factors * means[:, 1]]), variances, sizes, priors
        return _correction(parts, False, drift)
    dense = _dense(candidates, probabilities, n_classes)
    members = (
        count_matrix(classes, n_classes).multiply(fractions[:, None]).T.tocsr().astype(np.float32)
    )
    sizes = counts + _PSEUDO_ROWS
    mixing = ((members @ dense).T + _PSEUDO_ROWS * _even_confusion(usual, n_classes)) / sizes
    unmixing = np.linalg.inv(mixing + 1e-6 * np.eye(n_classes))
    dense -= mixing.T.astype(np.float32)[classes.values]
    squares = np.square(dense @ unmixing.T.astype(np.float32))
    variances = ((members @ squares).T + _PSEUDO_ROWS * _PSEUDO_VARIANCE * unmixing**2) / sizes
    parts = unmixing, variances, np.tile(sizes, (n_classes, 1)), priors
    return _correction(parts, True, drift)


def _drift(true_class_probability: float, n_rows: int) -> float:
    """Estimate how much better the final model separates the classes than a fold's model did.

    The rows of a fold take about the fraction `_DRIFT` off what a model still lacks. Beyond
    `_ROWS_OF_DRIFT` rows they take less, by the fourth root of the corpus's size.
    """
    damping = min(1, (_ROWS_OF_DRIFT / max(1, n_rows)) ** 0.25)
    return float(_DRIFT * damping * (1 - true_class_probability))


def _even_confusion(right: float, n_classes: int) -> np.ndarray:
    """Make a confusion matrix with `right` on its diagonal, and the rest spread evenly."""
    identity = np.eye(n_classes)
    return (1 - right) / (n_classes - 1) * (1 - identity) + right * identity


@one_blas_thread()
def correction_for_student(
    correction: PrevalenceCorrection, teacher: Prediction, student: Prediction
) -> PrevalenceCorrection:
    """Adapt a teacher's correction to its student, which has seen no true labels.

    The student's mean probabilities are first mapped to the teacher's. The map is a regression on
    texts that the student did not see, with the teacher's probabilities as instrumental variables,
    and is drawn towards the identity.
    """
    n_classes, ridge = len(correction.priors), _PSEUDO_ROWS
    by_teacher, by_student = (
        _dense(side.candidates, side.probabilities, n_classes) for side in (teacher, student)
    )
    if correction.is_joint:
        to_teacher, to_student = (
            side.T @ by_teacher + ridge * np.eye(n_classes) for side in (by_teacher, by_student)
        )
        unmixing = correction.unmixing @ to_teacher @ np.linalg.pinv(to_student)
    else:
        centred = by_teacher - by_teacher.mean(axis=0)
        slopes = ((centred * by_teacher).sum(axis=0) + ridge) / (
            (centred * by_student).sum(axis=0).clip(0) + ridge
        )
        shifts = (by_teacher - slopes * by_student).sum(axis=0) / (len(by_student) + ridge)
        factors, offsets = correction.unmixing.T
        unmixing = np.column_stack([factors * slopes, offsets + factors * shifts])
    return correction._replace(unmixing=np.array(unmixing, np.float32, order="C"))


def _dense(candidates: np.ndarray, probabilities: np.ndarray, n_classes: int) -> np.ndarray:
    dense = np.zeros((len(candidates), n_classes), np.float32)
    np.put_along_axis(dense, candidates, probabilities, 1)
    return dense


def _correction(
    parts: tuple[np.ndarray, ...], is_joint: bool, drift: float
) -> PrevalenceCorrection:
    return PrevalenceCorrection._make(
        [*(np.array(part, np.float32, order="C") for part in parts), is_joint, drift]
    )
