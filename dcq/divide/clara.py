"""Clusters of tag sequences around medoids, found on samples (CLARA) or on all rows (PAM)."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.compiled.balance import cheapest, fit_prices
from dcq.compiled.ragged import Ragged
from dcq.corpus.shards import Corpus, Shard, n_sampled_rows
from dcq.divide.assignment import assign
from dcq.divide.levenshtein import check_matrix_fits, distances
from dcq.divide.medoids import pam
from dcq.divide.partitioner import Partition
from dcq.divide.routing import MedoidRouter, ReferenceRouter
from dcq.running.events import log_metrics
from dcq.support.bases import Parameters, Sized
from dcq.support.errors import check_choice, check_count
from dcq.text.batch import Annotator, Tags
from dcq.text.tagger import in_language

ROUTINGS = ("medoid", "mean", "neighbour")
_MIN_POOL = 100_000
_POOL_PER_CLUSTER = 15_000  # Prices fitted on this many rows keep sizes within about 2%.


@dataclass(repr=False, eq=False)
class Clara(Parameters):
    """The default partitioner, which clusters texts by their sequences of part-of-speech tags.

    It runs `pam` on the edit distances within each of several samples, and keeps the medoids that
    give the most balanced clusters. All other rows are assigned out of core.

    Parameters
    ----------
    tags : Annotator, default=None
        What makes the sequences to cluster. None means parts of speech in the classifier's
        language.
    sample_size : int, default=2_000
        The rows per sample. Their distance matrix takes ``sample_size ** 2`` bytes per core.
    replicas : int, default=4
        The number of samples, each of which is a task of its own.
    equal_sizes : bool, default=True
        Whether to move the texts that are nearly tied between medoids, so that clusters come out
        equal. If False, every text goes strictly to its nearest medoid, as in the dissertation.
    routing : {"medoid", "mean", "neighbour"}, default="medoid"
        Where an unseen text goes: by the medoids, as in training; to the cluster whose rows are
        nearest on average; or to the cluster of the nearest row.
    reference_rows : int, default=100_000
        "mean" and "neighbour" use every training row up to this number, and a sample above it.
    max_tags : int, default=64
        Only so many first tags of a text count, so that long documents cost no more than short
        ones.

    References
    ----------
    Larissa Sayuri Futino Castro dos Santos, *Mining Large Amount of Short Text Data in your
    Desktop* (2019), chapter 4 and section 5.10.4.

    Examples
    --------
    >>> from dcq import Clara, DCQClassifier
    >>> model = DCQClassifier(4, partitioner=Clara(sample_size=500))
    >>> model.set_params(partitioner__routing="neighbour").partitioner
    Clara(routing='neighbour', sample_size=500)
    """

    tags: Annotator | None = None
    sample_size: int = 2_000
    replicas: int = 4
    equal_sizes: bool = True
    routing: str = "medoid"
    reference_rows: int = 100_000
    max_tags: int = 64

    def annotator(self, language: str) -> Annotator:
        """Return `tags`, or a part-of-speech tagger. See `Partitioner.annotator`."""
        return in_language(self.tags, language)

    def partition(self, corpus: Corpus, n_clusters: int, language: str, seed: int) -> Partition:
        """Lay out the tasks that find medoids and assign rows. See `Partitioner.partition`."""
        check_choice("routing", self.routing, ROUTINGS)
        check_count("sample_size", self.sample_size, n_clusters)
        for name in ("replicas", "reference_rows", "max_tags"):
            check_count(name, getattr(self, name))
        n_rows = min(self.sample_size, corpus.n_rows)
        check_matrix_fits(n_rows, n_rows, self.max_tags, "use Clara with a smaller sample_size")
        # Replicas draw their samples from a pool of rows, and are judged on all of it.
        drawn = self.replicas * self.sample_size
        pool_size = max(_MIN_POOL, _POOL_PER_CLUSTER * n_clusters, drawn, self.reference_rows)
        search = _Search(
            annotator=self.annotator(language),
            n_clusters=n_clusters,
            seed=seed,
            pool_size=pool_size,
            sample_size=self.sample_size,
            n_replicas=self.replicas,
            equal_sizes=self.equal_sizes,
            max_tags=self.max_tags,
        )
        pool, router, clusters = corpus.once(lambda: _by_medoids(corpus, search), search)
        if self.routing != "medoid":
            refer = partial(
                _by_references, size=self.reference_rows, by_mean=self.routing == "mean"
            )
            router = corpus.run.task("balance", refer, router, pool, seed=seed)
        return Partition(router, clusters)


@dataclass(repr=False, eq=False)
class Pam(Parameters):
    """A partitioner that runs `pam` on all training rows, and sends each to its nearest medoid.

    It needs ``n_rows ** 2`` bytes, and refuses at once if they are not free. `Clara` has no such
    limit.

    Parameters
    ----------
    tags : Annotator, default=None
        What makes the sequences to cluster. None means parts of speech in the classifier's
        language.
    routing : {"medoid", "mean", "neighbour"}, default="medoid"
        Where an unseen text goes: to the nearest medoid; to the cluster whose rows are nearest on
        average; or to the cluster of the nearest row.
    reference_rows : int, default=100_000
        "mean" and "neighbour" use every training row up to this number, and a sample above it.
    max_tags : int, default=64
        Only so many first tags of a text count.

    References
    ----------
    Larissa Sayuri Futino Castro dos Santos, *Mining Large Amount of Short Text Data in your
    Desktop* (2019), chapter 4.

    Examples
    --------
    >>> from dcq import DCQClassifier, Pam
    >>> DCQClassifier(3, partitioner=Pam(routing="mean")).partitioner
    Pam(routing='mean')
    """

    tags: Annotator | None = None
    routing: str = "medoid"
    reference_rows: int = 100_000
    max_tags: int = 64

    def annotator(self, language: str) -> Annotator:
        """Return `tags`, or a part-of-speech tagger. See `Partitioner.annotator`."""
        return in_language(self.tags, language)

    def partition(self, corpus: Corpus, n_clusters: int, language: str, seed: int) -> Partition:
        """Lay out the tasks that find medoids and assign rows. See `Partitioner.partition`."""
        settings = self.get_params(deep=False)
        one_sample = Clara(sample_size=corpus.n_rows, replicas=1, equal_sizes=False, **settings)
        return one_sample.partition(corpus, n_clusters, language, seed)


class _Search(NamedTuple):
    """All that the medoids depend on, besides the corpus."""

    annotator: Annotator
    n_clusters: int
    seed: int
    pool_size: int
    sample_size: int
    n_replicas: int
    equal_sizes: bool
    max_tags: int


def _by_medoids(corpus: Corpus, search: _Search) -> tuple[Delayed, Delayed, list[Delayed]]:
    """Return tasks that give the pool, the router, and each shard's clusters."""
    run, (annotator, tags) = corpus.run, corpus.annotated(search.annotator)
    first_rows = partial(_first_rows, max_tags=search.max_tags)
    parts = corpus.sample("sample", first_rows, corpus.shards, tags, n_rows=search.pool_size)
    pool = run.task("sample", _pool, parts)
    replica = partial(_replica, size=search.sample_size, n_clusters=search.n_clusters)
    replicas = [
        run.checkpoint(f"replica-{n}", run.task("pam", replica, pool, seed=(search.seed, n)))
        for n in range(search.n_replicas)
    ]
    first = corpus.shards[0] if run.may_quote_texts else None
    balance = partial(_most_balanced, max_tags=search.max_tags, equal_sizes=search.equal_sizes)
    router = run.checkpoint(
        "medoids", run.task("balance", balance, annotator, pool, replicas, first)
    )
    return pool, router, assign(corpus, router, search.annotator, search.n_clusters)


