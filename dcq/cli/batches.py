"""Reading the batches that `dcq suggest` wrote, once somebody has filled them in."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd

from dcq.analyses.suggesting_candidates import unescaped
from dcq.cli.common import say
from dcq.cli.loading import InputRows, read_rows
from dcq.corpus.groups import representative_flags
from dcq.files.table import find_column
from dcq.support.atomic import is_stream
from dcq.support.columns import LABEL, REPRESENTATIVE, TEXT
from dcq.support.errors import DCQError
from dcq.support.locations import location
from dcq.text.inputs import as_texts

_OPTIONS_OF_THE_DATA = ("format", "sep", "quote", "columns", "encoding")


def read_as_batches(
    options: Namespace,
    paths: list[str],
    texts: Sequence[str],
    label: str | Sequence[str] | None = None,
) -> InputRows | None:
    """Read batches, which have their own format and header whatever those of DATA are.

    Their texts are in the columns `texts`, as DATA's are, or else in a column "text". The result
    is None if the files are something else, or are pipes, which can be read only once.
    """
    if any(path == "-" or ("://" not in path and is_stream(location(path))) for path in paths):
        return None
    plain = vars(options) | dict.fromkeys(_OPTIONS_OF_THE_DATA)
    for columns in (texts, [TEXT]):
        with suppress(DCQError):
            rows = read_rows(Namespace(**plain | {"text": columns}), label, data=paths)
            return rows if {LABEL, REPRESENTATIVE} <= set(rows.frame.columns) else None
    return None


def as_filled_in(rows: InputRows, label_separator: str | None) -> InputRows:
    """Prepare labelled rows, if they have representative flags as batches do.

    The flags become booleans in the column REPRESENTATIVE, and the texts lose their escapes.
    """
    if not (name := find_column(REPRESENTATIVE, list(rows.frame.columns))):
        return rows
    frame = rows.frame.rename(columns={name: REPRESENTATIVE})
    if not isinstance(frame, pd.DataFrame):
        meta = frame._meta.astype({REPRESENTATIVE: bool})
        return rows._replace(frame=frame.map_partitions(_tidied, label_separator, meta=meta))
    tidied = _tidied(frame, label_separator)
    if n_blank := len(frame) - len(tidied):
        say(
            f"Rows left out for having no label: {n_blank:,}. In a batch, write "
            f"{label_separator!r} alone for a text to which no label applies."
        )
    return rows._replace(frame=tidied)


def _tidied(frame: pd.DataFrame, label_separator: str | None) -> pd.DataFrame:
    if label_separator:  # Elsewhere a blank means that no label applies, but here it is work to do.
        frame = frame[_is_blank(frame[REPRESENTATIVE]) | ~_is_blank(frame[LABEL])]
    texts = pd.array(unescaped(as_texts(frame[TEXT])), frame[TEXT].dtype)
    flags = representative_flags(frame[REPRESENTATIVE])
    return frame.assign(**{TEXT: texts, REPRESENTATIVE: flags})


def _is_blank(cells: pd.Series) -> pd.Series:
    return cells.isna() | (cells.astype(object).astype(str).str.strip() == "")
