"""Training an independent scikit-learn classifier for each cluster."""

import inspect
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from dask.delayed import Delayed
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from dcq.conquer.per_cluster.model import FittedEstimator, PerClusterEstimators, takes_sparse
from dcq.conquer.per_cluster.terms import Terms
from dcq.corpus.labels import Labels, Targets, indicator
from dcq.corpus.shards import Corpus, Shard, n_sampled_rows
from dcq.running.regroup import Grouping, regroup
from dcq.support.bases import Sized
from dcq.support.errors import DCQError

# A cluster with fewer than `MIN_ROWS` also learns from a sample of the whole corpus.
MIN_ROWS, _BORROWED_ROWS = 20, 2_000
_MAX_CLASSES = 5_000
_MAX_DENSE_BYTES = 4 << 30
_GLOBAL_RANDOM_STATE = threading.Lock()


@dataclass(frozen=True)
class _Rows(Sized):
    vectors: sparse.csr_matrix
    targets: Targets
    clusters: np.ndarray

    def take(self, rows: np.ndarray) -> _Rows:
        return _Rows(self.vectors[rows], self.targets.take(rows), self.clusters[rows])


class EstimatorSettings(Protocol):
    """The part of the pipeline's `Settings` that per-cluster estimators need."""

    @property
    def estimators(self) -> list[BaseEstimator]: ...

    @property
    def features(self) -> Terms: ...

    @property
    def language(self) -> str: ...

    @property
    def seed(self) -> int: ...


