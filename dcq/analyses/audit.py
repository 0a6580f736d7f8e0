"""Finding the rows whose labels are probably wrong."""

from copy import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dcq.compiled.ragged import Ragged
from dcq.conquer.prediction import Prediction
from dcq.conquer.repeats.model import smoothed
from dcq.corpus.chunks import LabelledRows
from dcq.corpus.distinct import MIN_REPEATS
from dcq.corpus.labels import Labels
from dcq.corpus.loading import load_corpus
from dcq.corpus.shards import Shard
from dcq.estimators.classifier import DCQClassifier
from dcq.evaluation.folds import fit_for, predictions, stratified_folds
from dcq.pipeline.model import Model
from dcq.pipeline.settings import Settings
from dcq.pipeline.types import RowLabels, Texts
from dcq.running.run import Run
from dcq.support.columns import ROW, TEXT
from dcq.support.errors import check_count, check_kind
from dcq.text.batch import Tags


def suspect_labels(
    texts: Texts,
    labels: RowLabels,
    model: DCQClassifier | None = None,
    *,
    folds: int = 5,
    max_rows: int = 100_000,
) -> pd.DataFrame:
    """Find the rows whose labels are probably wrong, out of core.

    Each row is scored by a model that was trained on the other folds, and is a suspect if that
    model prefers another label. A text with many duplicates is judged by their labels too. Where
    classes overlap, many suspects are merely hard texts, so read them before changing any.

    Parameters
    ----------
    texts : array-like of str, frame or Dask collection
        The texts, as for `DCQClassifier.fit`.
    labels : array-like, sparse matrix or Dask collection
        Their labels, as for `DCQClassifier.fit`.
    model : DCQClassifier, default=None
        Only its parameters are used. None means ``DCQClassifier(n_clusters=1)``.
    folds : int, default=5
        The number of folds, which is at least 2.
    max_rows : int, default=100_000
        The most suspects to give.

    Returns
    -------
    suspects : pandas.DataFrame
        The likeliest errors come first, indexed by their position in the input. The columns are
        "text", "label", "suggested", and "probability", which is that of the row's given label.
        With several labels per text, it is that of the least likely among those that the row has
        or lacks.

    Examples
    --------
    >>> from dcq import suspect_labels
    >>> topics = "film day meal book trip song game show hotel shop".split()
    >>> texts = [f"{word} {topic}" for word in ("great", "awful") for topic in topics]
    >>> labels = ["good"] * 10 + ["bad"] * 9 + ["good"]
    >>> suspect_labels(texts, labels)[["text", "suggested"]].iloc[0].tolist()
    ['awful shop', 'bad']
    """
    check_count("max_rows", max_rows)
    model = DCQClassifier(1) if model is None else model
    check_kind("model", model, DCQClassifier, "DCQClassifier()")
    settings = replace(Settings.of(model.get_params(deep=False)), min_precision=None)
    found = list[pd.DataFrame]()
    options = settings.load_options._replace(
        columns=sorted({*settings.columns, TEXT, ROW}), class_weight=None
    )
    with Run("audit") as run:
        corpus = load_corpus(run, LabelledRows(texts, labels), options).persisted()
        likeliest = partial(_likeliest, n=max_rows)
        check_count("folds", folds, 2)
        n_folds = int(min(folds, max(2, corpus.n_rows - corpus.n_copies)))
        for fold, (train, test) in enumerate(stratified_folds(corpus, n_folds)):
            run.announce("fold", number=fold, n_folds=n_folds)
            fitted, tags = fit_for(settings, train, test)
            parts = test.map("evaluate", _suspects, fitted, test.shards, *tags, n=max_rows)
            found = [likeliest([*found, *run.compute(run.reduce("evaluate", likeliest, parts))])]
    return found[0].drop(columns="rival")


def _suspects(model: Model, shard: Shard, *tags: Tags | None, n: int) -> pd.DataFrame:
    batches = predictions(
        model, [shard], *(None if shard_tags is None else [shard_tags] for shard_tags in tags)
    )
    votes, first, parts = _Votes.of(shard, len(model.labels.classes)), 0, []
    for rows, _, prediction in batches:
        places = np.arange(first, first := first + rows.batch.n_rows)
        parts.append(_doubted(rows, votes.added_to(prediction, rows, places), model.labels))
    return _likeliest(parts, n)


class _Votes(NamedTuple):
    """The labels within each group of duplicates in a shard that the model never saw."""

    groups: np.ndarray
    sizes: np.ndarray
    by_class: sparse.csr_matrix

    @classmethod
    def of(cls, shard: Shard, n_classes: int) -> _Votes:
        _, groups, sizes = np.unique(shard.copies, return_inverse=True, return_counts=True)
        classes = shard.targets.classes
        entries = np.ones(len(classes.values)), (groups.repeat(classes.lengths), classes.values)
        return cls(groups, sizes, sparse.csr_matrix(entries, (len(sizes), n_classes)))

    def added_to(self, prediction: Prediction, rows: Shard, places: np.ndarray) -> Prediction:
        """Judge a much-repeated text as a model would after training on its other duplicates."""
        repeated = np.flatnonzero(self.sizes[self.groups[places]] >= MIN_REPEATS)
        if not len(repeated):
            return prediction
        groups, candidates = self.groups[places[repeated]], prediction.candidates[repeated]
        votes = self.by_class[groups[:, None], candidates].toarray()
        votes -= rows.targets.take(repeated).among(candidates)
        stated = prediction.probabilities.copy()
        stated[repeated] = smoothed(votes, self.sizes[groups] - 1, stated[repeated])
        return prediction._replace(probabilities=stated)


def _doubted(rows: Shard, prediction: Prediction, labels: Labels) -> pd.DataFrame:
    """Tabulate the rows for which another label is likelier than the given one."""
    stated, truth = prediction.probabilities, rows.targets.among(prediction.candidates)
    if labels.multilabel:
        suggested = prediction._replace(predicted=stated > 0.5)
        of_given = np.where(truth, stated, 1 - stated).min(axis=1, initial=1)
        of_given[truth.sum(axis=1) < rows.targets.classes.lengths] = 0  # A label is no candidate.
        rival = 1 - of_given
    else:
        suggested = prediction._replace(predicted=stated.argmax(axis=1))
        of_given, rival = (stated * truth).sum(axis=1), stated.max(axis=1)
    at = np.flatnonzero(of_given < rival)

    def named(classes: Ragged) -> np.ndarray:
        return (
            labels.lists(classes.take(at)) if labels.multilabel else labels.decode(classes.take(at))
        )

    columns = {
        "text": rows.batch.columns[TEXT].take(at).to_pandas().array,
        "label": named(rows.targets.classes),
        "suggested": named(suggested.classes()),
        "probability": of_given[at],
        "rival": rival[at],
    }
    return pd.DataFrame(columns, pd.Index(rows.batch.columns[ROW].take(at).to_numpy(), name="row"))


def _likeliest(parts: list[pd.DataFrame], n: int) -> pd.DataFrame:
    """Keep the `n` suspects that are likeliest to be wrong."""
    joined = pd.concat([part for part in parts if len(part)] or parts[:1])
    return joined.sort_values(["probability", "rival", "row"], ascending=[True, False, True])[:n]
