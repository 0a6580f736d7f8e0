"""Labelling texts with a model's own confident predictions."""

from collections.abc import Iterable
from functools import partial

import pyarrow as pa

from dcq.corpus.chunks import chunked
from dcq.corpus.pairing import paired_chunks
from dcq.pipeline.model import Model
from dcq.pipeline.types import InMemoryTexts, Texts
from dcq.running.run import Run
from dcq.support.columns import LABEL, TEXT
from dcq.text.inputs import text_table
from dcq.text.tokens import utf8_rows

_KEY = "sample key"


def confident_rows(
    run: Run, model: Model, texts: Texts, min_probability: float, max_rows: int
) -> pa.Table:
    """Draw a random sample of the texts that the model is sure of, with its labels for them.

    The surest texts are not preferred, as the model has least to learn from them.
    """
    broadcast_model = run.broadcast(model)
    chunks = paired_chunks(run, chunked(texts, model.columns, model.max_chunk_rows))
    parts = [
        run.task(
            "predict",
            _confident,
            broadcast_model,
            inputs,
            min_probability=min_probability,
            size=max_rows,
        )
        for inputs in chunks
    ]
    (sample,) = run.compute(run.reduce("sample", partial(_sample, size=max_rows), parts))
    return sample.drop_columns(_KEY)


def _confident(
    model: Model, inputs: Iterable[InMemoryTexts], min_probability: float, size: int
) -> pa.Table:
    (texts,), parts = inputs, []
    for table in model.batches(text_table(texts, model.columns)):
        _, prediction = model.predict_batch(table)
        table = table.append_column(LABEL, model.labels.as_arrow(prediction.classes()))
        table = table.append_column(
            _KEY, pa.array(utf8_rows(table[TEXT].combine_chunks()).hashes())
        )
        parts.append(table.filter(prediction.confidence() >= min_probability))
    return _sample(parts, size)


def _sample(tables: list[pa.Table], size: int) -> pa.Table:
    return pa.concat_tables(tables).sort_by(_KEY)[:size]
