"""The exception for a problem that a user can put right, and checks of settings that raise it."""

from collections.abc import Collection
from numbers import Integral, Real


class DCQError(ValueError):
    """Raised for bad input or settings that the user can put right.

    The message is one line that names the cause. This is a subclass of ``ValueError``, so code
    that catches scikit-learn's errors for bad input catches it too.

    Parameters
    ----------
    *args : tuple
        The message, as for any exception.

    Examples
    --------
    >>> import dcq
    >>> try:
    ...     dcq.read_corpus("no-such-file.csv")
    ... except dcq.DCQError as error:
    ...     print(error)
    no file found at no-such-file.csv
    """


def check_choice(name: str, value: object, choices: Collection) -> None:
    if value not in list(choices):
        raise DCQError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_count(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> None:
    if not isinstance(value, Integral) or not minimum <= int(value) <= (maximum or int(value)):
        limits = f"from {minimum:,} " + (f"to {maximum:,}" if maximum else "up")
        raise DCQError(f"{name} must be a whole number {limits}, not {value!r}")


def check_fraction(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise DCQError(f"{name} must be a number from 0 to 1, not {value!r}")


def check_kind(name: str, value: object, kind: type, example: str) -> None:
    if isinstance(value, type) or not isinstance(value, kind):
        raise DCQError(f"{name} must be a dcq.{kind.__name__}, such as {example}, not {value!r}")
