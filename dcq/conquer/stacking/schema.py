"""How the default classifier is stored in a model file, and checked when read."""

from typing import TYPE_CHECKING

from dcq.persistence.parts import Array, Schema, part, settings

if TYPE_CHECKING:
    from dcq.conquer.repeats.model import RepeatedTexts


def _repeated_texts_are_sound(part: RepeatedTexts) -> bool:
    return part.classes.n_rows == len(part.keys) and len(part.classes.values) == len(part.counts)


PARTS: Schema = {
    "scorer with new classes": part(
        "dcq.conquer.scorer:WithNewClasses",
        scorer=object,
        places=Array.of("i8", "classes"),
        n_classes=int,
    ),
    "calibrator": part(
        "dcq.conquer.calibration.model:Calibrator",
        slopes=Array.of("f8", "scores"),
        intercepts=Array.of("f8", "outputs"),
    ),
    "decision": part(
        "dcq.conquer.calibration.decision:Decision",
        thresholds=Array.of("f4 f8", "classes"),
        multilabel=bool,
        at_least_one=bool,
        min_probability=object,
    ),
    "cluster classifier": part(
        "dcq.conquer.stacking.model:ClusterClassifier", calibrator=tuple, word_model=object
    ),
    "stacked classifier": part(
        "dcq.conquer.stacking.model:StackedClassifier",
        linear=object,
        scorers=list,
        shared_calibrator=tuple,
        clusters=list,
        decision=tuple,
        choices=dict,
        prevalence_correction=object,
        linear_calibrator=object,
        repeated=object,
    ),
    "repeated texts": part(
        "dcq.conquer.repeats.model:RepeatedTexts",
        _repeated_texts_are_sound,
        keys=Array.of("u8", "keys"),
        sizes=Array.of("f4", "keys"),
        classes=tuple,
        counts=Array.of("f4", "counts"),
        patterns=Array.of("u8", 65, 8),
    ),
    "share correction": part(
        "dcq.conquer.stacking.prevalence:PrevalenceCorrection",
        unmixing=Array.of("f4", "classes", "strata"),
        variances=Array.of("f4", "classes", "strata"),
        sizes=Array.of("f4", "classes", "strata"),
        priors=Array.of("f4", "classes"),
        is_joint=bool,
        drift=float,
    ),
    "targets": settings("dcq.corpus.labels:Targets", "classes weights"),
    "out-of-fold scores": settings(
        "dcq.conquer.held_out:OutOfFoldScores", "scores targets fractions candidates"
    ),
}
