"""What training needs of a partitioner. Users may write their own."""

from typing import NamedTuple, Protocol, runtime_checkable

from dask.delayed import Delayed

from dcq.corpus.shards import Corpus
from dcq.text.batch import Annotator


class Partition(NamedTuple):
    """The tasks that a `Partitioner` lays out.

    Parameters
    ----------
    router : Delayed
        A task that gives the fitted `Router`.
    clusters : list of Delayed, default=None
        For each shard, a task that gives the cluster of each of its rows. If None, the router
        assigns the training rows too.

    Examples
    --------
    >>> import dask
    >>> from dcq import Partition
    >>> from dcq.divide.routing import HashRouter
    >>> partition = Partition(dask.delayed(HashRouter)(n_clusters=3, seed=0))
    >>> partition.clusters is None
    True
    """

    router: Delayed
    clusters: list[Delayed] | None = None


@runtime_checkable
class Partitioner(Protocol):
    """The protocol of a step that divides a corpus into clusters.

    Pass one to `DCQClassifier` as `partitioner`. `Clara`, `Pam`, `KMeans` and `RandomSplit` follow
    it, and a class of your own needs only the two methods. It runs in the client, and only lays out
    tasks. With one cluster it is not used.

    Examples
    --------
    >>> from dcq import Partition, Partitioner
    >>> from dcq.divide.routing import HashRouter
    >>> class ByHash:
    ...     def annotator(self, language):
    ...         return None
    ...
    ...     def partition(self, corpus, n_clusters, language, seed):
    ...         router = corpus.run.task("assign", HashRouter, n_clusters=n_clusters, seed=seed)
    ...         return Partition(router)
    >>> isinstance(ByHash(), Partitioner)
    True
    """

    def annotator(self, language: str) -> Annotator | None:
        """Return the annotator that the fitted router will have.

        Parameters
        ----------
        language : str
            The classifier's language.

        Returns
        -------
        Annotator or None
            What makes the tags that the router reads, or None if it needs no tags.
        """

    def partition(self, corpus: Corpus, n_clusters: int, language: str, seed: int) -> Partition:
        """Lay out the tasks that fit a router.

        Parameters
        ----------
        corpus : Corpus
            The training rows. ``corpus.shards`` is a list of tasks, and ``corpus.run.task`` makes a
            new one.
        n_clusters : int
            The number of clusters.
        language : str
            The classifier's language.
        seed : int
            The seed for any random choice.

        Returns
        -------
        Partition
            The tasks, which have not run yet.
        """
