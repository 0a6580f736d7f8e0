"""Unlabelled texts on the workers, grouped by the search that `find_duplicates` uses.

Training's search relies on the labels to catch its mistakes. Without them it joins many short texts
that differ in meaning, such as three in ten of Banking77's questions.
"""

from collections.abc import Mapping, Sequence
from itertools import batched, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.corpus.chunks import TextChunk, chunked
from dcq.corpus.unlabelled import TextCorpus, read_chunks
from dcq.corpus.verified_search import Fingerprints, VerifiedSearch
from dcq.running.run import Run
from dcq.support.columns import TEXT
from dcq.text.sketches import exact_hashes
from dcq.text.tokens import utf8_rows


def load_beside(
    run: Run,
    known: pa.Array,
    texts: object,
    columns: Sequence[str] = (),
    values: Mapping[str, object] | None = None,
) -> TextCorpus:
    """Load the chunks of `read_chunks`, and find their duplicates and those of `known` texts.

    A row's group is a number. If the row is a duplicate of a known text, that number is the text's
    position in `known`, and otherwise it is greater than any such position.
    """
    chunks = run.persist(read_chunks(run, texts, columns, values or {}))
    tasks = run.persist([run.task("copies", _fingerprints, chunk) for chunk in chunks])
    bounds, n_textless = [0], 0
    with VerifiedSearch() as search:
        for table in chunked(known, ()):
            search.add(_fingerprints(TextChunk(table)))
        for some in batched(tasks, run.n_threads, strict=False):
            for found in run.compute(*some):
                search.add(found)
                bounds.append(bounds[-1] + len(found.hashes))
                n_textless += int(found.is_blank.sum())
        firsts = search.first_rows()[len(known) :].astype(np.uint64)
    groups = [run.broadcast(firsts[start:stop]) for start, stop in pairwise(bounds)]
    return TextCorpus(run, chunks, groups, bounds, n_textless)


def without_copies(texts: pa.Array) -> pa.Array:
    """Keep the first text of each group of duplicates, of texts that are in memory."""
    with VerifiedSearch() as search:
        for table in chunked(texts, ()):
            search.add(_fingerprints(TextChunk(table)))
        return texts.filter(search.first_rows() == np.arange(len(texts)))


def _fingerprints(chunk: TextChunk) -> Fingerprints:
    """Let even a text with no words match one that was retweeted, or trimmed by a spreadsheet."""
    trimmed = pc.utf8_trim_whitespace(chunk.table[TEXT].combine_chunks())
    hashes = exact_hashes(utf8_rows(trimmed))
    return Fingerprints.of(chunk.table, exact=False)._replace(hashes=hashes)
