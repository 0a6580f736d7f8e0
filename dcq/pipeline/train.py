"""All the tasks that train a model: divide, then conquer."""

from copy import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.conquer.encoder.choosing import choose_encoder
from dcq.conquer.encoder.encoder import Encoder
from dcq.conquer.stacking.train import fit_stacked
from dcq.corpus.shards import Corpus, Shard
from dcq.divide.assignment import assign
from dcq.pipeline.model import Model
from dcq.pipeline.seen import SeenSample, least_keys
from dcq.pipeline.settings import Settings
from dcq.running.run import URGENT


class Fit(NamedTuple):
    model: Delayed
    validation: Delayed | None = None  # Only the default classifier holds rows out.
    summary: Delayed | None = None  # The `TrainingSummary` of a dense table of weights.


def fit_model(corpus: Corpus, settings: Settings) -> Fit:
    corpus, settings = with_encoder(corpus, settings)
    run, n_clusters = corpus.run, settings.clusters_for(corpus.n_rows)
    partitioner, language = settings.partitioner_for(n_clusters), settings.language
    router, clusters = partitioner.partition(corpus, n_clusters, language, settings.seed)
    router = run.checkpoint("router", router)
    clusters = clusters or assign(corpus, router, partitioner.annotator(language), n_clusters)
    clusters = [
        run.checkpoint(f"clusters-{n}", shard_clusters) for n, shard_clusters in enumerate(clusters)
    ]
    if settings.estimators:
        from dcq.conquer.per_cluster.train import fit_estimators  # Only this needs scikit-learn.

        classifier = fit_estimators(corpus, clusters, n_clusters, settings)
        validation, summary = None, None
    else:
        classifier, validation, summary = fit_stacked(corpus, clusters, n_clusters, settings)
    sizes = run.task("assign", cluster_sizes, clusters, n_clusters=n_clusters)
    model = run.task("conquer", partial(Model, corpus.labels), router, classifier, sizes)
    return Fit(model, validation, summary)


def sample_seen(corpus: Corpus) -> Delayed:
    """Sample the hashes of the training texts, so that the model can recognise them later."""
    keys = corpus.map("sample", _least_keys, corpus.shards, priority=URGENT)
    return corpus.run.checkpoint("seen", corpus.run.task("sample", SeenSample.of, keys))


def _least_keys(shard: Shard) -> np.ndarray:
    return least_keys(shard.batch.tokens.fingerprints)


def with_encoder(corpus: Corpus, settings: Settings) -> tuple[Corpus, Settings]:
    """Choose and open any encoder, and then persist the shards, which it reads repeatedly."""
    if settings.encoder is False or isinstance(settings.encoder, Encoder):
        return corpus, settings
    corpus = corpus.persisted()
    return corpus, replace(
        settings, encoder=choose_encoder(corpus, settings.encoder, settings.given_language)
    )


def cluster_sizes(clusters: list[np.ndarray], n_clusters: int) -> np.ndarray:
    return np.sum([np.bincount(part, minlength=n_clusters) for part in clusters], axis=0)
