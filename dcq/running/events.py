"""What a run tells whoever is watching. Events are plain dictionaries, of these kinds:

    begun     run, time, title, subject, the identity of its model and of its client, whether it
              trains a "new" model or an "update", and for a lazy prediction n_tasks
    planned   run, time, stages: {name: tasks about to be added}, work: {name: their rows}, and
              whether these are the run's last tasks
    streamed  run: its input is read as it comes, so the number of its tasks is unknown
    fold      run, the number of the fold that starts now, and n_folds
    progress  run, stage, key, thread, start, and the fraction of that task that is done
    task      run, stage, key, thread, start, stop, rows, work, and any facts that it logged
    figures   run, and what there is to show of its model, or of a test
    ended     run, time, failed, and if so its outcome ("failed" or "interrupted") and reason
    usage     time, cores: {name: fraction of the time in use}, and the bytes and busy cores of dcq

On a cluster they travel through the scheduler under `TOPIC`.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakSet

from dcq.support.errors import DCQError

TOPIC = "dcq"
# A lazy prediction's tasks all depend on one whose key is this prefix and the identity of the run.
LAZY_MODEL_PREFIX = "read-model-"
EVEN_STAGES = {"encode", "teach", "predict", "evaluate"}  # Their tasks take about equally long.
_PROGRESS_SECONDS, _MAX_REASON = 0.4, 300
Event = dict[str, Any]
clients_that_quote_texts: WeakSet[Any] = WeakSet()
_listeners: list[Callable[[Event], None]] = []
_current_task = threading.local()
_cancelled_runs: set[str] = set()


@contextmanager
def listening(listener: Callable[[Event], None]) -> Iterator[None]:
    """Call `listener`, from any thread, with each event that reaches this process."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def current_worker() -> Any:
    """Return the Dask worker that is running this task, or None outside a worker."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].get_worker()
    return None


def deliver(event: Event) -> None:
    for listener in list(_listeners):
        listener(event)


def relay(timed_event: tuple[float, Event]) -> None:
    """Deliver the workers' task events. A run has already delivered its own events locally."""
    if timed_event[1]["kind"] == "task":
        deliver(timed_event[1])


def cancel(run: str) -> None:
    """Make this process's tasks of that run stop when they start, or next report their progress."""
    _cancelled_runs.add(run)


def _stop_if_cancelled(run: str) -> None:
    if run in _cancelled_runs:
        raise CancelledError


def log_metrics(**facts: object) -> None:
    """Add plain values to the event of the task that is running, if there is one."""
    getattr(_current_task, "facts", {}).update(facts)


@dataclass(frozen=True, repr=False)
class Timed:
    """Calls a function, and then sends a task event with these details."""

    function: Callable[..., object]
    details: Event
    on_cluster: bool
    # This is a client's `log_event`, for a call outside the workers.
    log: Callable[[str, Event], object] | None = None

    def __call__(self, *inputs: object) -> object:
        _stop_if_cancelled(self.details["run"])
        worker = current_worker() if self.on_cluster else None
        log = worker.log_event if worker else self.log
        send = partial(log, TOPIC) if log else deliver
        about: Event = self.details | {
            "start": time.time(),
            "thread": f"{worker.address if worker else os.getpid()} {threading.get_native_id()}",
            "key": str(worker.get_current_task()) if worker else None,
        }
        _current_task.facts = facts = dict[str, Any]()
        _current_task.progress = _Progress(send, about, about["start"])
        try:
            result = self.function(*inputs)
        finally:
            _current_task.progress = None
        send(about | {"kind": "task", "stop": time.time()} | facts)
        return result


@dataclass
class _Progress:
    send: Callable[[Event], object]
    about: Event
    latest: float


def log_progress(fraction: float) -> None:
    """Report what fraction of the running task is done, or stop the task if its run has failed."""
    if (progress := getattr(_current_task, "progress", None)) is None:
        return
    _stop_if_cancelled(progress.about["run"])
    if (now := time.time()) > progress.latest + _PROGRESS_SECONDS:
        progress.latest = now
        progress.send(progress.about | {"kind": "progress", "share": fraction, "time": now})


def failure(error: BaseException, may_quote: bool) -> Event:
    """Describe an error for an "ended" event.

    A message can quote texts, so without `may_quote` only the error's type is given.
    """
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return {"failed": True, "outcome": "interrupted", "reason": "by Ctrl-C or an exit"}
    name, message = type(error).__name__, " ".join(str(error).split())[:_MAX_REASON]
    reason = message if isinstance(error, DCQError) else f"{name}: {message}"
    return {"failed": True, "outcome": "failed", "reason": reason if may_quote else name}
