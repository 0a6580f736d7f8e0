"""A Dask LocalCluster set up for dcq."""

import logging
import socket
import sys
import warnings
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.utils import format_dashboard_link

from dcq.dashboard.live import add_dashboard
from dcq.errors import DCQError

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8787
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
        """With threads, Dask would name this machine's outward address, where nothing listens."""
        server = self.scheduler.http_server
        return format_dashboard_link(server.address, server.port)


class _OwningClient(Client):
    def close(self, *args: Any, **kwargs: Any) -> Any:
        cluster, closing = self.cluster, super().close(*args, **kwargs)
        if cluster is not None:
            cluster.close()
        return closing


def local_cluster(
    workers: int | None = None, *, processes: bool = False, dashboard_port: int | None = None,
    **options: Any,
) -> Client:  # fmt: skip
    """Start a cluster on this machine, and print its dashboard's address to standard error.

    Closing the client, or leaving its `with` block, closes the cluster too. Nothing listens beyond
    the loopback interface.

    Parameters
    ----------
    workers : int, optional
        The number of cores to use; by default all.
    processes : bool
        Use a process per core instead of a thread. dcq's own kernels release the GIL, so this only
        pays for an `estimator` that holds it. A script then needs an `if __name__ == "__main__"`.
    dashboard_port : int, optional
        By default 8787, or any free port if that one is taken.
    **options
        Passed to `distributed.LocalCluster`.
    """
    cores = CPU_COUNT if workers is None else workers
    if cores < 1:
        raise DCQError(f"workers must be at least 1, not {workers}")
    port = _free(_USUAL_PORT) if dashboard_port is None else dashboard_port
    defaults = {
        "n_workers": cores if processes else 1,
        "threads_per_worker": 1 if processes else cores,
        "dashboard_address": f"{_LOOPBACK}:{port}",
        "worker_dashboard_address": f"{_LOOPBACK}:0",
        "silence_logs": logging.CRITICAL,  # A task's error is raised in the client anyway.
    }
    with dask.config.set(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Couldn't detect a suitable IP address")  # When offline.
        client = _OwningClient(_LoopbackCluster(processes=processes, **(defaults | options)))
    print(f"Dashboard: {add_dashboard(client)}", file=sys.stderr)
    return client


def _free(port: int) -> int:
    """The port, or 0 (any) if it is taken."""
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError:
        return 0
    return port
