"""What a forked child must know: its parent's threads, and so its Dask client, are gone."""

import os
import sys
from contextlib import suppress
from typing import Any

_inherited_clients: list[Any] = []  # One for each fork that led to this process.


def is_forked_child() -> bool:
    return bool(_inherited_clients)


def own_default_client() -> Any:
    """Dask's default client, or None if there is none that this process can use."""
    client = _default_client()
    return None if client in _inherited_clients else client


def _default_client() -> Any:
    with suppress(KeyError, AttributeError, ValueError):  # Not imported, or not started.
        return sys.modules["distributed"].default_client()
    return None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited_clients.append(_default_client()))


def held_across_forks(lock: Any) -> Any:
    """A child would wait for ever on a lock that one of its parent's threads held."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
