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


class Meter:
    def __init__(self) -> None:
        self._times = psutil.cpu_times(percpu=True)

    def read(self, process_ids: Iterable[int]) -> Event:
        """Each core's use since the last reading, and the memory of these processes."""
        earlier, self._times = self._times, psutil.cpu_times(percpu=True)
        cores, n_bytes = {}, 0
        for core, (before, after) in enumerate(zip(earlier, self._times, strict=False)):
            elapsed = max(sum(after) - sum(before), 1e-9)
            cores[f"core {core}"] = round(max(0, 1 - (after.idle - before.idle) / elapsed), 2)
        for process_id in process_ids:
            with suppress(psutil.Error):
                n_bytes += psutil.Process(process_id).memory_info().rss
        return {"kind": "usage", "time": time.time(), "cores": cores, "bytes": n_bytes}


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
