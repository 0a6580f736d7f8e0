"""Finding the rows whose labels are probably wrong."""

from copy import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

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
from dcq.running.run import Run
from dcq.support.columns import ROW, TEXT
from dcq.support.errors import check_count, check_kind
from dcq.text.batch import Tags


def suspect_labels(
    texts: Any,
    labels: Any,
    model: DCQClassifier | None = None,
    *,
    folds: int = 5,
    max_rows: int = 100_000,
) -> pd.DataFrame:
    """Rank the rows for which a model that never saw them prefers another label, out of core.

    Parameters
    ----------
    model : DCQClassifier, optional
        Only its parameters are used. By default it has one cluster.
    max_rows : int
        The most suspects to give.

    Returns
    -------
    A frame indexed by row position, likeliest errors first: `text`, `label`, `suggested`, and
    `probability`, which is that of the row's own label. With several labels per text, it is that of
    the least likely among those that the row has or lacks.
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
        for train, test in stratified_folds(
            corpus, min(folds, max(2, corpus.n_rows - corpus.n_copies))
        ):
            fitted, tags = fit_for(settings, train, test)
            parts = test.map("evaluate", _suspects, fitted, test.shards, *tags, n=max_rows)
            found = [likeliest([*found, *run.compute(run.reduce("evaluate", likeliest, parts))])]
    return found[0].drop(columns="rival")


def _suspects(model: Model, shard: Shard, *tags: Tags | None, n: int) -> pd.DataFrame:
    batches = predictions(model, [shard], *(None if own is None else [own] for own in tags))
    votes, first, parts = _Votes.of(shard, len(model.labels.classes)), 0, []
    for rows, _, prediction in batches:
        places = np.arange(first, first := first + rows.batch.n_rows)
        parts.append(_doubted(rows, votes.added_to(prediction, rows, places), model.labels))
    return _likeliest(parts, n)


class _Votes(NamedTuple):
    """The labels within the groups of copies of a shard, which a model never saw."""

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
        """A much-repeated text is judged as a model would after meeting its other copies."""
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
    stated, truth = prediction.probabilities, rows.targets.among(prediction.candidates)
    if labels.multilabel:
        suggested = prediction._replace(predicted=stated > 0.5)
        own = np.where(truth, stated, 1 - stated).min(axis=1, initial=1)
        own[truth.sum(axis=1) < rows.targets.classes.lengths] = 0  # A label is no candidate.
        rival = 1 - own
    else:
        suggested = prediction._replace(predicted=stated.argmax(axis=1))
        own, rival = (stated * truth).sum(axis=1), stated.max(axis=1)
    at = np.flatnonzero(own < rival)

    def named(classes: Any) -> np.ndarray:
        return (
            labels.lists(classes.take(at)) if labels.multilabel else labels.decode(classes.take(at))
        )

    columns = {
        "text": rows.batch.columns[TEXT].take(at).to_pandas().array,
        "label": named(rows.targets.classes),
        "suggested": named(suggested.classes()),
        "probability": own[at],
        "rival": rival[at],
    }
    return pd.DataFrame(columns, pd.Index(rows.batch.columns[ROW].take(at).to_numpy(), name="row"))


def _likeliest(parts: list[pd.DataFrame], n: int) -> pd.DataFrame:
    joined = pd.concat([part for part in parts if len(part)] or parts[:1])
    return joined.sort_values(["probability", "rival", "row"], ascending=[True, False, True])[:n]
