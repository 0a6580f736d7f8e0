"""Matrix products on one thread, which round the same on any number of cores."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

from dcq.support.forking import held_across_forks

_lock, _limit, _users = held_across_forks(threading.Lock()), ExitStack(), set[int]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it holds until the last thread leaves."""
    with _lock:
        if not _users:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _users.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _users.remove(threading.get_ident())
            if not _users:
                _limit.close()
