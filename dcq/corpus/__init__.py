"""Getting corpora into Dask, and shuffling them there."""
