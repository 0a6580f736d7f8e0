"""Making room in a trained classifier for new classes, which start with no weights."""

from copy import replace

import numpy as np

from dcq.conquer.calibration import Calibrator
from dcq.conquer.labels import Labels
from dcq.conquer.linear.ngrams import N_FAMILIES
from dcq.conquer.linear.scorer import LinearScorer
from dcq.conquer.linear.svm import N_DETAILS
from dcq.conquer.scorer import Scorer, WithNewClasses
from dcq.conquer.stacked import ClusterClassifier, StackedClassifier


def with_classes(old: StackedClassifier, before: Labels, after: Labels) -> StackedClassifier:
    """Label trees place new classes themselves, as that takes their rows."""
    places, n_classes = np.array(after.numbers(before.classes.tolist())), len(after.classes)
    if len(places) == n_classes:
        return old

    def spread(values: np.ndarray) -> np.ndarray:
        wide = np.full(n_classes, np.median(values), values.dtype)
        wide[places] = values
        return wide

    def linear(own: LinearScorer) -> LinearScorer:
        weights, offsets = own.table[:, 1:], own.offsets
        if before.n_outputs == 1:
            weights, offsets = np.hstack([-weights, weights]), np.r_[-offsets, offsets]
        table = np.zeros((len(weights), 1 + n_classes), np.float32)
        all_offsets = np.full(n_classes, -1, np.float32)
        table[:, 0], table[:, 1 + places], all_offsets[places] = own.table[:, 0], weights, offsets
        return replace(own, table=table, offsets=all_offsets)

    def calibrator(own: Calibrator) -> Calibrator:
        slopes, intercepts = own
        if before.n_outputs == 1:  # The score has no parts any more, and is shared by two classes.
            whole = slopes[0] + slopes[1 : 1 + N_FAMILIES].mean()
            slopes = np.r_[whole, slopes[1 + N_DETAILS :]] / 2
            intercepts = np.r_[-intercepts, intercepts] / 2
        return Calibrator(slopes, spread(intercepts))

    scorers: list[Scorer] = [WithNewClasses(each, places, n_classes) for each in old.scorers]
    new = replace(
        old,
        scorers=scorers,
        share_correction=None,
        linear_calibrator=None,
        decision=old.decision._replace(thresholds=spread(old.decision.thresholds)),
    )
    if not isinstance(old.linear, LinearScorer):
        return new
    clusters = [
        ClusterClassifier(calibrator(each.calibrator), each.own and linear(each.own))
        for each in old.clusters
    ]
    return replace(
        new,
        linear=linear(old.linear),
        shared_calibrator=calibrator(old.shared_calibrator),
        clusters=clusters,
    )
