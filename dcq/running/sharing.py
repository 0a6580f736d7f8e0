"""Handing something large to the workers without putting it inside a task graph."""

import pickle
import uuid
from functools import partial
from typing import Any

import cloudpickle
import dask
from dask.delayed import Delayed

from dcq.running.events import current_worker


def share(client: Any, value: Any) -> Delayed:
    """The workers can reach the value until it is released, or else until the client closes."""
    key = f"{type(value).__name__.lower()}-{uuid.uuid4().hex}"
    if client is None:
        return dask.delayed(value, name=key, traverse=False)
    if _in_this_process(client):
        return dask.delayed(client.scatter([value], hash=False)[0])
    # Scattered data dies with its worker. The scheduler's copy can be fetched again.
    from dcq.running.shelf import Shelf

    client.register_plugin(Shelf())
    client.sync(
        client.scheduler.dcq_put, owner=client.id, key=key, content=cloudpickle.dumps(value)
    )
    return dask.delayed(partial(_fetch, type(value), client.id, key))(dask_key_name=key)


def release(client: Any, shared: list[Delayed]) -> None:
    if (
        shared
        and client is not None
        and client.status == "running"
        and not _in_this_process(client)
    ):
        client.sync(client.scheduler.dcq_drop, owner=client.id, keys=[each.key for each in shared])


def _in_this_process(client: Any) -> bool:
    return client.scheduler.address.startswith("inproc")


def _fetch(kind: type, owner: str, key: str) -> Any:
    """Naming the `kind` imports it as the task arrives. Threads that race to import can fail."""
    from distributed.utils import sync

    worker = current_worker()
    return pickle.loads(sync(worker.loop, worker.scheduler.dcq_get, owner=owner, key=key))
