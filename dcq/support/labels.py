"""The ways to write a label that both the readers of files and training must understand."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real

import numpy as np

from dcq.support.arrow import ArrowColumn, pa, pc
from dcq.support.errors import DCQError

# What a cell may hold for a flag, in lower case.
YES, NO = ("1", "1.0", "true", "yes", "y", "x"), ("0", "0.0", "false", "no", "n")

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0*")


def without_decimals(text: str) -> str:
    """Drop the zero decimals of a whole number, and leave any other text as it is.

    >>> [without_decimals(text) for text in ("1.0", "-4.", "1.5", "v1.0")]
    ['1', '-4', '1.5', 'v1.0']
    """
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def spelling(label: object) -> str:
    """Normalise a label, so that 1, 1.0 and "1" are equal, and so are "Spam" and "spam "."""
    return without_decimals(unicodedata.normalize("NFKC", str(label)).strip().casefold())


def probabilities_in[Label: Hashable](
    cell: Mapping[Label, float | None] | Iterable[tuple[Label, float | None]],
) -> dict[Label, float]:
    """Check a soft label, and return the probabilities of the classes that have more than zero.

    The cell is a dictionary, or a list of (class, probability) pairs.

    >>> probabilities_in({"good": True, "bad": 0.0, "dull": None})
    {'good': 1.0}
    """
    values = dict(cell)
    for name, value in values.items():
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise not_a_probability(name, value)
    return {name: float(value) for name, value in values.items() if value}


def not_a_probability(name: object, value: object) -> DCQError:
    return DCQError(
        f"a dictionary of labels needs a value from 0 to 1 for each class, but {name!r} has "
        f"{value!r}; put the label in a column of its own"
    )


_ONES, _ZEROS = ("1", "true"), ("0", "false")


def filled(lists: ArrowColumn) -> np.ndarray:
    """Flag the lists that are neither missing nor empty."""
    return pc.list_value_length(lists).fill_null(0).to_numpy() > 0


def one_hot_matrix(lists: ArrowColumn) -> np.ndarray | None:
    """Convert equally long lists of 0s and 1s to an indicator matrix, or else return None."""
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
