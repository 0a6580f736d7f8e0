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
from dcq.pipeline.types import Estimator, Label, RowGroups, RowLabels, Texts
from dcq.running.run import Run
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError, check_count
from dcq.text.batch import Tags


def cross_validate(
    models: Estimator | Mapping[str, Estimator],
    X: Texts,
    y: RowLabels,
    *,
    folds: int = 10,
    groups: RowGroups | None = None,
    n_clusters: Iterable[int] | None = None,
    positive_label: Label | None = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Train and score classifiers on the same stratified folds.

    The texts are read, tokenised and tagged once for all models and folds. Duplicates of a text
    never fall on both sides of a split.

    Parameters
    ----------
    models : estimator, or dict of str to estimator
        Each is a `DCQClassifier`, or a scikit-learn pipeline that takes raw texts. Only their
        parameters are used, and all must have the same `label_separator`. A pipeline gets a fold's
        training rows in memory, and counts as one cluster.
    X : array-like of str, frame or Dask collection
        The texts, as for `DCQClassifier.fit`.
    y : array-like, sparse matrix or Dask collection
        Their labels, as for `DCQClassifier.fit`.
    folds : int, default=10
        The number of folds, which is at least 2.
    groups : array-like, default=None
        A value for each row. Rows with the same value are in one fold. Duplicates of a fold's
        texts that other groups have are left out of its training rows.
    n_clusters : iterable of int, default=None
        Try each `DCQClassifier` with each of these numbers of clusters, in place of its own.
        Include 1 to use `relative_f1`.
    positive_label : str, int or bool, default=None
        The class that "precision", "recall" and "f1" describe, as for `DCQClassifier.evaluate`.
    random_state : int, default=0
        The seed of the folds.

    Returns
    -------
    scores : pandas.DataFrame
        A row for each "model", "n_clusters" and "fold". It has "accuracy", "precision", "recall"
        and "f1", their micro and macro averages such as "macro_f1", and "largest_cluster", the
        fraction of the training rows in the largest cluster. A model with an `estimator` adds
        "n_terms", and one with `min_precision` adds "abstaining_coverage" and
        "abstaining_precision".

    See Also
    --------
    paired_test : Test the differences between the models.
    plot_scores : Plot the scores against the number of clusters.
    relative_f1 : Compare each run with one that has a single cluster.

    Examples
    --------
    >>> from dcq import DCQClassifier, cross_validate, generate_corpus
    >>> rows = generate_corpus(300, seed=1)
    >>> scores = cross_validate(DCQClassifier(), rows["text"], rows["label"], folds=2)
    >>> scores[["model", "n_clusters", "fold"]]
      model  n_clusters  fold
    0   dcq           1     0
    1   dcq           1     1
    """
    check_count("folds", folds, 2)
    named = (
        dict(models)
        if isinstance(models, Mapping)
        else {"dcq" if isinstance(models, Predictor) else "pipeline": models}
    )
    counts = [None] if n_clusters is None else list(n_clusters)
    candidates = [
        (name, _settings(model, k) if isinstance(model, Predictor) else _checked_peer(name, model))
        for name, model in named.items()
        for k in (counts if isinstance(model, Predictor) else [None])
    ]
    dcq_settings = [candidate for _, candidate in candidates if isinstance(candidate, Settings)]
    separators = {settings.label_separator for settings in dcq_settings} or {None}
    if len(separators) > 1:
        raise DCQError(
            "all the models must have the same label_separator, as they use the same folds"
        )
    columns = {column for settings in dcq_settings for column in settings.columns} | (
        {TEXT} if len(dcq_settings) < len(candidates) else set()
    )

    rows = []
    with Run("compare") as run:
        options = LoadOptions(sorted(columns), random_state, separators.pop(), None)
        corpus = load_corpus(run, LabelledRows(X, y, groups=groups), options).persisted()
        for fold, (train, test) in enumerate(stratified_folds(corpus, folds)):
            run.announce("fold", number=fold, n_folds=int(folds))
            tasks = (
                _score(candidate, train, test, positive_label)
                if isinstance(candidate, Settings)
                else _score_peer(candidate, train, test, positive_label)
                for _, candidate in candidates
            )
            scores = zip(candidates, run.compute(*tasks), strict=True)
            rows += [{"model": name, "fold": fold} | figures for (name, _), figures in scores]
    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return table[["model", "n_clusters", "fold", *table.columns[3:]]]


def _checked_peer(name: str, model: Estimator) -> Estimator:
    """Check that a model from another library is a scikit-learn estimator, and give it back."""
    if isinstance(model, type) or not all(
        hasattr(model, method) for method in ("fit", "predict", "get_params")
    ):
        raise DCQError(
            f"{name!r} must be a DCQClassifier or a scikit-learn pipeline, not {model!r}"
        )
    return model


def _score_peer(
    peer: Estimator, train: Corpus, test: Corpus, positive_label: Label | None
) -> Delayed:
    run, labels = test.run, test.labels
    counted = run.task("conquer", tally_peer, train.shards, test.shards, peer=peer, labels=labels)
    return run.task(
        "evaluate", _peer_figures, counted, labels=labels, positive_label=positive_label
    )


def _peer_figures(counted: Tally, labels: Labels, positive_label: Label | None) -> dict[str, float]:
    positive = positive_class(labels, positive_label)
    report = Report(counted, labels.classes.tolist(), positive, [0], False, {}, {}, {})
    return {"n_clusters": 1, **_scores(report), "largest_cluster": 1.0}


def _settings(model: Any, n_clusters: int | None) -> Settings:
    return Settings.of(
        model.get_params(deep=False) | {"n_clusters": n_clusters or model.n_clusters}
    )


def _score(
    settings: Settings, train: Corpus, test: Corpus, positive_label: Label | None
) -> Delayed:
    """Build the tasks that train a model on one fold and score it."""
    model, tags = fit_for(settings, train, test)
    tallies = [
        test.run.task(
            "evaluate",
            _tally,
            model,
            *(
                by_shard and by_shard[at : at + SHARDS_IN_MEMORY]
                for by_shard in (test.shards, *tags)
            ),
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


def _figures(
    model: Model, tallies: list[Tally], positive_label: Label | None
) -> dict[str, float | None]:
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
