"""How per-cluster estimators are stored in a model file, and checked when read."""

from dcq.persistence.parts import INTEGERS, Array, Schema, part, settings

PARTS: Schema = {
    "fitted estimator": part(
        "dcq.conquer.per_cluster.model:FittedEstimator",
        estimator=object,
        classes=Array.of(INTEGERS, "classes"),
    ),
    "scikit-learn estimator": part(
        "dcq.persistence.portable:PortableEstimator.restore",
        name=str,
        parameters=dict,
        attributes=dict,
    ),
    "estimators": part(
        "dcq.conquer.per_cluster.model:PerClusterEstimators", vocabulary=object, estimators=list
    ),
    "terms": settings(
        "dcq.conquer.per_cluster.terms:Terms", "source ngrams characters min_count select weighting"
    ),
    "selection": settings("dcq.conquer.per_cluster.selection:Select", "by top"),
}
