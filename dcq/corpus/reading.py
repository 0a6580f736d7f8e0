"""Files of texts as a Dask DataFrame."""

from collections.abc import Sequence
from itertools import accumulate
from os import PathLike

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
    path: str | PathLike | Sequence[str | PathLike],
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
    """Open files of texts as a lazy frame, whose chunks are read by the workers that need them.

    Parameters
    ----------
    path : str, path-like or list of those
        A file, URL, folder or glob pattern.
    text : str or list of str, default="text"
        The column that becomes "text". Several columns are joined as fields, whose words a model
        keeps apart. Case and spaces in the header do not matter. A dotted path, such as
        "data.text", names a nested field.
    label : str, list of str or None, default="label"
        The column that becomes "label", named in the same way. Several columns each say whether a
        row has that label. A file may lack a column called "label".
    format : str, default=None
        One of "csv", "tsv", "json", "jsonl", "parquet", "arrow", "xlsx", "fasttext", "lines",
        "folders" and "sentiment140". By default the file's suffix decides, or
        for a .txt file its first line.
    columns : list of str, default=None
        The names of the columns, for files with no header.
    sep : str, default=None
        The delimiter. By default, whichever of comma, semicolon, tab and bar the header uses.
    quote : str, default=None
        The quoting character, by default the double quote. Pass "none" if no cell is quoted.
    encoding : str, default=None
        The encoding of the files. By default UTF-8, and latin-1 for the format "sentiment140".
    skip_bad_lines : bool, default=False
        If True, leave out lines of CSV or JSON Lines that cannot be parsed, and warn of their
        number.
    chunk_bytes : int, default=6291456
        Roughly how many bytes of a file make a partition (6 MiB). Results never depend on it.
    storage_options : dict, default=None
        Options that fsspec needs to open a URL.

    Returns
    -------
    corpus : dask.dataframe.DataFrame
        A frame with the columns "text" and, if there are labels, "label". Other columns keep their
        names.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "reviews.csv")
    ...     rows = pd.DataFrame({"review": ["Loved it", "Too slow"], "stars": [5, 2]})
    ...     rows.to_csv(path, index=False)
    ...     rows = read_corpus(path, text="review", label="stars").compute()
    >>> rows["text"].tolist(), rows["label"].tolist()
    (['Loved it', 'Too slow'], [5, 2])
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
    """Leave out the manual test set, which Sentiment140's official archive also holds."""
    return [
        source for source in sources if source.member is None or "training" in source.member
    ] or sources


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
