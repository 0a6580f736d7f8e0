"""Labels that come as lists with a 0 or a 1 for each class."""

from typing import Any

import numpy as np

from dcq.support.arrow import pa, pc

_ONES, _ZEROS = ("1", "true"), ("0", "false")


def filled(lists: Any) -> np.ndarray:
    """Flag the lists that are neither missing nor empty."""
    return pc.list_value_length(lists).fill_null(0).to_numpy() > 0


def one_hot_matrix(lists: Any) -> np.ndarray | None:
    """The Arrow array as an indicator matrix, if its lists have one length and only 0s and 1s."""
    if not hasattr(lists.type, "value_type") or not len(lists) or lists.null_count:
        return None
    shortest, longest = pc.min_max(pc.list_value_length(lists)).as_py().values()
    if not 2 <= shortest == longest or pa.types.is_nested(lists.type.value_type):
        return None
    coded = lists.flatten().dictionary_encode(null_encoding="encode")
    spellings = coded.dictionary.cast(pa.large_string()).to_pylist()
    if not set(spellings) <= {*_ONES, *_ZEROS}:
        return None
    return np.isin(spellings, _ONES)[coded.indices.to_numpy()].reshape(len(lists), longest)
