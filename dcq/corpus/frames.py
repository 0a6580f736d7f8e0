"""Arrow tables as the partitions of a Dask DataFrame."""

import pandas as pd
import pyarrow as pa


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Types that do not depend on the values at hand: a gap does not turn integers into floats."""

    def pandas_type(arrow_type: pa.DataType) -> object:
        if arrow_type in (pa.string(), pa.large_string()):
            return pd.StringDtype("pyarrow")
        return None if pa.types.is_floating(arrow_type) else pd.ArrowDtype(arrow_type)

    return table.to_pandas(types_mapper=pandas_type, ignore_metadata=True, use_threads=False)
