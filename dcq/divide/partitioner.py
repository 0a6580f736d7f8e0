"""What training needs of a partitioner. Users may write their own."""

from typing import NamedTuple, Protocol, runtime_checkable

from dask.delayed import Delayed

from dcq.corpus.shards import Corpus
from dcq.text.batch import Annotator


class Partition(NamedTuple):
    """A task that gives a `Router`, and tasks that give each shard's clusters if not by that."""

    router: Delayed
    clusters: list[Delayed] | None = None


@runtime_checkable
class Partitioner(Protocol):
    """Lays out the tasks that divide a corpus into clusters."""

    def annotator(self, language: str) -> Annotator | None:
        """The one that its router will have."""

    def partition(self, corpus: Corpus, n_clusters: int, language: str, seed: int) -> Partition: ...
