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
    """Give the classifier an output for each new class.

    Label trees are left as they are. They place new classes themselves, as that takes their rows.
    """
    if not update.adds_classes:
        return old
    before, places, n_classes = update.before, update.places, len(update.after.classes)

    def spread(values: np.ndarray) -> np.ndarray:
        return update.spread(values, float(np.median(values)))

    def widen_scorer(scorer: LinearScorer) -> LinearScorer:
        weights, offsets = scorer.table[:, 1:], scorer.offsets
        if before.n_outputs == 1:
            weights, offsets = np.hstack([-weights, weights]), np.r_[-offsets, offsets]
        table = np.zeros((len(weights), 1 + n_classes), np.float32)
        all_offsets = np.full(n_classes, -1, np.float32)
        table[:, 0], table[:, 1 + places] = scorer.table[:, 0], weights
        all_offsets[places] = offsets
        return replace(scorer, table=table, offsets=all_offsets)

    def widen_calibrator(fitted: Calibrator) -> Calibrator:
        slopes, intercepts = fitted
        if before.n_outputs == 1:
            # The one output becomes two, each with half of the logit. Only a single output has
            # slopes for the parts of its score, so those are folded into the main slope.
            whole = slopes[0] + slopes[1 : 1 + N_FAMILIES].mean()
            slopes = np.r_[whole, slopes[1 + N_DETAILS :]] / 2
            intercepts = np.r_[-intercepts, intercepts] / 2
        return Calibrator(slopes, spread(intercepts))

    repeated = old.repeated
    scorers: list[Scorer] = [
        WithNewClasses(scorer, places.astype(np.int64), n_classes) for scorer in old.scorers
    ]
    new = replace(
        old,
        scorers=scorers,
        prevalence_correction=None,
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
        ClusterClassifier(
            widen_calibrator(cluster.calibrator),
            cluster.word_model and widen_scorer(cluster.word_model),
        )
        for cluster in old.clusters
    ]
    return replace(
        new,
        linear=widen_scorer(old.linear),
        shared_calibrator=widen_calibrator(old.shared_calibrator),
        clusters=clusters,
    )
