"""The parts that only an estimator's own state, or a work folder, has in their files."""

from dcq.model.schema import MODEL_PARTS, Array, PartSpec, Schema, part

_CLARA, _BASELINES = "dcq.training.partitioners.clara", "dcq.training.partitioners.baselines"


def _plain(builder: str, names: str) -> PartSpec:
    return PartSpec(builder, dict.fromkeys(names.split(), object))


ALL_PARTS: Schema = {
    **MODEL_PARTS,
    "CLARA": _plain(
        f"{_CLARA}:Clara", "tags sample_size replicas equal_sizes routing reference_rows max_tags"
    ),
    "PAM": _plain(f"{_CLARA}:Pam", "tags routing reference_rows max_tags"),
    "k-means": _plain(f"{_BASELINES}:KMeans", "terms sample_size"),
    "random split": _plain(f"{_BASELINES}:RandomSplit", ""),
    "terms": _plain(
        "dcq.training.terms:Terms", "source ngrams characters min_count select weighting"
    ),
    "selection": _plain("dcq.training.selection:Select", "by top"),
    "linear settings": _plain("dcq.training.linear.options:Linear", "ngrams characters C trees"),
    "training summary": _plain(
        "dcq.training.summary:TrainingSummary",
        "counts cost difficulty sampled class_weights keeps_mix pending",
    ),
    "class counts": part(
        "dcq.training.linear.steps:ClassCounts",
        table=Array("u4", ("columns", "width")),
        totals=Array("i8", ("width",)),
        is_piece=Array("?", ("columns",)),
    ),
    "targets": _plain("dcq.conquer.labels:Targets", "classes weights"),
    "out-of-fold scores": _plain(
        "dcq.training.held_out:OutOfFoldScores", "scores targets shares candidates"
    ),
}
