"""One job's tasks: named for their stages, timed, and sent to whichever Dask client is current."""

import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import fields
from functools import partial
from typing import Any, Self

import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.system import CPU_COUNT

from dcq.running import events, usage


def current_client() -> Any:
    """The default client, or None. Inside a task it is None: waiting there could deadlock."""
    if "distributed" in sys.modules and events.current_worker() is None:
        with suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None


def share(value: Any) -> Delayed:
    """Hand something large to the workers directly, rather than inside a task graph."""
    client, key = current_client(), f"{type(value).__name__.lower()}-{uuid.uuid4().hex}"
    held = value if client is None else client.scatter([value], hash=False)[0]
    return dask.delayed(held, name=key, traverse=False)


class Sized:
    """Lets Dask see the memory that a dataclass holds, so that it can spill in time."""


@sizeof.register(Sized)
def _size_of_fields(value: Any) -> int:
    def size(part: Any) -> int:
        return sum(map(size, part)) if isinstance(part, tuple) else sizeof(part)

    return sum(size(getattr(value, field.name)) for field in fields(value))


class Run:
    """Builds and computes tasks inside a `with` block, and adds up their time in `seconds`."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.id = uuid.uuid4().hex
        self.client = current_client()
        self.seconds: dict[str, float] = {}
        self.events: list[events.Event] = []
        self._stage_of: dict[str, str | None] = {}  # By key; None once the task is announced.
        self._held: list[Delayed] = []  # A graph alone does not keep its inputs on the workers.
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        self._start = time.perf_counter()
        self._exit.enter_context(events.listening(self._record))
        self._exit.enter_context(usage.sampling(self.events.append))
        if self.client is not None:
            self.client.subscribe_topic(events.TOPIC, events.relay)
        self.announce("begun", title=self.title)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.announce("ended", failed=error_type is not None)
        self._exit.close()
        self._held.clear()
        self.seconds[self.title] = time.perf_counter() - self._start

    @property
    def n_threads(self) -> int:
        """For splitting work whose result is the same however it is split."""
        if self.client is None:
            return 1 if events.current_worker() else CPU_COUNT
        return max(1, sum(self.client.nthreads().values()))

    def task(
        self, stage: str, function: Callable[..., Any], /, *inputs: Any,
        rows: int = 0, priority: int = 0, **settings: Any,
    ) -> Delayed:  # fmt: skip
        """Call `function(*inputs, **settings)` later. Settings are small constants."""
        key = f"{stage}-{self.id}-{len(self._stage_of)}"
        self._stage_of[key] = stage
        details = {"run": self.id, "stage": stage, "rows": rows}
        timed = events.Timed(partial(function, **settings), details, self.client is not None)
        with dask.annotate(priority=priority):
            return dask.delayed(timed, name=key, traverse=False)(*inputs, dask_key_name=key)

    def persist(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        """Start tasks now, and keep their results on the workers."""
        started = list(dask.persist(*tasks, **self._submission(tasks)))
        self._held += started
        return started

    def share(self, value: Any) -> Delayed:
        self._held.append(shared := share(value))
        return shared

    def compute(self, *tasks: Delayed) -> tuple:
        return dask.compute(*tasks, **self._submission(tasks))

    def announce(self, kind: str, **details: Any) -> None:
        event = {"run": self.id, "kind": kind, "time": time.time(), **details}
        events.deliver(event)
        if self.client is not None and self.client.status == "running":
            self.client.log_event(events.TOPIC, event)

    def _submission(self, tasks: Sequence[Delayed]) -> dict[str, Any]:
        needed = {key for task in tasks for key in task.dask.layers}
        stages = [(key, stage) for key, stage in self._stage_of.items() if stage and key in needed]
        if stages:
            self.announce("planned", stages=dict(Counter(stage for _, stage in stages)))
            self._stage_of |= dict.fromkeys(key for key, _ in stages)
        local = "sync" if events.current_worker() else "threads"
        return {"scheduler": self.client or local, "optimize_graph": False}

    def _record(self, event: events.Event) -> None:
        if event["run"] != self.id:
            return
        self.events.append(event)
        if event["kind"] == "task":
            stage = event["stage"]
            self.seconds[stage] = self.seconds.get(stage, 0) + event["stop"] - event["start"]
