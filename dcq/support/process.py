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
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from distributed import Client

# The parent's default client at each fork that led to this process. A child cannot use them.
_inherited_clients: list[Client | None] = []


def is_forked_child() -> bool:
    return bool(_inherited_clients)


def usable_default_client() -> Client | None:
    """Return Dask's default client, or None if there is none that this process can use."""
    client = _default_client()
    return None if client in _inherited_clients else client


def _default_client() -> Client | None:
    with suppress(KeyError, AttributeError, ValueError):  # Not imported, or not started.
        return sys.modules["distributed"].default_client()
    return None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited_clients.append(_default_client()))


class _Lock(Protocol):
    def acquire(self) -> object: ...

    def release(self) -> object: ...


def held_across_forks[Lock: _Lock](lock: Lock) -> Lock:
    """Make every fork wait for the lock and release it afterwards, and return the lock.

    Otherwise a child would wait for ever on a lock that one of its parent's threads held.
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock


@contextmanager
def collection_paused() -> Iterator[None]:
    """Pause the garbage collector during the block.

    This is for imports, which make many objects and no garbage, so that collecting only costs time.
    """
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
    """Count the cores as Dask does, but without importing it. OMP_NUM_THREADS is ignored."""
    cores = os.process_cpu_count() or 1
    match _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota, period] if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores


def free_memory() -> int:
    """Return the bytes of memory that are available, within any limit of the container."""
    import psutil

    limits = _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes")
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(max(0, limit - used) for limit in limits)])


def _numbers(*names: str) -> list[int]:
    """Read the numbers in these cgroup files. Return none if one is missing or says "max"."""
    with suppress(OSError, ValueError):
        words = (word for name in names for word in (_CONTROL_GROUPS / name).read_bytes().split())
        return list(map(int, words))
    return []


_THREAD_PREFIX = "dcq-in-threads"


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Map a function over the items on all cores, and yield the results in order.

    As with `map`, the first item to fail gives the error. A call from inside another runs serially.
    """
    if len(items) < 2 or threading.current_thread().name.startswith(_THREAD_PREFIX):
        yield from map(function, items)
        return
    with ThreadPoolExecutor(usable_cores(), _THREAD_PREFIX) as pool:
        yield from pool.map(function, items)
