"""Whatever users pass as texts, labels and weights, as Arrow tables in chunks."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

import numpy as np

from dcq.support.arrow import from_numpy, from_strings, pa, pc, without_views
from dcq.support.columns import FIELD_BREAK, TEXT
from dcq.support.errors import DCQError
from dcq.text.tokens import utf8_rows

MAX_TEXT_BYTES = 8 << 20
_BYTES_PER_CHUNK = 8 << 20
ROWS_PER_CHUNK = 1 << 20
_CELLS_LOOKED_AT = 100
# The steps of a Polars plan that promise no order of their rows.
_UNSTABLE_ORDER = re.compile(
    r"maintain_order: false|JOIN\b|SORT BY (?!.*maintain_order: true)|\.(shuffle|sample|unique)\("
)
_BLANK = rf"^[\s\pZ{FIELD_BREAK}]*$"


def is_dask(data: object) -> bool:
    return hasattr(data, "__dask_graph__")


def is_frame(data: object) -> bool:
    return hasattr(data, "columns") and not isinstance(data, pa.Array | pa.ChunkedArray)


def collected(data: Any) -> Any:
    """Compute a lazy frame of Polars, and give anything else as it is."""
    lazy_frame: Any = getattr(sys.modules.get("polars"), "LazyFrame", ())
    if not isinstance(data, lazy_frame):
        return data
    if _UNSTABLE_ORDER.search(data.explain(optimized=False)):
        raise DCQError(
            "this lazy frame may give its rows in another order each time, so they cannot be "
            "paired with labels or predictions; collect it, and take all the inputs from that"
        )
    return data.collect()


def only_column(data: Any) -> Any:
    """Return the column of a frame that has just one, and a wider frame as an array.

    Anything else is returned as it is.
    """
    if is_frame(data := collected(data)):
        names = list(getattr(data, "column_names", data.columns))
        return data[names[0]] if len(names) == 1 else np.asarray(data)
    return data


def as_arrow(values: Any, what: str) -> pa.Array:
    """Convert values to one plain Arrow array, with no views or dictionary codes.

    NaN becomes null. `what` names the values in error messages.
    """
    values = only_column(values)
    if type(values).__module__.startswith("polars"):
        values = values.to_arrow()
    if isinstance(values, str | bytes):
        raise DCQError(f"expected a collection of {what}, not one string; put it in a list")
    if isinstance(values, Mapping | set) or not isinstance(values, Iterable):
        raise DCQError(f"expected a sequence of {what}, not {type(values).__name__}")
    if isinstance(values, np.ndarray) and values.ndim != 1:
        if values.shape[1:] != (1,):
            raise DCQError(f"expected one column of {what}, not an array of shape {values.shape}")
        values = values[:, 0]
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if isinstance(values, np.ndarray) and values.dtype.kind == "T":
            values = values.tolist()
        try:
            values = values if hasattr(values, "__len__") else list(values)
            values = pa.array(values, _map_type(values), from_pandas=True)
        except (pa.ArrowException, UnicodeError, OverflowError) as error:
            raise DCQError(f"the {what} are not valid values of one type: {error}") from None
    values = without_views(values)
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if values.type == pa.string():
        values = values.cast(pa.large_string())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _map_type(values: Iterable[object]) -> pa.DataType | None:
    """Return the Arrow type of dictionaries whose keys are not strings, which it cannot infer."""
    first = next(
        (cell for cell in islice(values, _CELLS_LOOKED_AT) if isinstance(cell, dict) and cell), None
    )
    if first is None or isinstance(key := next(iter(first)), str):
        return None
    return pa.map_(pa.scalar(key).type, pa.float64())


def as_texts(texts: object) -> pa.LargeStringArray:
    """Check texts, and convert them to an Arrow array. A missing text counts as an empty one."""
    array = None if "pandas" in sys.modules else _without_pandas(texts)
    array = as_arrow(texts, "texts") if array is None else array
    if array.type != pa.large_string() and array.null_count == len(array):
        return pa.array([""] * len(array), pa.large_string())
    if array.type != pa.large_string():
        raise DCQError(f"texts must be strings, not {array.type}")
    if array.nbytes > MAX_TEXT_BYTES and utf8_rows(array).lengths.max() > MAX_TEXT_BYTES:
        raise DCQError(f"a text is longer than the limit of {MAX_TEXT_BYTES >> 20} MB; split it up")
    return array.fill_null("") if array.null_count else array


def is_blank(table: pa.Table) -> np.ndarray:
    """Flag the rows whose text has nothing but spaces, and breaks between fields."""
    texts = table[TEXT].combine_chunks()
    values, offsets = rows = utf8_rows(texts)
    blank = rows.lengths == 0
    if len(values):  # Most texts show by their first byte, a printable one, that they are not.
        first = values.take(offsets[:-1], mode="clip")
        unsure = np.flatnonzero(~blank & ((first <= ord(" ")) | (first > ord("~"))))
        found = pc.match_substring_regex(texts.take(from_numpy(unsure)), _BLANK)
        blank[unsure] = np.from_dlpack(found.cast(pa.uint8()))
    return blank


def _without_pandas(texts: object) -> pa.LargeStringArray | None:
    if isinstance(texts, list | tuple | np.ndarray):
        with suppress(TypeError, UnicodeError):
            return from_strings("" if text is None else text for text in texts)
    return None


def single_text(texts: object) -> str | None:
    """Return the text of a list that holds just one, if it is fit to bypass Arrow."""
    if type(texts) is not list or len(texts) != 1:
        return None
    try:
        return texts[0] if len(str.encode(texts[0])) <= MAX_TEXT_BYTES else None
    except TypeError, UnicodeError:
        return None


def text_columns_of(texts: object) -> tuple[str, ...]:
    """Return the name of a Series in a tuple, which is empty if there is no name."""
    name = getattr(texts, "name", None) if hasattr(texts, "index") and not is_frame(texts) else None
    return (name,) if isinstance(name, str) else ()


def text_table(data: Any, columns: Sequence[str] = ()) -> pa.Table:
    """Convert texts, or a frame with a text column, to a table that also has `columns`."""
    if not is_frame(data := collected(data)):
        data, found = {TEXT: data}, [TEXT]
    else:
        found = list(getattr(data, "column_names", data.columns))
    text = found[0] if len(found) == 1 else TEXT
    for name in (text, *columns):
        if name not in found and (name != TEXT or text not in found):
            raise DCQError(f"expected a frame with a column {name!r}; the columns are {found}")
    others = {name: as_arrow(data[name], name) for name in columns if name != TEXT}
    return pa.table({TEXT: as_texts(data[text]), **others})


def in_chunks(
    table: pa.Table, min_chunks: int = 4, max_rows: int = ROWS_PER_CHUNK
) -> list[pa.Table]:
    """Cut a table into slices of a few megabytes of text.

    There are at least `min_chunks` unless the table is tiny, and none has more than `max_rows`.
    """
    lengths = (utf8_rows(chunk).lengths for chunk in table[TEXT].chunks)
    ends = np.cumsum(np.concatenate([[], *lengths]) + 8)  # Even an empty text is work.
    total = int(ends[-1]) if len(ends) else 0
    n_chunks = max(min(min_chunks, total >> 18), total // _BYTES_PER_CHUNK)
    if n_chunks <= 1 and len(table) <= max_rows:
        return [table]
    cuts = ends.searchsorted(np.arange(1, n_chunks) * total // max(n_chunks, 1), "right")
    bounds = [
        bound
        for start, stop in pairwise([0, *cuts.tolist(), len(table)])
        for bound in range(start, stop, max_rows)
    ]
    return [table.slice(start, stop - start) for start, stop in pairwise([*bounds, len(table)])]


def is_dask_frame(data: object) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.Series | frames.DataFrame)
