"""The description of an incremental update, and helpers for applying one to an n-gram scorer."""

from copy import replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from dcq.conquer.linear.model import NgramScorer
from dcq.conquer.linear.naming import UNKNOWN_OWNER
from dcq.conquer.linear.vocabulary import Vocabulary
from dcq.corpus.labels import Labels

# While few old texts support a weight, it moves all the way to what the new rows want. With more,
# it moves by the new rows' fraction of the evidence. This many texts count as "few".
_FEW_TEXTS = 30
_USUAL_MARGIN = 1.1  # The mean score that a new class should give its training rows.
# With a higher limit, new classes take the old classes' texts once there are many new ones.
_MAX_STRETCH = 1.4


# Where the labels come from: the user, the model's own sure predictions, or a teacher.
type Source = Literal["user", "model", "teacher"]


class Update(NamedTuple):
    """How one batch of new rows relates to what the model has already learnt."""

    before: Labels
    after: Labels  # All the classes, old and new, with the counts of the new rows alone.
    n_old_rows: int
    fade: float
    source: Source
    is_sample: bool = True  # Whether the new rows show how common each class is.

    @property
    def places(self) -> np.ndarray:
        """The number that each old class has among all the classes."""
        return np.array(self.after.numbers(self.before.classes.tolist()), np.int32)

    def spread(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Widen an array by old class to one by every class, with `fill` for the new classes."""
        wide = np.full(len(self.after.classes), fill, values.dtype)
        wide[self.places] = values
        return wide

    @property
    def old_counts(self) -> np.ndarray:
        return self.spread(self.before.counts, 0)

    @property
    def all_labels(self) -> Labels:
        """All the classes, with the counts of the old and the new rows added up."""
        return replace(self.after, counts=self.old_counts + self.after.counts)

    @property
    def adds_classes(self) -> bool:
        return len(self.after.classes) > len(self.before.classes)


def fraction_of_evidence(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Give the fraction of its change that each weight keeps, from its document frequencies."""
    return (new + _FEW_TEXTS) / (old + new + _FEW_TEXTS)


def stretch(
    mean_change: np.ndarray, offsets: np.ndarray, margin: float = _USUAL_MARGIN
) -> np.ndarray:
    """Give the factor that a new class's damped weights need, for it to claim its rows."""
    return ((margin - offsets) / np.maximum(mean_change, 1e-6)).clip(1, _MAX_STRETCH)


def old_columns(old: NgramScorer, vocabulary: Vocabulary) -> np.ndarray:
    """Find the column that each of the old scorer's features has in a larger vocabulary."""
    return vocabulary.columns_of(old.vocabulary.buckets())


def with_old_names(old: NgramScorer, new: NgramScorer) -> NgramScorer:
    """Keep the old names of the old columns.

    The new rows may have another n-gram that hashes to an old column, which must not rename it.
    """
    owners, known = new.owners.copy(), np.flatnonzero(old.owners != UNKNOWN_OWNER)
    owners[old_columns(old, new.vocabulary)[known]] = old.owners[known]
    columns = new.vocabulary.columns_of(np.array(list(new.names)))
    names = dict(compress(new.names.items(), owners[columns] == new.owners[columns]))
    return replace(new, names=names | old.names, owners=owners)
