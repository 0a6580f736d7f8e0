"""Matrix products on one thread, which round the same on any number of cores."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

from dcq.support.process import held_across_forks

_lock, _limit, _users = held_across_forks(threading.Lock()), ExitStack(), set[int]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside a `with` block.

    The limit applies to the whole process, so it holds until the last thread leaves its block.
    """
    with _lock:
        if not _users:
            _limit.enter_context(_libraries(len(sys.modules)).limit(limits=1, user_api="blas"))
        _users.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _users.remove(threading.get_ident())
            if not _users:
                _limit.close()


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Find the loaded BLAS libraries.

    The search is slow and only an import can load another, so `n_modules` is the cache's key.
    """
    return ThreadpoolController()
