"""The estimator."""

import copy
from collections.abc import Iterable
from copy import replace
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from dcq.analyses.grouping import group_columns
from dcq.analyses.labelled_sample import LabelledSample, is_training_rows, models_by_fold
from dcq.analyses.prevalence import Query, estimate_shares
from dcq.analyses.self_training import confident_rows
from dcq.conquer.linear.options import Linear
from dcq.conquer.linear.summary import TrainingSummary
from dcq.conquer.per_cluster.model import PerClusterEstimators
from dcq.conquer.per_cluster.terms import Terms
from dcq.conquer.trainer import ScorerTrainer
from dcq.corpus.chunks import LabelledRows
from dcq.divide.partitioner import Partitioner
from dcq.estimators import training
from dcq.estimators.state import FittedState, described, without_local_paths
from dcq.evaluation import figures
from dcq.evaluation.report import Report
from dcq.evaluation.tally import Tally, tally_all
from dcq.persistence.archive import read_sections, size_of_sections, write_sections
from dcq.pipeline import explanation
from dcq.pipeline.compression import compress_model
from dcq.pipeline.model import Model
from dcq.pipeline.outputs import Output
from dcq.pipeline.predictions import apply_model
from dcq.pipeline.predictor import Predictor
from dcq.pipeline.schema import PARTS
from dcq.running.run import Run
from dcq.running.sizes import bytes_in
from dcq.support.columns import LABEL
from dcq.support.errors import DCQError, check_count, check_share
from dcq.text.inputs import collected

_BYTES_OF_A_COST = 200  # The room that `compression_cost_` needs in the file.


