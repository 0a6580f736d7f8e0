"""Making room in a trained classifier for new classes, which start with no weights."""

from copy import replace

import numpy as np

from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.linear.model import LinearScorer
from dcq.conquer.linear.ngrams import N_FAMILIES
from dcq.conquer.linear.svm import N_DETAILS
from dcq.conquer.scorer import Scorer, WithNewClasses
from dcq.conquer.stacking.model import ClusterClassifier, StackedClassifier
from dcq.conquer.update import Update


def with_classes(old: StackedClassifier, update: Update) -> StackedClassifier:
    """Label trees place new classes themselves, as that takes their rows."""
    if not update.adds_classes:
        return old
    before, places, n_classes = update.before, update.places, len(update.after.classes)

    def spread(values: np.ndarray) -> np.ndarray:
        return update.spread(values, float(np.median(values)))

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

    repeated = old.repeated
    scorers: list[Scorer] = [
        WithNewClasses(each, places.astype(np.int64), n_classes) for each in old.scorers
    ]
    new = replace(
        old,
        scorers=scorers,
        share_correction=None,
        repeated=repeated
        and repeated._replace(
            classes=repeated.classes._replace(values=places[repeated.classes.values])
        ),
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
