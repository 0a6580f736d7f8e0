"""The texts that may still be offered for labelling, and random samples of them, out of core."""

from copy import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcq.corpus.chunks import TextChunk, chunked
from dcq.corpus.distinct import MIN_REPEATS
from dcq.corpus.sampling import N_COPIES, sample_distinct, sample_rows
from dcq.corpus.unlabelled import TextCorpus
from dcq.pipeline.model import Model
from dcq.pipeline.seen import SeenSample
from dcq.support.columns import FIELD_BREAK, GROUP, TEXT
from dcq.text.batch import Batch
from dcq.text.inputs import is_blank

# A text that makes up more of the rows than this is left to the random sample, which will soon draw
# it. If it were chosen on purpose, that sample could never stand for its rows.
_COMMON_FRACTION = 0.002


class Offered(NamedTuple):
    """The texts that were offered or labelled already."""

    texts: pa.Array  # Those that the user listed.
    seen: tuple[SeenSample, ...] = ()  # What a model remembers of any other training texts.
    folds_width: bool = True

    @classmethod
    def of(cls, listed: pa.Array, model: Model | None) -> Offered:
        # The corpus and the model may have a text with its escape, or without it.
        texts = pc.unique(pa.concat_arrays([listed, unescaped(listed)]))
        if model is None:
            return cls(texts)
        known = _fingerprints(pa.table({TEXT: texts}), model.folds_width)
        others = (seen.without(known) for seen in model.seen)
        return cls(texts, tuple(seen for seen in others if len(seen.codes)), model.folds_width)

    def groups_in(self, chunk: TextChunk, groups: np.ndarray) -> np.ndarray:
        """List the chunk's groups that have one of these texts. They come from `load_beside`."""
        found = groups < len(self.texts)
        if self.seen:
            fingerprints = _fingerprints(chunk.table, self.folds_width)
            for seen in self.seen:
                found |= seen.matches(fingerprints)
        return np.unique(groups[found])


class Candidates(NamedTuple):
    """Rows in a random order, of which none is a duplicate of another, or of an offered text."""

    random: pa.Table  # Each row of the corpus had the same chance to be here.
    others: pa.Table  # Each group of duplicates had the same chance, whatever its size.
    seed: int  # It differs from round to round.


def draw_candidates(
    corpus: TextCorpus, offered: Offered, n: int, n_random: int, n_others: int, seed: int
) -> Candidates:
    """Sample the texts that were not offered, for a batch of `n`.

    The tables have `n_random` and `n_others` rows, unless too few texts are left.
    """
    corpus, n_left = _without(corpus, offered)
    # With one seed for all rounds, each would draw what the round before had passed over.
    seed = int(np.random.SeedSequence([seed, n_left]).generate_state(1)[0] >> 1)
    drawn = sample_rows(corpus, n, seed)
    n_spare = n + round(1 / _COMMON_FRACTION)  # At most so many are in `drawn`, or are common.
    distinct = sample_distinct(corpus, n_others + n_spare, seed)
    is_common = distinct[N_COPIES].to_numpy() >= max(MIN_REPEATS, _COMMON_FRACTION * n_left)
    others = distinct.filter(~is_common).select(drawn.column_names)
    # If the other texts are too few to fill the batch, more of it is drawn at random.
    n_added = np.cumsum(~np.isin(drawn[GROUP].to_numpy(), others[GROUP].to_numpy()))
    random = drawn[: max(n_random, 1 + int(n_added.searchsorted(n - len(others))))]
    others = others.filter(~np.isin(others[GROUP].to_numpy(), random[GROUP].to_numpy()))
    return Candidates(random, others[:n_others], seed)


def unescaped(texts: pa.Array) -> pa.Array:
    """Remove the apostrophes that kept a spreadsheet from running texts as formulas."""
    return pc.replace_substring_regex(texts, rf"(^|{FIELD_BREAK} )'([=+\-@])", r"\1\2")


def _fingerprints(table: pa.Table, folds_width: bool) -> np.ndarray:
    batches = (Batch.from_table(part, (), folds_width) for part in chunked(table, ()))
    return np.concatenate([batch.tokens.fingerprints for batch in batches])


def _without(corpus: TextCorpus, offered: Offered) -> tuple[TextCorpus, int]:
    """Blank the offered texts and their duplicates, and count the rows that still have a text.

    The rows keep their positions, and no sample takes a blank one.
    """
    run, pairs = corpus.run, list(zip(corpus.chunks, corpus.groups, strict=True))
    shared = run.broadcast(offered)
    found = [run.task("sample", Offered.groups_in, shared, *pair) for pair in pairs]
    taken = run.task("sample", np.concatenate, found)
    chunks = run.persist([run.task("sample", _blanked, *pair, taken) for pair in pairs])
    n_left = sum(run.compute(*(run.task("sample", _n_texts, chunk) for chunk in chunks)))
    return corpus._replace(chunks=chunks), n_left


def _blanked(chunk: TextChunk, groups: np.ndarray, taken: np.ndarray) -> TextChunk:
    table, is_taken = chunk.table, pd.Index(groups).isin(taken)
    if not is_taken.any():
        return chunk
    texts = pc.if_else(is_taken, "", table[TEXT].combine_chunks())
    return replace(chunk, table=table.set_column(table.column_names.index(TEXT), TEXT, texts))


def _n_texts(chunk: TextChunk) -> int:
    return int(np.count_nonzero(~is_blank(chunk.table)))
