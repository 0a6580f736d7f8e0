"""Named features for scikit-learn's classifiers: which terms count, and what they weigh."""

from copy import replace
from dataclasses import dataclass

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
    """The bag-of-words features that a scikit-learn `estimator` is trained on.

    Pass it to `DCQClassifier` as `features`, or to `KMeans` as `terms`. It does the work of
    scikit-learn's `TfidfVectorizer` out of core. All counts come from the training rows alone.

    Parameters
    ----------
    source : Annotator, default=None
        What terms are made of: words, as from `Words`, or tags, as from `PosTagger`. None means
        ``Words()``.
    ngrams : tuple of (int, int) or None, default=(1, 1)
        The least and the greatest number of consecutive words or tags in a term. If None, there are
        only character n-grams.
    characters : tuple of (int, int), default=None
        The least and the greatest length of the character n-grams within a word. If None, there are
        none.
    min_count : int, default=1
        Terms that occur less often than this are dropped.
    select : Select, default=None
        How to choose among the remaining terms. If None, all are kept.
    weighting : {"binary", "unit_binary", "tf", "unit_tf", "tfidf"}, default="tfidf"
        A term's value in a text: 1, its count, or scikit-learn's TF-IDF. "tfidf" and the "unit"
        weightings scale each text's vector to length 1.

    Examples
    --------
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> from dcq import DCQClassifier, Terms
    >>> features = Terms(ngrams=(1, 2), min_count=2, weighting="tf")
    >>> model = DCQClassifier(estimator=MultinomialNB(), features=features)
    >>> model.get_params()["features__ngrams"]
    (1, 2)
    """

    source: Annotator | None = None
    ngrams: Sizes = (1, 1)
    characters: Sizes = None
    min_count: int = 1
    select: Select | None = None
    weighting: str = "tfidf"

    def annotator(self, language: str) -> Annotator:
        """Return the annotator that makes the words or tags.

        Parameters
        ----------
        language : str
            The classifier's language, which is used if `source` names none.

        Returns
        -------
        Annotator
            `source`, or `Words`, in that language.
        """
        return in_language(self.source or Words(), language)

    def vectorise(self, corpus: Corpus, language: str) -> tuple[Delayed, list[Delayed]]:
        """Lay out the tasks that choose the vocabulary and turn the training rows into vectors.

        Parameters
        ----------
        corpus : Corpus
            The training rows, in shards.
        language : str
            The classifier's language.

        Returns
        -------
        vocabulary : Delayed
            A task that gives the `TermVocabulary`.
        vectors : list of Delayed
            For each shard, a task that gives a sparse matrix of shape (n_rows, n_terms).
        """
        self._check()
        return corpus.once(lambda: self._vectorise(corpus, language), self, language)

    def _vectorise(self, corpus: Corpus, language: str) -> tuple[Delayed, list[Delayed]]:
        run, (annotator, tags) = corpus.run, corpus.annotated(self.annotator(language))
        matrices = corpus.map(
            "terms", term_matrix, tags, ngrams=self.ngrams, characters=self.characters
        )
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
    """Apply `min_count` and `select` to the counted terms, which end up in alphabetical order."""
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
            f"no term is left: {len(common):,} terms occur at least min_count={min_count} times"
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


def _information(
    by: str, block: np.ndarray, counts: TermCounts, multilabel: bool
) -> np.ndarray | int:
    """Score a block of terms. With several labels per text, the labels' scores are added up."""
    n_texts, by_class = block[:, 1], block[:, 2:]
    if not multilabel:
        return information_scores(by, by_class, counts.class_sizes)
    return sum(
        information_scores(by, np.c_[hits, n_texts - hits], np.array([size, counts.n_texts - size]))
        for hits, size in zip(by_class.T, counts.class_sizes, strict=True)
    )
