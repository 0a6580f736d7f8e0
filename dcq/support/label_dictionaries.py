"""Labels that come as a dictionary with a probability for each class."""

from numbers import Real
from typing import Any

from dcq.support.errors import DCQError


def probabilities_in(cell: Any) -> dict[Any, float]:
    """Of the classes that have any. The cell may be a list of pairs.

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
