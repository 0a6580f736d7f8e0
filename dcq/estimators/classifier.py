"""`DCQClassifier`, the scikit-learn estimator."""

import copy
from collections.abc import Mapping, Sequence
from copy import replace
from functools import partial
from numbers import Real
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from dcq.analyses.grouping import group_columns
from dcq.analyses.labelled_sample import LabelledSample, is_training_rows, models_by_fold
from dcq.analyses.prevalence import Query, estimate_shares
from dcq.analyses.self_training import confident_rows
from dcq.conquer.linear.options import Linear
from dcq.conquer.linear.summary import TrainingSummary
from dcq.conquer.per_cluster.model import PerClusterEstimators
from dcq.conquer.per_cluster.terms import Terms
from dcq.conquer.prediction import Choices
from dcq.conquer.trainer import ScorerTrainer
from dcq.corpus.chunks import LabelledRows
from dcq.divide.partitioner import Partitioner
from dcq.estimators import training
from dcq.estimators.bases import ClassifierMixin
from dcq.estimators.state import FittedState, described, without_local_paths
from dcq.estimators.text_estimator import TextEstimator
from dcq.evaluation import figures
from dcq.evaluation.report import Report
from dcq.evaluation.tally import Tally, tally_all
from dcq.persistence.archive import size_of_sections, write_sections
from dcq.pipeline import explanation
from dcq.pipeline.compression import compress_model
from dcq.pipeline.model import Model
from dcq.pipeline.schema import PARTS
from dcq.pipeline.types import (
    ClassNames,
    ClassWeight,
    Estimator,
    FilePath,
    Frame,
    InMemoryTexts,
    Label,
    RowFlags,
    RowGroups,
    RowLabels,
    RowWeights,
    Texts,
)
from dcq.running.run import Run
from dcq.running.sizes import bytes_in
from dcq.support.columns import LABEL
from dcq.support.errors import DCQError, check_count, check_fraction
from dcq.text.inputs import collected

_COMPRESSION_COST_BYTES = 200  # The room that `compression_cost_` needs in the file.


