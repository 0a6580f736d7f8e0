"""The types of what the public methods take and give.

The aliases are evaluated lazily, so this module imports none of the libraries that it names. Data
in memory is described by protocols, and not by the classes of pandas, Arrow and SciPy. Those
libraries ship no type hints, so a union that named one of their classes would accept anything.
"""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import dask.array as da
    import dask.bag as db
    import dask.dataframe as dd
    import numpy as np
    import pandas as pd
    from bokeh.plotting import figure
    from scipy import sparse

    from dcq.pipeline.lazy_outputs import LazyFrame, LazySeries


class SupportsArray(Protocol):
    """An array or a column of NumPy, pandas, Polars or Arrow."""

    def __array__(self) -> np.ndarray: ...


class Frame(Protocol):
    """A table of pandas, Polars, Arrow or Dask. A Polars frame may be lazy."""

    @property
    def columns(self) -> object: ...


class SparseMatrix(Protocol):
    """A sparse matrix or array of SciPy."""

    def toarray(self) -> np.ndarray: ...


class Estimator(Protocol):
    """A scikit-learn classifier or pipeline."""

    def fit(self, X: Any, y: Any, /) -> Any: ...

    def predict(self, X: Any, /) -> Any: ...

    def get_params(self) -> dict[str, Any]: ...


type DaskCollection = dd.Series | dd.DataFrame | da.Array | db.Bag
#: A value for each row. A frame stands for its only column.
type Column[Value] = Iterable[Value] | SupportsArray | Frame | DaskCollection

#: A missing text counts as an empty one. A frame needs a column "text", or just one column.
type InMemoryTexts = Iterable[str | None] | SupportsArray | Frame
type Texts = InMemoryTexts | DaskCollection

type Label = str | int | float | np.generic
type SoftLabel = Mapping[str, float] | Mapping[int, float]
#: For each text a label, several labels or a probability for each class; or an indicator matrix.
type RowLabels = Column[Label | Iterable[Label] | SoftLabel | None] | SparseMatrix
type RowWeights = Column[float]
type RowFlags = Column[bool | int | str | None]
type RowGroups = Column[object]
type ClassNames = Sequence[Label] | SupportsArray
type ClassWeight = str | dict[Any, float] | dict[Any, int]

type FilePath = str | PathLike[str]
#: Classes that a model file may hold beyond dcq's and scikit-learn's, or their dotted names.
type Trusted = Iterable[str | type]

# The results of the `predict` methods, for texts in memory or in Dask.
type LabelsResult = np.ndarray | sparse.csr_matrix | LazySeries | LazyFrame
type ColumnResult = np.ndarray | LazySeries
type MatrixResult = np.ndarray | LazyFrame
type FrameResult = pd.DataFrame | LazyFrame

type BokehFigure = figure
