"""Labels that come as a dictionary with a value for each class."""

from numbers import Real
from typing import Any

from dcq.support.errors import DCQError


def labels_in(cell: Any) -> list:
    """The classes whose value is true, or at least a half. It may be a list of pairs.

    >>> labels_in({"good": 1.0, "bad": 0.0, "dull": None})
    ['good']
    """
    values = dict(cell)
    for name, value in values.items():
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise DCQError(
                f"a dictionary of labels needs a value from 0 to 1 for each class, but "
                f"{name!r} has {value!r}; put the label in a column of its own"
            )
    return [name for name, value in values.items() if (value or 0) >= 0.5]
