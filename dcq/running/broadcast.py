"""Handing something large to the workers without putting it inside a task graph."""

import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import cloudpickle
import dask
from dask.delayed import Delayed

from dcq.running.events import current_worker
from dcq.support.errors import DCQError

if TYPE_CHECKING:
    from distributed import Client

_in_use: WeakValueDictionary[tuple[str, int], _Broadcast] = WeakValueDictionary()


def broadcast(client: Client | None, value: object, key: str | None = None) -> Delayed:
    """Send a value to the workers once, and return a task that gives it, under `key`.

    The workers can reach the value for as long as that task, or any that depends on it, is in use.
    """
    if client is None:
        return dask.delayed(value, name=key or _new_key(), traverse=False)
    if (sent := _in_use.get((client.id, id(value)))) is None:
        sent = _in_use[client.id, id(value)] = _Broadcast(client, value)
    # A Dask DataFrame renames the task that it is given, and the key must stay as it is.
    return dask.delayed(_same)(_task(sent, sent.key), dask_key_name=key or _new_key())


def _new_key() -> str:
    return f"read-{uuid.uuid4().hex}"


def _task(function: Callable[[], object], key: str) -> Delayed:
    return dask.delayed(function, name=key, traverse=False)(dask_key_name=key)


class _Broadcast:
    """Stands in a graph for a value, which the scheduler keeps until it forgets this key."""

    def __init__(self, client: Client, value: object) -> None:
        self.key, self._client, self._value = _new_key(), client, value
        self._fetch = partial(_fetch, type(value), self.key)
        # Scattered data would die with its worker. The scheduler's copy can be fetched again.
        from dcq.running.broadcast_store import BroadcastStore

        in_this_process = client.scheduler.address.startswith("inproc")
        content = partial(_same, value) if in_this_process else cloudpickle.dumps(value)
        client.register_plugin(BroadcastStore())
        client.sync(client.scheduler.dcq_put, key=self.key, content=content)
        self._future = client.compute(_task(self._fetch, self.key))

    def __call__(self) -> object:
        return self._value

    def __dask_tokenize__(self) -> str:
        return self.key

    def __reduce__(self) -> str | tuple:
        if self._client.status == "running":
            return self._fetch.__reduce__()
        return partial, (_same, self._value)  # Only the graph can take it to another cluster.


def _same[T](value: T) -> T:
    return value


def _fetch(kind: type, key: str) -> object:
    """Fetch a broadcast value from the scheduler.

    `kind` is an argument so that its module is imported as the task arrives. Otherwise threads
    would race to import it, which can fail.
    """
    from distributed.utils import sync

    worker = current_worker()
    with suppress(KeyError, ValueError):  # This scheduler lacks the key, or any store.
        if content := sync(worker.loop, worker.scheduler.dcq_get, key=key):
            return content() if callable(content) else pickle.loads(content)
    raise DCQError(
        "this lazy prediction was made while another cluster was open, so it cannot be computed "
        "on this one; ask the model for it again"
    )
