"""What an update is, and how far its rows may move a weight of a label tree."""

from copy import replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from dcq.conquer.linear.model import NgramScorer
from dcq.conquer.linear.naming import UNKNOWN_OWNER
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.corpus.labels import Labels

# A weight moves all the way to what the new rows want while few texts stand behind it, and then by
# their share of the evidence. This many texts are "few".
_FEW_TEXTS = 30
_USUAL_MARGIN = 1.1  # What a new class's own rows are to score, on average.
_MAX_STRETCH = 1.4  # With more, new classes take the old ones' texts once they are many.


# Where the labels come from: the user, the model's own sure predictions, or a teacher.
type Source = Literal["user", "model", "teacher"]


class Update(NamedTuple):
    before: Labels
    after: Labels  # With the counts of the new rows alone.
    n_old_rows: int
    fade: float
    source: Source
    is_sample: bool = True  # Whether the new rows show how common each class is.

    @property
    def places(self) -> np.ndarray:
        """Of the old classes, among all."""
        return np.array(self.after.numbers(self.before.classes.tolist()), np.int32)

    def spread(self, values: np.ndarray, fill: float) -> np.ndarray:
        """From a value for each old class to one for every class."""
        wide = np.full(len(self.after.classes), fill, values.dtype)
        wide[self.places] = values
        return wide

    @property
    def old_counts(self) -> np.ndarray:
        return self.spread(self.before.counts, 0)

    @property
    def all_labels(self) -> Labels:
        """With the counts of the old rows and the new."""
        return replace(self.after, counts=self.old_counts + self.after.counts)

    @property
    def adds_classes(self) -> bool:
        return len(self.after.classes) > len(self.before.classes)


def shares_of_evidence(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """From the document frequencies of the columns."""
    return (new + _FEW_TEXTS) / (old + new + _FEW_TEXTS)


def stretch(
    mean_change: np.ndarray, offsets: np.ndarray, margin: float = _USUAL_MARGIN
) -> np.ndarray:
    """What a new class's held-back weights must be multiplied by, for its rows to be claimed."""
    return ((margin - offsets) / np.maximum(mean_change, 1e-6)).clip(1, _MAX_STRETCH)


def old_columns(old: NgramScorer, vocabulary: Vocabulary) -> np.ndarray:
    return vocabulary.columns_of(old.vocabulary.buckets())


def with_old_names(old: NgramScorer, new: NgramScorer) -> NgramScorer:
    """New rows may hold another n-gram of an old column, which must not give it its name."""
    owners, known = new.owners.copy(), np.flatnonzero(old.owners != UNKNOWN_OWNER)
    owners[old_columns(old, new.vocabulary)[known]] = old.owners[known]
    columns = new.vocabulary.columns_of(np.array(list(new.names)))
    names = dict(compress(new.names.items(), owners[columns] == new.owners[columns]))
    return replace(new, names=names | old.names, owners=owners)
