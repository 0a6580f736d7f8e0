"""Lazy predictions: Dask's own collections, which also know how to be written as Parquet."""

from typing import Any

import dask.dataframe as dd
import pyarrow as pa

from dcq.pipeline.types import FilePath


class LazyFrame(dd.DataFrame):
    """A Dask frame of predictions that can be written as Parquet.

    Parquet needs column names that are strings, and the types of columns that hold objects.
    """

    _object_types: dict[str, pa.DataType]

    def to_parquet(self, path: FilePath, **options: Any) -> Any:
        return _write(self, self._object_types, path, options)


class LazySeries(dd.Series):
    """A Dask series of predictions that can be written as Parquet, as a frame of one column."""

    _object_types: dict[str, pa.DataType]

    def to_parquet(self, path: FilePath, **options: Any) -> Any:
        return _write(self.to_frame(), self._object_types, path, options)


def writable(
    lazy: dd.DataFrame | dd.Series, object_types: dict[str, pa.DataType]
) -> LazyFrame | LazySeries:
    """Wrap a Dask collection, with the Arrow types of its columns that hold objects."""
    result = (LazyFrame if lazy.ndim == 2 else LazySeries)(lazy.expr)
    vars(result)["_object_types"] = object_types
    return result


def _write(
    frame: dd.DataFrame, types: dict[str, pa.DataType], path: FilePath, options: dict
) -> Any:
    named = frame.rename(columns={name: str(name) for name in frame.columns})
    if options.get("write_index", True):
        named = named.rename_axis(index=named.index.name or "index")
    schema = pa.Schema.from_pandas(named._meta, preserve_index=options.get("write_index", True))
    for number, field in enumerate(schema):
        if field.type == pa.null():
            schema = schema.set(number, field.with_type(types.get(field.name, pa.string())))
    return dd.to_parquet(named, path, **({"schema": schema} | options))