@dataclass(frozen=True)
class _Pool(Sized):
    """The tag sequences of a sample of the corpus, on which medoids are found and compared."""

    sequences: Ragged
    alphabet: tuple[str, ...]
    fingerprints: np.ndarray
    n_first_rows: int  # How many of its rows are from the first shard.


# The medoids, as rows of the pool, and the fraction of it that is nearest to each.
_Replica = tuple[np.ndarray, np.ndarray]


def _first_rows(
    shard: Shard, tags: Tags, fraction: float, max_tags: int
) -> tuple[Tags, np.ndarray]:
    size = n_sampled_rows(shard.batch.n_rows, fraction)
    first = Tags(tags.ids.slice(0, size).truncate(max_tags), tags.names)
    return first, shard.batch.tokens.fingerprints[:size]


def _pool(parts: list[tuple[Tags, np.ndarray]]) -> _Pool:
    tags, fingerprints = zip(*parts, strict=True)
    joined = Tags.concatenate(tags)
    return _Pool(
        joined.ids, tuple(joined.names), np.concatenate(fingerprints), len(fingerprints[0])
    )


def _replica(pool: _Pool, size: int, n_clusters: int, seed: tuple[int, int]) -> _Replica:
    """Run PAM on one sample of the pool, and measure the clusters' sizes on the whole pool."""
    random = np.random.default_rng(seed)
    sample = random.permutation(pool.sequences.n_rows)[:size]
    matrix = distances(pool.sequences.take(sample))
    medoids = sample[pam(matrix, n_clusters, int(random.integers(1 << 32))).medoids]
    to_medoids = distances(pool.sequences.take(medoids), pool.sequences)
    sizes = np.bincount(cheapest(to_medoids, None, pool.fingerprints), minlength=n_clusters)
    return medoids, sizes / sizes.sum()


