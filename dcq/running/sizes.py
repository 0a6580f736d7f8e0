"""Sizes as users write them."""

from dask.utils import parse_bytes

from dcq.support.errors import DCQError


def bytes_in(name: str, size: str | float) -> int:
    """Convert a size such as "2GB" to bytes. `name` is the option's, for the error message."""
    try:
        return parse_bytes(size)
    except ValueError, AttributeError, OverflowError:
        raise DCQError(f'{name} must be a size such as "2GB" or "500kB", not {size!r}') from None
