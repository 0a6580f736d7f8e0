"""`TopicModel`, the estimator that finds the topics of unlabelled texts."""

import copy
import uuid
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from dcq.analyses.grouping import group_columns
from dcq.analyses.topics import counting
from dcq.analyses.topics.finding import Request, find_topics
from dcq.analyses.topics.summary import Summary
from dcq.corpus.unlabelled import read_chunks
from dcq.estimators.state import without_local_paths
from dcq.estimators.text_estimator import TextEstimator
from dcq.persistence.archive import size_of_sections, write_sections
from dcq.pipeline.compression import compress_model
from dcq.pipeline.model import Model
from dcq.pipeline.schema import PARTS
from dcq.pipeline.settings import check_encoder, seed_of
from dcq.pipeline.types import FilePath, RowGroups, Texts
from dcq.running.run import Run
from dcq.running.sizes import bytes_in
from dcq.support.errors import DCQError, check_count
from dcq.text.inputs import collected, text_columns_of

MAX_TOPICS = 500  # The sample then has about 40 texts for each.


@dataclass(frozen=True, repr=False, eq=False)
class _FittedTopics:
    model: Model
    summary: Summary
    seconds: dict[str, float]
    counts: pd.DataFrame | None = None
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)  # For the dashboard.

    def __reduce__(self) -> tuple:
        """Leave out the texts and the groups' names, as a pickle is passed on like a file."""
        return _FittedTopics, (self.model, self.summary.without_examples(), self.seconds)


