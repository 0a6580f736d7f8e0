"""A chunk of texts as one table, with their labels, weights and other values given by row."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcq.corpus.groups import group_hashes, representative_flags
from dcq.corpus.label_survey import LabelSurvey, read_labels
from dcq.corpus.labels import SINGLE
from dcq.corpus.pairing import check_length, n_rows
from dcq.corpus.weights import sample_weights, weightless_rows
from dcq.support.columns import GROUP, LABEL, REPRESENTATIVE, ROW, SOFT_LABEL, WEIGHT
from dcq.text.inputs import ROWS_PER_CHUNK, in_chunks, is_blank, is_dask, text_table


class LabelledRows(NamedTuple):
    """Texts and the values that go with them, in whatever form the user gave them."""

    texts: Any
    labels: Any
    weights: Any = None
    groups: Any = None
    representative: Any = None


def chunked(texts: object, columns: Sequence[str], max_rows: int = ROWS_PER_CHUNK) -> Any:
    """Return a Dask collection as it is, and anything else as a list of Arrow tables."""
    return (
        texts
        if is_dask(texts)
        else in_chunks(
            text_table(texts, [name for name in columns if name != ROW]), max_rows=max_rows
        )
    )


@dataclass(frozen=True)
class TextChunk:
    """Some rows of the input, in a table that has a column of texts."""

    table: pa.Table

    def __sizeof__(self) -> int:
        return self.table.nbytes


@dataclass(frozen=True)
class LabelledChunk(TextChunk):
    """The rows of a chunk that have a label and some weight."""

    survey: LabelSurvey
    n_unlabelled: int
    n_weightless: int
    weightless_labels: set[str]  # These are the spellings of the labels of weight 0 that were met.


def labelled_chunk(
    parts: Iterable[object],
    columns: Sequence[str],
    separator: str | None,
    exclusive: bool,
    weightless: Collection[str] = (),
) -> LabelledChunk:
    """Check a chunk's inputs, and join them into one table.

    Rows of weight 0, or with only `weightless` labels, are dropped before anything is counted.
    `parts` are the fields of `LabelledRows`. `exclusive` is as for `read_labels`.
    """
    rows = LabelledRows(*parts)
    table = text_table(rows.texts, [name for name in columns if name != ROW])
    if ROW in columns:
        table = table.append_column(ROW, pa.array(np.arange(len(table))))
    check_length(n_rows(rows.labels), len(table))
    labels = read_labels(rows.labels, separator, exclusive)
    table = table.append_column(LABEL, labels.plain)
    if labels.soft is not None:
        table = table.append_column(SOFT_LABEL, labels.soft)
    for name, values, read in (
        (WEIGHT, rows.weights, sample_weights),
        (GROUP, rows.groups, group_hashes),
        (REPRESENTATIVE, rows.representative, representative_flags),
    ):
        if values is not None:
            check_length(n_rows(values), len(table))
            table = table.append_column(name, pa.array(read(values)))
    absent, met = np.zeros(len(table), bool), set[str]()
    if weightless:
        absent, met = weightless_rows(labels.plain, weightless)
    if rows.weights is not None:
        absent |= table[WEIGHT].to_numpy() == 0
    if absent.any():
        table, labels = table.filter(~absent), labels.filter(~absent)
    array = labels.plain
    textless = array.filter(is_blank(table)).drop_null()
    survey = labels.survey()._replace(n_textless=len(textless))
    if survey.form == SINGLE:
        survey = survey._replace(textless=tuple(textless[:100].to_pylist()))
    table = table.filter(array.is_valid()) if array.null_count else table
    return LabelledChunk(table, survey, array.null_count, int(absent.sum()), met)
