"""Scoring one short text with the kernels of a batch, in buffers that each thread keeps.

Making a batch's arrays takes five times as long as the kernels do.
"""

import threading

import numpy as np

from dcq.compiled import Pinned
from dcq.compiled.hashing import hash_rows
from dcq.compiled.ragged import Ragged
from dcq.conquer.linear import svm
from dcq.conquer.linear.model import LinearScorer
from dcq.conquer.linear.ngrams import CHAR_NGRAM, N_FAMILIES, Ngrams, NgramSource
from dcq.conquer.linear.vocabulary import Rows, encode_rows
from dcq.conquer.repeats.model import NOT_REPEATED, RepeatedTexts, find_keys
from dcq.text.character_ngrams import cut_char_ngrams
from dcq.text.characters import characters
from dcq.text.scanner import LINK
from dcq.text.tokens import Scratch, Types, TypeTable, composed_row, normalise, scan

MAX_CHARACTERS = 1_000
_MAX_POINTS = 3 * MAX_CHARACTERS + 1  # Composing can make three characters of one.
_NO_SPANS = np.empty((0, 2), np.int32)
_of_thread = threading.local()


def scores_of_text(
    scorer: LinearScorer, text: str, fold_width: bool, repeated: RepeatedTexts | None
) -> np.ndarray | None:
    """Score one text of up to MAX_CHARACTERS, with the same result as `scorer.scores`.

    Return None if the text needs the general path, because it has a link to split into words or is
    among the `repeated` texts.
    """
    key, kept = (scorer.vocabulary.ngrams, fold_width), vars(_of_thread).setdefault("buffers", {})
    if key not in kept:
        kept[key] = _Buffers(*key)
    return kept[key].scores(scorer, text, repeated)


class _Buffers:
    """The arrays that scoring one text needs, each large enough for the longest text."""

    def __init__(self, ngrams: Ngrams, fold_width: bool) -> None:
        def rows(n_values: int, dtype: type, n_rows: int) -> Ragged:
            return Ragged(np.empty(n_values, dtype), np.zeros(n_rows + 1, np.int64))

        self.tables, self.scratch = characters(fold_width), Scratch.of(4 * _MAX_POINTS)
        self.types = TypeTable.of(_MAX_POINTS, _MAX_POINTS)
        self.words = rows(4 * _MAX_POINTS, np.int32, _MAX_POINTS)
        self.char_ngram_range = ngrams.char_ngram_range if CHAR_NGRAM in ngrams.families else None
        n_sizes = (
            ngrams.longest_char_ngram - ngrams.shortest_char_ngram + 1
            if self.char_ngram_range
            else 0
        )
        n_char_ngrams = n_sizes * (len(self.words.values) + 2 * _MAX_POINTS)
        most = N_FAMILIES * _MAX_POINTS + n_char_ngrams
        self.source = NgramSource.of(
            ngrams,
            rows(_MAX_POINTS, np.int32, 1),
            (np.empty(_MAX_POINTS, np.uint64), np.empty(_MAX_POINTS, np.uint64)),
            rows(n_char_ngrams, np.uint64, _MAX_POINTS),
            most,
        )
        columns, codes = rows(most, np.uint32, 1), np.empty(most, np.uint8)
        self.rows = Rows(columns, codes, float(ngrams.char_ngram_weight))
        self.positions = np.empty(2 << most.bit_length(), np.int64)
        self.values = np.empty(most, np.float32)
        hashes = self.source.form_hashes, self.source.word_hashes
        self.named = Types(self.types.forms, self.words, *hashes, self.types.kinds)
        self.place = np.empty(1, np.int64)
        kernels = scan, normalise, find_keys, cut_char_ngrams, encode_rows, svm.score
        self.kernels = list(map(Pinned, kernels))

    def scores(
        self, scorer: LinearScorer, text: str, repeated: RepeatedTexts | None
    ) -> np.ndarray | None:
        source, types, words, rows = self.source, self.types, self.words, self.rows
        scan, normalise, find, cut, encode, score = self.kernels
        index = np.ascontiguousarray(scorer.vocabulary.index, np.uint64)
        table = np.ascontiguousarray(scorer.table, np.float32)
        types.table.fill(0)
        n_types = scan.call(self.tables, composed_row(text), True, self.scratch, types, source.ids)
        normalise.call(self.tables, types.forms, types.kinds[:n_types], words)
        hash_rows(*types.forms, source.form_hashes[:n_types])
        hash_rows(*words, source.word_hashes[:n_types])
        if scorer.vocabulary.ngrams.links and LINK in types.kinds[:n_types].tobytes():
            return None
        if repeated is not None:
            find.call(source.ids, self.named, repeated.keys, repeated.patterns, self.place)
            if self.place.item() != NOT_REPEATED:
                return None
        most = N_FAMILIES * source.ids.offsets.item(1) + 1
        if self.char_ngram_range:
            used = Ragged(words.values, words.offsets[: n_types + 1])
            cut.call(used, *self.char_ngram_range, source.char_ngrams, _NO_SPANS)
            most += source.char_ngrams.offsets.item(n_types)
        positions = self.positions[: 2 << most.bit_length()]
        positions.fill(-1)
        encode.call(source, index, positions, rows.columns, rows.codes)
        n_outputs, n_kinds = scorer.shape
        out = np.zeros((1, n_outputs * n_kinds), np.float32)
        sums = np.empty(n_outputs + 1, np.float32)
        score.call(rows, table, self.values, sums, out)
        return out.reshape(1, n_outputs, n_kinds)