class DCQClassifier(ClassifierMixin, TextEstimator[FittedState]):
    """A text classifier that trains out of core, by divide and conquer.

    The texts are divided into clusters of similar grammatical shape. By default, one linear model
    on hashed n-grams is shared by all the clusters, and each cluster has a small classifier that
    calibrates its scores. With `estimator`, each cluster gets an independent classifier instead.

    It takes raw texts, so it needs no vectoriser. Texts and labels may be lists, or data of NumPy,
    pandas, Polars, Arrow or Dask. Work runs on the current Dask client, or on local threads if
    there is none. Predictions are lazy if the texts are a Dask collection.

    Parameters
    ----------
    n_clusters : int, default=None
        The number of clusters, from 1 to 1,024. None means one per 10,000 rows, up to 7.
    language : {"en", "pt"}, default=None
        The language of the part-of-speech tagger, which is English if None. The features work in
        any language.
    random_state : int, RandomState instance or None, default=0
        The seed. The same integer gives the same model on any number of cores, from rows in any
        order. None draws a new seed for each fit.
    preset : {"fast", "default", "accurate"}, default="default"
        The trade-off between time and accuracy. "fast" also has one cluster by default.
        "accurate" adds recurrent networks if there are at most 256 classes.
    linear : Linear, default=None
        Fixes the n-grams, C or the number of label trees. What it leaves open is chosen by a
        short hyperparameter search on the training rows.
    encoder : bool, str or path-like, default=False
        Whether to weigh a pretrained sentence encoder's scores too, which pays when labels are
        few but is slow. True picks one by `language`, or else by the texts. A string or a path
        names a model on the Hugging Face hub, or a folder. It needs the extra ``encoder``.
    scorers : list of ScorerTrainer, default=None
        Further scorers to train, whose scores are weighed beside those of the preset.
    estimator : scikit-learn classifier or list of them, default=None
        If given, an independent clone is trained on each cluster, and there is no shared model.
        A list has one for each cluster. It cannot be combined with `linear`, `encoder`, `scorers`
        or `min_precision`.
    features : Terms, default=None
        The features that `estimator` sees. None means TF-IDF of the words that occur at least
        twice.
    partitioner : Partitioner, default=None
        How the texts are divided: `Clara`, `Pam`, `KMeans`, `RandomSplit` or one of your own. None
        means ``Clara()``.
    class_weight : "balanced" or dict, default=None
        How much the rows of each class count. Only ratios matter. It is not needed just because a
        class is rare: see `metric`.
    label_separator : str, default=None
        If given, each label is read as several that are joined by this string. "" keeps whole the
        labels that look like several, which are otherwise refused.
    metric : {"f1", "accuracy"}, default="f1"
        What `predict` aims at. With "f1" it favours rare classes as far as that raised macro-F1 on
        held-out rows. With "accuracy" it gives the likeliest class.
    min_precision : float, default=None
        A precision from 0 to 1. If given, `predict` abstains below the lowest probability from
        which the answers for held-out rows reached it.
    work_dir : str or path-like, default=None
        A folder for checkpoints, so that a fit that is killed can go on where it stopped.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in the order of the columns of `predict_proba`.
    cluster_sizes_ : ndarray of shape (n_clusters,)
        The number of training rows in each cluster.
    validation_ : Report or None
        The scores on rows that `fit` held out. It is None with an `estimator`, and after
        `partial_fit`, `self_train`, `compress` or `distill` has changed the model.
    choices_ : dict of str to tuple
        For each setting that training chose, its value and the reason.
    settings_ : dict of str to str
        The parameters as `fit` used them, as text. If `compress` or `distill` has removed the
        clusters, the encoder or the extra scorers, it describes the model without them.
    seconds_ : dict of str to float
        The time that each stage's tasks took, added over cores. "fit" is the time on the clock.
    n_copies_ : int
        The number of training rows that were duplicates or near-duplicates of another. This and
        the next two count the rows of the latest fit or update alone. A model from an earlier
        release may lack them.
    n_unlabelled_ : int
        The number of rows that were left out of training for having no label.
    n_textless_ : int
        The number of training rows whose text was missing or blank. They teach the answer for
        such a text.
    n_self_taught_ : int
        The number of texts that `self_train` learnt from. It exists only after that method.
    agreement_ : float
        How often the model agrees with its teacher on unseen texts. Only a model that `distill`
        returned has it.
    compression_cost_ : dict of str to tuple
        The "accuracy" and "f1" before and after compression. Only a model that `compress`
        returned has it, and only if that was given held-out rows.
    estimators_ : list
        Each cluster's fitted clone of `estimator`. It exists only with that parameter.
    terms_ : list of str
        The names of the features of `estimator`. It exists only with that parameter.
    training_summary_ : object or None
        Counts of n-grams by class, which `partial_fit` uses in place of the earlier rows. It is
        None with label trees, with an `estimator`, and after `compress`.
    model_ : object
        The fitted model, whose structure is internal.

    See Also
    --------
    load : Read a saved classifier.
    cross_validate : Compare classifiers on the same folds.
    local_cluster : Start a Dask cluster with a dashboard.

    References
    ----------
    Larissa Sayuri Futino Castro dos Santos, *Mining Large Amount of Short Text Data in your
    Desktop*, 2019.

    Teresa Gonçalves and Paulo Quaresma, *Enhancing a Portuguese Text Classifier using
    Part-of-Speech tags*.

    Examples
    --------
    >>> from dcq import DCQClassifier
    >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
    >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
    >>> model.predict(["so great!"]).tolist()
    ['good']
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        language: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
        preset: str = "default",
        linear: Linear | None = None,
        encoder: bool | FilePath = False,
        scorers: Sequence[ScorerTrainer] | None = None,
        estimator: Estimator | Sequence[Estimator] | None = None,
        features: Terms | None = None,
        partitioner: Partitioner | None = None,
        class_weight: ClassWeight | None = None,
        label_separator: str | None = None,
        metric: str = "f1",
        min_precision: float | None = None,
        work_dir: FilePath | None = None,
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
        X: Texts,
        y: RowLabels,
        sample_weight: RowWeights | None = None,
        *,
        groups: RowGroups | None = None,
        representative: RowFlags | None = None,
    ) -> Self:
        """Train on labelled texts, replacing any earlier model.

        All the arguments pair up by position.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts: a list, a column of NumPy, pandas, Polars or Arrow, or a Dask Series, Array
            or Bag. A frame needs a column "text", or just one column. A missing text counts as an
            empty one.
        y : array-like, sparse matrix or Dask collection
            For each text a string, integer or boolean; a list of those; or a dict with a
            probability for each class. It may also be an indicator matrix. Rows with no label are
            left out.
        sample_weight : array-like of float, default=None
            How much each row counts. Only ratios matter, and a row of weight 0 is left out.
        groups : array-like, default=None
            A value for each row, such as its author. Rows with the same value stay on one side of
            every held-out split.
        representative : array-like of bool, default=None
            Flags for the rows that are a random sample of the corpus. All rows train, but only
            these set the calibration, the thresholds, the correction of class prevalence and the
            validation. Fewer than 20 are ignored, with a warning.

        Returns
        -------
        self : DCQClassifier
            The fitted classifier.

        Examples
        --------
        A list for each text makes a multi-label model.

        >>> from dcq import DCQClassifier
        >>> texts = ["rain and wind", "rain today", "strong wind", "sun today"]
        >>> labels = [["rain", "wind"], ["rain"], ["wind"], ["sun"]]
        >>> DCQClassifier().fit(texts, labels).classes_.tolist()
        ['rain', 'sun', 'wind']
        """
        rows = LabelledRows(X, y, sample_weight, groups, representative)
        self._fitted = training.fit(self.get_params(deep=False), rows)
        return self

    def partial_fit(
        self,
        X: Texts,
        y: RowLabels,
        classes: ClassNames | None = None,
        sample_weight: RowWeights | None = None,
        *,
        fade: float = 0.0,
        groups: RowGroups | None = None,
        representative: RowFlags | None = None,
    ) -> Self:
        """Learn from more labelled texts, without the earlier ones.

        On an unfitted model this is `fit`. Later calls update the shared linear model, and may
        bring new words and new classes. The clusters, the n-gram settings and any other scorers
        stay those of the first call. A model with an `estimator` cannot be updated.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts, in any form that `fit` takes.
        y : array-like, sparse matrix or Dask collection
            Their labels, as for `fit`.
        classes : array-like, default=None
            Classes that the first batch lacks. They need naming only if it has just one class.
            Later calls ignore this.
        sample_weight : array-like of float, default=None
            How much each row counts, relative to the others of this call.
        fade : float, default=0.0
            The fraction of the earlier evidence to forget at this call, from 0 to 1.
        groups : array-like, default=None
            A value for each row, as for `fit`.
        representative : array-like of bool, default=None
            Flags for the rows that are a random sample of the corpus, as for `fit`. The other
            rows leave the model's class prevalence as it was.

        Returns
        -------
        self : DCQClassifier
            The updated classifier.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> model = model.partial_fit(["buy pills now", "cheap pills"], ["spam", "spam"])
        >>> sorted(model.classes_)
        ['bad', 'good', 'spam']
        """
        if self.estimator is not None:
            raise DCQError(
                "partial_fit works only with the default classifier, and this model has "
                "estimator= set. Call fit on the old and new rows together instead"
            )
        rows = LabelledRows(X, y, sample_weight, groups, representative)
        parameters = self.get_params(deep=False)
        if self._fitted is None:
            self._fitted = training.fit(parameters, rows, classes)
        else:
            self._fitted = training.update(self._fitted, parameters, rows, fade, "user")
        return self

    def self_train(
        self, X: Texts, *, min_probability: float = 0.9, max_rows: int = 100_000, fade: float = 0.0
    ) -> Self:
        """Learn from unlabelled texts, taking confident predictions as their labels.

        The model's mistakes are learnt too, so check the result on labelled rows. It needs a
        fitted model with no `estimator`.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts, in any form that `fit` takes.
        min_probability : float, default=0.9
            A text is used only if its prediction has at least this probability.
        max_rows : int, default=100_000
            The most texts to use, which are a random sample of the confident ones.
        fade : float, default=0.0
            The fraction of the earlier evidence to forget, from 0 to 1.

        Returns
        -------
        self : DCQClassifier
            The updated classifier. Its `n_self_taught_` is the number of texts used.

        Examples
        --------
        >>> from dcq import DCQClassifier, generate_corpus
        >>> train, test = generate_corpus(500, seed=1), generate_corpus(200, seed=2)
        >>> model = DCQClassifier().fit(train["text"], train["label"])
        >>> model.self_train(test["text"], min_probability=0.5, max_rows=50).n_self_taught_
        50
        """
        check_fraction("min_probability", min_probability)
        check_count("max_rows", max_rows)
        state = self._state
        _ = state.model.stacked  # Refuse a model with an estimator before the work.
        with state.new_run("label") as run:
            confident = confident_rows(run, state.model, X, min_probability, max_rows)
        if len(confident):
            rows = LabelledRows(confident, confident[LABEL])
            state = training.update(state, self.get_params(deep=False), rows, fade, "model")
        self._fitted = replace(state, n_self_taught=len(confident))
        return self

    def distill(
        self, X: Texts, *, max_rows: int = 100_000, max_seconds: float | None = None
    ) -> Self:
        """Train a fast student on this model's probabilities for unlabelled texts.

        This pays when the model has an `encoder`. The student starts as this model without the
        encoder, so it keeps every class, even one that the texts lack. This model is unchanged,
        and must have no `estimator`.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts to draw the transfer set from, of which at least 20 must be distinct.
        max_rows : int, default=100_000
            The most texts to label, which are a random sample of the distinct ones.
        max_seconds : float, default=None
            Stop labelling after about this long. None means no limit.

        Returns
        -------
        student : DCQClassifier
            A new classifier with no encoder. Its `agreement_` is how often it gives this model's
            answer on texts that it did not see.

        References
        ----------
        Hinton et al., 2015, on knowledge distillation.

        Examples
        --------
        >>> from dcq import DCQClassifier, generate_corpus
        >>> train, test = generate_corpus(500, seed=1), generate_corpus(200, seed=2)
        >>> model = DCQClassifier().fit(train["text"], train["label"])
        >>> student = model.distill(test["text"])
        >>> student.agreement_ > 0.5
        True
        """
        check_count("max_rows", max_rows)
        if max_seconds is not None and not (isinstance(max_seconds, Real) and max_seconds > 0):
            raise DCQError(f"max_seconds must be a number above 0, not {max_seconds!r}")
        _ = self.model_.stacked  # Refuse a model with an estimator before the work.
        parameters = copy.deepcopy(self.get_params(deep=False))
        parameters["encoder"] = False
        student = type(self)(**parameters)
        student._fitted = training.distill(self._state, parameters, X, max_rows, max_seconds)
        student.n_clusters = len(student.cluster_sizes_)
        return student

    def compress(self, size: int | str, X: Texts | None = None, y: RowLabels | None = None) -> Self:
        """Make a copy of the model whose file is no larger than a given size.

        Weights are rounded or dropped, and other parts are given up if they take too much of the
        size. The copy never has `validation_` or `training_summary_`, so update the original and
        not the copy. A model that had to shrink needs a labelled sample for `estimate_shares`. A
        model with an `estimator` cannot be compressed.

        Parameters
        ----------
        size : int or str
            The limit, in bytes or as a string such as "1MB". A size too small for the model's
            bare structure is refused.
        X : array-like of str, frame or Dask collection, default=None
            Held-out texts on which to measure what compression costs.
        y : array-like, default=None
            Their true labels, which are needed if `X` is given.

        Returns
        -------
        small : DCQClassifier
            A new classifier. If anything was given up, ``choices_["compression"]`` says what.
            Given `X`, its `compression_cost_` has the accuracy and F1 before and after.

        Examples
        --------
        >>> from dcq import DCQClassifier, generate_corpus
        >>> train, test = generate_corpus(500, seed=1), generate_corpus(200, seed=2)
        >>> model = DCQClassifier().fit(train["text"], train["label"])
        >>> small = model.compress("20kB", test["text"], test["label"])
        >>> before, after = small.compression_cost_["accuracy"]
        >>> before - after < 0.1
        True
        """
        state = replace(self._state.with_model(self.model_), training_summary=None)
        room = bytes_in("size", size) - _COMPRESSION_COST_BYTES * (X is not None)

        def file_size(model: Model) -> int:
            return size_of_sections(self._sections(replace(state, model=model)), PARTS)

        small = copy.copy(self)
        small._fitted = replace(state, model=compress_model(state.model, room, file_size))
        if X is not None:
            labels = cast(RowLabels, y)  # `evaluate` explains the error if there are none.
            reports = self.evaluate(X, labels), small.evaluate(X, labels)
            cost = {
                name: tuple(round(getattr(report, name), 4) for report in reports)
                for name in ("accuracy", "f1")
            }
            small._fitted = replace(small._fitted, compression_cost=cost)
        return small

    def save(self, path: FilePath) -> None:
        """Write the fitted model to one file, which `load` and `load_predictor` read.

        The file appears whole or not at all. It holds terms and hashes, but no training text.

        Parameters
        ----------
        path : str or path-like
            Where to write. Any file there is replaced.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/model.dcq")
        """
        write_sections(path, self._sections(self._state), PARTS)

    def evaluate(self, X: Texts, y: RowLabels, positive_label: Label | None = None) -> Report:
        """Score the model on labelled texts, out of core.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts, in any form that `fit` takes.
        y : array-like
            Their true labels, in the form that the model was trained on. Rows with no label are
            left out, and a label that the model never saw counts as an error.
        positive_label : str, int or bool, default=None
            The class whose precision, recall and F1 head the report. None means the greater of
            two classes, and otherwise the macro average.

        Returns
        -------
        report : Report
            The scores, overall and by class and cluster.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> report = model.evaluate(["great day", "awful film"], ["good", "bad"])
        >>> report.accuracy, report.scope
        (1.0, "class 'good'")
        """
        run, tally = self._test(X, y)
        report = Report.of(self.model_, tally, positive_label, self.seconds_ | run.seconds)
        return self._state.in_context(report, run.events)

    def score(self, X: Texts, y: RowLabels, sample_weight: RowWeights | None = None) -> float:
        """Give the accuracy on labelled texts.

        With several labels per text, a text is right only if it gets exactly its labels. Answers
        that `min_precision` would withhold are scored too.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts, in any form that `fit` takes.
        y : array-like
            Their true labels, in the form that the model was trained on.
        sample_weight : array-like of float, default=None
            How much each row counts.

        Returns
        -------
        accuracy : float
            The fraction of the rows, or of their weight, that the model gets right.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> model.score(["great day", "awful film"], ["good", "good"], sample_weight=[3, 1])
        0.75
        """
        return self._test(X, y, sample_weight)[1].weighted_accuracy

    def estimate_shares(
        self,
        X: Texts,
        by: str | RowGroups | None = None,
        *,
        every: str | None = None,
        labelled: Frame | None = None,
    ) -> pd.DataFrame:
        """Estimate each class's prevalence in unlabelled texts, with a 95% interval.

        Counting predictions is biased when the prevalence differs from that in training. This
        corrects for the model's errors, as measured on held-out training rows or on `labelled`.
        Without `labelled`, the model must have no `estimator`, and must not have lost its record
        of held-out errors to `compress`, `self_train` or an update.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts, in any form that `fit` takes. Blank ones are left out.
        by : str, list of str or array-like, default=None
            Estimate within each group. Give the names of columns of a frame `X`, or a value for
            each text.
        every : {"hour", "day", "week", "month", "quarter", "year"}, default=None
            Cut the dates in `by` into these periods. A period is named by its start.
        labelled : frame, default=None
            A random sample of at least 20 of the same texts, with the columns "text", "label" and
            those of `by`. It makes the intervals narrower, as they need no longer allow for a
            change in how the classes are written. It may be the training rows, in which case five
            more models are fitted.

        Returns
        -------
        shares : pandas.DataFrame
            A row for each group and class, with the columns of `by`, then "label", "share", and
            the interval's ends "low" and "high". If any text is blank, a column "blank" counts
            those of each group.

        References
        ----------
        Angelopoulos et al., 2023, on prediction-powered inference, which is used with `labelled`.

        Fay and Herriot, 1979, on small areas, by which groups borrow from each other's labels.

        Examples
        --------
        >>> from dcq import DCQClassifier, generate_corpus
        >>> train, test = generate_corpus(500, seed=1), generate_corpus(200, seed=2)
        >>> model = DCQClassifier().fit(train["text"], train["label"])
        >>> shares = model.estimate_shares(test["text"])
        >>> shares.columns.tolist()
        ['label', 'share', 'low', 'high']
        >>> print(shares["share"].sum().round(3))
        1.0
        """
        X, by, labelled = map(collected, (X, by, labelled))
        model, groups = self.model_, group_columns(X, by, every)
        sample, models = None, [model]
        if labelled is None:
            _ = model.prevalence_correction  # Refuse a model that has none before the work.
        else:
            sample = LabelledSample.of(labelled, model, list(groups), every)
            with self._state.new_run("shares") as run:
                needs_folds = is_training_rows(run, model, sample, X)
            fit_alike = partial(training.fit_alike, model, self.get_params(deep=False))
            models = models_by_fold(sample, fit_alike) if needs_folds else models
        if model.classifier.as_stacked() is not None:
            models = [fold_model.undivided() for fold_model in models]
        with self._state.new_run("shares") as run:
            return estimate_shares(run, Query(model.labels, models, every, sample), X, groups)

    def top_terms(self, n: int = 10) -> pd.DataFrame:
        """List each class's strongest words and phrases in the shared linear model.

        Features are hashed, so the model keeps the names of only 30 terms per class, and 10,000 in
        all. It must have no `estimator`.

        Parameters
        ----------
        n : int, default=10
            The most terms to give for each class.

        Returns
        -------
        terms : pandas.DataFrame
            The columns "label", "term" and "strength", with each class's strongest term first.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> model.top_terms(1)["term"].tolist()
        ['awful', 'great']
        """
        check_count("n", n)
        return explanation.top_terms(self.model_, n)

    def explain(
        self, text: str | InMemoryTexts, n: int = 10, label: Label | None = None
    ) -> explanation.Explanation:
        """Show which words and phrases of one text count most for or against a label.

        The effects are those in the linear model, so the classifier must have no `estimator`.

        Parameters
        ----------
        text : str
            The text. It may also be a frame of one row, if the model reads other columns.
        n : int, default=10
            The most terms to give.
        label : str, int or bool, default=None
            The class to explain. None means the predicted one, or of several the likeliest.

        Returns
        -------
        explanation : Explanation
            It has the `label`, its `probability`, the text's `cluster`, and a frame `terms` with
            the columns "term" and "effect". A positive effect counts for the label.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> explanation = model.explain("so great", n=1)
        >>> explanation.label, explanation.terms["term"].tolist()
        ('good', ['great'])
        """
        check_count("n", n)
        return explanation.explain(self.model_, text, n, label)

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
    def choices_(self) -> Choices:
        return dict(self.model_.choices)

    @property
    def estimators_(self) -> list:
        """Each cluster's fitted clone of `estimator`, which knows classes by their number.

        An entry is None where a cluster held one class. With several labels per text, an entry is a
        list with a clone for each label.
        """
        fitted = [
            [part.estimator for part in cluster]
            for cluster in self._per_cluster_estimators.estimators
        ]
        return fitted if self.model_.labels.multilabel else [only for (only,) in fitted]

    @property
    def terms_(self) -> list[str]:
        """The names of the features that `estimator` sees."""
        return self._per_cluster_estimators.vocabulary.names

    @property
    def settings_(self) -> dict[str, str]:
        return self._state.current_settings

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def _per_cluster_estimators(self) -> PerClusterEstimators:
        if not isinstance(self.model_.classifier, PerClusterEstimators):
            raise AttributeError(
                "estimators_ and terms_ exist only in a model that was fitted with estimator= set"
            )
        return self.model_.classifier

    def _test(
        self, texts: Texts, labels: RowLabels, weights: RowWeights | None = None
    ) -> tuple[Run, Tally]:
        with self._state.new_run("test") as run:
            tally = tally_all(run, self.model_, texts, labels, weights)
            run.announce("figures", test=figures.of_test(tally))
        return run, tally

    @classmethod
    def _restored(cls, model: Model, stored: Mapping[str, Any]) -> Self:
        """Rebuild a classifier from what `_sections` gave."""
        parameters = {
            name: stored.get(name, default) for name, default in cls().get_params().items()
        }
        loaded = cls(**parameters)
        # Format 1 kept no record of the settings as they were used.
        values = {"settings_": described(parameters, model), **stored}
        loaded._fitted = FittedState.restored(model, values)
        return loaded

    def _sections(self, state: FittedState) -> dict[str, object]:
        parameters = without_local_paths(self.get_params(deep=False))
        return {"model": state.model, "estimator": parameters | state.stored_values()}


def _measured[Value](value: Value | None, name: str) -> Value:
    """Give a fitted attribute's value, or raise AttributeError if this model lacks it."""
    if value is None:
        raise AttributeError(
            f"this model has no {name}, as the step that last changed it does not measure that"
        )
    return value
