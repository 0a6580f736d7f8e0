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
    """The limit is the whole process's, so it holds until the last thread leaves."""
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
    """Looking for them is slow, and only an import can bring another."""
    return ThreadpoolController()