def _most_balanced(
    annotator: Annotator,
    pool: _Pool,
    replicas: list[_Replica],
    first: Shard | None,
    max_tags: int,
    equal_sizes: bool,
) -> MedoidRouter:
    """Make a router from the replica whose clusters vary least in size."""
    fractions = np.array([sizes for _, sizes in replicas])
    medoids = pool.sequences.take(replicas[fractions.std(axis=1).argmin()][0])
    prices = (
        fit_prices(distances(medoids, pool.sequences), pool.fingerprints) if equal_sizes else None
    )
    kept = Tags(medoids, pool.alphabet).without_unused_names()
    router = MedoidRouter(annotator, tuple(kept.names), max_tags, kept.ids, prices, fractions)
    described = zip(router.descriptions, _texts_near(medoids, pool, first), strict=True)
    log_metrics(medoids=list(map(list, described)), replicas=fractions.tolist())
    return router


def _texts_near(medoids: Ragged, pool: _Pool, first: Shard | None) -> list[str]:
    """Find a text near each medoid, if any may be quoted. The pool starts with the first shard."""
    quotable = None if first is None else first.quotable
    if quotable is None or not (size := min(pool.n_first_rows, len(quotable))):
        return [""] * medoids.n_rows
    nearest = distances(medoids, pool.sequences.slice(0, size)).argmin(axis=1)
    return quotable.take(nearest).to_pylist()


def _by_references(
    router: MedoidRouter, pool: _Pool, size: int, by_mean: bool, seed: int
) -> ReferenceRouter:
    """Make a router that compares a text with up to `size` rows of the pool."""
    tags = Tags(pool.sequences, pool.alphabet)
    clusters = router.assign(tags, pool.fingerprints)
    rows = np.random.default_rng(seed).permutation(len(clusters))[:size]
    if by_mean:
        rows = rows[clusters[rows].argsort(kind="stable")]
    references = tags.take(rows).without_unused_names()
    router = router.with_symbols_of(references)
    return ReferenceRouter(router, router.sequences(references), clusters[rows], by_mean)