class TopicModel(TextEstimator[_FittedTopics]):
    """A model that finds the topics of millions of unlabelled texts, and gives each text one.

    A sample of up to 20,000 distinct texts is clustered by meaning. A fast linear classifier is
    trained on those clusters, and assigns all the texts out of core. It needs no download, and
    works in any script.

    Topics are numbered from 0, the largest first. They are the classes of the ``predict`` methods,
    which are those of `DCQClassifier`. Work runs on the current Dask client, or on local threads if
    there is none.

    Parameters
    ----------
    n_topics : int, default=None
        The number of topics, from 2 to 500. None chooses up to 100, by how well they keep similar
        texts together.
    encoder : bool, str or path-like, default=False
        Whether to cluster a pretrained sentence encoder's vectors, which know synonyms. Only
        the sample is encoded, and the fitted model does not need the encoder. True picks one by the
        language of the texts. A string or a path names a model on the Hugging Face hub, or a
        folder. It needs the extra ``encoder``.
    random_state : int, RandomState instance or None, default=0
        The seed. The same integer gives the same topics on any number of cores, from rows in any
        order. None draws a new seed for each fit.

    Attributes
    ----------
    topics_ : pandas.DataFrame
        A row for each topic, with the columns "topic" (its number), "size" (its rows, duplicates
        included), "terms" (up to ten distinctive words and phrases) and "examples" (up to three
        texts at its centre). The examples are left out of a saved, pickled or deep-copied model,
        unless `save` is asked for them.
    counts_ : pandas.DataFrame
        What `count` would give for the texts and groups of `fit`. It is not saved with the model.
    n_textless_ : int
        The number of rows whose text was missing or blank. They count towards no topic.
    seconds_ : dict of str to float
        The time that each stage's tasks took, added over cores. "topics" is the time on the clock.
    classes_ : ndarray of shape (n_topics,)
        The topics' numbers, in the order of the columns of `predict_proba`.
    model_ : object
        The fitted classifier, whose structure is internal.

    See Also
    --------
    suggest : Choose texts to label, once you know which classes you want.

    References
    ----------
    Larissa Sayuri Futino Castro dos Santos, *Mining Large Amount of Short Text Data in your
    Desktop*, 2019, for clustering a sample and assigning the rest.

    Examples
    --------
    >>> from dcq import TopicModel
    >>> texts = ["cold rain today", "more cold rain", "rain and cold wind", "a late goal", "goal!"]
    >>> model = TopicModel(n_topics=2).fit(texts)
    >>> model.topics_[["topic", "size", "terms"]]
       topic  size         terms
    0      0     3  [rain, cold]
    1      1     2        [goal]
    >>> model.predict(["what a goal"]).tolist()
    [1]
    """

    def __init__(
        self,
        n_topics: int | None = None,
        *,
        encoder: bool | FilePath = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_topics = n_topics
        self.encoder = encoder
        self.random_state = random_state

    def fit(
        self,
        X: Texts,
        y: object = None,
        *,
        by: str | RowGroups | None = None,
        every: str | None = None,
    ) -> Self:
        """Find the topics of some texts, and count the texts of each.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts, in any form that `DCQClassifier.fit` takes.
        y : None
            It is ignored, and is here for scikit-learn's pipelines.
        by : str, list of str or array-like, default=None
            The groups within which to count, as for `count`. They do not change the topics.
        every : {"hour", "day", "week", "month", "quarter", "year"}, default=None
            Cut the dates in `by` into these periods.

        Returns
        -------
        self : TopicModel
            The fitted model.

        Examples
        --------
        >>> from dcq import TopicModel, generate_corpus
        >>> len(TopicModel(4).fit(generate_corpus(500)["text"]).topics_)
        4
        """
        if self.n_topics is not None:
            check_count("n_topics", self.n_topics, 2, MAX_TOPICS)
        check_encoder(encoder := self.encoder or False)
        X, by = collected(X), collected(by)
        seed, groups = seed_of(self.random_state), group_columns(X, by, every)
        with Run("topics", identity := uuid.uuid4().hex, trains="topics") as run:
            found = find_topics(run, X, Request(self.n_topics, encoder, seed, groups, every))
            run.announce("figures", model=found.summary.figures(run.may_quote_texts))
        model = replace(found.model, text_columns=text_columns_of(X))
        self._fitted = _FittedTopics(model, found.summary, run.seconds, found.counts, identity)
        return self

    def count(
        self, X: Texts, by: str | RowGroups | None = None, *, every: str | None = None
    ) -> pd.DataFrame:
        """Count the texts of each topic, in all or within groups such as days, out of core.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts, which need not be those of `fit`. Blank ones are left out.
        by : str, list of str or array-like, default=None
            Count within each group. Give the names of columns of a frame `X`, or a value for each
            text.
        every : {"hour", "day", "week", "month", "quarter", "year"}, default=None
            Cut the dates in `by` into these periods. A period is named by its start.

        Returns
        -------
        counts : pandas.DataFrame
            A row for each group and topic, with the columns of `by`, then "topic", "size", and
            "share", which is the topic's fraction of the group's texts.

        Examples
        --------
        >>> from dcq import TopicModel
        >>> texts = ["cold rain today", "more cold rain", "rain and cold wind", "a goal", "goal!"]
        >>> model = TopicModel(n_topics=2).fit(texts)
        >>> model.count(texts, by=["May", "May", "June", "June", "May"])[:2]
             by  topic  size  share
        0  June      0     1    0.5
        1  June      1     1    0.5
        """
        X, by, state = collected(X), collected(by), self._state
        groups, n_topics = group_columns(X, by, every), len(self.classes_)
        with Run("count", state.identity) as run:
            chunks = read_chunks(run, X, (), counting.named_by_place(groups))
            model = run.broadcast(state.model)
            (sums,) = run.compute(counting.count_tasks(run, model, chunks, every, n_topics))
        return counting.as_frame(sums, list(groups), n_topics)

    def to_html(
        self,
        path: FilePath,
        examples: bool = False,
        *,
        counts: pd.DataFrame | None = None,
        data: str = "",
    ) -> None:
        """Write a page on which to browse the topics, and to see them change between groups.

        The page is one file that needs no network.

        Parameters
        ----------
        path : str or path-like
            Where to write. Any file there is replaced.
        examples : bool, default=False
            Whether to quote each topic's example texts. By default the page holds only terms.
        counts : pandas.DataFrame, default=None
            What `count` gave, to show in place of `counts_`.
        data : str, default=""
            What the page calls the texts, such as the name of their file.

        Examples
        --------
        >>> from dcq import TopicModel, generate_corpus
        >>> model = TopicModel(4).fit(generate_corpus(500)["text"])
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     model.to_html(f"{folder}/topics.html")
        """
        from dcq.analyses.topics.page import write_page  # Its templates are slow to import.

        counts = self._state.counts if counts is None else counts
        write_page(path, self._summary(examples), counts, data)

    def compress(self, size: int | str) -> Self:
        """Make a copy of the model whose file is no larger than a given size.

        Weights are rounded or dropped, so a few texts may get another topic. The copy has the same
        terms and sizes, and no examples.

        Parameters
        ----------
        size : int or str
            The limit, in bytes or as a string such as "1MB".

        Returns
        -------
        small : TopicModel
            A new model.

        Examples
        --------
        >>> from dcq import TopicModel, generate_corpus
        >>> model = TopicModel(4).fit(generate_corpus(500)["text"])
        >>> len(model.compress("20kB").topics_)
        4
        """
        state = replace(self._state, summary=self._summary(examples=False), counts=None)

        def file_size(model: Model) -> int:
            return size_of_sections(self._sections(model, examples=False), PARTS)

        small = copy.copy(self)
        model = compress_model(state.model, bytes_in("size", size), file_size)
        small._fitted = replace(state, model=model)
        return small

    def save(self, path: FilePath, examples: bool = False) -> None:
        """Write the model to one file, which `load`, `load_predictor` and the commands read.

        Parameters
        ----------
        path : str or path-like
            Where to write. Any file there is replaced.
        examples : bool, default=False
            Whether to keep each topic's example texts. By default the file holds terms and hashes,
            but no text.

        Examples
        --------
        >>> from dcq import TopicModel, generate_corpus
        >>> model = TopicModel(4).fit(generate_corpus(500)["text"])
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/topics.dcq")
        """
        write_sections(path, self._sections(self.model_, examples), PARTS)

    @classmethod
    def _restored(cls, model: Model, stored: Mapping[str, Any]) -> Self:
        loaded = cls(**{name: stored[name] for name in cls().get_params()})
        summary = Summary(**stored["summary"])
        if {len(summary.sizes), len(summary.terms), len(summary.examples)} != {
            len(model.labels.classes)
        }:
            raise DCQError("this file is damaged: its topics are not those of its classifier")
        loaded._fitted = _FittedTopics(model, summary, stored["seconds_"])
        return loaded

    @property
    def topics_(self) -> pd.DataFrame:
        return self._state.summary.as_frame()

    @property
    def counts_(self) -> pd.DataFrame:
        if (counts := self._state.counts) is None:
            raise AttributeError("counts_ is not kept in a saved or copied model; call count")
        return counts.copy()

    @property
    def n_textless_(self) -> int:
        return self._state.summary.n_textless

    def _summary(self, examples: bool) -> Summary:
        return self._state.summary if examples else self._state.summary.without_examples()

    def _sections(self, model: Model, examples: bool) -> dict[str, object]:
        stored = {
            "class": "TopicModel",
            "summary": self._summary(examples)._asdict(),
            "seconds_": self.seconds_,
        }
        return {"model": model, "estimator": without_local_paths(self.get_params()) | stored}
