"""A trained model, and how it is put together from the steps: divide, then conquer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from dcq.conquer.independent import Independent, fit_independent
from dcq.conquer.presets import PRESETS
from dcq.conquer.stacked import Stacked, Verdict, fit_stacked
from dcq.conquer.terms import Terms
from dcq.corpus.shards import Corpus
from dcq.divide.baselines import RandomSplit
from dcq.divide.clara import Clara
from dcq.divide.routing import Router
from dcq.errors import DCQError
from dcq.inputs import in_chunks
from dcq.labels import Labels
from dcq.model_file import storable
from dcq.running.run import Sized
from dcq.settings import check_choice, check_count
from dcq.text.batch import Annotator, Batch

MAX_CLUSTERS = 1_024
_SCORES_PER_BATCH = 1 << 20
_USUAL_CLUSTERS = 7
_ROWS_PER_CLUSTER = 10_000


@storable
@dataclass(frozen=True)
class Model(Sized):
    labels: Labels
    router: Router
    classifier: Stacked | Independent
    cluster_sizes: np.ndarray

    @property
    def annotators(self) -> tuple[Annotator | None, Annotator | None]:
        return self.router.annotator, self.classifier.annotator

    @property
    def columns(self) -> list[str]:
        return _columns(*self.annotators)

    def batches(self, table: pa.Table, least: int = 1) -> list[pa.Table]:
        """Slices whose texts, and whose scores for every class, take little memory."""
        return in_chunks(table, least, max(1, _SCORES_PER_BATCH // len(self.labels.classes)))

    def judge(self, table: pa.Table, compare: bool = False) -> tuple[np.ndarray, Verdict]:
        """Each text's cluster, and what that cluster's classifier says of it."""
        batch = Batch.from_table(table, self.columns)
        routing, features = (each and each.annotate(batch) for each in self.annotators)
        return self.judge_tagged(batch, routing, features, compare)

    def judge_tagged(
        self, batch: Batch, routing_tags: Any, feature_tags: Any, compare: bool
    ) -> tuple[np.ndarray, Verdict]:
        clusters = self.router.route(batch, routing_tags)
        return clusters, self.classifier.judge(batch, feature_tags, clusters, self.labels, compare)


@dataclass(frozen=True)
class Method:
    """A classifier's settings, checked and with the defaults filled in."""

    n_clusters: int | None
    language: str
    seed: int
    preset: str
    partitioner: Any
    estimator: Any
    features: Terms

    @classmethod
    def of(cls, classifier: Any) -> "Method":
        n_clusters, estimator, seed = (
            classifier.n_clusters,
            classifier.estimator,
            classifier.random_state,
        )
        check_choice("preset", classifier.preset, PRESETS)
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = (seed or np.random.RandomState()).randint(2**31 - 1)
        check_count("random_state", seed, 0, 2**32 - 1)
        if isinstance(estimator, list | tuple):
            if n_clusters not in (None, len(estimator)):
                raise DCQError(
                    f"n_clusters is {n_clusters}, but {len(estimator)} estimators are given"
                )
            n_clusters = len(estimator)
        if n_clusters is not None:
            check_count("n_clusters", n_clusters, 1, MAX_CLUSTERS)
        if estimator is None and classifier.features is not None:
            raise DCQError("features are for an estimator; pass one too, such as LinearSVC()")
        for each in [] if estimator is None else _listed(estimator, 1):
            if not hasattr(each, "fit") or isinstance(each, type):
                raise DCQError(f"estimator must be a scikit-learn classifier, not {each!r}")
        partitioner = classifier.partitioner or Clara()
        if not hasattr(partitioner, "partition"):
            raise DCQError(f"partitioner must be one such as Clara(), not {partitioner!r}")
        features = classifier.features or Terms(min_count=2)
        return cls(
            n_clusters,
            classifier.language,
            int(seed),
            classifier.preset,
            partitioner,
            estimator,
            features,
        )

    @property
    def columns(self) -> list[str]:
        return _columns(*self.annotators(n_clusters=2))

    def clusters_for(self, n_rows: int) -> int:
        if self.n_clusters is None:
            most = 1 if self.preset == "fast" and self.estimator is None else _USUAL_CLUSTERS
            return min(most, max(1, n_rows // _ROWS_PER_CLUSTER))
        if self.n_clusters > n_rows:
            raise DCQError(f"n_clusters is {self.n_clusters}, but there are only {n_rows} rows")
        return self.n_clusters

    def annotators(self, n_clusters: int) -> tuple[Annotator | None, Annotator | None]:
        """Those that the model will have."""
        for_features = None if self.estimator is None else self.features.annotator(self.language)
        return self._partitioner(n_clusters).annotator(self.language), for_features

    def fit(self, corpus: Corpus) -> Delayed:
        """Lay out all the tasks that train a `Model`."""
        n_clusters = self.clusters_for(corpus.n_rows)
        partitioner = self._partitioner(n_clusters)
        router, clusters = partitioner.partition(corpus, n_clusters, self.language, self.seed)
        router = corpus.run.checkpoint("router", router)
        clusters = [corpus.run.checkpoint(f"clusters-{n}", own) for n, own in enumerate(clusters)]
        if self.estimator is None:
            classifier = fit_stacked(corpus, clusters, n_clusters, self.preset)
        else:
            estimators = _listed(self.estimator, n_clusters)
            classifier = fit_independent(
                corpus, clusters, estimators, self.features, self.language, self.seed
            )
        return corpus.run.task(
            "conquer",
            assemble,
            router,
            classifier,
            clusters,
            labels=corpus.labels,
            sizes=np.zeros(n_clusters, np.int64),
        )

    def estimator_types(self) -> list[type]:
        """The user's own choice, and so safe to load from the user's own work folder."""
        chosen = [] if self.estimator is None else _listed(self.estimator, 1)
        return [type(part) for each in chosen for part in (each, *each.get_params().values())]

    def _partitioner(self, n_clusters: int) -> Any:
        return self.partitioner if n_clusters > 1 else RandomSplit()  # One cluster needs no tags.


def _listed(estimator: Any, times: int) -> list:
    return list(estimator) if isinstance(estimator, list | tuple) else [estimator] * times


def _columns(*annotators: Annotator | None) -> list[str]:
    return sorted({column for each in annotators if each is not None for column in each.columns})


def assemble(
    router: Router, classifier: Stacked | Independent, clusters: list[np.ndarray], labels: Labels,
    sizes: np.ndarray,
) -> Model:  # fmt: skip
    """`sizes` are those of the clusters before these rows."""
    added = np.sum([np.bincount(part, minlength=len(sizes)) for part in clusters], axis=0)
    return Model(labels, router, classifier, sizes + added)
