"""Stratified cross-validation on the cluster. Texts are read, tokenised and tagged once."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from dask.delayed import Delayed

from dcq.corpus.chunks import LabelledRows
from dcq.corpus.labels import Labels
from dcq.corpus.loading import LoadOptions, load_corpus
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard
from dcq.evaluation.folds import fit_for, predictions, stratified_folds
from dcq.evaluation.peers import tally_peer
from dcq.evaluation.report import Report
from dcq.evaluation.scores import positive_class
from dcq.evaluation.tally import Scored, Tally, merge, tally
from dcq.pipeline.model import Model
from dcq.pipeline.predictor import Predictor
from dcq.pipeline.settings import Settings
from dcq.running.run import Run
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError, check_count
from dcq.text.batch import Tags


def cross_validate(
    models: Any,
    X: Any,
    y: Any,
    *,
    folds: int = 10,
    groups: Any = None,
    n_clusters: Iterable[int] | None = None,
    positive_label: Any = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Train and score classifiers on the same stratified folds.

    Parameters
    ----------
    models : a model, or a dict of them by name
        Each is a DCQClassifier, or a scikit-learn pipeline that takes raw texts. A pipeline gets a
        fold's training rows in memory, and counts as one cluster.
    groups : a value for each row, optional
        Rows with the same value are in one fold. Copies of a fold's texts that other groups have
        are left out of its training rows.
    n_clusters : list of int, optional
        Try each model with each of these. Include 1 to use `relative_f1`.

    Returns
    -------
    A row per model, number of clusters and fold, with the scores of `Report`, their micro and macro
    averages, the share of training rows in the largest cluster, and the number of terms.
    """
    check_count("folds", folds, 2)
    named = (
        dict(models)
        if isinstance(models, Mapping)
        else {"dcq" if isinstance(models, Predictor) else "pipeline": models}
    )
    counts = [None] if n_clusters is None else list(n_clusters)
    trials = [
        (name, _settings(model, k) if isinstance(model, Predictor) else _checked_peer(name, model))
        for name, model in named.items()
        for k in (counts if isinstance(model, Predictor) else [None])
    ]
    ours = [own for _, own in trials if isinstance(own, Settings)]
    separators = {own.label_separator for own in ours} or {None}
    if len(separators) > 1:
        raise DCQError("models that share folds must read the labels alike, by one label_separator")
    columns = {column for own in ours for column in own.columns} | (
        {TEXT} if len(ours) < len(trials) else set()
    )

    rows = []
    with Run("compare") as run:
        options = LoadOptions(sorted(columns), random_state, separators.pop(), None)
        corpus = load_corpus(run, LabelledRows(X, y, groups=groups), options).persisted()
        for fold, (train, test) in enumerate(stratified_folds(corpus, folds)):
            tasks = (
                (_score if isinstance(own, Settings) else _score_peer)(
                    own, train, test, positive_label
                )
                for _, own in trials
            )
            scores = zip(trials, run.compute(*tasks), strict=True)
            rows += [{"model": name, "fold": fold} | own for (name, _), own in scores]
    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return table[["model", "n_clusters", "fold", *table.columns[3:]]]


def _checked_peer(name: str, model: Any) -> Any:
    if isinstance(model, type) or not all(
        hasattr(model, own) for own in ("fit", "predict", "get_params")
    ):
        raise DCQError(
            f"{name!r} must be a DCQClassifier or a scikit-learn pipeline, not {model!r}"
        )
    return model


def _score_peer(peer: Any, train: Corpus, test: Corpus, positive_label: Any) -> Delayed:
    run, labels = test.run, test.labels
    counted = run.task("conquer", tally_peer, train.shards, test.shards, peer=peer, labels=labels)
    return run.task(
        "evaluate", _peer_figures, counted, labels=labels, positive_label=positive_label
    )


def _peer_figures(counted: Tally, labels: Labels, positive_label: Any) -> dict[str, Any]:
    positive = positive_class(labels, positive_label)
    report = Report(counted, labels.classes.tolist(), positive, [0], False, {}, {}, {})
    return {"n_clusters": 1, **_scores(report), "largest_cluster": 1.0}


def _settings(model: Any, n_clusters: int | None) -> Settings:
    return Settings.of(
        model.get_params(deep=False) | {"n_clusters": n_clusters or model.n_clusters}
    )


def _score(settings: Settings, train: Corpus, test: Corpus, positive_label: Any) -> Delayed:
    model, tags = fit_for(settings, train, test)
    tallies = [
        test.run.task(
            "evaluate",
            _tally,
            model,
            *(each and each[at : at + SHARDS_IN_MEMORY] for each in (test.shards, *tags)),
        )
        for at in range(0, len(test.shards), SHARDS_IN_MEMORY)
    ]
    return test.run.task("evaluate", _figures, model, tallies, positive_label=positive_label)


def _tally(model: Model, shards: list[Shard], *tags: list[Tags] | None) -> Tally:
    parts = [
        tally(
            Scored(clusters, prediction, rows.targets, model.min_probability),
            model.labels,
            len(model.cluster_sizes),
            [],
        )
        for rows, clusters, prediction in predictions(model, shards, *tags)
    ]
    return merge(parts, len(model.labels.classes))


def _figures(model: Model, tallies: list[Tally], positive_label: Any) -> dict[str, Any]:
    report = Report.of(model, merge(tallies, len(model.labels.classes)), positive_label, {})
    return {
        "n_clusters": len(model.cluster_sizes),
        **_scores(report),
        "largest_cluster": model.cluster_sizes.max() / model.cluster_sizes.sum(),
        "n_terms": report.terms.get("n_terms"),
    }


def _scores(report: Report) -> dict[str, float]:
    return {
        **{name: getattr(report, name) for name in ("accuracy", "precision", "recall", "f1")},
        **{f"micro_{name}": score for name, score in report.micro.items()},
        **{f"macro_{name}": score for name, score in report.macro.items()},
        **{f"abstaining_{name}": score for name, score in (report.abstaining or {}).items()},
    }
