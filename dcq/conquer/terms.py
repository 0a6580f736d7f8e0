"""Named features for scikit-learn's classifiers: which terms count, and what they weigh."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc
from dask.delayed import Delayed
from scipy import sparse
from sklearn.base import BaseEstimator

from dcq.conquer.selection import Select, information_scores
from dcq.conquer.term_counts import (
    Sizes,
    TermCounts,
    TermMatrix,
    count_terms,
    merge_counts,
    term_matrix,
)
from dcq.corpus.shards import MIN_SHARDS, Corpus
from dcq.errors import DCQError
from dcq.model_file import storable
from dcq.running.run import Sized
from dcq.settings import check_choice, check_count
from dcq.text.batch import Annotator, Tags
from dcq.text.tagger import in_language
from dcq.text.words import Words

WEIGHTINGS = ("binary", "unit_binary", "tf", "unit_tf", "tfidf")
_CELLS_PER_STEP = 1 << 21


@storable
@dataclass(repr=False, eq=False)
class Terms(BaseEstimator):
    """The features of an `estimator`. All counts come from the training rows alone.

    Parameters
    ----------
    source : annotator, optional
        What terms are made of: `Words(...)`, the default, or tags, such as `PosTagger()`.
    ngrams : (int, int) or None
        The fewest and the most of them in a row that make a term.
    characters : (int, int), optional
        The same for runs of characters within a word.
    min_count : int
        Drop terms that occur less often.
    select : Select, optional
        Then keep only the best.
    weighting : "binary", "unit_binary", "tf", "unit_tf" or "tfidf"
        "unit" brings each text to length 1. So does "tfidf", which is scikit-learn's formula.
    """

    source: Any = None
    ngrams: Sizes = (1, 1)
    characters: Sizes = None
    min_count: int = 1
    select: Select | None = None
    weighting: str = "tfidf"

    def annotator(self, language: str) -> Annotator:
        return in_language(self.source or Words(), language)

    def vectorise(self, corpus: Corpus, language: str) -> tuple[Delayed, list[Delayed]]:
        """Return the `TermVocabulary`, and each shard's vectors."""
        self._check()
        return corpus.once(lambda: self._vectorise(corpus, language), self, language)

    def _vectorise(self, corpus: Corpus, language: str) -> tuple[Delayed, list[Delayed]]:
        run, (annotator, tags) = corpus.run, corpus.annotated(self.annotator(language))
        sizes: dict[str, Any] = {"ngrams": self.ngrams, "characters": self.characters}
        matrices = corpus.map("terms", term_matrix, tags, **sizes)
        counts = corpus.map(
            "count", count_terms, matrices, corpus.shards, n_classes=len(corpus.labels.classes)
        )
        while len(counts) > 1:
            groups = (counts[at : at + MIN_SHARDS] for at in range(0, len(counts), MIN_SHARDS))
            counts = [run.task("count", merge_counts, group) for group in groups]
        vocabulary = run.task(
            "select", _choose, annotator, counts[0], min_count=self.min_count, select=self.select,
            weighting=self.weighting, multilabel=corpus.labels.multilabel, **sizes,
        )  # fmt: skip
        return vocabulary, corpus.map("features", TermVocabulary.weigh, vocabulary, matrices)

    def _check(self) -> None:
        check_choice("weighting", self.weighting, WEIGHTINGS)
        check_count("min_count", self.min_count)
        if self.select is not None:
            self.select.check()
        if not (self.ngrams or self.characters):
            raise DCQError("Terms needs ngrams, characters or both")
        for name, sizes in (("ngrams", self.ngrams), ("characters", self.characters)):
            if sizes is not None and (np.shape(sizes) != (2,) or not 1 <= sizes[0] <= sizes[1]):
                raise DCQError(f"{name} must be a pair such as (1, 2), not {sizes!r}")


@storable
@dataclass(frozen=True)
class TermVocabulary(Sized):
    """The chosen terms, in alphabetical order, which is that of the columns."""

    annotator: Annotator
    ngrams: Sizes
    characters: Sizes
    weighting: str
    names: list[str]
    scores: np.ndarray
    idf: np.ndarray
    n_candidates: int  # Terms that reached the minimum count.

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_columns"}

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    def transform(self, tags: Tags) -> sparse.csr_matrix:
        return self.weigh(term_matrix(tags, self.ngrams, self.characters))

    def weigh(self, matrix: TermMatrix) -> sparse.csr_matrix:
        known = self._columns
        columns = np.array([known.get(name, -1) for name in matrix.names.to_pylist()], np.int32)
        own = np.flatnonzero(columns >= 0)
        moves = (np.ones(len(own)), (own, columns[own]))
        vectors = matrix.counts @ sparse.csr_matrix(moves, (len(columns), len(self.names)))
        vectors.sort_indices()
        if self.weighting.endswith("binary"):
            vectors.data[:] = 1
        if self.weighting == "tfidf":
            vectors.data *= self.idf[vectors.indices]
        if self.weighting not in ("binary", "tf"):
            lengths = np.sqrt(vectors.power(2).sum(axis=1).A1)
            vectors.data /= np.repeat(lengths, np.diff(vectors.indptr))
        return vectors


def _choose(
    annotator: Annotator, counts: TermCounts, min_count: int, select: Select | None,
    weighting: str, multilabel: bool, ngrams: Sizes, characters: Sizes,
) -> TermVocabulary:  # fmt: skip
    common = np.flatnonzero(counts.table[:, 0].toarray() >= min_count)
    common = common[pc.sort_indices(counts.names.take(common)).to_numpy()]
    table = counts.table[common]
    scores, n_texts = table[:, :2].toarray().T.astype(float)
    if select is not None and select.by != "frequency":
        step = max(1, _CELLS_PER_STEP // table.shape[1])
        for at in range(0, len(common), step):
            block = table[at : at + step].toarray()
            scores[at : at + step] = _information(select.by, block, counts, multilabel)
    kept = np.arange(len(common)) if select is None else select.keep(scores)
    if not len(kept):
        raise DCQError(
            f"no term is left: {len(common):,} occur at least min_count={min_count} times"
            + (f", and none of them scores above zero by {select.by}" if select else "")
        )
    idf = 1 + np.log((1 + counts.n_texts) / (1 + n_texts[kept]))
    names = counts.names.take(common[kept]).to_pylist()
    return TermVocabulary(
        annotator, ngrams, characters, weighting, names, scores[kept], idf, len(common)
    )


def _information(by: str, block: np.ndarray, counts: TermCounts, multilabel: bool) -> Any:
    """With several labels per text, a term's score is the sum of its scores for each label."""
    n_texts, by_class = block[:, 1], block[:, 2:]
    if not multilabel:
        return information_scores(by, by_class, counts.class_sizes)
    return sum(
        information_scores(by, np.c_[hits, n_texts - hits], np.array([size, counts.n_texts - size]))
        for hits, size in zip(by_class.T, counts.class_sizes, strict=True)
    )
