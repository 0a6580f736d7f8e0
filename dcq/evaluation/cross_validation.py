"""Stratified cross-validation on the cluster. Texts are read, tokenised and tagged once."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed

from dcq.conquer.encoder.encoder import Encoder
from dcq.conquer.encoder.scorer import EncoderScorer
from dcq.corpus.loading import LabelledRows, LoadOptions, load_corpus
from dcq.corpus.shards import SHARDS_IN_MEMORY, Corpus, Shard
from dcq.evaluation.report import Report
from dcq.evaluation.tally import Tally, merge, tally
from dcq.model.model import Model
from dcq.running.run import Run
from dcq.support.checks import check_count
from dcq.support.errors import DCQError
from dcq.text.batch import Tags
from dcq.training.encoder.vectors import KnownVectors, VectorStore
from dcq.training.pipeline import fit_model, with_encoder
from dcq.training.settings import Settings


def cross_validate(
    models: Any,
    X: Any,
    y: Any,
    *,
    folds: int = 10,
    n_clusters: Iterable[int] | None = None,
    positive_label: Any = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Train and score classifiers on the same stratified folds.

    Parameters
    ----------
    models : DCQClassifier, or a dict of them by name
    n_clusters : list of int, optional
        Try each model with each of these. Include 1 to use `relative_f1`.

    Returns
    -------
    A row per model, number of clusters and fold, with the scores of `Report`, their micro and macro
    averages, the share of training rows in the largest cluster, and the number of terms.
    """
    check_count("folds", folds, 2)
    named = dict(models) if isinstance(models, Mapping) else {"dcq": models}
    first, *_ = named.values()
    if any(
        (model.class_weight, model.label_separator) != (first.class_weight, first.label_separator)
        for model in named.values()
    ):
        raise DCQError("models that share folds must have one class_weight and label_separator")
    counts = [None] if n_clusters is None else list(n_clusters)
    trials = [(name, _settings(model, k)) for name, model in named.items() for k in counts]
    columns = sorted({column for _, settings in trials for column in settings.columns})

    rows = []
    with Run("compare") as run:
        options = LoadOptions(columns, random_state, first.label_separator, first.class_weight)
        corpus = load_corpus(run, LabelledRows(X, y), options).persisted()
        check_count("folds", folds, 2, corpus.n_rows - corpus.n_copies)
        fold_of_rows = _stratify(corpus, folds)
        for fold in range(folds):
            train, test = (
                corpus.subset(corpus.map("split", _rows, fold_of_rows, fold=fold, inside=inside))
                for inside in (False, True)
            )
            scores = run.compute(
                *(_score(settings, train, test, positive_label) for _, settings in trials)
            )
            rows += [
                {"model": name, "fold": fold} | own
                for (name, _), own in zip(trials, scores, strict=True)
            ]
    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return table[["model", "n_clusters", "fold", *table.columns[3:]]]


def _settings(model: Any, n_clusters: int | None) -> Settings:
    return Settings.of(
        model.get_params(deep=False) | {"n_clusters": n_clusters or model.n_clusters}
    )


def _stratify(corpus: Corpus, folds: int) -> list[Delayed]:
    """Deal the groups of copies to the folds in turn: by class, and within one by shard."""
    n_strata = len(corpus.labels.classes) + 1
    strata = corpus.map("split", _strata, corpus.shards, counts=corpus.labels.counts)
    sizes = np.array(
        corpus.run.compute(*corpus.map("split", np.bincount, strata, minlength=n_strata))
    )
    firsts = (sizes.T.cumsum().reshape(sizes.T.shape) - sizes.T).T
    return corpus.run.persist(
        [
            corpus.run.task("split", _deal, own, shard, firsts=first, folds=folds)
            for own, shard, first in zip(strata, corpus.shards, firsts, strict=True)
        ]
    )


def _strata(shard: Shard, counts: np.ndarray) -> np.ndarray:
    """Each group's class; of several, the rarest; and for none, a stratum after the last."""
    classes, rarity = shard.targets.classes, counts.argsort(kind="stable").argsort()
    strata = np.full(classes.n_rows, len(counts))
    np.minimum.at(strata, classes.row_of_each_value(), rarity[classes.values])
    return strata[np.unique(shard.groups, return_index=True)[1]]


def _deal(strata: np.ndarray, shard: Shard, firsts: np.ndarray, folds: int) -> np.ndarray:
    turns = firsts[strata] + pd.Series(strata).groupby(strata).cumcount().to_numpy()
    return turns[np.unique(shard.groups, return_inverse=True)[1]] % folds


def _rows(fold_of_rows: np.ndarray, fold: int, inside: bool) -> np.ndarray:
    return np.flatnonzero((fold_of_rows == fold) == inside)


def _score(settings: Settings, train: Corpus, test: Corpus, positive_label: Any) -> Delayed:
    train, settings = with_encoder(train, settings)
    model, annotators = (
        fit_model(train, settings),
        settings.annotators(settings.clusters_for(train.n_rows)),
    )
    if isinstance(settings.encoder, Encoder):
        model = _with_test_vectors(model, settings.encoder, test)
    tags = [annotator and test.annotated(annotator)[1] for annotator in annotators]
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


def _with_test_vectors(model: Delayed, encoder: Encoder, test: Corpus) -> Delayed:
    """Other folds train on these texts, so the run's store encodes them, and not the model."""
    run, (model,) = test.run, test.run.persist([model])
    if not run.compute(run.task("evaluate", attrgetter("encodes"), model))[0]:
        return model
    texts, _ = zip(
        *test.first_rows(dict.fromkeys(range(len(test.shards)), test.n_rows)), strict=True
    )
    known = VectorStore.of(run, encoder).known(pa.concat_arrays(texts))
    return run.task("evaluate", _knowing, model, run.share(known))


def _knowing(model: Model, known: KnownVectors) -> Model:
    scorers = [
        replace(own, encoder=known) if isinstance(own, EncoderScorer) else own
        for own in model.stacked.scorers
    ]
    return replace(model, classifier=replace(model.stacked, scorers=scorers))


def _tally(model: Model, shards: list[Shard], *tags: list[Tags] | None) -> Tally:
    shard, parts = Shard.concatenate(shards), []
    joined = [each and Tags.concatenate(each) for each in tags]
    for start in range(0, shard.batch.n_rows or 1, model.max_batch_rows):
        rows = np.arange(start, min(start + model.max_batch_rows, shard.batch.n_rows))
        own, (routing, features) = shard.take(rows), (each and each.take(rows) for each in joined)
        predicted = model.predict_tagged(own.batch, routing, features, compare=True)
        parts.append(tally(model, *predicted, own.targets, []))
    return merge(parts, len(model.labels.classes))


def _figures(model: Model, tallies: list[Tally], positive_label: Any) -> dict[str, Any]:
    report = Report.of(model, merge(tallies, len(model.labels.classes)), positive_label, {})
    return {
        "n_clusters": len(model.cluster_sizes),
        **{name: getattr(report, name) for name in ("accuracy", "precision", "recall", "f1")},
        **{f"micro_{name}": score for name, score in report.micro.items()},
        **{f"macro_{name}": score for name, score in report.macro.items()},
        "largest_cluster": model.cluster_sizes.max() / model.cluster_sizes.sum(),
        "n_terms": report.terms.get("n_terms"),
    }