def fit_estimators(
    corpus: Corpus, clusters: list[Delayed], n_clusters: int, settings: EstimatorSettings
) -> Delayed:
    """Return a task that gives the `PerClusterEstimators`. A cluster's rows must fit in memory."""
    if len(corpus.labels.classes) > _MAX_CLASSES:
        raise DCQError(
            f"with an estimator the limit is {_MAX_CLASSES:,} classes; leave estimator out to use "
            "the default classifier, which allows more"
        )
    run, estimators = corpus.run, settings.estimators * (n_clusters // len(settings.estimators))
    vocabulary, vectors = settings.features.vectorise(corpus, settings.language)
    parts = corpus.map("gather", _with_targets, vectors, corpus.shards, clusters)
    spare = corpus.sample("gather", _first_rows, parts, n_rows=_BORROWED_ROWS)
    borrowed = run.task("gather", _concatenate, spare)
    by_cluster = regroup(
        run, "gather", parts, 2 * corpus.n_bytes, Grouping(n_clusters, _of_cluster, _concatenate)
    )
    fitted = []
    for cluster, (members, estimator) in enumerate(zip(by_cluster, estimators, strict=True)):
        seeded = _by_class_number(_reproducible(estimator, settings.seed), corpus.labels)
        train = partial(_train, estimator=seeded, labels=corpus.labels, cluster=cluster)
        task = run.task("conquer", train, members, borrowed, rows=corpus.n_rows // n_clusters)
        fitted.append(run.checkpoint(f"cluster-{cluster}", task))
    return run.task("conquer", PerClusterEstimators, run.checkpoint("terms", vocabulary), fitted)


def _with_targets(vectors: sparse.csr_matrix, shard: Shard, clusters: np.ndarray) -> _Rows:
    return _Rows(vectors, shard.targets, clusters)


def _first_rows(part: _Rows, fraction: float) -> _Rows:
    return part.take(np.arange(n_sampled_rows(len(part.clusters), fraction)))


def _of_cluster(part: _Rows, target: int) -> _Rows:
    return part.take(np.flatnonzero(part.clusters == target))


def _concatenate(parts: list[_Rows]) -> _Rows:
    return _Rows(
        sparse.vstack([part.vectors for part in parts], "csr"),
        Targets.concatenate([part.targets for part in parts]),
        np.concatenate([part.clusters for part in parts]),
    )


def _reproducible(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """Clone an estimator, set its unset seeds, and keep dask-ml's searches inside their task."""
    estimator = clone(estimator)
    defaults = {"random_state": seed, "scheduler": "sync"}
    unset = [name for name, value in estimator.get_params().items() if value is None]
    wanted = {name: defaults.get(name.rpartition("__")[2]) for name in unset}
    return estimator.set_params(
        **{name: value for name, value in wanted.items() if value is not None}
    )


def _by_class_number(estimator: BaseEstimator, labels: Labels) -> BaseEstimator:
    """Rewrite any `class_weight` by label as one by class number, which is what `fit` is given."""
    if labels.multilabel:  # Each label then has an estimator of its own, whose classes are 0 and 1.
        return estimator
    for name, weights in estimator.get_params().items():
        if name.rpartition("__")[2] == "class_weight" and isinstance(weights, dict):
            by_number = dict.fromkeys(range(len(labels.classes)), 1)
            by_number |= zip(labels.numbers(list(weights)), weights.values(), strict=True)
            estimator.set_params(**{name: by_number})
    return estimator


def _train(
    rows: _Rows, borrowed: _Rows, estimator: BaseEstimator, labels: Labels, cluster: int
) -> list[FittedEstimator]:
    if len(rows.clusters) < MIN_ROWS:
        rows = _concatenate([rows, borrowed.take(np.flatnonzero(borrowed.clusters != cluster))])
    vectors, weights = rows.vectors, rows.targets.weights
    if not takes_sparse(estimator):
        if (needed := 8 * np.prod(vectors.shape, dtype=float)) > _MAX_DENSE_BYTES:
            raise DCQError(
                f"{type(estimator).__name__} needs dense features, {needed / 1e9:,.0f} GB for a "
                "cluster; keep fewer terms, as with features=Terms(select=Select(top=1000))"
            )
        vectors = vectors.toarray()
    truths = [rows.targets.classes.values]
    if labels.multilabel:
        truths = list(indicator(rows.targets.classes, len(labels.classes)).T.astype(np.int32))
    options = {} if (weights == 1).all() else {"sample_weight": weights}
    if options and not _takes_weights(estimator):
        raise DCQError(
            f"{type(estimator).__name__} cannot use sample_weight or class_weight; leave the "
            "weights out, or choose an estimator whose fit takes sample_weight"
        )
    estimators = []
    for truth in truths:
        fitted, classes = None, np.unique(truth)
        if len(classes) > 1:
            with (
                _GLOBAL_RANDOM_STATE
                if _uses_global_generator(estimator, vectors)
                else nullcontext()
            ):
                fitted = clone(estimator).fit(vectors, truth, **options)
        estimators.append(FittedEstimator(getattr(fitted, "best_estimator_", fitted), classes))
    return estimators


def _takes_weights(estimator: BaseEstimator) -> bool:
    parameters = inspect.signature(estimator.fit).parameters.values()
    return any(
        parameter.name == "sample_weight" or parameter.kind == parameter.VAR_KEYWORD
        for parameter in parameters
    )


def _uses_global_generator(
    estimator: BaseEstimator, vectors: sparse.csr_matrix | np.ndarray
) -> bool:
    """Tell whether a fit draws on a random generator that the whole process shares.

    liblinear's dual solvers and libsvm's probabilities do. Such fits must take turns to be
    reproducible.
    """
    nested = [part for part in estimator.get_params().values() if hasattr(part, "get_params")]
    for part in [estimator, *nested]:
        settings = part.get_params(deep=False)
        if settings.get("probability") is True:
            return True
        if type(part).__name__ == "LinearSVC" or settings.get("solver") == "liblinear":
            tall = not nested and vectors.shape[0] >= vectors.shape[1]
            primal = settings["dual"] is False or (settings["dual"] == "auto" and tall)
            lasso = settings.get("penalty") == "l1" or settings.get("l1_ratio") == 1
            hinge = (
                settings.get("loss") == "hinge" or settings.get("multi_class") == "crammer_singer"
            )
            if not primal or lasso or hinge:
                return True
    return False
