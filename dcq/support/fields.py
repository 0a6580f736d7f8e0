"""Several text columns as one text."""

from collections.abc import Sequence
from typing import Any

from dcq.support.arrow import pa, pc
from dcq.support.arrow_buffers import from_strings
from dcq.support.columns import FIELD_BREAK


def joined_fields(columns: Sequence[Any]) -> Any:
    """A cell that is missing is an empty field."""
    if len(columns) == 1:
        return columns[0]
    fields = [
        pc.replace_substring(own.cast(pa.large_string()), FIELD_BREAK, " ") for own in columns
    ]
    between = from_strings([f" {FIELD_BREAK} "])[0]
    return pc.binary_join_element_wise(*fields, between, null_handling="replace")
