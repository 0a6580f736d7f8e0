"""Finding the rows whose labels are probably wrong."""

from copy import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dcq.conquer.labels import Labels
from dcq.conquer.prediction import Prediction
from dcq.corpus.loading import LabelledRows, load_corpus
from dcq.corpus.shards import Shard
from dcq.evaluation.folds import fit_for, predictions, stratified_folds
from dcq.learner import Learner
from dcq.model.model import Model
from dcq.running.run import Run
from dcq.support.checks import check_count, check_kind
from dcq.support.columns import ROW, TEXT
from dcq.text.batch import Tags
from dcq.training.settings import Settings


def suspect_labels(
    texts: Any,
    labels: Any,
    model: Learner | None = None,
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
    model = Learner(1) if model is None else model
    check_kind("model", model, Learner, "DCQClassifier()")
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
    return _likeliest([_doubted(rows, own, model.labels) for rows, _, own in batches], n)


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
