"""The use of this machine's cores and memory, as "usage" events."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil

from dcq.running.events import Event

SAMPLE_SECONDS = 0.25
_WORKING, _FREE = ("user", "nice", "system", "irq", "softirq"), ("idle", "iowait")


class Meter:
    def __init__(self) -> None:
        self._times, self._time = psutil.cpu_times(percpu=True), time.time()
        self._used: dict[int, float] = {os.getpid(): time.process_time()}

    def read(self, process_ids: Iterable[int]) -> Event:
        """Measure each core's use since the last reading, and how many these processes used."""
        earlier, self._times = self._times, psutil.cpu_times(percpu=True)
        cores, used, n_bytes = {}, {}, 0
        for core, (before, after) in enumerate(zip(earlier, self._times, strict=False)):
            ticks = {
                name: new - old for name, old, new in zip(after._fields, before, after, strict=True)
            }
            working, free = (
                sum(ticks.get(name, 0) for name in states) for states in (_WORKING, _FREE)
            )
            cores[f"core {core}"] = round(working / max(working + free, 1e-9), 2)
        for process_id in process_ids:
            with suppress(psutil.Error):
                process = psutil.Process(process_id)
                used[process_id] = sum(process.cpu_times()[:2])
                n_bytes += process.memory_info().rss
        seconds = sum(total - self._used.get(pid, total) for pid, total in used.items())
        busy = round(max(0, seconds) / max(time.time() - self._time, 1e-3), 2)
        self._used, self._time = used, time.time()
        return {"kind": "usage", "time": self._time, "cores": cores, "bytes": n_bytes, "busy": busy}


@contextmanager
def sampling(record: Callable[[Event], None]) -> Iterator[None]:
    """Record this process and its children throughout a `with` block."""
    meter, ended = Meter(), threading.Event()

    def watch() -> None:
        while not ended.wait(SAMPLE_SECONDS):
            children = [child.pid for child in multiprocessing.active_children() if child.pid]
            record(meter.read([os.getpid(), *children]))

    threading.Thread(target=watch, name="dcq-usage", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
