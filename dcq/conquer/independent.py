"""The dissertation's own way: an independent scikit-learn classifier for each cluster."""

import inspect
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

from dcq.conquer.stacked import Verdict
from dcq.conquer.terms import Terms, TermVocabulary
from dcq.corpus.shards import Corpus, Shard, share_of
from dcq.errors import DCQError
from dcq.forking import is_forked_child
from dcq.labels import Labels, Targets
from dcq.model_file import storable
from dcq.running.regroup import regroup
from dcq.running.run import Sized
from dcq.text.batch import Annotator, Batch, Tags

LEAST_ROWS = 20  # A smaller cluster also learns from a sample of the whole corpus,
_BORROWED_ROWS = 2_000  # of this many rows.
_MOST_DENSE_BYTES = 4 << 30
_DENSE_CELLS_PER_STEP = 1 << 24
_GLOBAL_RANDOM_STATE = threading.Lock()


@dataclass(frozen=True)
class _Rows(Sized):
    vectors: sparse.csr_matrix
    targets: Targets
    clusters: np.ndarray

    def take(self, rows: np.ndarray) -> "_Rows":
        return _Rows(self.vectors[rows], self.targets.take(rows), self.clusters[rows])


@storable
class Member(NamedTuple):
    """An estimator fitted on class numbers, or none if its rows held a single class."""

    estimator: Any
    classes: np.ndarray

    def judge(self, vectors: sparse.csr_matrix, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        chances = np.zeros((vectors.shape[0], n_classes))
        chosen = np.full(len(chances), self.classes[0])
        if self.estimator is None:
            chances[:, self.classes] = 1
            return chances, chosen
        dense = not _takes_sparse(self.estimator)
        step = max(1, _DENSE_CELLS_PER_STEP // vectors.shape[1]) if dense else len(chances)
        for at in range(0, len(chances), step):
            block = vectors[at : at + step].toarray() if dense else vectors[at : at + step]
            # OpenMP would wait for the threads of the parent.
            with threadpool_limits(1, "openmp") if is_forked_child() else nullcontext():
                chances[at : at + step, self.classes], chosen[at : at + step] = self._judge(block)
        return chances, chosen

    def _judge(self, block: Any) -> tuple[np.ndarray, np.ndarray]:
        estimator, chances = self.estimator, None
        if hasattr(estimator, "predict_proba"):
            chances = estimator.predict_proba(block)
        elif hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(block)
            chances = expit(np.c_[-scores, scores]) if scores.ndim == 1 else softmax(scores, axis=1)
        if chances is not None and _likeliest_wins(estimator, len(self.classes)):
            return chances, self.classes[chances.argmax(axis=1)]
        chosen = estimator.predict(block)
        return chosen[:, None] == self.classes if chances is None else chances, chosen


def _likeliest_wins(estimator: Any, n_classes: int) -> bool:
    """Forests and kernel SVMs predict slowly, so they are not asked a second time for a label."""
    module = type(estimator).__module__
    plain_svm = n_classes == 2 and not hasattr(estimator, "predict_proba")
    return module == "sklearn.ensemble._forest" or (module.startswith("sklearn.svm.") and plain_svm)


@storable
@dataclass(frozen=True)
class Independent(Sized):
    vocabulary: TermVocabulary
    members: list[list[Member]]  # For each cluster: one, or one per label if multi-label.

    @property
    def annotator(self) -> Annotator:
        return self.vocabulary.annotator

    def judge(
        self, batch: Batch, tags: Tags, clusters: np.ndarray, labels: Labels, compare: bool
    ) -> Verdict:
        vectors, shape = self.vocabulary.transform(tags), (batch.n_rows, len(labels.classes))
        chances = np.empty(shape)
        chosen = np.empty(shape, bool) if labels.multilabel else np.empty(batch.n_rows, np.int64)
        for cluster in np.unique(clusters):
            rows = np.flatnonzero(clusters == cluster)
            own = vectors[rows]
            for label, member in enumerate(self.members[cluster]):
                if labels.multilabel:
                    both, chosen[rows, label] = member.judge(own, 2)
                    chances[rows, label] = both[:, 1]
                else:
                    chances[rows], chosen[rows] = member.judge(own, shape[1])
        return Verdict(chances, chosen, None)


def fit_independent(
    corpus: Corpus,
    clusters: list[Delayed],
    estimators: list,
    terms: Terms,
    language: str,
    seed: int,
) -> Delayed:
    run = corpus.run
    vocabulary, vectors = terms.vectorise(corpus, language)
    parts = corpus.map("gather", _with_targets, vectors, corpus.shards, clusters)
    spare = corpus.sample("gather", _first_rows, parts, n_rows=_BORROWED_ROWS)
    borrowed = run.task("gather", _concatenate, spare)
    by_cluster = regroup(
        run, "gather", parts, 2 * corpus.n_bytes, len(estimators), _of_cluster, _concatenate
    )
    members = [
        run.task(
            "conquer", _train, own, borrowed, rows=corpus.n_rows // len(estimators),
            estimator=_reproducible(estimator, seed), labels=corpus.labels, cluster=cluster,
        )
        for cluster, (own, estimator) in enumerate(zip(by_cluster, estimators, strict=True))
    ]  # fmt: skip
    members = [run.checkpoint(f"cluster-{cluster}", own) for cluster, own in enumerate(members)]
    return run.task("conquer", Independent, run.checkpoint("terms", vocabulary), members)


def _with_targets(vectors: sparse.csr_matrix, shard: Shard, clusters: np.ndarray) -> _Rows:
    return _Rows(vectors, shard.targets, clusters)


def _first_rows(part: _Rows, share: float) -> _Rows:
    return part.take(np.arange(share_of(len(part.clusters), share)))


def _of_cluster(part: _Rows, target: int) -> _Rows:
    return part.take(np.flatnonzero(part.clusters == target))


def _concatenate(parts: list[_Rows]) -> _Rows:
    return _Rows(
        sparse.vstack([part.vectors for part in parts], "csr"),
        Targets.concatenate([part.targets for part in parts]),
        np.concatenate([part.clusters for part in parts]),
    )


def _reproducible(estimator: Any, seed: int) -> Any:
    """A copy with every unset seed set, and with dask-ml's searches kept inside their task."""
    estimator = clone(estimator)
    defaults = {"random_state": seed, "scheduler": "sync"}
    unset = [name for name, value in estimator.get_params().items() if value is None]
    wanted = {name: defaults.get(name.rpartition("__")[2]) for name in unset}
    return estimator.set_params(**{name: v for name, v in wanted.items() if v is not None})


def _train(
    rows: _Rows, borrowed: _Rows, estimator: Any, labels: Labels, cluster: int
) -> list[Member]:
    if len(rows.clusters) < LEAST_ROWS:
        rows = _concatenate([rows, borrowed.take(np.flatnonzero(borrowed.clusters != cluster))])
    vectors, weights = rows.vectors, rows.targets.weights
    if not _takes_sparse(estimator):
        if (needed := 8 * np.prod(vectors.shape, dtype=float)) > _MOST_DENSE_BYTES:
            raise DCQError(
                f"{type(estimator).__name__} needs dense features, {needed / 1e9:,.0f} GB for a "
                "cluster; keep fewer terms, as with features=Terms(select=Select(top=1000))"
            )
        vectors = vectors.toarray()
    truths = [rows.targets.classes.values]
    if labels.multilabel:
        truths = list(rows.targets.indicator(len(labels.classes)).T.astype(np.int32))
    options = {} if (weights == 1).all() else {"sample_weight": weights}
    if options and not _takes_weights(estimator):
        raise DCQError(f"{type(estimator).__name__} cannot use sample_weight or class_weight")
    members = []
    for truth in truths:
        fitted, classes = None, np.unique(truth)
        if len(classes) > 1:
            with _GLOBAL_RANDOM_STATE if _shares_randomness(estimator, vectors) else nullcontext():
                fitted = clone(estimator).fit(vectors, truth, **options)
        members.append(Member(getattr(fitted, "best_estimator_", fitted), classes))
    return members


def _takes_weights(estimator: Any) -> bool:
    parameters = inspect.signature(estimator.fit).parameters.values()
    return any(each.name == "sample_weight" or each.kind == each.VAR_KEYWORD for each in parameters)


def _takes_sparse(estimator: Any) -> bool:
    """Only scikit-learn's own estimators can be relied on to say; the others mostly do."""
    if type(estimator).__module__.startswith("sklearn."):
        return get_tags(estimator).input_tags.sparse
    return (
        _takes_sparse(estimator.estimator)
        if getattr(estimator, "estimator", None) is not None
        else True
    )


def _shares_randomness(estimator: Any, vectors: Any) -> bool:
    """liblinear's dual solvers and libsvm's probabilities draw on one generator per process."""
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
