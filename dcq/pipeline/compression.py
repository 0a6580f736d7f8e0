"""Making a model's file no larger than a size."""

from collections.abc import Callable
from copy import replace
from typing import Any

from dcq.conquer.linear.compression import PackedScorer, Packer, with_names_kept
from dcq.conquer.scorers import module_of
from dcq.pipeline.model import Model
from dcq.support.errors import DCQError

# A part is given up if it would take more than this fraction of the size from the weights.
_MAX_FOR_SCORERS = 0.5
_MAX_FOR_CLUSTER_WORDS = 0.7  # For the tagger and the clusters, if those have word models.
_MAX_FOR_TAGGER = 0.1
_MAX_FOR_NAMES = 0.03
_MAX_FOR_REPEATS = 0.1
_BYTES_PER_NAME = 10
_BYTES_PER_SEEN_TEXT = 400


def compress_model(model: Model, n_bytes: int, file_size: Callable[[Model], int]) -> Model:
    """Shrink a model until `file_size` is at most `n_bytes`.

    The result's choice "compression" says what was given up.
    """
    if file_size(model) <= n_bytes:
        return model
    stacked, linear = model.stacked, model.stacked.linear
    packer_for = module_of(linear.folder, "compression").packer_for
    packer: Packer = packer_for(linear, not model.labels.multilabel, n_bytes)
    given_up = list(packer.left_out)
    seen = tuple(sample.thinned(n_bytes // _BYTES_PER_SEEN_TEXT) for sample in model.seen[:1])
    model = replace(model, seen=seen)
    model = _with(model, linear=packer.empty.scorer(), prevalence_correction=None)
    without_repeats = _with(model, repeated=None)
    if file_size(model) - file_size(without_repeats) > _MAX_FOR_REPEATS * n_bytes:
        model = without_repeats
        given_up.append("the counts of repeated texts")
    least = file_size(model.with_linear_alone())
    if stacked.scorers and file_size(model.undivided()) - least > _MAX_FOR_SCORERS * n_bytes:
        model = model.with_linear_alone()
        given_up.append("all scorers but the one on n-grams")
    max_for_clusters = (
        _MAX_FOR_CLUSTER_WORDS
        if any(cluster.word_model for cluster in model.stacked.clusters)
        else _MAX_FOR_TAGGER
    )
    if file_size(model) - file_size(model.undivided()) > max_for_clusters * n_bytes:
        model = model.undivided()
    if len(model.cluster_sizes) < len(stacked.clusters):
        given_up.append(f"the tagger, so that {len(stacked.clusters)} clusters fold into one")
    names = linear.names if _BYTES_PER_NAME * len(linear.names) < _MAX_FOR_NAMES * n_bytes else {}
    given_up += ["the names of the top terms"] * (names != linear.names)

    def built(packed: PackedScorer) -> Model:
        scorer = with_names_kept(packed, names).scorer()
        why = f"The model keeps {len(scorer.table):,} of its {len(linear.table):,} n-grams."
        why += "".join(f" It gave up {part}." for part in given_up)
        return _with(
            model, linear=scorer, choices=stacked.choices | {"compression": (n_bytes, why)}
        )

    room = n_bytes - (least := file_size(built(packer.empty)))
    while room > least / 100:
        excess = (
            file_size(small := built(packer.within(room - _BYTES_PER_NAME * len(names)))) - n_bytes
        )
        if excess <= 0:
            return small
        room -= excess + room // 500
    raise DCQError(
        f"this model needs {least:,} bytes before any weights, so it cannot fit in {n_bytes:,}"
    )


def _with(model: Model, **parts: Any) -> Model:
    return replace(model, classifier=replace(model.stacked, **parts))
