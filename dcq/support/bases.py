"""Base classes: for settings that scikit-learn can clone, and for objects that Dask must size."""

import inspect
import sys
from typing import Any, Self

from dcq.support.errors import DCQError


class Parameters:
    """Provides scikit-learn's `get_params`, `set_params` and repr without importing it.

    As in scikit-learn, a subclass's constructor must only store its arguments.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters of this object.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of nested objects, as ``<part>__<parameter>``.

        Returns
        -------
        params : dict
            Parameter names mapped to their values.

        Examples
        --------
        >>> import dcq
        >>> dcq.Linear(C=0.5).get_params()["C"]
        0.5
        """
        params = {name: getattr(self, name) for name in self._defaults()}
        nested = {
            f"{name}__{inner}": value
            for name, part in params.items()
            if deep and hasattr(part, "get_params") and not isinstance(part, type)
            for inner, value in part.get_params().items()
        }
        return params | nested

    def set_params(self, **values: object) -> Self:
        """Set the parameters of this object.

        Parameters
        ----------
        **values : dict
            New values by name. ``<part>__<parameter>`` names a parameter of a nested object.

        Returns
        -------
        self : object
            This object.

        Examples
        --------
        >>> import dcq
        >>> dcq.Linear().set_params(C=0.5)
        Linear(C=0.5)
        """
        for path in sorted(values, key=len):  # Set `a` before `a__b`.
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
            (name, repr(getattr(self, name)), repr(default_value))
            for name, default_value in self._defaults().items()
        )
        changed = (f"{name}={value}" for name, value, default in shown if value != default)
        return f"{type(self).__name__}({', '.join(changed)})"

    @classmethod
    def _defaults(cls) -> dict[str, object]:
        parameters = inspect.signature(cls).parameters
        return {name: parameters[name].default for name in sorted(parameters)}


class Sized:
    """A base for dataclasses that makes `sys.getsizeof`, and so Dask, count their fields."""

    def __sizeof__(self) -> int:
        return sum(map(size_of, vars(self).values()))


def size_of(part: Any) -> int:
    """Estimate the bytes in memory. A long container is judged by a sample of up to 100 items."""
    if isinstance(part, tuple | list | dict):
        items = list(part.values() if isinstance(part, dict) else part)
        sample = items[:: 1 + len(items) // 100]
        return sum(map(size_of, sample)) * len(items) // max(1, len(sample))
    if hasattr(part, "indptr"):
        return size_of((part.data, part.indices, part.indptr))
    return part.nbytes if hasattr(part, "nbytes") else sys.getsizeof(part)
