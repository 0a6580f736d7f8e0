"""Arrow tables and chunks of files as pandas frames."""

import pandas as pd
import pyarrow as pa

from dcq.files.dataset import Chunk, Dataset


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Convert a table, with dtypes that do not depend on the values at hand.

    For example, a missing value does not turn integers into floats.
    """

    def pandas_type(arrow_type: pa.DataType) -> object:
        if arrow_type in (pa.string(), pa.large_string()):
            return pd.StringDtype("pyarrow")
        return None if pa.types.is_floating(arrow_type) else pd.ArrowDtype(arrow_type)

    return table.to_pandas(types_mapper=pandas_type, ignore_metadata=True, use_threads=False)


def chunk_frame(chunk: Chunk, start: int, columns: list[str] | None = None) -> pd.DataFrame:
    """Read a chunk as a frame, indexed by each row's number in the corpus.

    Dask passes the `columns` that are needed.
    """
    table, kept = chunk.load(columns)
    index = pd.RangeIndex(start, start + chunk.part.n_rows)
    frame = (
        to_pandas(table).set_axis(index) if table.num_columns else to_pandas(table).reindex(index)
    )
    return frame if kept is None else frame[kept]


def whole_frame(dataset: Dataset) -> pd.DataFrame:
    parts = [chunk_frame(chunk, 0) for chunk in dataset.chunks()]
    return pd.concat(parts or [to_pandas(dataset.schema.empty_table())], ignore_index=True)
