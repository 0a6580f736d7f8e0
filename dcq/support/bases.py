"""Base classes: for settings that scikit-learn can clone, and for objects that Dask must size."""

import inspect
import sys
from typing import Any, Self

from dcq.support.errors import DCQError


class Parameters:
    """A base for classes whose constructors only store their arguments."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in self._defaults()}
        nested = {
            f"{name}__{inner}": value
            for name, part in own.items()
            if deep and hasattr(part, "get_params") and not isinstance(part, type)
            for inner, value in part.get_params().items()
        }
        return own | nested

    def set_params(self, **values: Any) -> Self:
        for path in sorted(values, key=len):  # A part is replaced before its own are set.
            name, _, inner = path.partition("__")
            if name not in (names := list(self._defaults())):
                raise DCQError(f"{self!r} has no parameter {name!r}; it has {names}")
            if inner:
                getattr(self, name).set_params(**{inner: values[path]})
            else:
                setattr(self, name, values[path])
        return self

    def __repr__(self) -> str:
        shown = (
            (name, repr(getattr(self, name)), repr(own)) for name, own in self._defaults().items()
        )
        changed = (f"{name}={value}" for name, value, default in shown if value != default)
        return f"{type(self).__name__}({', '.join(changed)})"

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters
        return {name: parameters[name].default for name in sorted(parameters)}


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
