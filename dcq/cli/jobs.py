"""What a command does to the rows that it streams: add answers to them, or keep some of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from dcq.files.cells import MIXED, as_values
from dcq.support.arrow import from_numpy
from dcq.text.inputs import text_table

if TYPE_CHECKING:  # `dcq dedupe` has no model, and starts sooner without these.
    from dcq.pipeline.answers import Answers
    from dcq.pipeline.model import Model


class Needs(NamedTuple):
    """What a job needs of its input."""

    columns: tuple[str, ...] = ()  # The columns that it reads besides the text.
    text_columns: tuple[str, ...] = ()  # Those to take the text from, unless --text says.
    is_slow: bool = False  # Whether a row takes so long that chunks should be small.
    reads_twice: bool = False  # Whether it surveys all the rows before any is written.

    @classmethod
    def of(cls, model: Model) -> Needs:
        return cls(tuple(model.columns), model.text_columns, model.encodes)


class Rows(NamedTuple):
    """A chunk of the input, as a job sees it."""

    inputs: pa.Table  # The text, and those of the job's columns that the input has.
    textless: np.ndarray
    key: Hashable  # This is the same each time that the chunk is read.


def model_inputs(model: Model, rows: Rows) -> pa.Table:
    """Check that the rows have the model's columns, and give those their plain types."""
    columns = {
        name: pa.array(as_values(column)) if column.type == MIXED else column
        for name, column in zip(rows.inputs.column_names, rows.inputs.columns, strict=True)
    }
    return text_table(pa.Table.from_arrays(list(columns.values()), list(columns)), model.columns)


class AddAnswers(NamedTuple):
    """The job of adding a model's answers to each row."""

    needs: Needs
    model: Model
    answers: Answers

    def columns(self, rows: Rows) -> pa.Table:
        """Predict the columns to add. They are null for a row with no text."""
        batches = self.model.batches(model_inputs(self.model, rows))
        table = pa.concat_tables(
            self.answers.columns(self.model.predict_unrouted(batch)) for batch in batches
        )
        if rows.textless.any():
            return table.take(from_numpy(np.arange(len(table)), ~rows.textless))
        return table


# This applies a function to all the chunks on the worker threads, and gives the results in order.
type MapChunks = Callable[[Callable[[Rows], object]], Iterable]


class KeepRows(ABC):
    """A job that writes some of the rows, unchanged."""

    needs: Needs

    def survey(self, map_chunks: MapChunks) -> None:  # noqa: B027
        """Look at all the rows first. It is called only if `needs.reads_twice`."""

    @abstractmethod
    def flags(self, rows: Rows) -> np.ndarray:
        """Flag the rows to keep."""


type Job = AddAnswers | KeepRows
