"""A chunk of texts with its labels and weights, as one table of the rows that count."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.conquer.labels import SINGLE
from dcq.corpus.label_survey import LabelSurvey, label_array, survey_of
from dcq.corpus.pairing import check_length, n_rows
from dcq.corpus.weights import sample_weights, weightless_rows
from dcq.support.columns import LABEL, ROW, TEXT, WEIGHT
from dcq.text.inputs import ROWS_PER_CHUNK, in_chunks, is_dask, text_table


def chunked(texts: Any, columns: Sequence[str], max_rows: int = ROWS_PER_CHUNK) -> Any:
    """Dask collections as they are; anything else as a list of Arrow tables."""
    return (
        texts
        if is_dask(texts)
        else in_chunks(
            text_table(texts, [name for name in columns if name != ROW]), max_rows=max_rows
        )
    )


@dataclass(frozen=True)
class Chunk:
    """The rows of a chunk that have a label and some weight."""

    table: pa.Table
    survey: LabelSurvey
    n_unlabelled: int
    n_weightless: int
    weightless_labels: set[str]  # Those that occur, by their spelling.

    def __sizeof__(self) -> int:
        return self.table.nbytes


def labelled_chunk(
    parts: Any, columns: Sequence[str], separator: str | None, weightless: Collection[str] = ()
) -> Chunk:
    """Rows of weight 0, or with only `weightless` labels, go before anything is counted."""
    texts, labels, weights = parts
    table = text_table(texts, [name for name in columns if name != ROW])
    if ROW in columns:
        table = table.append_column(ROW, pa.array(np.arange(len(table))))
    check_length(n_rows(labels), len(table))
    array, survey = label_array(labels, separator)
    table = table.append_column(LABEL, array)
    absent, met = np.zeros(len(table), bool), set[str]()
    if weightless:
        absent, met = weightless_rows(array, weightless)
    if weights is not None:
        check_length(n_rows(weights), len(table))
        numbers = sample_weights(weights)
        table, absent = table.append_column(WEIGHT, pa.array(numbers)), absent | (numbers == 0)
    if absent.any():
        table, array = table.filter(~absent), array.filter(~absent)
        survey = survey_of(array, survey.form, survey.columns)
    if survey.form == SINGLE:
        textless = array.filter(pc.equal(table[TEXT], "").combine_chunks()).drop_null()
        survey = survey._replace(textless=tuple(textless[:100].to_pylist()))
    table = table.filter(array.is_valid()) if array.null_count else table
    return Chunk(table, survey, array.null_count, int(absent.sum()), met)
