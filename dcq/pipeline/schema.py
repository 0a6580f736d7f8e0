"""Every part that a model file or a work folder can hold: the model's own, and each component's."""

from importlib import import_module
from typing import TYPE_CHECKING

import numpy as np

from dcq.conquer.scorers import SCORERS
from dcq.persistence.parts import Array, Schema, part

if TYPE_CHECKING:
    from dcq.corpus.labels import Labels
    from dcq.pipeline.model import Model


def _model_is_sound(part: Model) -> bool:
    n_clusters = len(part.cluster_sizes)
    if getattr(part.router, "n_clusters", n_clusters) != n_clusters:
        return False
    return part.classifier.fits(part.labels, n_clusters)


def _labels_are_sound(part: Labels) -> bool:
    return part.classes.shape == part.counts.shape and len(part.classes) > 1


_MODEL_PARTS: Schema = {
    "model": part(
        "dcq.pipeline.model:Model",
        _model_is_sound,
        labels=object,
        router=object,
        classifier=object,
        cluster_sizes=Array.of("i8", "clusters"),
        folds_width=bool,
        text_columns=tuple,
        seen=tuple,
    ),
    "sample of seen texts": part(
        "dcq.pipeline.seen:SeenSample", codes=Array.of("u4", "codes"), limit=int, step=int
    ),
    "labels": part(
        "dcq.corpus.labels:Labels",
        _labels_are_sound,
        classes=np.ndarray,
        counts=Array.of("i8", "classes"),
        form=str,
        separator=object,
    ),
}
_COMPONENTS = [
    "text",
    "divide",
    *(f"conquer.{name}" for name in (*SCORERS, "stacking", "per_cluster")),
]
PARTS: Schema = {
    kind: spec
    for parts in (
        _MODEL_PARTS,
        *(import_module(f"dcq.{name}.schema").PARTS for name in _COMPONENTS),
    )
    for kind, spec in parts.items()
}
