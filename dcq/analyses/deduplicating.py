"""Finding the rows that are copies of one another."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np

from dcq.corpus.chunks import chunked
from dcq.corpus.pairing import paired_chunks
from dcq.corpus.verified_search import Fingerprints, VerifiedSearch
from dcq.pipeline.types import Texts
from dcq.running.events import log_metrics
from dcq.running.run import Run
from dcq.support.errors import check_choice
from dcq.text.inputs import text_table


def find_duplicates(texts: Texts, *, exact: bool = False) -> np.ndarray:
    """Find the groups of identical and nearly identical texts, out of core.

    A copy may differ in case, spacing and punctuation, in a retweet's prefix, in added links,
    mentions, hashtags and emoji, and by being cut short with an ellipsis. A text that is too long
    or unusual to have been written twice by chance may also differ in a few words. Texts that
    differ in a number or a negation are not copies, and neither are blank texts.

    Only wording is compared, and not meaning. So two long texts that differ only in "love" and
    "hate" are copies. If that matters, pass ``exact=True``, or keep a row for each label in a
    group, as in the example.

    Parameters
    ----------
    texts : array-like of str, frame or Dask collection
        The texts, as for `DCQClassifier.fit`.
    exact : bool, default=False
        Whether only identical texts are duplicates.

    Returns
    -------
    firsts : numpy.ndarray of int64, of shape (n_texts,)
        For each row, the position of the first row in its group. A row that repeats no earlier one
        has its own position. The array is in memory even if the texts are in Dask.

    Examples
    --------
    >>> import pandas as pd
    >>> from dcq import find_duplicates
    >>> texts = ["I love this film", "I hate this film", "RT @ana: i love this film!"]
    >>> find_duplicates(texts)
    array([0, 1, 0])
    >>> find_duplicates(texts, exact=True)
    array([0, 1, 2])
    >>> frame = pd.DataFrame({"text": texts, "label": ["good", "bad", "good"]})
    >>> frame.assign(group=find_duplicates(frame)).drop_duplicates(["group", "label"])
                   text label  group
    0  I love this film  good      0
    1  I hate this film   bad      1
    """
    check_choice("exact", exact, (False, True))
    with Run("find duplicates") as run, VerifiedSearch() as search:
        for chunk in _fingerprints(run, texts, exact):
            search.add(chunk)
        return search.first_rows()


def _fingerprints(run: Run, texts: Texts, exact: bool) -> Iterator[Fingerprints]:
    """Compute the fingerprints on the workers, and fetch them a few chunks at a time."""
    parts = paired_chunks(run, chunked(texts, ()))
    tasks = run.persist([run.task("copies", _of_part, part, exact=exact) for part in parts])
    for some in batched(tasks, run.n_threads, strict=False):
        yield from run.compute(*some)


def _of_part(part: Sequence[object], exact: bool) -> Fingerprints:
    (texts,) = part
    log_metrics(rows=len(table := text_table(texts)))
    return Fingerprints.of(table, exact)
