"""The process that dcq runs in: its cores, memory, threads, forks and garbage collector."""

import gc
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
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


_CONTROL_GROUPS = Path("/sys/fs/cgroup")  # Linux states limits here, in one of two layouts.


def usable_cores() -> int:
    """Count cores as Dask does, which a predictor does not import. OMP_NUM_THREADS has no say."""
    cores = os.process_cpu_count() or 1
    match _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota, period] if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores


def free_memory() -> int:
    import psutil

    limits = _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes")
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(max(0, limit - used) for limit in limits)])


def _numbers(*names: str) -> list[int]:
    """The numbers in these files; or none if one is missing, or says "max" for no limit."""
    with suppress(OSError, ValueError):
        words = (word for name in names for word in (_CONTROL_GROUPS / name).read_bytes().split())
        return list(map(int, words))
    return []


_NAME = "dcq-in-threads"


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """As `map`, so the first item to fail gives the error. A call from inside another is serial."""
    if len(items) < 2 or threading.current_thread().name.startswith(_NAME):
        yield from map(function, items)
        return
    with ThreadPoolExecutor(usable_cores(), _NAME) as pool:
        yield from pool.map(function, items)
