"""Starting quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """For imports, which make many objects and no garbage, so that collecting only costs time."""
    collecting = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if collecting:
            try:
                if not gc.get_freeze_count():  # Move them to the oldest generation without a visit.
                    gc.freeze()
                    gc.unfreeze()
            finally:
                gc.enable()
