"""The estimator."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from dcq.learner import Learner, load_as
from dcq.model.model import Model


class DCQClassifier(ClassifierMixin, BaseEstimator, Learner):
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

    score = Learner.score

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.model_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        return tags


def load(path: str | PathLike, trusted: Iterable[str | type] = ()) -> DCQClassifier:
    """Read a model that `DCQClassifier.save` wrote. No code in the file is run.

    `trusted` admits classes of your own, or their dotted names.
    """
    return load_as(DCQClassifier, path, trusted)
