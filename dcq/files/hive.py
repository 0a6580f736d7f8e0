"""Columns that are kept in the names of folders, as in day=3/label=spam/part-0.parquet."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

import pyarrow as pa

FolderValues = tuple[tuple[str, str | None], ...]

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")


def is_partition(folder: str) -> bool:
    return "=" in folder[1:]


def partition_of(path: str, root: str) -> FolderValues:
    """Parse the key=value folders inside `root` and those that `root` ends in, but none above.

    >>> partition_of("/run=1/table/day=3/new/who=a%2Fb/0.pq", "/run=1/table/day=3")
    (('day', '3'), ('who', 'a/b'))
    """
    folders = path.split("/")[:-1]
    first = min(len(folders), len(root.rstrip("/").split("/"))) if root else 0
    while first and is_partition(folders[first - 1]):
        first -= 1
    pairs = (folder.split("=", 1) for folder in folders[first:] if is_partition(folder))
    return tuple((unquote(key), None if value == _NULL else unquote(value)) for key, value in pairs)


def typed_values(partitions: Sequence[FolderValues]) -> list[dict[str, pa.Scalar]]:
    """Convert the values to Arrow scalars, which are integers if all of a key's values are.

    Arrow's parser of partitions is not used, because it would turn 007 into 7.
    """
    textual = {
        key
        for partition in partitions
        for key, value in partition
        if value is not None and not (_INTEGER.fullmatch(value) and abs(int(value)) < 1 << 63)
    }

    def typed(key: str, value: str | None) -> pa.Scalar:
        spelling = pa.scalar(value, pa.large_string())
        return spelling if key in textual else spelling.cast(pa.int64())

    return [{key: typed(key, value) for key, value in partition} for partition in partitions]
