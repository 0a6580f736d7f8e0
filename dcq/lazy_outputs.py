"""Lazy predictions: Dask's own collections, which also know how to be written as Parquet."""

from typing import Any

import dask.dataframe as dd
import pyarrow as pa


class LazyFrame(dd.DataFrame):
    """Parquet needs names that are strings, and the types of columns that hold objects."""

    _object_types: dict[str, pa.DataType]

    def to_parquet(self, path: Any, **options: Any) -> Any:
        return _write(self, self._object_types, path, options)


class LazySeries(dd.Series):
    _object_types: dict[str, pa.DataType]

    def to_parquet(self, path: Any, **options: Any) -> Any:
        return _write(self.to_frame(), self._object_types, path, options)


def writable(lazy: Any, object_types: dict[str, pa.DataType]) -> LazyFrame | LazySeries:
    result = (LazyFrame if lazy.ndim == 2 else LazySeries)(lazy.expr)
    vars(result)["_object_types"] = object_types
    return result


def _write(frame: dd.DataFrame, types: dict[str, pa.DataType], path: Any, options: dict) -> Any:
    named = frame.rename(columns={name: str(name) for name in frame.columns})
    schema = {name: types[name] for name, dtype in named.dtypes.items() if dtype == "O"}
    return dd.to_parquet(named, path, **({"schema": schema or "infer"} | options))
