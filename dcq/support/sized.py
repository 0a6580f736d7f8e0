"""The memory that an object's arrays hold, which Dask must know to spill in time."""

import sys
from typing import Any


class Sized:
    """A base for dataclasses."""

    def __sizeof__(self) -> int:
        return sum(map(size_of, vars(self).values()))


def size_of(part: Any) -> int:
    if isinstance(part, tuple | list | dict):
        items = list(part.values() if isinstance(part, dict) else part)
        some = items[:: 1 + len(items) // 100]
        return sum(map(size_of, some)) * len(items) // max(1, len(some))
    if hasattr(part, "indptr"):
        return size_of((part.data, part.indices, part.indptr))
    return part.nbytes if hasattr(part, "nbytes") else sys.getsizeof(part)
