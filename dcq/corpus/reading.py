"""Files of texts as a Dask DataFrame."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import dask
import dask.dataframe as dd

from dcq.corpus.frames import chunk_frame, to_pandas
from dcq.files.dataset import Dataset
from dcq.files.formats import open_sources, open_tables
from dcq.files.records import CHUNK_BYTES
from dcq.files.source import Source
from dcq.files.table import BadLines, ReadOptions
from dcq.support.columns import LABEL, TEXT


def read_corpus(
    path: Any,
    text: str | Sequence[str] = TEXT,
    label: str | Sequence[str] | None = LABEL,
    *,
    format: str | None = None,
    columns: Sequence[str] | None = None,
    sep: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    skip_bad_lines: bool = False,
    chunk_bytes: int = CHUNK_BYTES,
    storage_options: dict | None = None,
) -> dd.DataFrame:
    """Open a corpus, to be read in chunks by whichever workers need them.

    Parameters
    ----------
    path : path, URL, folder, glob or a list of those
    text, label : str, or a list of them
        The columns that become "text" and "label". Case and spaces in the header do not matter. A
        file may lack a column called "label". Other columns keep their names. Several text
        columns are joined as fields, whose words a model keeps apart. Several label columns each
        say whether a row has that label. A dotted path, such as "data.text", names a nested field.
    format : str, optional
        One of `FORMATS`. By default the file's suffix decides, and the first line of a .txt file.
    columns : list of str, optional
        The names of the columns, for files with no header.
    sep : str, optional
        By default, whichever of comma, semicolon, tab and bar the header uses.
    quote : str, optional
        By default the double quote. "none" if no cell is quoted.
    encoding : str, optional
        By default UTF-8, and latin-1 for "sentiment140".
    skip_bad_lines : bool
        Leave out lines of CSV or JSON Lines that cannot be parsed, and warn of their number.
    chunk_bytes : int
        Roughly how much of the file makes a partition. Results never depend on it.
    storage_options : dict, optional
        For fsspec, with a URL.
    """
    sources = open_sources(path, format, encoding, storage_options)
    if format == "sentiment140":
        sources = training_sources(sources)
    options = ReadOptions.of(text, label, chunk_bytes, sep, quote, columns)
    bad_lines = BadLines()
    frame = read_sources(
        sources, format, options._replace(bad_lines=bad_lines if skip_bad_lines else None)
    )
    bad_lines.warn()
    return frame


def training_sources(sources: list[Source]) -> list[Source]:
    """Sentiment140's official archive holds the manual test set as well."""
    return [s for s in sources if s.member is None or "training" in s.member] or sources


def read_sources(sources: list[Source], format: str | None, options: ReadOptions) -> dd.DataFrame:
    return as_frame(Dataset(open_tables(sources, format, options), options))


def as_frame(dataset: Dataset) -> dd.DataFrame:
    chunks, meta = list(dataset.chunks()), to_pandas(dataset.schema.empty_table())
    starts = list(accumulate((chunk.part.n_rows for chunk in chunks), initial=0))
    with dask.config.set({"dataframe.convert-string": False}):
        if not chunks:
            return dd.from_pandas(meta, npartitions=1)
        return dd.from_map(
            chunk_frame,
            chunks,
            starts[:-1],
            meta=meta,
            label="read",
            divisions=[*starts[:-1], starts[-1] - 1],
            enforce_metadata=False,
        )
