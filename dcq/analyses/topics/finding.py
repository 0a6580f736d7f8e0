"""Finding topics: cluster a sample, train a classifier on it, and count all the texts."""

from collections.abc import Hashable, Mapping
from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcq.analyses.grouping import GroupSums
from dcq.analyses.topics import counting
from dcq.analyses.topics.assigning import renumbered, train_assigner
from dcq.analyses.topics.summary import Summary
from dcq.analyses.topics.terms import distinctive_terms
from dcq.conquer.encoder.choosing import ENGLISH_FOR_TOPICS, MULTILINGUAL, are_english
from dcq.conquer.encoder.encoder import Encoder
from dcq.corpus.sampling import sample_distinct
from dcq.corpus.unlabelled import TextCorpus, load_texts
from dcq.corpus.verified_groups import without_copies
from dcq.divide.topics import NO_CLUSTER, centrality, cluster_by_meaning
from dcq.pipeline.model import Model
from dcq.pipeline.types import RowGroups, Texts
from dcq.running.run import Run
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError
from dcq.text.inputs import in_chunks
from dcq.text.tokens import utf8_rows

# Finding neighbours takes time by the square of the sample, and this many take about a second.
_SAMPLED_TEXTS = 20_000
_DRAWN_TEXTS, _DRAWN_BYTES = 30_000, 200_000_000  # Some of those drawn prove to be near-duplicates.
# Only the start of a long text is clustered, and fewer such texts are, so that they take no longer
# than tweets. An encoder is far slower than LSA, and reads no further than this anyway.
_LIMITS, _LIMITS_WITH_ENCODER = (2_000, 8_000_000), (1_000, 3_000_000)
_TEXTS_TO_TELL_THE_LANGUAGE = 500
_N_EXAMPLES = 3


class Request(NamedTuple):
    n_topics: int | None
    encoder: bool | str | PathLike
    seed: int
    by: Mapping[Hashable, RowGroups]
    every: str | None


class Found(NamedTuple):
    model: Model
    summary: Summary
    counts: pd.DataFrame


def find_topics(run: Run, texts: Texts, request: Request) -> Found:
    corpus = load_texts(run, texts, counting.named_by_place(request.by))
    counting.check_groups(corpus, request.every)
    whole = _sample(corpus, request.seed)
    if len(whole) < max(2, request.n_topics or 0):
        raise DCQError(
            f"cannot find {request.n_topics or 'any'} topics in {len(whole):,} distinct texts; "
            "blank texts do not count, and duplicates count once"
        )
    encoder = _encoder_for(whole, request.encoder)
    n_characters, n_bytes = _LIMITS_WITH_ENCODER if encoder else _LIMITS
    sample = _first_bytes(pc.utf8_slice_codeunits(whole, 0, n_characters), n_bytes)
    clusters, vectors = cluster_by_meaning(run, sample, request.n_topics, encoder, request.seed)
    has_cluster = clusters != NO_CLUSTER
    model = train_assigner(run, sample.filter(has_cluster), clusters[has_cluster], request.seed)
    n_topics, shared, whole = len(model.labels.classes), run.broadcast(model), whole[: len(sample)]

    # The topics are described by what the classifier makes of the sample, as it has the last word.
    parts = [
        run.task("describe", counting.topics_of, shared, run.broadcast(chunk))
        for chunk in in_chunks(pa.table({TEXT: whole}))
    ]
    assigned = run.task("describe", np.concatenate, parts)
    described = run.task(
        "describe", distinctive_terms, run.broadcast(sample), assigned, n_topics=n_topics
    )
    counted = counting.count_tasks(run, shared, corpus.chunks, request.every, n_topics)
    topic_of_text, terms, sums = run.compute(assigned, described, counted, last=True)

    sizes = counting.sizes_of(sums, n_topics)
    order = np.argsort(-sizes, kind="stable")
    summary = Summary(
        sizes=sizes[order].tolist(),
        terms=[terms[topic] for topic in order],
        examples=_medoids(whole, vectors, topic_of_text, order),
        n_sampled=len(sample),
        n_textless=corpus.n_textless,
        encoder=None if encoder is None else str(encoder),
        is_number_chosen=request.n_topics is None,
    )
    counts = counting.as_frame(_renumbered_sums(sums, order), list(request.by), n_topics)
    return Found(renumbered(model, order), summary, counts)


def _sample(corpus: TextCorpus, seed: int) -> pa.Array:
    """Draw distinct texts. Near-duplicates are sought only among those drawn, which is quick."""
    run, drawn = corpus.run, sample_distinct(corpus, _DRAWN_TEXTS, seed)[TEXT].combine_chunks()
    drawn = _first_bytes(drawn, _DRAWN_BYTES)
    return run.compute(run.task("copies", without_copies, run.broadcast(drawn)))[0][:_SAMPLED_TEXTS]


def _encoder_for(texts: pa.Array, setting: bool | str | PathLike) -> Encoder | None:
    if not isinstance(setting, bool):
        return Encoder.open(setting)
    if not setting:
        return None
    is_english = are_english([texts[:_TEXTS_TO_TELL_THE_LANGUAGE].to_pylist()])
    return Encoder.open(ENGLISH_FOR_TOPICS if is_english else MULTILINGUAL)


def _first_bytes(texts: pa.Array, n_bytes: int) -> pa.Array:
    return texts[: np.count_nonzero(utf8_rows(texts).offsets[1:] <= n_bytes)]


def _medoids(
    texts: pa.Array, vectors: np.ndarray, topics: np.ndarray, order: np.ndarray
) -> list[list[str]]:
    """List the texts that are most like the rest of their topic, for the topics in this order."""
    ranked = np.argsort(-centrality(vectors, topics), kind="stable")
    return [
        texts.take(ranked[topics[ranked] == topic][:_N_EXAMPLES]).to_pylist() for topic in order
    ]


def _renumbered_sums(sums: GroupSums, order: np.ndarray) -> GroupSums:
    keys = sums.keys.copy()
    keys[counting.TOPIC] = order.argsort()[keys[counting.TOPIC]]
    return sums._replace(keys=keys)
