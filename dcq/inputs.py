import pyarrow as pa
def as_texts(t): return t if isinstance(t, pa.Array) else pa.array(t, pa.large_string())
