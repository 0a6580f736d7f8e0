"""What users may say about held-out rows: which belong together, and which are a random sample."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dcq.compiled.hashing import salt
from dcq.support.errors import DCQError
from dcq.support.labels import NO, YES
from dcq.text.inputs import as_arrow
from dcq.text.tokens import utf8_rows

# A spreadsheet saves true and false in its own language.
_TRUE = (*YES, "verdadeiro", "verdadero", "vrai", "wahr", "vero", "waar", "prawda", "истина")
_FALSE = (*NO, "falso", "faux", "falsch", "onwaar", "fałsz", "ложь")
NO_GROUP = np.uint64(0)  # A row with no group has this, and stays only with its duplicates.
_LARGE_FRACTION_OF_A_SHARD = 0.01  # Smaller groups fill the shards evenly by chance.


def _as_strings(values: Iterable[object], what: str) -> pa.Array:
    array = as_arrow(values, what)
    if pa.types.is_nested(array.type):
        raise DCQError(f"expected one value for each row as the {what}, not {array.type}")
    return pc.utf8_trim_whitespace(array.cast(pa.large_string()).fill_null(""))


def group_hashes(groups: Iterable[object]) -> np.ndarray:
    names = utf8_rows(_as_strings(groups, "groups"))
    return np.where(names.lengths > 0, names.hashes(), NO_GROUP)


def representative_flags(values: Iterable[object]) -> np.ndarray:
    words = pc.utf8_lower(_as_strings(values, "representative flags"))
    if others := set(words.unique().to_pylist()) - {"", *_TRUE, *_FALSE}:
        raise DCQError(
            "representative says whether a row is part of a random sample, so it must be true or "
            f"false, 1 or 0, or yes or no, but one row has {min(others)!r}"
        )
    return pc.is_in(words, pa.array(_TRUE, words.type)).to_numpy(zero_copy_only=False)


class TooFewRepresentativeError(DCQError):
    """Too few labelled rows are flagged as a random sample."""


def warn_of_too_few(n_representative: int) -> None:
    warnings.warn(
        f"only {n_representative} labelled rows are marked as representative, so all rows were "
        "used for the calibration and the validation, which may not hold for other texts; label "
        "more of a random sample",
        stacklevel=2,
    )


class Placement(NamedTuple):
    """Gives each row a key, whose magnitude decides which shard the row goes to."""

    seed: int
    n_groups: int | None = None  # This counts the user's groups, if any were given.
    large: pd.Series | None = None  # The keys of the groups that are placed one by one.

    @classmethod
    def of_groups(cls, sizes: list[pd.Series], n_shards: int, seed: int) -> Placement:
        """Plan where the groups go, from each chunk's count of rows by group.

        The largest group is placed first, and each goes to the emptiest shard (Graham, 1969).
        """
        total = pd.concat(sizes).groupby(level=0).sum()
        n_loose, total = int(total.get(NO_GROUP, 0)), total[total.index != NO_GROUP]
        if len(total) + n_loose < 2:
            raise DCQError(
                "all the rows are in one group, so none can be held out for validation; give at "
                "least two groups"
            )
        large = total[total > _LARGE_FRACTION_OF_A_SHARD * (total.sum() + n_loose) / n_shards]
        keys, loads = _salted(large.index.to_numpy(), seed), np.zeros(n_shards)
        width = (1 << 64) // n_shards
        for at in np.lexsort((keys, -large.to_numpy())):
            shard = int(loads.argmin())
            loads[shard] += large.iloc[at]
            keys[at] = shard * width + n_shards + int(keys[at]) % (width - n_shards)
        return cls(seed, len(total) + n_loose, pd.Series(keys, large.index))

    def keys(self, duplicates: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        if groups is None or self.large is None:
            return _salted(duplicates, self.seed)
        keys = _salted(np.where(groups == NO_GROUP, duplicates, groups), self.seed)
        places = self.large.index.get_indexer(groups)
        keys[places >= 0] = self.large.to_numpy()[places[places >= 0]]
        return keys


def _salted(hashes: np.ndarray, seed: int) -> np.ndarray:
    keys = np.empty(len(hashes), np.uint64)
    salt(np.require(hashes, np.uint64, "W"), seed, keys)
    return keys
