"""Named features for scikit-learn's classifiers: which terms count, and what they weigh."""

from copy import replace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
from dask.delayed import Delayed

from dcq.conquer.per_cluster.selection import Select, information_scores
from dcq.conquer.per_cluster.term_counts import TermCounts, count_terms, merge_counts
from dcq.corpus.shards import Corpus
from dcq.support.bases import Parameters
from dcq.support.errors import DCQError, check_choice, check_count, check_kind
from dcq.text.batch import Annotator
from dcq.text.tagger import in_language
from dcq.text.terms import Sizes, TermVocabulary, term_matrix
from dcq.text.words import Words

WEIGHTINGS = ("binary", "unit_binary", "tf", "unit_tf", "tfidf")
_CELLS_PER_STEP = 1 << 21


@dataclass(repr=False, eq=False)
class Terms(Parameters):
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

    source: Annotator | None = None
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
        total, multilabel = run.reduce("count", merge_counts, counts), corpus.labels.multilabel
        vocabulary = run.task(
            "select",
            _choose,
            annotator,
            total,
            terms=replace(self, source=None),
            multilabel=multilabel,
        )
        return vocabulary, corpus.map("features", TermVocabulary.weigh, vocabulary, matrices)

    def _check(self) -> None:
        check_choice("weighting", self.weighting, WEIGHTINGS)
        check_count("min_count", self.min_count)
        if self.select is not None:
            check_kind("select", self.select, Select, 'Select("frequency", 2000)')
            self.select.check()
        if not (self.ngrams or self.characters):
            raise DCQError("Terms needs ngrams, characters or both")
        for name, sizes in (("ngrams", self.ngrams), ("characters", self.characters)):
            if sizes is not None and (np.shape(sizes) != (2,) or not 1 <= sizes[0] <= sizes[1]):
                raise DCQError(f"{name} must be a pair such as (1, 2), not {sizes!r}")


def _choose(
    annotator: Annotator, counts: TermCounts, terms: Terms, multilabel: bool
) -> TermVocabulary:
    min_count, select = terms.min_count, terms.select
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
        annotator,
        terms.ngrams,
        terms.characters,
        terms.weighting,
        names,
        scores[kept],
        idf,
        len(common),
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
