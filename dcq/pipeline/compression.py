"""Making a model's file no larger than a size."""

from collections.abc import Callable
from copy import replace
from typing import Any

from dcq.conquer.linear.compression import PackedScorer, Packer, with_names_kept
from dcq.conquer.scorers import module_of
from dcq.pipeline.model import Model
from dcq.support.errors import DCQError

# The most of the size that each part may take, which it is then taking from the weights.
_SHARE_OF_SCORERS, _SHARE_OF_OWN_WORDS, _SHARE_OF_TAGGER, _SHARE_OF_NAMES = 0.5, 0.7, 0.1, 0.03
_SHARE_OF_REPEATS = 0.1
_BYTES_PER_SEEN_TEXT = 400


def compress_model(model: Model, n_bytes: int, file_size: Callable[[Model], int]) -> Model:
    """Its choice "compression" says what was given up."""
    if file_size(model) <= n_bytes:
        return model
    stacked, linear = model.stacked, model.stacked.linear
    packer_for = module_of(linear.folder, "compression").packer_for
    packer: Packer = packer_for(linear, not model.labels.multilabel, n_bytes)
    given_up = list(packer.left_out)
    seen = tuple(own.thinned(n_bytes // _BYTES_PER_SEEN_TEXT) for own in model.seen[:1])
    model = replace(model, seen=seen)
    model = _with(model, linear=packer.empty.scorer(), share_correction=None)
    without_repeats = _with(model, repeated=None)
    if file_size(model) - file_size(without_repeats) > _SHARE_OF_REPEATS * n_bytes:
        model = without_repeats
        given_up.append("the counts of repeated texts")
    least = file_size(model.with_linear_alone())
    if stacked.scorers and file_size(model.undivided()) - least > _SHARE_OF_SCORERS * n_bytes:
        model = model.with_linear_alone()
        given_up.append("the scorers beside that on n-grams")
    share = (
        _SHARE_OF_OWN_WORDS
        if any(each.own for each in model.stacked.clusters)
        else _SHARE_OF_TAGGER
    )
    if file_size(model) - file_size(model.undivided()) > share * n_bytes:
        model = model.undivided()
    if len(model.cluster_sizes) < len(stacked.clusters):
        given_up.append(f"the tagger, so that {len(stacked.clusters)} clusters fold into one")
    names = linear.names if 10 * len(linear.names) < _SHARE_OF_NAMES * n_bytes else {}
    given_up += ["the names of the top terms"] * (names != linear.names)

    def built(packed: PackedScorer) -> Model:
        scorer = with_names_kept(packed, names).scorer()
        kept = f"{len(scorer.table):,} of {len(linear.table):,} n-grams are kept"
        why = "; it gave up ".join([kept, *given_up])
        return _with(
            model, linear=scorer, choices=stacked.choices | {"compression": (n_bytes, why)}
        )

    room = n_bytes - (least := file_size(built(packer.empty)))
    while room > least / 100:
        excess = file_size(small := built(packer.within(room - 10 * len(names)))) - n_bytes
        if excess <= 0:
            return small
        room -= excess + room // 500
    raise DCQError(
        f"this model needs {least:,} bytes before any weights, so it cannot fit in {n_bytes:,}"
    )


def _with(model: Model, **parts: Any) -> Model:
    return replace(model, classifier=replace(model.stacked, **parts))
