"""A Dask LocalCluster set up for dcq."""

import logging
import multiprocessing
import os
import socket
import sys
import threading
import warnings
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Worker
from distributed.deploy import Cluster
from distributed.system import MEMORY_LIMIT
from distributed.utils import format_dashboard_link

from dcq.dashboard.live import DaskPagesOnDemand, add_dashboard
from dcq.dashboard.loopback import GuardWorkerPages, refuse_other_sites
from dcq.running.run import announce_failure
from dcq.running.sizes import bytes_in
from dcq.support.errors import DCQError, check_count
from dcq.support.process import usable_default_client

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8787
_CHUNK_BYTES_PER_CORE = 450_000_000
_PROCESS_BYTES = 600_000_000  # What a process needs for the libraries and the model.
_TASK_BYTES = 200_000_000  # What a running task needs.
_STARTING = threading.RLock()  # Dask's settings and Python's warnings belong to all threads.
_SETTINGS = {
    # Sampling every thread's stack a hundred times a second takes the GIL from the tasks.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    # Compiling a kernel holds the GIL for seconds, which is no fault.
    "distributed.admin.tick.limit": "10m",
}


class _LoopbackCluster(LocalCluster):
    @property
    def dashboard_link(self) -> str:
        """The loopback address. With threads, Dask would give one where nothing listens."""
        server = self.scheduler.http_server
        return format_dashboard_link(server.address, server.port)

    def _update_worker_status(self, op: str, msg: object) -> None:
        """Keep a nanny open, which Dask would close if its dead worker was away 15 seconds."""
        Cluster._update_worker_status(self, op, msg)


class _ThreadsWorker(Worker):
    """A worker without Bokeh pages of its own, which would only repeat the scheduler's."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options["dashboard"] = False
        super().__init__(*args, **options)


class _OwningClient(Client):
    """A client that also closes its cluster and removes the cluster's temporary folder."""

    scratch: TemporaryDirectory
    environment: dict[str, str | None]  # What the variables that Dask sets were before.

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is not None:
                announce_failure(self, "script", error)
        finally:
            super().__exit__(kind, error, traceback)

    def close(self, *args: Any, **kwargs: Any) -> Any:
        cluster, closing = self.cluster, super().close(*args, **kwargs)
        if cluster is not None and cluster.status.name == "running":
            for worker in cluster.workers.values():
                if isinstance(worker, Worker):  # After Ctrl-C, do not wait for its tasks to end.
                    cluster.sync(worker.close, executor_wait=False)
            cluster.close()
            self.scratch.cleanup()
            _restore(self.environment)
            with _STARTING:  # Clients that close out of order put each other's setting back.
                stale = dask.config.get("scheduler", None) == "dask.distributed"
                if stale and usable_default_client() is None:
                    dask.config.set(scheduler=None)
        return closing


def local_cluster(
    workers: int | None = None,
    *,
    processes: bool = False,
    dashboard_port: int | None = None,
    memory_limit: int | str | None = None,
    **options: object,
) -> Client:
    """Start a Dask cluster on this machine, with dcq's dashboard.

    The dashboard's address is printed to standard error. By default nothing listens beyond the
    loopback interface. dcq works without a cluster too, on local threads.

    Parameters
    ----------
    workers : int, default=None
        The number of cores to use. None means all.
    processes : bool, default=False
        Whether to use a process per core instead of a thread. dcq's own kernels release the GIL,
        so this only pays for an `estimator` that holds it. A script then needs an
        ``if __name__ == "__main__":``.
    dashboard_port : int, default=None
        The dashboard's port, or 0 for any. None means 8787, or any free port if that is taken.
    memory_limit : int or str, default=None
        A budget for all the workers together, in bytes or as a string such as "2GB". It is kept
        by spilling chunks to the temporary folder. None sets no budget, but chunks are still
        spilled once they pass 450 MB per core.
    **options
        Passed to ``distributed.LocalCluster``.

    Returns
    -------
    client : distributed.Client
        The new default client. Closing it, or leaving its ``with`` block, closes the cluster too.

    See Also
    --------
    add_dashboard : Add the dashboard to a cluster that dcq did not start.

    Examples
    --------
    >>> from dcq import local_cluster
    >>> with local_cluster(2, dashboard_port=0) as client:
    ...     sum(client.nthreads().values())
    2
    """
    cores = CPU_COUNT if workers is None else workers
    check_count("workers", cores)
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        os._exit(1)  # A worker is running the user's script again. Its parent will explain.
    with _STARTING:
        client = _start(cores, processes, dashboard_port, memory_limit, options)
    print(f"Dashboard: {add_dashboard(client, examples=True)}", file=sys.stderr)
    return client


