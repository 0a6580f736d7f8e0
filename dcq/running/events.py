"""What a run tells whoever is watching. Events are plain dictionaries, of these kinds:

    begun     run, time, title
    planned   run, time, stages: {name: tasks about to be added}
    task      run, stage, start, stop, thread, rows, and any facts that the task logged
    ended     run, time, failed
    usage     time, cores: {name: share of the time in use}, bytes

On a cluster they travel through the scheduler under `TOPIC`.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

TOPIC = "dcq"
Event = dict[str, Any]
clients_that_quote_texts: WeakSet[Any] = WeakSet()
_listeners: list[Callable[[Event], None]] = []
_current_task = threading.local()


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


def log_metrics(**facts: Any) -> None:
    """Add plain values to the event of the task that is running, if there is one."""
    getattr(_current_task, "facts", {}).update(facts)


@dataclass(frozen=True, repr=False)
class Timed:
    """Calls a function, and then sends a task event with these details."""

    function: Callable[..., Any]
    details: Event
    on_cluster: bool
    log: Callable[[str, Event], Any] | None = None  # A client's, for a call outside the workers.

    def __call__(self, *inputs: Any) -> Any:
        start, _current_task.facts = time.time(), (facts := dict[str, Any]())
        result = self.function(*inputs)
        worker = current_worker() if self.on_cluster else None
        thread = f"{worker.address if worker else os.getpid()} {threading.get_native_id()}"
        event = {"kind": "task", "start": start, "stop": time.time(), "thread": thread}
        if log := worker.log_event if worker else self.log:
            log(TOPIC, event | self.details | facts)
        else:
            deliver(event | self.details | facts)
        return result
