"""What the pages show of a model and of a test, as plain values."""

from dcq.dashboard.board import ClusterCounts, Figures
from dcq.divide.routing import MedoidRouter, ReferenceRouter
from dcq.evaluation.choices import in_words
from dcq.evaluation.tally import Tally
from dcq.pipeline.model import Model


def of_model(model: Model, validation: Tally | None) -> Figures:
    router = model.router.training if isinstance(model.router, ReferenceRouter) else model.router
    described = model.choices | model.classifier.description()
    choices = list(map(list, in_words(described)))
    figures = {
        "n_classes": len(model.labels.classes),
        "sizes": model.cluster_sizes.tolist(),
        "choices": choices,
        "held_out": None if validation is None else of_test(validation),
    }
    if isinstance(router, MedoidRouter):
        figures["tags"] = router.descriptions
        figures["replicas"] = router.replica_fractions.tolist()
    return figures


def of_test(tally: Tally) -> ClusterCounts:
    """Count each cluster's rows, and those that were predicted right."""
    return dict(zip(("rows", "right"), tally.by_cluster.T[:2].tolist(), strict=True))
