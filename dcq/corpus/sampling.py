"""Random samples of a corpus that have no two duplicates, drawn out of core.

Each group of duplicates, or each row, gets a random key from its hash, and those with the least
keys are the sample. So it does not depend on the chunks.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from dcq.compiled.hashing import salt
from dcq.corpus.chunks import TextChunk
from dcq.corpus.unlabelled import TextCorpus
from dcq.support.columns import GROUP, ROW, TEXT
from dcq.text.inputs import is_blank
from dcq.text.tokens import utf8_rows

N_COPIES, _KEY = "\0rows in the group", "\0sample key"


def sample_distinct(corpus: TextCorpus, size: int, seed: int) -> pa.Table:
    """Draw up to `size` groups of duplicates, and give one row of each, in a random order.

    Besides the chunks' columns, the table has ROW for the row's position in the corpus, GROUP for
    its group's hash, and N_COPIES for that group's size. Blank texts are left out. The
    texts do not depend on the order of the rows.
    """
    return _drawn(corpus, _of_chunk, _merged, size, seed)


def sample_rows(corpus: TextCorpus, size: int, seed: int) -> pa.Table:
    """Draw rows at random, skipping the duplicates of those already drawn, until there are `size`.

    Besides the chunks' columns, the table has ROW and GROUP. Blank texts are left out.
    """
    return _drawn(corpus, _rows_of_chunk, _merged_rows, size, seed)


def _drawn(
    corpus: TextCorpus, of_chunk: Callable, merged: Callable, size: int, seed: int
) -> pa.Table:
    run, of_chunks = corpus.run, zip(corpus.chunks, corpus.groups, corpus.bounds, strict=False)
    parts = [
        run.task("sample", of_chunk, chunk, groups, first_row=first, size=size, seed=seed)
        for chunk, groups, first in of_chunks
    ]
    (sample,) = run.compute(run.reduce("sample", partial(merged, size=size), parts))
    return sample.drop_columns(_KEY)


def random_keys(hashes: np.ndarray, seed: int) -> np.ndarray:
    """Turn hashes into others, which are in an order that only the seed decides."""
    salt(hashes, seed, keys := np.empty_like(hashes))
    return keys


def _of_chunk(
    chunk: TextChunk, groups: np.ndarray, first_row: int, size: int, seed: int
) -> pa.Table:
    rows = np.flatnonzero(~is_blank(chunk.table))
    keys = random_keys(groups[rows], seed)
    if len(rows) > size:
        is_least = keys <= np.sort(pd.unique(keys))[:size][-1]
        rows, keys = rows[is_least], keys[is_least]
    more = {ROW: first_row + rows, GROUP: groups[rows], N_COPIES: np.ones_like(rows), _KEY: keys}
    table = _with_columns(chunk.table.take(rows), more)
    return _merged([table], size)


def _merged(tables: list[pa.Table], size: int) -> pa.Table:
    """Keep the groups with the least keys, each as the first row that has its shortest text."""
    table = _stacked(tables)
    keys, texts = table[_KEY].to_numpy(), utf8_rows(table[TEXT].combine_chunks())
    order = np.lexsort((table[ROW].to_numpy(), texts.hashes(), texts.lengths, keys))
    firsts = np.unique(keys[order], return_index=True)[1]
    n_copies = np.add.reduceat(table[N_COPIES].to_numpy()[order], firsts)
    kept = table.take(order[firsts[:size]])
    return kept.set_column(kept.column_names.index(N_COPIES), N_COPIES, pa.array(n_copies[:size]))


def _rows_of_chunk(
    chunk: TextChunk, groups: np.ndarray, first_row: int, size: int, seed: int
) -> pa.Table:
    rows = np.flatnonzero(~is_blank(chunk.table))
    keys = random_keys(random_keys((first_row + rows).astype(np.uint64), seed) ^ groups[rows], seed)
    drawn = _first_drawn(keys, groups[rows], size)
    rows = rows[drawn]
    more = {ROW: first_row + rows, GROUP: groups[rows], _KEY: keys[drawn]}
    return _with_columns(chunk.table.take(rows), more)


def _merged_rows(tables: list[pa.Table], size: int) -> pa.Table:
    table = _stacked(tables)
    return table.take(_first_drawn(table[_KEY].to_numpy(), table[GROUP].to_numpy(), size))


def _first_drawn(keys: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    order = keys.argsort()
    return order[~pd.Index(groups[order]).duplicated()][:size]


def _with_columns(table: pa.Table, columns: dict[str, np.ndarray]) -> pa.Table:
    for name, values in columns.items():
        table = table.append_column(name, pa.array(values))
    return table


def _stacked(tables: list[pa.Table]) -> pa.Table:
    tables = [table for table in tables if len(table)] or tables[:1]
    return pa.concat_tables(tables, promote_options="permissive")