class DCQClassifier(ClassifierMixin, BaseEstimator, Predictor):
    """Divides texts into clusters of similar grammatical shape, with a classifier for each.

    Texts and labels may be lists, NumPy, pandas, Arrow or Dask. Work runs on the current Dask
    client, or on local threads if there is none. Predictions are lazy if the texts are Dask.

    Parameters
    ----------
    n_clusters : int, optional
        By default one per 10,000 rows, up to 7.
    language : "en" or "pt", optional
        Selects the part-of-speech tagger, by default English. The features work in any language.
    random_state : int
        The same seed gives the same model on any number of cores, from rows in any order.
    preset : "fast", "default" or "accurate"
        How much work the shared model does. "fast" also has one cluster by default.
    linear : Linear, optional
        Fixes the n-grams, C or the number of label trees, which are otherwise chosen by a trial.
    encoder : bool, str or path
        Weigh a pretrained sentence encoder's scores too, which pays when labels are few. True picks
        one by `language`, or else by the texts. Or name one on the Hugging Face hub, or a folder.
    scorers : list of ScorerTrainer, optional
        Train these too, and weigh their scores beside the preset's.
    estimator : scikit-learn classifier, or a list with one per cluster, optional
        Train independent copies of this, one per cluster, and no shared model.
    features : Terms, optional
        What `estimator` sees. By default, TF-IDF of the words that occur at least twice.
    partitioner : Clara, Pam, KMeans, RandomSplit or your own Partitioner, optional
        By default `Clara()`.
    class_weight : "balanced" or dict, optional
        How much the rows of each class count.
    label_separator : str, optional
        Read each label as several, joined by this. "" keeps whole those that look like several.
    metric : "f1" or "accuracy"
        What predictions aim at. For F1 they favour rare classes.
    min_precision : float, optional
        Abstain below the probability at which held-out answers were right so often.
    work_dir : path, optional
        Keep finished stages here, so that a fit that is killed can go on where it stopped.

    Attributes
    ----------
    classes_ : array
    cluster_sizes_ : array
        Training rows per cluster.
    validation_ : Report
        Scores on rows that were held out of training.
    agreement_ : float
        Of a model that `distill` gave: how often it agrees with its teacher.
    choices_ : dict
        For each setting that training chose, its value and the reason.
    settings_ : dict
        The parameters as `fit` used them, as text.
    n_copies_ : int
        Rows that were copies or near-copies of another.
    training_summary_ : object
        Counts of n-grams by class, which `partial_fit` uses in place of the earlier rows.
    seconds_ : dict
        The time that tasks of each stage took, added over cores, and under "fit" that on the clock.
    n_unlabelled_ : int
        Rows that were left out of training for having no label.
    n_textless_ : int
        Training rows whose text was missing or blank. They teach the answer for such a text.

    Examples
    --------
    >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
    >>> DCQClassifier().fit(texts, ["good", "good", "bad", "bad"]).predict(["so great!"]).tolist()
    ['good']
    """

    _fitted: FittedState | None = None

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        language: str | None = None,
        random_state: int | None = 0,
        preset: str = "default",
        linear: Linear | None = None,
        encoder: bool | str | PathLike = False,
        scorers: list[ScorerTrainer] | None = None,
        estimator: Any = None,
        features: Terms | None = None,
        partitioner: Partitioner | None = None,
        class_weight: str | dict | None = None,
        label_separator: str | None = None,
        metric: str = "f1",
        min_precision: float | None = None,
        work_dir: str | PathLike | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.language = language
        self.random_state = random_state
        self.preset = preset
        self.linear = linear
        self.encoder = encoder
        self.scorers = scorers
        self.estimator = estimator
        self.features = features
        self.partitioner = partitioner
        self.class_weight = class_weight
        self.label_separator = label_separator
        self.metric = metric
        self.min_precision = min_precision
        self.work_dir = work_dir

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        representative: Any = None,
    ) -> Self:
        """Train on texts `X` and labels `y`, which pair up by position.

        Parameters
        ----------
        groups : a value for each row, optional
            Rows with the same value, such as an author's, stay on one side of any held-out split.
        representative : a flag for each row, optional
            The rows that are a random sample of the corpus. All rows train, but only these set the
            calibration, the thresholds, the correction of shares and the validation.
        """
        rows = LabelledRows(X, y, sample_weight, groups, representative)
        self._fitted = training.fit(self.get_params(deep=False), rows)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        fade: float = 0.0,
        groups: Any = None,
        representative: Any = None,
    ) -> Self:
        """Learn from more labelled rows, new words included, without the earlier ones.

        On an unfitted model this is `fit`, and `classes` names any that these rows lack. Later
        rows may bring new classes. `fade` is the share of the old evidence to forget, from 0 to 1.
        """
        if self.estimator is not None:
            raise DCQError("partial_fit needs the default classifier, not one with an estimator")
        rows = LabelledRows(X, y, sample_weight, groups, representative)
        parameters = self.get_params(deep=False)
        if self._fitted is None:
            self._fitted = training.fit(parameters, rows, classes)
        else:
            self._fitted = training.update(self._fitted, parameters, rows, fade, "user")
        return self

    def self_train(
        self, X: Any, *, min_probability: float = 0.9, max_rows: int = 100_000, fade: float = 0.0
    ) -> Self:
        """Learn from unlabelled texts, taking the model's confident predictions as their labels.

        At most `max_rows` of them are used, and `n_self_taught_` says how many. The model's
        mistakes are learnt too, so check the result on labelled rows.
        """
        check_share("min_probability", min_probability)
        check_count("max_rows", max_rows)
        state = self._state
        _ = state.model.stacked  # Refuse a model with an estimator before the work.
        with state.new_run("label") as run:
            sure = confident_rows(run, state.model, X, min_probability, max_rows)
        if len(sure):
            rows = LabelledRows(sure, sure[LABEL])
            state = training.update(state, self.get_params(deep=False), rows, fade, "model")
        self._fitted = replace(state, n_self_taught=len(sure))
        return self

    def distill(self, X: Any, *, max_rows: int = 100_000, max_seconds: float | None = None) -> Self:
        """A new model with no encoder, which learns from this one's answers for unlabelled texts.

        This one labels a sample of at most `max_rows` of them, for about `max_seconds` at most. The
        new model's `agreement_` is how often the two agree on texts that it did not see.
        """
        check_count("max_rows", max_rows)
        if max_seconds is not None and not (isinstance(max_seconds, Real) and max_seconds > 0):
            raise DCQError(f"max_seconds must be a number above 0, not {max_seconds!r}")
        _ = self.model_.stacked  # Refuse a model with an estimator before the work.
        parameters = copy.deepcopy(self.get_params(deep=False) | {"encoder": False})
        student = type(self)(**parameters)
        student._fitted = training.distill(self._state, parameters, X, max_rows, max_seconds)
        student.n_clusters = len(student.cluster_sizes_)
        return student

    def compress(self, size: int | str, X: Any = None, y: Any = None) -> Self:
        """A new model whose file is no larger than `size`: bytes, or a string such as "1MB".

        Its `choices_["compression"]` says what it gave up. Given held-out rows, its
        `compression_cost_` has the accuracy and F1 on those, before and after.
        """
        state = replace(self._state.with_model(self.model_), training_summary=None)
        room = bytes_in("size", size) - _BYTES_OF_A_COST * (X is not None)

        def file_size(model: Model) -> int:
            return size_of_sections(self._sections(replace(state, model=model)), PARTS)

        small = copy.copy(self)
        small._fitted = replace(state, model=compress_model(state.model, room, file_size))
        if X is not None:
            reports = self.evaluate(X, y), small.evaluate(X, y)
            cost = {
                name: tuple(round(getattr(report, name), 4) for report in reports)
                for name in ("accuracy", "f1")
            }
            small._fitted = replace(small._fitted, compression_cost=cost)
        return small

    def save(self, path: str | PathLike) -> None:
        """Write one file, which appears whole or not at all. `dcq.load` reads it."""
        write_sections(path, self._sections(self._state), PARTS)

    def evaluate(self, X: Any, y: Any, positive_label: Any = None) -> Report:
        """Score the model out of core. Of two classes, the positive is by default the greater."""
        run, tally = self._test(X, y)
        report = Report.of(self.model_, tally, positive_label, self.seconds_ | run.seconds)
        return self._state.in_context(report, run.events)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy: the share of the rows, or of their weight, that the model gets right."""
        return self._test(X, y, sample_weight)[1].weighted_accuracy

    def estimate_shares(
        self, X: Any, by: Any = None, *, every: str | None = None, labelled: Any = None
    ) -> pd.DataFrame:
        """Each class's share of unlabelled texts, with a 95% interval: label, share, low, high.

        Unlike a count of predictions, it is right when the shares differ from those in training.
        Blank texts are left out, and are counted in a column `blank` if there are any.

        Parameters
        ----------
        by : a column name of a frame `X`, a list of those, or a value for each text, optional
            Estimate the shares within each group.
        every : "hour", "day", "week", "month", "quarter" or "year", optional
            Cut the dates in `by` into these periods.
        labelled : frame, optional
            A random sample of the same texts, with the columns `text`, `label` and those of `by`.
            It makes the intervals narrower, as they need no longer allow for a change in how the
            classes are written. It may be the training rows.
        """
        X, by, labelled = map(collected, (X, by, labelled))
        model, groups = self.model_, group_columns(X, by, every)
        sample, models = None, [model]
        if labelled is None:
            _ = model.share_correction  # Refuse a model that has none before the work.
        else:
            sample = LabelledSample.of(labelled, model, list(groups), every)
            with self._state.new_run("shares") as run:
                needs_folds = is_training_rows(run, model, sample, X)
            fit_alike = partial(training.fit_alike, model, self.get_params(deep=False))
            models = models_by_fold(sample, fit_alike) if needs_folds else models
        if model.classifier.as_stacked() is not None:
            models = [each.undivided() for each in models]
        with self._state.new_run("shares") as run:
            return estimate_shares(run, Query(model.labels, models, every, sample), X, groups)

    def top_terms(self, n: int = 10) -> pd.DataFrame:
        """Each class's `n` strongest words and phrases. The model keeps the names of 30."""
        check_count("n", n)
        return explanation.top_terms(self.model_, n)

    def explain(self, text: Any, n: int = 10, label: Any = None) -> explanation.Explanation:
        """One text's cluster, and the `n` terms that count most for or against its label."""
        check_count("n", n)
        return explanation.explain(self.model_, text, n, label)

    @property
    def model_(self) -> Model:
        return self._state.model

    @model_.setter
    def model_(self, model: Model) -> None:
        self._fitted = replace(self._state, model=model)

    @property
    def validation_(self) -> Report | None:
        """Scores on rows that `fit` held out, or None if the model has changed since."""
        if (tally := self._state.validation_tally) is None:
            return None
        report = Report.of(self.model_, tally, None, self.seconds_)
        report.is_validation = True
        return self._state.in_context(report)

    @property
    def cluster_sizes_(self) -> np.ndarray:
        return self.model_.cluster_sizes

    @property
    def choices_(self) -> dict[str, tuple[Any, str]]:
        return self.model_.choices

    @property
    def estimators_(self) -> list:
        """With `estimator`: each cluster's fitted copy, which knows classes by their number.

        It is None where a cluster held one class, and a list with one per label if multi-label.
        """
        fitted = [[each.estimator for each in own] for own in self._independent.estimators]
        return fitted if self.model_.labels.multilabel else [only for (only,) in fitted]

    @property
    def terms_(self) -> list[str]:
        """With `estimator`: the names of its features."""
        return self._independent.vocabulary.names

    @property
    def settings_(self) -> dict[str, str]:
        return self._state.settings

    @property
    def seconds_(self) -> dict[str, float]:
        return self._state.seconds

    @property
    def training_summary_(self) -> TrainingSummary | None:
        return self._state.training_summary

    @property
    def n_copies_(self) -> int:
        return _measured(self._state.n_copies, "n_copies_")

    @property
    def n_unlabelled_(self) -> int:
        return _measured(self._state.n_unlabelled, "n_unlabelled_")

    @property
    def n_textless_(self) -> int:
        return _measured(self._state.n_textless, "n_textless_")

    @property
    def n_self_taught_(self) -> int:
        return _measured(self._state.n_self_taught, "n_self_taught_")

    @property
    def agreement_(self) -> float:
        return _measured(self._state.agreement, "agreement_")

    @property
    def compression_cost_(self) -> dict[str, tuple[float, ...]]:
        return _measured(self._state.compression_cost, "compression_cost_")

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _state(self) -> FittedState:
        if self._fitted is None:
            check_is_fitted(self)
        return cast(FittedState, self._fitted)

    @property
    def _independent(self) -> PerClusterEstimators:
        if not isinstance(self.model_.classifier, PerClusterEstimators):
            raise AttributeError("only a model that was given an estimator has this")
        return self.model_.classifier

    def _apply(self, texts: Any, output: Output, name: str) -> Any:
        return apply_model(self.model_, texts, output, name, self._state.identity)

    def _test(self, texts: Any, labels: Any, weights: Any = None) -> tuple[Run, Tally]:
        with self._state.new_run("test") as run:
            tally = tally_all(run, self.model_, texts, labels, weights)
            run.announce("figures", test=figures.of_test(tally))
        return run, tally

    def _sections(self, state: FittedState) -> dict[str, object]:
        parameters = without_local_paths(self.get_params(deep=False))
        return {"model": state.model, "estimator": parameters | state.stored_values()}


def _measured[Value](value: Value | None, name: str) -> Value:
    if value is None:
        raise AttributeError(f"this model has no {name}")
    return value


def load(path: str | PathLike, trusted: Iterable[str | type] = ()) -> DCQClassifier:
    """Read a model that `DCQClassifier.save` wrote. No code in the file is run.

    `trusted` admits classes of your own, or their dotted names.
    """
    model, stored = read_sections(path, ["model", "estimator"], PARTS, trusted)
    parameters = {
        name: stored.get(name, usual) for name, usual in DCQClassifier().get_params().items()
    }
    loaded = DCQClassifier(**parameters)
    # Format 1 kept no record of the settings as they were used.
    loaded._fitted = FittedState.restored(
        model, {"settings_": described(parameters, model)} | stored
    )
    return loaded
