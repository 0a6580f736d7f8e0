"""How a component describes the parts that it stores in a model file.

The kinds of part and their fields are the format. The code that builds a part is not, and may move.
Kernels follow indices unchecked, so a part whose arrays index each other needs a check.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

INTEGERS = "u1 i4 i8"

# A node of the JSON tree in a model file. `codec` says what the keys of a dictionary mean.
type Node = dict | list | str | int | float | bool | None


class Array(NamedTuple):
    """A field that is an array. Within a part, sizes that have the same name must be equal."""

    dtypes: str  # The allowed dtypes, separated by spaces.
    shape: tuple[int | str, ...]
    optional: bool = False

    @classmethod
    def of(cls, dtypes: str, *shape: int | str) -> Array:
        return cls(dtypes, shape)


class PartSpec(NamedTuple):
    """How one kind of part is saved, checked and built again."""

    builder: str  # "module:Class", or "module:Class.method", which takes the fields by name.
    fields: dict[str, Array | type]
    check: Callable[[Any], bool] | None = None  # Whether the fields agree with each other.
    prepare: str | None = None  # A method that gives the object to save instead.


type Schema = Mapping[str, PartSpec]


def part(
    builder: str, check: Callable[[Any], bool] | None = None, /, **fields: Array | type
) -> PartSpec:
    """Describe a part by its builder, its check, and the type or `Array` of each field."""
    return PartSpec(builder, fields, check)


def settings(builder: str, names: str) -> PartSpec:
    """Describe a part whose fields, named with spaces between, may hold anything."""
    return PartSpec(builder, dict.fromkeys(names.split(), object))


def within(indices: np.ndarray, size: int) -> bool:
    """Check that the indices are valid for an array of this size."""
    return not len(indices) or bool(indices.min() >= 0 and indices.max() < size)
