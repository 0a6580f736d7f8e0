"""How routers and partitioners are stored in a model file, and checked when read."""

from typing import TYPE_CHECKING

from dcq.persistence.parts import Array, Schema, part, settings, within

if TYPE_CHECKING:
    from dcq.divide.centroids import CentroidRouter
    from dcq.divide.routing import MedoidRouter, ReferenceRouter


def _medoid_router_is_sound(part: MedoidRouter) -> bool:
    known = within(part.medoids.values, len(part.alphabet))
    return known and part.medoids.n_rows == part.replica_fractions.shape[1] and part.max_tags > 0


def _reference_router_is_sound(part: ReferenceRouter) -> bool:
    training, references = part.training, part.references
    known = within(references.values, len(training.alphabet))
    return (
        known
        and references.n_rows == len(part.clusters)
        and within(part.clusters, training.n_clusters)
    )


def _centroid_router_is_sound(part: CentroidRouter) -> bool:
    return len(part.centroids) == len(part.vocabulary.names)


PARTS: Schema = {
    "hash router": part("dcq.divide.routing:HashRouter", n_clusters=int, seed=int),
    "medoid router": part(
        "dcq.divide.routing:MedoidRouter",
        _medoid_router_is_sound,
        annotator=object,
        alphabet=tuple,
        max_tags=int,
        medoids=tuple,
        prices=Array("f4", ("clusters",), optional=True),
        replica_fractions=Array.of("f8", "replicas", "clusters"),
        is_hashed=bool,
    ),
    "reference router": part(
        "dcq.divide.routing:ReferenceRouter",
        _reference_router_is_sound,
        training=object,
        references=tuple,
        clusters=Array.of("i4", "references"),
        by_mean=bool,
    ),
    "centroid router": part(
        "dcq.divide.centroids:CentroidRouter",
        _centroid_router_is_sound,
        vocabulary=object,
        centroids=Array.of("f8", "terms", "clusters"),
    ),
    "CLARA": settings(
        "dcq.divide.clara:Clara",
        "tags sample_size replicas equal_sizes routing reference_rows max_tags",
    ),
    "PAM": settings("dcq.divide.clara:Pam", "tags routing reference_rows max_tags"),
    "k-means": settings("dcq.divide.baselines:KMeans", "terms sample_size"),
    "random split": settings("dcq.divide.baselines:RandomSplit", ""),
}
