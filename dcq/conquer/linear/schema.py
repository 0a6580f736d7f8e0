"""How the linear scorer is stored in a model file, and checked when read."""

from typing import TYPE_CHECKING

import numpy as np

from dcq.conquer.linear.ngrams import N_FAMILIES
from dcq.persistence.parts import Array, Schema, part, settings, within

if TYPE_CHECKING:
    from dcq.conquer.linear.model import LinearScorer, NgramScorer
    from dcq.conquer.linear.ngrams import Ngrams
    from dcq.conquer.linear.vocabulary import Vocabulary

PACKED_FIELDS = {
    "ngrams": tuple,
    "step": float,
    "stretch": float,
    "columns": list,
    "tables": list,
    "names": dict,
}


def ngram_scorer_is_sound(part: NgramScorer) -> bool:
    named = within(np.array(list(part.names)), 1 << part.vocabulary.ngrams.bits)
    return (
        named
        and len(part.table) == part.vocabulary.n_columns
        and len(part.owners) in (0, len(part.table))
    )


def _ngrams_are_sound(part: Ngrams) -> bool:
    known = set(part.families) <= set(range(N_FAMILIES))
    return (
        known
        and 0 < part.char_ngram_weight < 1
        and 5 <= part.bits <= 32
        and 1 <= part.shortest_char_ngram <= part.longest_char_ngram <= 32
    )


def _hashed_vocabulary_is_sound(part: Vocabulary) -> bool:
    return 32 * len(part.index) == 1 << part.ngrams.bits


def _linear_scorer_is_sound(part: LinearScorer) -> bool:
    return ngram_scorer_is_sound(part) and part.table.shape[1] == 1 + len(part.offsets)


PARTS: Schema = {
    "n-grams": part(
        "dcq.conquer.linear.ngrams:Ngrams",
        _ngrams_are_sound,
        families=tuple,
        bits=int,
        shortest_char_ngram=int,
        longest_char_ngram=int,
        char_ngram_weight=float,
        links=bool,
    ),
    "hashed vocabulary": part(
        "dcq.conquer.linear.vocabulary:Vocabulary.from_flags",
        _hashed_vocabulary_is_sound,
        ngrams=tuple,
        flags=Array.of("u4", "words"),
    ),
    "linear scorer": part(
        "dcq.conquer.linear.model:LinearScorer",
        _linear_scorer_is_sound,
        vocabulary=object,
        table=Array.of("f4", "columns", "width"),
        offsets=Array.of("f4", "outputs"),
        document_frequency=Array.of("f4", "columns"),
        names=dict,
        owners=Array.of("u2", "owned"),
    ),
    "packed scorer": part(
        "dcq.conquer.linear.compression:PackedLinear.unpacked",
        _linear_scorer_is_sound,
        **PACKED_FIELDS,
        offsets=Array.of("f4", "outputs"),
    ),
    "linear settings": settings("dcq.conquer.linear.options:Linear", "ngrams characters C trees"),
    "training summary": settings(
        "dcq.conquer.linear.summary:TrainingSummary",
        "counts cost difficulty sampled class_weights keeps_mix pending",
    ),
    "class counts": part(
        "dcq.conquer.linear.steps:ClassCounts",
        table=Array("u4", ("columns", "width")),
        totals=Array("i8", ("width",)),
        is_char_ngram=Array("?", ("columns",)),
    ),
}
