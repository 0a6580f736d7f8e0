"""Starting and ending quickly."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def collection_paused() -> Iterator[None]:
    """For imports, which make many objects and no garbage, so that collecting only costs time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            if not gc.get_freeze_count():  # Move them to the oldest generation without a visit.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


@cache
def exit_quickly() -> None:
    """Python would spend most of a second at exit looking for garbage among the libraries."""
    atexit.register(gc.freeze)
