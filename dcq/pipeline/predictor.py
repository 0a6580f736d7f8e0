"""Predicting with a trained model, without importing the libraries that trained it."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from dcq.persistence.archive import read_sections
from dcq.pipeline.model import Model
from dcq.pipeline.outputs import (
    Output,
    Rows,
    clusters_of,
    labels_of,
    predict_in_chunks,
    predict_rows,
    probabilities_of,
    table_of,
    top_of,
)
from dcq.pipeline.schema import PARTS
from dcq.pipeline.types import (
    ColumnResult,
    DaskCollection,
    FilePath,
    FrameResult,
    InMemoryTexts,
    LabelsResult,
    MatrixResult,
    Texts,
    Trusted,
)
from dcq.support.arrow import pa
from dcq.support.errors import DCQError, check_count, check_fraction
from dcq.support.process import in_threads
from dcq.text.inputs import is_dask

if TYPE_CHECKING:
    import pandas as pd

    from dcq.pipeline.lazy_outputs import LazyFrame, LazySeries


class Predictor:
    """A trained model that only predicts, for services and quick scripts.

    Get one from `load_predictor`. It gives the same answers as the `DCQClassifier` that was saved,
    which inherits its methods. It takes texts in memory, works on this process's threads, and is
    safe to use from several threads and after a fork.

    Parameters
    ----------
    model : object
        The ``model_`` of a fitted `DCQClassifier`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in the order of the columns of `predict_proba`.
    model_ : object
        The fitted model, whose structure is internal.

    Examples
    --------
    >>> from dcq import DCQClassifier, Predictor
    >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
    >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
    >>> Predictor(model.model_).predict(["so great!"]).tolist()
    ['good']
    """

    def __init__(self, model: Model) -> None:
        self.model_ = model

    @property
    def classes_(self) -> np.ndarray:
        return self.model_.labels.classes.copy()  # Sorting the model's own would relabel it.

    @overload
    def predict(
        self, X: DaskCollection, min_probability: float | None = None
    ) -> LazySeries | LazyFrame: ...
    @overload
    def predict(self, X: InMemoryTexts, min_probability: float | None = None) -> np.ndarray: ...
    def predict(self, X: Texts, min_probability: float | None = None) -> LabelsResult:
        """Predict the label, or the labels, of each text.

        With ``metric="f1"`` rare classes are favoured, so this can differ from the likeliest class.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts. Only a `DCQClassifier` takes Dask collections.
        min_probability : float, default=None
            Abstain where a label's probability is below this. The label is then None, or is left
            out if there can be several. By default the model abstains only if it was trained with
            `min_precision`, and 0 turns that off.

        Returns
        -------
        labels : ndarray, or a lazy Dask Series or DataFrame
            The labels, in the form that the model was trained on. So a model of an indicator
            matrix gives a matrix, which is sparse if that was. For Dask input the result is lazy
            and has the input's index.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> model.predict(["so great!", "awful"]).tolist()
        ['good', 'bad']
        >>> model.predict(["hello"], min_probability=0.99).tolist()
        [None]
        """
        return self._apply(X, _abstaining(labels_of, min_probability), "prediction")

    @overload
    def predict_proba(self, X: DaskCollection) -> LazyFrame: ...
    @overload
    def predict_proba(self, X: InMemoryTexts) -> np.ndarray: ...
    def predict_proba(self, X: Texts) -> MatrixResult:
        """Estimate each text's probability of each class.

        The probabilities are calibrated on held-out training rows. With an `estimator` they are
        that estimator's, or its squashed decision function, and are not calibrated.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts. Only a `DCQClassifier` takes Dask collections.

        Returns
        -------
        probabilities : ndarray of shape (n_texts, n_classes), or a lazy Dask DataFrame
            The columns are in the order of `classes_`. With several labels per text, a row need
            not add up to 1.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> model.predict_proba(["so great!"]).shape
        (1, 2)
        """
        return self._apply(X, probabilities_of, "probability")

    @overload
    def predict_cluster(self, X: DaskCollection) -> LazySeries: ...
    @overload
    def predict_cluster(self, X: InMemoryTexts) -> np.ndarray: ...
    def predict_cluster(self, X: Texts) -> ColumnResult:
        """Find the cluster whose classifier each text goes to.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts. Only a `DCQClassifier` takes Dask collections.

        Returns
        -------
        clusters : ndarray of shape (n_texts,), or a lazy Dask Series
            The number of each text's cluster, counted from 0.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> model.predict_cluster(["so great!"]).tolist()
        [0]
        """
        return self._apply(X, clusters_of, "cluster")

    @overload
    def predict_table(
        self, X: DaskCollection, min_probability: float | None = None
    ) -> LazyFrame: ...
    @overload
    def predict_table(
        self, X: InMemoryTexts, min_probability: float | None = None
    ) -> pd.DataFrame: ...
    def predict_table(self, X: Texts, min_probability: float | None = None) -> FrameResult:
        """Give each text's prediction, its probability and its cluster, in one pass.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts. Only a `DCQClassifier` takes Dask collections.
        min_probability : float, default=None
            Abstain below this probability, as in `predict`.

        Returns
        -------
        table : pandas.DataFrame, or a lazy Dask DataFrame
            The columns "prediction", "probability" and "cluster". With several labels per text,
            "probability" has a list, with a value for each predicted label.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> model.predict_table(["so great!"])[["prediction", "cluster"]]
          prediction  cluster
        0       good        0
        """
        return self._apply(X, _abstaining(table_of, min_probability), "prediction")

    @overload
    def predict_top(self, X: DaskCollection, k: int = 3) -> LazyFrame: ...
    @overload
    def predict_top(self, X: InMemoryTexts, k: int = 3) -> pd.DataFrame: ...
    def predict_top(self, X: Texts, k: int = 3) -> FrameResult:
        """Give each text's likeliest classes, with their probabilities.

        Parameters
        ----------
        X : array-like of str, frame or Dask collection
            The texts. Only a `DCQClassifier` takes Dask collections.
        k : int, default=3
            The most classes to give for each text.

        Returns
        -------
        table : pandas.DataFrame, or a lazy Dask DataFrame
            The columns "label_1", "probability_1", "label_2" and so on, likeliest first.

        Examples
        --------
        >>> from dcq import DCQClassifier
        >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
        >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
        >>> model.predict_top(["so great!"], k=2)[["label_1", "label_2"]]
          label_1 label_2
        0    good     bad
        """
        check_count("k", k)
        return self._apply(X, partial(top_of, k=k), "top")

    def _apply(self, texts: Texts, output: Output, name: str) -> Any:
        if is_dask(texts):
            raise DCQError(
                "a predictor takes texts in memory; for Dask collections, open the model with "
                "dcq.load instead of dcq.load_predictor"
            )

        def predict_all(chunks: list[pa.Table]) -> list:
            return list(in_threads(partial(predict_rows, self.model_, output=output), chunks))

        return predict_in_chunks(self.model_, texts, output, predict_all)


def _abstaining(output: Callable[..., Rows], min_probability: float | None) -> Output:
    if min_probability is None:
        return output
    check_fraction("min_probability", min_probability)
    return partial(output, min_probability=min_probability)


def load_predictor(path: FilePath, trusted: Trusted = ()) -> Predictor:
    """Read a saved model only to predict with it, which starts sooner than `load`.

    It imports none of Dask, scikit-learn, pandas and Bokeh, unless the model has an `estimator`.
    The methods that give a frame import pandas. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        A file that `DCQClassifier.save` wrote, in this release or an earlier one.
    trusted : iterable of type or str, default=()
        Classes of your own that the file may hold, or their dotted names. Those of dcq and
        scikit-learn need not be listed.

    Returns
    -------
    predictor : Predictor
        It has `classes_` and the ``predict`` methods.

    Raises
    ------
    DCQError
        If the file is damaged, is in a newer format, or holds a class that is not trusted.

    Examples
    --------
    >>> from dcq import DCQClassifier, load_predictor
    >>> texts = ["what a great day", "great fun", "an awful film", "awful, just awful"]
    >>> model = DCQClassifier().fit(texts, ["good", "good", "bad", "bad"])
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.dcq")
    ...     predictor = load_predictor(f"{folder}/model.dcq")
    >>> predictor.predict(["so great!"]).tolist()
    ['good']
    """
    return Predictor(*read_sections(path, ["model"], PARTS, trusted))
