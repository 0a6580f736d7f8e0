"""Updating a trained model: with labelled rows, or with its own confident predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from dcq.conquer.stacked import Stacked
from dcq.conquer.updating import update_stacked
from dcq.corpus.chunks import chunked, paired_chunks
from dcq.corpus.shards import Corpus
from dcq.divide.clara import route_shard
from dcq.errors import DCQError
from dcq.inputs import LABEL, TEXT, text_table
from dcq.labels import Labels
from dcq.model import Model, assemble
from dcq.running.run import Run
from dcq.text.tokens import utf8_rows

_KEY = "sample key"


def update(model: Model, corpus: Corpus, fade: float, recalibrate: bool) -> Delayed:
    """The medoids stay where they are; the shared model and its calibration learn."""
    run, annotator, stacked = corpus.run, model.router.annotator, default_classifier(model)
    router, n_old_rows = run.share(model.router), int(model.cluster_sizes.sum())
    tags = annotator and corpus.annotated(annotator)[1]
    clusters = corpus.map("assign", route_shard, router, corpus.shards, tags)
    updated = update_stacked(corpus, stacked, run.share(stacked), n_old_rows, fade, recalibrate)
    labels = replace(model.labels, counts=model.labels.counts + corpus.labels.counts)
    return run.task(
        "conquer", assemble, router, updated, clusters, labels=labels, sizes=model.cluster_sizes
    )


def default_classifier(model: Model) -> Stacked:
    if not isinstance(model.classifier, Stacked):
        raise DCQError(
            "this needs the default classifier, not one with an estimator; for those, see "
            "estimators_ and terms_"
        )
    return model.classifier


def confident_rows(run: Run, model: Model, texts: Any, least: float, most_rows: int) -> pa.Table:
    """A sample of the texts that the model is sure of, with its labels for them.

    Not the surest ones: those are the texts that it has least to learn from.
    """
    shared, pairs = run.share(model), paired_chunks(run, chunked(texts, model.columns))
    parts = [
        run.task("predict", _confident, shared, pair, least=least, size=most_rows) for pair in pairs
    ]
    while len(parts) > 1:
        parts = [
            run.task("sample", _sample, parts[at : at + 8], size=most_rows)
            for at in range(0, len(parts), 8)
        ]
    return run.compute(*parts)[0].drop_columns(_KEY)


def _confident(model: Model, pair: Any, least: float, size: int) -> pa.Table:
    (texts,), parts = pair, []
    for table in model.batches(text_table(texts, model.columns)):
        _, verdict = model.judge(table)
        table = table.append_column(LABEL, _as_arrow(model.labels, verdict.chosen))
        table = table.append_column(
            _KEY, pa.array(utf8_rows(table[TEXT].combine_chunks()).hashes())
        )
        parts.append(table.filter(verdict.confidence() >= least))
    return _sample(parts, size)


def _as_arrow(labels: Labels, chosen: np.ndarray) -> pa.Array:
    kind = pa.array(labels.classes).type
    if labels.multilabel:
        return pa.array(labels.lists(chosen, labels.classes), pa.list_(kind))
    return pa.array(labels.classes[chosen], kind)


def _sample(tables: list[pa.Table], size: int) -> pa.Table:
    return pa.concat_tables(tables).sort_by(_KEY)[:size]
