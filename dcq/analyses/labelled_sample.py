"""The labelled sample of an estimate of class prevalence, and models that have not seen it."""

import reprlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dcq.analyses.grouping import column_names, keys_of
from dcq.corpus.chunks import LabelledRows, chunked, labelled_chunk
from dcq.corpus.pairing import paired_chunks
from dcq.files.table import find_column
from dcq.pipeline.model import Model
from dcq.pipeline.types import InMemoryTexts, Texts
from dcq.running.run import Run
from dcq.support.columns import LABEL, REPRESENTATIVE, ROW, TEXT
from dcq.support.errors import DCQError
from dcq.text.batch import Batch
from dcq.text.inputs import is_blank, is_dask, text_table
from dcq.text.sketches import exact_hashes
from dcq.text.tokens import utf8_rows

_MIN_ROWS = 20
_N_FOLDS = 5
_SIGNIFICANT = 0.01
# So few training rows in the sample make an interval at most 5% too narrow.
_MAX_SEEN_FRACTION = 0.1


class LabelledSample(NamedTuple):
    rows: pa.Table  # With the texts and their labels.
    keys: pd.DataFrame  # Each row's group, as `keys_of` gives it.
    # If `rows` are the representative rows of some batches, these are their other labelled rows.
    chosen: pa.Table | None = None

    @classmethod
    def of(cls, given: Any, model: Model, by: list, every: str | None) -> LabelledSample:
        """Read and check the user's frame. `by` has the names of the columns to group by."""
        for name in (TEXT, LABEL, *by):
            if name not in column_names(given):
                raise DCQError(
                    f"labelled must be a frame with the columns {[TEXT, LABEL, *by]}, but it has "
                    f"no {name!r}"
                )
        frame, labels = given.compute() if is_dask(given) else given, model.labels
        flags = find_column(REPRESENTATIVE, column_names(frame))
        parts = LabelledRows(frame, frame[LABEL], representative=frame[flags] if flags else None)
        rows = labelled_chunk(
            parts, [*model.columns, ROW], labels.separator, not labels.multilabel
        ).table
        rows, chosen = rows.filter(~is_blank(rows)), None
        if flags:
            is_random, rows = rows[REPRESENTATIVE].to_numpy(), rows.drop_columns(REPRESENTATIVE)
            rows, chosen = rows.filter(is_random), rows.filter(~is_random).drop_columns(ROW)
        if len(rows) < _MIN_ROWS:
            raise DCQError(
                f"labelled needs at least {_MIN_ROWS} {'representative ' * bool(flags)}rows with a "
                f"text and a label, not {len(rows)}"
            )
        classes, unknown = labels.encode(rows[LABEL].combine_chunks())
        if 2 * np.count_nonzero(classes.values >= len(labels.classes)) > len(classes.values):
            raise DCQError(
                f"most labels of the labelled sample, such as {unknown[0]!r}, are not among the "
                f"model's classes, {reprlib.repr(labels.classes.tolist())}; spell them as in the "
                "training data"
            )
        keys = keys_of([frame[name] for name in by], len(frame), every)
        return cls(rows.drop_columns(ROW), keys.take(rows[ROW].to_numpy()), chosen)


def hashes_of(table: pa.Table) -> np.ndarray:
    return exact_hashes(utf8_rows(table[TEXT].combine_chunks()))


def is_training_rows(run: Run, model: Model, sample: LabelledSample, texts: Texts) -> bool:
    """Whether the model has seen clearly more of the sample than of the texts that it stands for.

    If it has seen as much of each, as in a corpus of repeats, its errors are alike on both.
    """
    from scipy.special import bdtrc

    if not model.seen:  # A model of format 1 cannot tell.
        return True
    of_sample = _count_seen(model, [sample.rows])
    fractions = (
        seen.fraction_seen(*counts) for seen, counts in zip(model.seen, of_sample, strict=True)
    )
    if sum(fractions) <= _MAX_SEEN_FRACTION:
        return False
    broadcast_model, chunks = run.broadcast(model), paired_chunks(run, chunked(texts, ()))
    of_texts = np.sum(
        run.compute(*(run.task("read", _count_seen, broadcast_model, inputs) for inputs in chunks)),
        axis=0,
    )
    (n_covered, n_seen), (all_covered, all_seen) = of_sample.sum(axis=0), of_texts.sum(axis=0)
    return bool(bdtrc(n_seen - 1, n_covered, all_seen / max(1, all_covered)) < _SIGNIFICANT)


def _count_seen(model: Model, inputs: Iterable[InMemoryTexts]) -> np.ndarray:
    """Count the texts that each of the model's `SeenSample` covers, and those that match it."""
    (texts,), total = inputs, np.zeros((len(model.seen), 2), int)
    for table in model.batches(text_table(texts)):
        fingerprints = Batch.from_table(table, (), model.folds_width).tokens.fingerprints
        total += [seen.counts(fingerprints) for seen in model.seen]
    return total


def models_by_fold(sample: LabelledSample, fit: Callable[[pa.Table], Model]) -> list[Model]:
    """Fit a model for each fold on the other folds (cross-prediction; Zrnic and Candès, 2024).

    Any text's fold is its hash, modulo the number of models. Rows that are no random sample cannot
    measure errors, but the models learn from them too.
    """
    folds = hashes_of(sample.rows) % _N_FOLDS
    if len(np.unique(folds)) < 2:
        raise DCQError(
            "labelled has too few distinct texts to measure the model's errors; label more texts"
        )
    rows = sample.rows if sample.chosen is None else pa.concat_tables([sample.rows, sample.chosen])
    return [fit(rows.filter(hashes_of(rows) % _N_FOLDS != fold)) for fold in range(_N_FOLDS)]
