"""The estimator."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from dcq import explanation, learning_on, model_file, predicting
from dcq.conquer.independent import Independent
from dcq.conquer.terms import Terms
from dcq.corpus.shards import Corpus, load_corpus
from dcq.errors import DCQError
from dcq.evaluation.report import Context, Report
from dcq.evaluation.tally import tally_all
from dcq.inputs import LABEL
from dcq.model import Method, Model
from dcq.running.run import Run
from dcq.running.work_dir import WorkDir
from dcq.settings import check_count, check_share


@model_file.storable
class DCQClassifier(ClassifierMixin, BaseEstimator):
    """Divides texts into clusters of similar grammatical shape, with a classifier for each.

    Texts and labels may be lists, NumPy, pandas, Arrow or Dask. Work runs on the current Dask
    client, or on local threads if there is none.

    Parameters
    ----------
    n_clusters : int, optional
        By default one per 10,000 rows, up to 7.
    language : "en" or "pt"
        Selects the part-of-speech tagger. The features work in any language.
    random_state : int
        The same seed gives the same model on any number of cores, from rows in any order.
    preset : "fast", "default" or "accurate"
        How much work the shared model does. "fast" also has one cluster by default.
    estimator : scikit-learn classifier, or a list with one per cluster, optional
        Train independent copies of this, one per cluster, and no shared model.
    features : Terms, optional
        What `estimator` sees. By default, TF-IDF of the words that occur at least twice.
    partitioner : Clara, Pam, KMeans or RandomSplit, optional
        By default `Clara()`.
    class_weight : "balanced" or dict, optional
        How much the rows of each class count.
    label_separator : str, optional
        Read each label as several, joined by this.
    work_dir : path, optional
        Keep finished stages here, so that a fit that is killed can go on where it stopped.

    Attributes
    ----------
    classes_ : array
    cluster_sizes_ : array
        Training rows per cluster.
    seconds_ : dict
        The time that tasks of each stage took, added over cores, and under "fit" that on the clock.
    n_unlabelled_ : int
        Rows that were left out of training for having no label.

    Examples
    --------
    >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
    >>> DCQClassifier().fit(texts, ["good", "good", "bad", "bad"]).predict(["so great!"]).tolist()
    ['good']
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        language: str = "en",
        random_state: int | None = 0,
        preset: str = "default",
        estimator: Any = None,
        features: Terms | None = None,
        partitioner: Any = None,
        class_weight: str | dict | None = None,
        label_separator: str | None = None,
        work_dir: str | PathLike | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.language = language
        self.random_state = random_state
        self.preset = preset
        self.estimator = estimator
        self.features = features
        self.partitioner = partitioner
        self.class_weight = class_weight
        self.label_separator = label_separator
        self.work_dir = work_dir

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on texts `X` and labels `y`, which pair up by position."""
        return self._fit(X, y, sample_weight, None)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, fade: float = 0.0
    ) -> Self:
        """Learn from more labelled rows, new words included, without the earlier ones.

        On an unfitted model this is `fit`, and `classes` names any that these rows lack; later
        calls cannot add classes. `fade` is the share of the old evidence to forget, from 0 to 1.
        """
        if self.estimator is not None:
            raise DCQError("partial_fit needs the default classifier, not one with an estimator")
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, sample_weight, classes)
        return self._update(X, y, sample_weight, fade, recalibrate=True)

    def self_train(
        self, X: Any, *, min_probability: float = 0.9, max_rows: int = 100_000, fade: float = 0.0
    ) -> Self:
        """Learn from unlabelled texts, taking the model's confident predictions as their labels.

        At most `max_rows` of them are used, and `n_self_taught_` says how many. The model's
        mistakes are learnt too, so check the result on labelled rows.
        """
        check_share("min_probability", min_probability)
        check_count("max_rows", max_rows)
        learning_on.default_classifier(self._model)
        with Run("label") as run:
            rows = learning_on.confident_rows(run, self._model, X, min_probability, max_rows)
        self.n_self_taught_ = len(rows)
        return self._update(rows, rows[LABEL], None, fade, recalibrate=False) if len(rows) else self

    def _fit(self, X: Any, y: Any, weights: Any, classes: Any) -> Self:
        method = Method.of(self)

        def tasks(corpus: Corpus) -> Delayed:
            if self.work_dir is not None:
                identity = method, self.class_weight, corpus.labels, corpus.digest
                corpus.run.work_dir = WorkDir(self.work_dir, identity, method.estimator_types())
            return method.fit(corpus)

        return self._run(
            "fit", tasks, X, y, weights, columns=method.columns, seed=method.seed, classes=classes,
            digest=self.work_dir is not None,
        )  # fmt: skip

    def _update(self, X: Any, y: Any, weights: Any, fade: float, recalibrate: bool) -> Self:
        check_share("fade", fade)
        model, seed = self._model, Method.of(self).seed
        tasks = partial(learning_on.update, model, fade=fade, recalibrate=recalibrate)
        return self._run(
            "update", tasks, X, y, weights, columns=model.columns, seed=seed, classes=model.labels
        )

    def _run(
        self, title: str, tasks: Callable[[Corpus], Delayed], *data: Any, **options: Any
    ) -> Self:
        options |= {"separator": self.label_separator, "class_weight": self.class_weight}
        with Run(title) as run:
            corpus = load_corpus(run, *data, **options)
            (model,) = run.compute(tasks(corpus), last=True)
        self.model_: Model = model
        self.seconds_ = run.seconds
        self.n_unlabelled_ = corpus.n_unlabelled
        self._events = run.events
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self._model.labels.classes

    @property
    def cluster_sizes_(self) -> np.ndarray:
        return self._model.cluster_sizes

    @property
    def estimators_(self) -> list:
        """With `estimator`: each cluster's fitted copy, which knows classes by their number.

        It is None where a cluster held one class, and a list with one per label if multi-label.
        """
        fitted = [[member.estimator for member in own] for own in self._independent.members]
        return fitted if self._model.labels.multilabel else [only for (only,) in fitted]

    @property
    def terms_(self) -> list[str]:
        """With `estimator`: the names of its features."""
        return self._independent.vocabulary.names

    def predict(self, X: Any, min_probability: float | None = None) -> Any:
        """A label for each text: lazy Dask for Dask, and NumPy for all else.

        Where a label's probability is below `min_probability`, the model abstains: the label is
        missing (None), or left out if there can be several.
        """
        return self._answer(X, predicting.labels_of, min_probability)

    def predict_proba(self, X: Any) -> Any:
        """Each text's probability of each of `classes_`."""
        return predicting.apply_model(self._model, X, predicting.probabilities_of, "probability")

    def predict_cluster(self, X: Any) -> Any:
        """The cluster whose classifier each text goes to."""
        return predicting.apply_model(self._model, X, predicting.clusters_of, "cluster")

    def predict_table(self, X: Any, min_probability: float | None = None) -> Any:
        """A frame of each text's prediction, its probability and its cluster, in one pass."""
        return self._answer(X, predicting.table_of, min_probability)

    def predict_top(self, X: Any, k: int = 3) -> Any:
        """A frame of each text's `k` likeliest labels: label_1, probability_1, label_2, ..."""
        check_count("k", k)
        return predicting.apply_model(self._model, X, partial(predicting.top_of, k=k), "top")

    def _answer(self, X: Any, answer: Callable[..., Any], least: float | None) -> Any:
        check_share("min_probability", least or 0)
        return predicting.apply_model(self._model, X, partial(answer, least=least), "prediction")

    def top_terms(self, n: int = 10) -> pd.DataFrame:
        """Each class's `n` strongest words and phrases. The model keeps the names of 30."""
        check_count("n", n)
        return explanation.top_terms(self._model, n)

    def explain(self, text: Any, n: int = 10, label: Any = None) -> explanation.Explanation:
        """One text's cluster, and the `n` terms that count most for or against its label."""
        check_count("n", n)
        return explanation.explain(self._model, text, n, label)

    def evaluate(self, X: Any, y: Any, positive_label: Any = None) -> Report:
        """Score the model out of core. Of two classes, the positive is by default the greater."""
        with Run("test") as run:
            tally = tally_all(run, self._model, X, y)
        report = Report.of(self._model, tally, positive_label, self.seconds_ | run.seconds)
        settings = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        del settings["work_dir"]  # A page is passed on, so it names no local path.
        terms = self.top_terms(8) if report.has_shared_model else None
        report.context = Context([*vars(self).get("_events", []), *run.events], settings, terms)
        return report

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy: the share of the rows, or of their weight, that the model gets right."""
        with Run("test") as run:
            return tally_all(run, self._model, X, y, sample_weight).weighted_accuracy

    def save(self, path: str | PathLike) -> None:
        """Write one file, which appears whole or not at all. `dcq.load` reads it."""
        check_is_fitted(self)
        model_file.save(copy(self).set_params(work_dir=None), path)

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.model_

    @property
    def _independent(self) -> Independent:
        if not isinstance(self._model.classifier, Independent):
            raise AttributeError("only a model that was given an estimator has this")
        return self._model.classifier

    def __getstate__(self) -> dict[str, Any]:
        # The events quote training texts, which must not travel with the model.
        return {name: value for name, value in vars(self).items() if name != "_events"}

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        return tags


def load(path: str | PathLike, trusted: Iterable[str | type] = ()) -> DCQClassifier:
    """Read a model that `DCQClassifier.save` wrote. No code in the file is run.

    `trusted` admits your own estimator classes, or their dotted names.
    """
    import dcq

    for name in dcq.__all__:  # Importing the steps is what marks them as storable.
        if name[0].isupper():
            getattr(dcq, name)
    model = model_file.load(path, [trusted] if isinstance(trusted, str | type) else trusted)
    if not isinstance(model, DCQClassifier):
        raise DCQError(f"{path} is not a dcq model")
    return model
