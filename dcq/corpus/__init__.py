"""Corpora as Dask collections: reading, pairing, shuffling and labelling them."""
