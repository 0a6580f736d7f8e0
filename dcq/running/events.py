"""What a run tells whoever is watching. Events are plain dictionaries with a `run` and a `kind`.

    begun     title
    planned   stages: {name: tasks about to be added}
    task      stage, start, stop, thread, rows
    ended     failed

On a cluster they travel through the scheduler under `TOPIC`.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

TOPIC = "dcq"
Event = dict[str, Any]
_listeners: list[Callable[[Event], None]] = []


@contextmanager
def listening(listener: Callable[[Event], None]) -> Iterator[None]:
    """Call `listener`, from any thread, with each event that reaches this process."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def current_worker() -> Any:
    """The Dask worker whose task this is, or None."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].get_worker()
    return None


def deliver(event: Event) -> None:
    for listener in list(_listeners):
        listener(event)


def relay(timed_event: tuple[float, Event]) -> None:
    """Pass on what the workers say. A run's own announcements were delivered where it runs."""
    if timed_event[1]["kind"] == "task":
        deliver(timed_event[1])
