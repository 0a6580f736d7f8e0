"""All the tasks that train a model: divide, then conquer."""

from functools import partial

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.labels import Labels
from dcq.conquer.prediction import Classifier
from dcq.corpus.shards import Corpus
from dcq.divide.routing import Router
from dcq.model.model import Model
from dcq.support.errors import DCQError
from dcq.training.assignment import assign
from dcq.training.estimators import fit_estimators
from dcq.training.settings import Settings
from dcq.training.stacking import fit_stacked


def fit_model(corpus: Corpus, settings: Settings) -> Delayed:
    run, n_clusters = corpus.run, settings.clusters_for(corpus.n_rows)
    partitioner, language = settings.partitioner_for(n_clusters), settings.language
    router, clusters = partitioner.partition(corpus, n_clusters, language, settings.seed)
    router = run.checkpoint("router", router)
    clusters = clusters or assign(corpus, router, partitioner.annotator(language))
    clusters = [run.checkpoint(f"clusters-{n}", own) for n, own in enumerate(clusters)]
    conquer = fit_estimators if settings.estimators else fit_stacked
    classifier = conquer(corpus, clusters, n_clusters, settings)
    build = partial(assemble, labels=corpus.labels, earlier_sizes=np.zeros(n_clusters, np.int64))
    return run.task("conquer", build, router, classifier, clusters)


def assemble(
    router: Router,
    classifier: Classifier,
    clusters: list[np.ndarray],
    labels: Labels,
    earlier_sizes: np.ndarray,
) -> Model:
    counts = [np.bincount(part, minlength=len(earlier_sizes)) for part in clusters]
    if (n_found := max(map(len, counts))) > len(earlier_sizes):
        raise DCQError(
            f"the router gave cluster {n_found - 1}, but n_clusters is {len(earlier_sizes)}"
        )
    return Model(labels, router, classifier, earlier_sizes + np.sum(counts, axis=0))