def _start(
    cores: int,
    processes: bool,
    dashboard_port: int | None,
    memory_limit: int | str | None,
    options: dict,
) -> Client:
    n_workers = cores if processes else 1
    memory, memory_settings = _memory(memory_limit, cores, n_workers)
    port = _free(_USUAL_PORT if dashboard_port is None else dashboard_port)
    if dashboard_port and not port:
        raise DCQError(f"port {dashboard_port} is in use; choose another for the dashboard")
    defaults: dict[str, Any] = {
        "n_workers": n_workers,
        "memory_limit": memory // n_workers,
        "threads_per_worker": 1 if processes else cores,
        "dashboard_address": f"{_LOOPBACK}:{port}",
        "worker_dashboard_address": f"{_LOOPBACK}:0",
        "worker_class": None if processes else _ThreadsWorker,
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.CRITICAL,  # A task's error is raised in the client anyway.
    }
    # Dask passes these to a worker's process by leaving them in this one's environment.
    passed = [
        *dask.config.get("distributed.nanny.pre-spawn-environ"),
        "PYTHONHASHSEED",
        "__DASK_PARENT_PID",
    ]
    environment = {name: os.environ.get(name) for name in passed if processes}
    scratch = TemporaryDirectory("", "dcq-", dask.config.get("temporary-directory"), True)
    settings = _SETTINGS | memory_settings | {"temporary-directory": scratch.name}
    with dask.config.set(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Couldn't detect a suitable IP address")  # When offline.
        try:
            cluster = _LoopbackCluster(processes=processes, **(defaults | options))
        except RuntimeError as error:
            if "Nanny failed to start" not in str(error):
                raise
            raise DCQError(
                "worker processes could not start; a script that passes processes=True must keep "
                'its work under `if __name__ == "__main__":`'
            ) from None
        finally:
            _restore(environment)
        refuse_other_sites(cluster.scheduler.http_server)
        cluster.scheduler.http_application.add_application(DaskPagesOnDemand(cluster.scheduler))
        client = _OwningClient(cluster)
        client.scratch, client.environment = scratch, environment
    client.register_plugin(GuardWorkerPages())
    return client


def _restore(environment: dict[str, str | None]) -> None:
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _memory(limit: int | str | None, cores: int, n_workers: int) -> tuple[int, dict[str, float]]:
    """Give the budget, and the settings that keep chunks to the part that tasks do not need."""
    budget, chunks = MEMORY_LIMIT, min(_CHUNK_BYTES_PER_CORE * max(2, cores), MEMORY_LIMIT // 2)
    if limit is not None:
        budget = bytes_in("memory_limit", limit)
        reserved = n_workers * _PROCESS_BYTES + cores * _TASK_BYTES
        chunks = int(0.8 * (budget - reserved))
        if chunks < _TASK_BYTES // 2:
            least = (reserved + _TASK_BYTES) / 1e9
            raise DCQError(f"memory_limit must be at least {least:.1f}GB with {cores} cores")
    return budget, {
        "distributed.worker.memory.target": chunks / budget,
        "distributed.worker.memory.spill": 0.85,
        "distributed.worker.memory.pause": False,  # A paused worker may never free enough to go on.
    }


def _free(port: int) -> int:
    """Give the port if it is free, and otherwise 0, which stands for any port."""
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError:
        return 0
    return port
