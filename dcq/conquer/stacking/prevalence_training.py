"""Measuring on held-out rows how the probabilities mix the classes up."""

import numpy as np

from dcq.compiled.blas import one_blas_thread
from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.held_out import ENOUGH_SCORES, OutOfFoldScores
from dcq.conquer.prediction import Prediction
from dcq.conquer.stacking.model import calibrated
from dcq.conquer.stacking.prevalence import ShareCorrection
from dcq.corpus.labels import Labels
from dcq.text.terms import count_matrix

_MAX_JOINT_CLASSES = 256
_PSEUDO_ROWS = 2  # A class with few held-out rows is taken to be like the others.
_PSEUDO_VARIANCE = 0.05
# The rows of a fold take about this share off what a model still lacks, or less past so many rows.
_DRIFT, _ROWS_OF_DRIFT = 0.13, 2_000


@one_blas_thread()
def fit_share_correction(
    calibrator: Calibrator, held_out: list[OutOfFoldScores], labels: Labels
) -> ShareCorrection:
    scores, targets, shares, found = OutOfFoldScores.pooled(held_out).first(*ENOUGH_SCORES)
    candidates, probabilities = calibrated(calibrator.logits(scores), found, labels)
    (classes, weights), n_classes = targets, len(labels.classes)
    rows, truth = classes.row_of_each_value(), targets.among(candidates)
    priors = (np.bincount(classes.values, weights[rows], n_classes) + 0.5) / (weights.sum() + 1)
    counts = np.bincount(classes.values, shares[rows], n_classes)
    # Of a true class.
    usual = (shares @ (probabilities * truth).sum(axis=1) + 1) / (counts.sum() + 2)
    size = min(1, (_ROWS_OF_DRIFT / max(1, labels.counts.sum())) ** 0.25)
    drift = float(_DRIFT * size * (1 - usual))
    if labels.multilabel or n_classes > _MAX_JOINT_CLASSES:
        inside, outside = (
            np.array(
                [
                    np.bincount(
                        candidates.ravel(),
                        (shares[:, None] * own * probabilities**power).ravel(),
                        n_classes,
                    )
                    for power in (1, 2)
                ]
            )
            for own in (truth, ~truth)
        )
        inside += _PSEUDO_ROWS * np.array([[usual], [usual**2 + _PSEUDO_VARIANCE]])
        sizes = np.column_stack([counts, shares.sum() - counts]) + _PSEUDO_ROWS
        means, squares = np.stack([inside, outside], axis=2) / sizes
        factors = 1 / (means[:, 0] - means[:, 1]).clip(1e-3)
        variances = factors[:, None] ** 2 * (squares - means**2).clip(0)
        parts = np.column_stack([factors, -factors * means[:, 1]]), variances, sizes, priors
        return _correction(parts, False, drift)
    dense = _dense(candidates, probabilities, n_classes)
    members = (
        count_matrix(classes, n_classes).multiply(shares[:, None]).T.tocsr().astype(np.float32)
    )
    sizes = counts + _PSEUDO_ROWS
    like_others = (1 - usual) / (n_classes - 1) * (1 - np.eye(n_classes)) + usual * np.eye(
        n_classes
    )
    mixing = ((members @ dense).T + _PSEUDO_ROWS * like_others) / sizes
    unmixing = np.linalg.inv(mixing + 1e-6 * np.eye(n_classes))
    dense -= mixing.T.astype(np.float32)[classes.values]
    squares = np.square(dense @ unmixing.T.astype(np.float32))
    variances = ((members @ squares).T + _PSEUDO_ROWS * _PSEUDO_VARIANCE * unmixing**2) / sizes
    parts = unmixing, variances, np.tile(sizes, (n_classes, 1)), priors
    return _correction(parts, True, drift)


@one_blas_thread()
def correction_for_student(
    correction: ShareCorrection, teacher: Prediction, student: Prediction
) -> ShareCorrection:
    """The teacher's correction, after a map from the student's mean probabilities to its own.

    Only the teacher has met true labels. The map is a regression on texts that the student did not
    see, with the teacher's probabilities as instruments, and is drawn towards changing nothing.
    """
    n_classes, pull = len(correction.priors), _PSEUDO_ROWS
    wanted, given = (
        _dense(side.candidates, side.probabilities, n_classes) for side in (teacher, student)
    )
    if correction.is_joint:
        to_teacher, to_student = (
            side.T @ wanted + pull * np.eye(n_classes) for side in (wanted, given)
        )
        unmixing = correction.unmixing @ to_teacher @ np.linalg.pinv(to_student)
    else:
        centred = wanted - wanted.mean(axis=0)
        slopes = ((centred * wanted).sum(axis=0) + pull) / (
            (centred * given).sum(axis=0).clip(0) + pull
        )
        shifts = (wanted - slopes * given).sum(axis=0) / (len(given) + pull)
        factors, offsets = correction.unmixing.T
        unmixing = np.column_stack([factors * slopes, offsets + factors * shifts])
    return correction._replace(unmixing=np.array(unmixing, np.float32, order="C"))


def _dense(candidates: np.ndarray, probabilities: np.ndarray, n_classes: int) -> np.ndarray:
    dense = np.zeros((len(candidates), n_classes), np.float32)
    np.put_along_axis(dense, candidates, probabilities, 1)
    return dense


def _correction(parts: tuple[np.ndarray, ...], is_joint: bool, drift: float) -> ShareCorrection:
    return ShareCorrection._make(
        [*(np.array(own, np.float32, order="C") for own in parts), is_joint, drift]
    )
