"""Figures by group: the columns that say each text's group, and sums within the groups."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dcq.corpus.pairing import check_length
from dcq.pipeline.types import RowGroups
from dcq.support.errors import DCQError, check_choice
from dcq.support.labels import spelling
from dcq.text.inputs import as_arrow, is_frame

PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MAX_GROUPS, _MAX_ESTIMATES = 2_000_000, 10_000_000
_STARTS_AS_A_DATE = r"\d{4}[-/]\d\d?([-/]\d|$)"
_OFFSET = r"(:\d\d(\.\d+)?) ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"  # A time counts as the clock showed it.


def column_names(frame: Any) -> list:
    return list(getattr(frame, "column_names", None) or frame.columns) if is_frame(frame) else []


def group_columns(texts: Any, by: Any, every: str | None) -> dict[Hashable, RowGroups]:
    """Find the columns to group by, with their names.

    `by` may name columns of the texts, or be a frame, or have a value for each text.
    """
    if every is not None:
        check_choice("every", every, PERIODS)
        if by is None:
            raise DCQError(
                f"every={every!r} groups dates into periods; name their column with by= or --by"
            )
    if by is None:
        return {}
    if is_frame(by) and getattr(by, "ndim", 2) == 2:  # A Dask Series has `columns` too.
        return {name: by[name] for name in column_names(by)}
    known, names = column_names(texts), [by] if isinstance(by, str) else by
    could_be_names = isinstance(names, list | tuple) and all(
        isinstance(name, str) for name in names
    )
    if isinstance(by, str) or (could_be_names and len(names) <= len(known) and {*names} & {*known}):
        for name in names:
            if name not in known:
                raise DCQError(
                    f"by={name!r} names a column, so the texts must be a frame that has it"
                )
        return {name: texts[name] for name in names}
    name = getattr(by, "name", None)
    return {name if isinstance(name, str) else "by": by}


def keys_of(columns: list, n_rows: int, every: str | None) -> pd.DataFrame:
    """Put a chunk's groups in a frame with numbered columns, with dates cut into periods."""
    values = [as_arrow(column, "groups").to_pandas(date_as_object=False) for column in columns]
    for column in values:
        check_length(len(column), n_rows)
    if every is not None:
        dates = list(map(_as_dates, values))
        if all(found is None for found in dates):
            raise DCQError(
                f"every={every!r} needs a column of dates in by, as datetimes or written like "
                f"2020-01-31, but a row has {[column.dropna()[:1].item() for column in values]}"
            )
        values = [
            column if found is None else found.dt.to_period(PERIODS[every]).dt.start_time
            for column, found in zip(values, dates, strict=True)
        ]
    return pd.DataFrame(dict(enumerate(values or [np.zeros(n_rows, int)])))


def _as_dates(column: pd.Series) -> pd.Series | None:
    """Read a column as dates in local time, or give None if it holds something else."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None)
    written = column.astype("string").str.strip().replace("", None)
    if not written.dropna()[:1].str.match(_STARTS_AS_A_DATE).all():
        return None
    dates = pd.to_datetime(
        written.str.replace(_OFFSET, r"\1", regex=True), format="ISO8601", errors="coerce"
    )
    if len(wrong := written[written.notna() & dates.isna()]):
        raise DCQError(
            f"{wrong.iloc[0]!r} is in a column of dates, but is not written like 2020-01-31; "
            "correct or remove that row"
        )
    return dates


def check_group_count(n_groups: int, n_classes: int) -> None:
    if n_groups > _MAX_GROUPS or n_groups * n_classes > _MAX_ESTIMATES:
        raise DCQError(
            f"there are too many groups: the limits are {_MAX_GROUPS:,} groups, and "
            f"{_MAX_ESTIMATES:,} groups times classes; use wider groups, such as months instead of "
            "days"
        )


class GroupSums(NamedTuple):
    keys: pd.DataFrame  # A row for each group, in order.
    sums: np.ndarray

    @classmethod
    def of(cls, keys: pd.DataFrame, values: np.ndarray) -> GroupSums:
        """Add up the rows of `values` that have equal rows of `keys`."""
        distinct, groups = number_groups(keys)
        entries = np.ones(len(groups)), (groups, np.arange(len(groups)))
        return cls(distinct, sparse.csr_matrix(entries, (len(distinct), len(groups))) @ values)

    @classmethod
    def added(cls, parts: list[GroupSums]) -> GroupSums:
        """Add up the sums of several chunks."""
        keys, sums = zip(*([part for part in parts if len(part.keys)] or parts[:1]), strict=True)
        return cls.of(stacked_keys(list(keys)), np.concatenate(sums))


def stacked_keys(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate keys. A part in which a column is all blank does not affect its type."""
    stacked = pd.concat([part.dropna(axis=1, how="all") for part in parts], ignore_index=True)
    return stacked.reindex(columns=parts[0].columns)


def matched(keys: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """Find each of `others` among the distinct `keys`, or give it a place after them all.

    A column that is numbers on one side and strings on the other, as from a CSV file, is compared
    as labels are.
    """
    both = stacked_keys([keys, others])
    for name in both.columns[both.dtypes == np.dtype(object)]:
        both[name] = both[name].map(spelling, na_action="ignore")
    groups = both.groupby(list(both.columns), dropna=False, sort=False).ngroup().to_numpy()
    places = np.arange(len(both)) + len(keys) - len(np.unique(groups[: len(keys)]))
    places[groups[: len(keys)]] = np.arange(len(keys))
    return places[groups[len(keys) :]]


def number_groups(keys: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Give the distinct rows in order, with blanks last, and each row's place among them."""
    groups = keys.groupby(list(keys.columns), dropna=False).ngroup().to_numpy()
    members = np.empty(groups.max(initial=-1) + 1, np.int64)
    members[groups] = np.arange(len(groups))
    return keys.take(members).reset_index(drop=True), groups
