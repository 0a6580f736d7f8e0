"""Sentiment140 (Go, Bhayani and Huang, 2009): its download, its manual test set and its splits."""

import zlib
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dcq.corpus.reading import read_sources, training_sources
from dcq.files.formats import open_sources
from dcq.files.records import CHUNK_BYTES
from dcq.files.table import ReadOptions
from dcq.support.columns import LABEL, TEXT
from dcq.support.errors import DCQError, check_choice
from dcq.support.locations import without_secrets
from dcq.text.inputs import as_texts
from dcq.text.tokens import utf8_rows

URL = "https://cs.stanford.edu/people/alecmgo/trainingandtestdata.zip"
SHA256 = "004a3772c8a7ff9bbfeb875880f47f0679d93fc63e5cf9cff72d54a8a6162e57"
_NEUTRAL = 2
_PAPER_TRAINING_ROWS = 1_000_000


class Sentiment140(NamedTuple):
    """Dask frames of text and label, 0 for negative and 4 for positive."""

    train: dd.DataFrame
    test: dd.DataFrame
    manual: dd.DataFrame | None  # The archive's hand-labelled tweets, without the neutral ones.


def read_sentiment140(
    path: str | PathLike | None = None, split: str = "checksum", seed: int = 0
) -> Sentiment140:
    """Read the Sentiment140 corpus of tweets, split into a training set and a test set.

    Parameters
    ----------
    path : str or path-like, default=None
        The official archive, or its training CSV file. By default the archive is downloaded, once,
        into the user's cache folder.
    split : {"checksum", "santos2019"}, default="checksum"
        With "checksum", a row trains if the CRC-32 of its text, modulo 8, is below 5, so that no
        text is on both sides. With "santos2019", texts that have both labels are dropped, a million
        random rows train, and the rest test.
    seed : int, default=0
        The seed of the "santos2019" split.

    Returns
    -------
    data : Sentiment140
        A named tuple of the Dask frames ``train``, ``test`` and ``manual``. Each has the columns
        "text" and "label", which is 0 for negative and 4 for positive. ``manual`` is the archive's
        hand-labelled test set without its neutral tweets, or None if only the CSV file was given.

    References
    ----------
    Sentiment140 is by Go, Bhayani and Huang (2009).

    Larissa Sayuri Futino Castro dos Santos, *Mining Large Amount of Short Text Data in your
    Desktop* (2019), section 5.10.

    Examples
    --------
    A file of two rows in the corpus's layout stands in for it here.

    >>> import tempfile
    >>> from pathlib import Path
    >>> import pandas as pd
    >>> rows = [[0, 1, "Mon", "NO_QUERY", "al", "so sad"], [4, 2, "Mon", "NO_QUERY", "bo", "yay"]]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "training.csv")
    ...     pd.DataFrame(rows).to_csv(path, header=False, index=False)
    ...     data = read_sentiment140(path)
    >>> len(data.train) + len(data.test)
    2
    """
    check_choice("split", split, ["checksum", "santos2019"])
    path = download() if path is None else path
    sources = open_sources(path, "sentiment140", None)
    wanted = ReadOptions.of(TEXT, LABEL, CHUNK_BYTES)
    rows = read_sources(training_sources(sources), "sentiment140", wanted)[[TEXT, LABEL]]
    if not pd.api.types.is_integer_dtype(rows[LABEL].dtype):
        raise DCQError(
            f"{without_secrets(path)} is not Sentiment140, whose first column holds 0 or 4, "
            "with no header"
        )
    if split == "checksum":
        rows = rows.map_partitions(
            _by_checksum, meta=_with_side(rows._meta, []), token="read"
        ).persist()
    else:
        rows = _as_in_the_paper(rows.persist(), seed)
    sources = [source for source in sources if "manual" in (source.member or "")]
    manual = None
    if sources:
        manual = read_sources(sources, "sentiment140", wanted)
        manual = manual[manual[LABEL] != _NEUTRAL][[TEXT, LABEL]]
    train, test = (rows[rows["side"] == side][[TEXT, LABEL]] for side in (0, 1))
    return Sentiment140(train, test, manual)


def download(url: str = URL, sha256: str = SHA256, folder: Path | None = None) -> Path:
    """Fetch the archive into the user's cache folder, unless it is there already."""
    import pooch

    folder = folder or pooch.os_cache("dcq")
    try:
        fetch = pooch.HTTPDownloader(progressbar=True)
        return Path(
            pooch.retrieve(url, sha256, "trainingandtestdata.zip", folder, downloader=fetch)
        )
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if "hash" in str(error) else type(error).__name__
        raise DCQError(
            f"could not download {url} ({cause}); get it another way and pass its path, as in "
            "`dcq sentiment140 trainingandtestdata.zip`"
        ) from error


def _with_side(rows: pd.DataFrame, sides: ArrayLike) -> pd.DataFrame:
    """Add a column that says where each row goes: 0 trains, 1 tests, and any other is dropped."""
    return rows.assign(side=np.asarray(sides, np.int8))


def _by_checksum(rows: pd.DataFrame) -> pd.DataFrame:
    encoded = as_texts(rows[TEXT]).cast("large_binary").to_pylist()
    return _with_side(rows, np.fromiter(map(zlib.crc32, encoded), np.uint32) % 8 >= 5)


def _as_in_the_paper(rows: dd.DataFrame, seed: int) -> dd.DataFrame:
    keys = rows.map_partitions(_hashed, meta=_hashed(rows._meta), token="read").compute()
    by_text = keys.groupby(TEXT)[LABEL]
    usable = np.flatnonzero(by_text.transform("min") == by_text.transform("max"))
    n_training = min(_PAPER_TRAINING_ROWS, len(keys) * 5 // 8)  # Fewer only in an excerpt.
    sides = np.full(keys.index.max() + 1, 2, np.int8)
    sides[keys.index[usable]] = np.random.default_rng(seed).permutation(len(usable)) >= n_training
    meta = _with_side(rows._meta, [])
    return rows.map_partitions(
        _by_row_number, dask.delayed(sides), meta=meta, token="read"
    ).persist()


def _hashed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(**{TEXT: utf8_rows(as_texts(rows[TEXT])).hashes()})


def _by_row_number(rows: pd.DataFrame, sides: np.ndarray) -> pd.DataFrame:
    return _with_side(rows, sides[rows.index])
