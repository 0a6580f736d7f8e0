"""When two ways of writing a label are one label."""

import re
import unicodedata
from typing import Any

# What a cell may hold for a flag, in lower case.
YES, NO = ("1", "1.0", "true", "yes", "y", "x"), ("0", "0.0", "false", "no", "n")

_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0*")


def without_decimals(text: str) -> str:
    """A whole number as an integer is written; other text as it is.

    >>> [without_decimals(text) for text in ("1.0", "-4.", "1.5", "v1.0")]
    ['1', '-4', '1.5', 'v1.0']
    """
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def spelling(label: Any) -> str:
    """What the ways of writing one label have in common: 1, 1.0 and "1"; "Spam" and "spam "."""
    return without_decimals(unicodedata.normalize("NFKC", str(label)).strip().casefold())
