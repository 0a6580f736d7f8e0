"""Sending the training rows to their clusters."""

import numpy as np
from dask.delayed import Delayed

from dcq.corpus.shards import Corpus, Shard
from dcq.divide.routing import Router, checked_route
from dcq.running.events import log_metrics
from dcq.text.batch import Annotator, Tags


def assign(
    corpus: Corpus, router: Delayed, annotator: Annotator | None, n_clusters: int
) -> list[Delayed]:
    """Return, for each shard, a task that gives the cluster of each of its rows."""
    tags = annotator and corpus.annotated(annotator)[1]
    return corpus.map("assign", _route, router, corpus.shards, tags, n_clusters=n_clusters)


def _route(router: Router, shard: Shard, tags: Tags | None, n_clusters: int) -> np.ndarray:
    return counted(checked_route(router, shard.batch, tags, n_clusters))


def counted(clusters: np.ndarray) -> np.ndarray:
    """Pass on the clusters of training rows, and tell the dashboard their sizes."""
    log_metrics(assigned=list(enumerate(np.bincount(clusters).tolist())))
    return clusters
