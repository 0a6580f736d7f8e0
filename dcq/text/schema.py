"""How taggers and vocabularies of terms are stored in a model file, and checked when read."""

from typing import TYPE_CHECKING

from dcq.persistence.parts import INTEGERS, Array, Schema, part

if TYPE_CHECKING:
    from dcq.compiled.ragged import Ragged
    from dcq.text.terms import TermVocabulary


def _rows_are_sound(part: Ragged) -> bool:
    return bool(
        part.offsets[0] == 0 and part.offsets[-1] == len(part.values) and (part.lengths >= 0).all()
    )


def _term_vocabulary_is_sound(part: TermVocabulary) -> bool:
    return len(part.names) == len(part.idf)


PARTS: Schema = {
    "rows": part(
        "dcq.compiled.ragged:Ragged",
        _rows_are_sound,
        values=Array.of(INTEGERS, "values"),
        offsets=Array.of("i8", "bounds"),
    ),
    "part-of-speech tagger": part(
        "dcq.text.tagger:PosTagger.from_table", language=str, table=Array.of("i1", 1 << 18, 16)
    ),
    "semantic tagger": part(
        "dcq.text.semantic:SemanticTagger.from_entries", words=list, templates=list, tagger=object
    ),
    "tag column": part("dcq.text.outside_tags:TagColumn", name=str),
    "spaCy tagger": part(
        "dcq.text.outside_tags:SpacyTagger",
        pipeline=str,
        attribute=str,
        packed=Array("u1", ("bytes",), optional=True),
    )._replace(prepare="portable"),
    "words": part(
        "dcq.text.words:Words",
        clean=object,
        stop_words=object,
        lemmas=object,
        digits=object,
        parts_of_speech=object,
        language=object,
        tagger=object,
    ),
    "term vocabulary": part(
        "dcq.text.terms:TermVocabulary",
        _term_vocabulary_is_sound,
        annotator=object,
        ngrams=object,
        characters=object,
        weighting=str,
        names=list,
        scores=Array.of("f8", "terms"),
        idf=Array.of("f8", "terms"),
        n_candidates=int,
    ),
}
