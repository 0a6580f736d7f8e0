"""The parts that a model file of the current format can hold, and the fields of each.

The kinds and the fields are the format. The code that a part is built by is not, and may move.
Sizes of an array that have the same name must be equal within a part.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dcq.model import consistency


class Array(NamedTuple):
    dtypes: str  # Those allowed, with spaces between.
    shape: tuple[int | str, ...]
    optional: bool = False


class PartSpec(NamedTuple):
    builder: str  # "module:Class", or "module:Class.method", which takes the fields by name.
    fields: dict[str, Array | type]
    check: Callable[[Any], bool] | None = None  # Whether the fields agree with each other.
    prepare: str | None = None  # A method that gives the object to save instead.


def part(builder: str, check: Callable[[Any], bool] | None = None, /, **fields: Any) -> PartSpec:
    return PartSpec(builder, fields, check)


def _array(dtypes: str, *shape: int | str) -> Array:
    return Array(dtypes, shape)


Schema = Mapping[str, PartSpec]
_INTEGERS = "u1 i4 i8"

MODEL_PARTS: Schema = {
    "model": part(
        "dcq.model.model:Model",
        consistency.model,
        labels=object,
        router=object,
        classifier=object,
        cluster_sizes=_array("i8", "clusters"),
        folds_width=bool,
        text_columns=tuple,
        seen=tuple,
    ),
    "sample of seen texts": part(
        "dcq.model.seen:SeenSample", codes=_array("u4", "codes"), limit=int, step=int
    ),
    "labels": part(
        "dcq.conquer.labels:Labels",
        consistency.labels,
        classes=np.ndarray,
        counts=_array("i8", "classes"),
        form=str,
        separator=object,
    ),
    "rows": part(
        "dcq.compiled.ragged:Ragged",
        consistency.rows,
        values=_array(_INTEGERS, "values"),
        offsets=_array("i8", "bounds"),
    ),
    "part-of-speech tagger": part(
        "dcq.text.tagger:PosTagger.from_table", language=str, table=_array("i1", 1 << 18, 16)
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
        consistency.term_vocabulary,
        annotator=object,
        ngrams=object,
        characters=object,
        weighting=str,
        names=list,
        scores=_array("f8", "terms"),
        idf=_array("f8", "terms"),
        n_candidates=int,
    ),
    "hash router": part("dcq.divide.routing:HashRouter", n_clusters=int, seed=int),
    "medoid router": part(
        "dcq.divide.routing:MedoidRouter",
        consistency.medoid_router,
        annotator=object,
        alphabet=tuple,
        max_tags=int,
        medoids=tuple,
        prices=Array("f4", ("clusters",), optional=True),
        replica_shares=_array("f8", "replicas", "clusters"),
        is_hashed=bool,
    ),
    "reference router": part(
        "dcq.divide.routing:ReferenceRouter",
        consistency.reference_router,
        training=object,
        references=tuple,
        clusters=_array("i4", "references"),
        by_mean=bool,
    ),
    "centroid router": part(
        "dcq.divide.centroids:CentroidRouter",
        consistency.centroid_router,
        vocabulary=object,
        centroids=_array("f8", "terms", "clusters"),
    ),
    "n-grams": part(
        "dcq.conquer.linear.ngrams:Ngrams",
        consistency.ngrams,
        families=tuple,
        bits=int,
        shortest_piece=int,
        longest_piece=int,
        piece_share=float,
        links=bool,
    ),
    "hashed vocabulary": part(
        "dcq.conquer.linear.vocabulary:Vocabulary.from_flags",
        consistency.hashed_vocabulary,
        ngrams=tuple,
        flags=_array("u4", "words"),
    ),
    "linear scorer": part(
        "dcq.conquer.linear.scorer:LinearScorer",
        consistency.linear_scorer,
        vocabulary=object,
        table=_array("f4", "columns", "width"),
        offsets=_array("f4", "outputs"),
        document_frequency=_array("f4", "columns"),
        names=dict,
        owners=_array("u2", "owned"),
    ),
    "label trees": part(
        "dcq.conquer.trees.scorer:LabelTrees",
        consistency.label_trees,
        vocabulary=object,
        table=_array("f4", "columns", 1),
        document_frequency=_array("f4", "columns"),
        names=dict,
        owners=_array("u2", "owned"),
        trees=list,
        n_candidates=int,
    ),
    "packed scorer": part(
        "dcq.model.packing:PackedScorer.unpacked",
        consistency.packed_scorer,
        ngrams=tuple,
        step=float,
        stretch=float,
        columns=list,
        tables=list,
        offsets=Array("f4", ("outputs",), optional=True),
        trees=list,
        n_candidates=int,
        names=dict,
    ),
    "label tree": part(
        "dcq.conquer.trees.tree:Tree",
        consistency.label_tree,
        children=_array("i4", "bounds"),
        classes=_array("i4", "classes"),
        offsets=_array("f4", "nodes"),
        nodes=tuple,
        weights=_array("i2", "weights"),
    ),
    "recurrent scorer": part("dcq.conquer.recurrent.scorer:GruScorer", networks=list),
    "recurrent network": part(
        "dcq.conquer.recurrent.scorer:Gru",
        consistency.recurrent_network,
        lexicon=object,
        backwards=bool,
        weights=tuple,
    ),
    "lexicon": part(
        "dcq.conquer.recurrent.inputs:Lexicon", word_hashes=_array("u8", "words"), pairs=object
    ),
    "recurrent weights": part(
        "dcq.conquer.recurrent.gru:Weights",
        words=_array("f4", "words", 96),
        recurrent=_array("f4", 32, 96),
        output=_array("f4", "outputs", 65),
    ),
    "encoder scorer": part("dcq.conquer.encoder.scorer:EncoderScorer", encoder=object, probe=tuple),
    "encoder": part(
        "dcq.conquer.encoder.encoder:Encoder",
        name=str,
        revision=object,
        checksum=str,
        prompt=str,
        packed=dict,
    ),
    "probe": part(
        "dcq.conquer.encoder.scorer:Probe",
        weights=_array("f4", "outputs", "dimensions"),
        intercepts=_array("f4", "outputs"),
    ),
    "scorer with new classes": part(
        "dcq.conquer.scorer:WithNewClasses",
        scorer=object,
        places=_array("i8", "classes"),
        n_classes=int,
    ),
    "calibrator": part(
        "dcq.conquer.calibration:Calibrator",
        slopes=_array("f8", "scores"),
        intercepts=_array("f8", "outputs"),
    ),
    "decision": part(
        "dcq.conquer.decision:Decision",
        thresholds=_array("f4 f8", "classes"),
        multilabel=bool,
        at_least_one=bool,
        min_probability=object,
    ),
    "cluster classifier": part(
        "dcq.conquer.stacked:ClusterClassifier", calibrator=tuple, own=object
    ),
    "stacked classifier": part(
        "dcq.conquer.stacked:StackedClassifier",
        linear=object,
        scorers=list,
        shared_calibrator=tuple,
        clusters=list,
        decision=tuple,
        choices=dict,
        share_correction=object,
        linear_calibrator=object,
        repeated=object,
    ),
    "repeated texts": part(
        "dcq.conquer.repeats:RepeatedTexts",
        consistency.repeated_texts,
        keys=_array("u8", "keys"),
        sizes=_array("f4", "keys"),
        classes=tuple,
        counts=_array("f4", "counts"),
        patterns=_array("u8", 65, 8),
    ),
    "share correction": part(
        "dcq.conquer.shares:ShareCorrection",
        unmixing=_array("f4", "classes", "strata"),
        variances=_array("f4", "classes", "strata"),
        sizes=_array("f4", "classes", "strata"),
        priors=_array("f4", "classes"),
        is_joint=bool,
        drift=float,
    ),
    "fitted estimator": part(
        "dcq.conquer.estimators:FittedEstimator",
        estimator=object,
        classes=_array(_INTEGERS, "classes"),
    ),
    "scikit-learn estimator": part(
        "dcq.model.portable:PortableEstimator.restore", name=str, parameters=dict, attributes=dict
    ),
    "estimators": part(
        "dcq.conquer.estimators:PerClusterEstimators", vocabulary=object, estimators=list
    ),
}
