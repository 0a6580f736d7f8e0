"""Work that releases the GIL, on this machine's cores and without Dask."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from dcq.support.machine import usable_cores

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
