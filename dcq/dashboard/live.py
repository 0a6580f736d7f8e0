"""The live page, served at /dcq on the scheduler's own dashboard port."""

import asyncio
import heapq
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import Any

from dask.typing import Key
from distributed import Client, Scheduler, SchedulerPlugin
from distributed.scheduler import TaskState
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import PeriodicCallback
from tornado.web import Application, RedirectHandler, RequestHandler
from tornado.websocket import WebSocketHandler

from dcq.dashboard.board import Board, RunRecord, Task
from dcq.dashboard.state import PageState, live_state
from dcq.running import events
from dcq.running.usage import SAMPLE_SECONDS, Meter
from dcq.support.process import collection_paused

_KEY_OF_A_RUN = re.compile(r"(.+)-([0-9a-f]{32})-\d+")
_LAST_STATE_SECONDS = 2  # A page that takes no data can delay closing by no more than this.


def add_dashboard(client: Client, examples: bool = False) -> str:
    """Add dcq's live page to the dashboard of a cluster that dcq did not start.

    dcq must be installed where the scheduler runs. `local_cluster` adds the page by itself.

    Parameters
    ----------
    client : distributed.Client
        A client of the cluster.
    examples : bool, default=False
        Whether the page may show a training text of each cluster, and the messages of errors.
        Whoever can open Dask's dashboard can open the page.

    Returns
    -------
    address : str
        The page's URL.

    Examples
    --------
    >>> from distributed import Client, LocalCluster
    >>> from dcq import add_dashboard
    >>> with LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0") as cluster:
    ...     with Client(cluster) as client:
    ...         add_dashboard(client)  # doctest: +ELLIPSIS
    'http://127.0.0.1:.../dcq'
    """
    if examples:
        events.clients_that_quote_texts.add(client)
    client.register_plugin(_Dashboard())
    return f"{client.dashboard_link.rpartition('/')[0]}/dcq"


class _Dashboard(SchedulerPlugin):
    name = "dcq-dashboard"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self.scheduler, self.board, self.meter = scheduler, Board(), Meter()
        # For each lazy run, the keys of its tasks that were asked for and have not ended.
        self.unfinished: dict[str, set[Key]] = {}
        self.open_pages: set[_LastState] = set()
        routes = [
            (r".*/dcq", _Page),
            (r".*/dcq/", RedirectHandler, {"url": "../dcq"}),
            (r".*/dcq/state", _State, {"dashboard": self}),
            (r".*/dcq/last-state", _LastState, {"dashboard": self}),
        ]
        scheduler.http_application.add_handlers(r".*", routes)
        scheduler.get_task_stream(count=1)  # Dask records its stream only from the first call.
        self.sampling = PeriodicCallback(self._sample, 1000 * SAMPLE_SECONDS)
        self.sampling.start()

    async def before_close(self) -> None:
        """Send the open pages how the runs ended, as their next poll would come too late."""
        self._end_finished_lazy_runs()
        for run in self.board.running:
            run.end("interrupted", time.time(), "the cluster was closed")
        if self.open_pages:
            sending = [page.send_and_close() for page in self.open_pages]
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_STATE_SECONDS):
                    await asyncio.gather(*sending, return_exceptions=True)

    def state(self, chosen: str) -> PageState:
        """Give the page's state for the run with this number, or else for the latest run."""
        number = int(chosen[:9]) if chosen[:9].isdecimal() else None
        return live_state(self.board, number, self.executing()) | {"cluster": self.scheduler.id}

    async def close(self) -> None:
        self.sampling.stop()

    def log_event(self, topic: str, msg: events.Event) -> None:
        if topic == events.TOPIC:
            self.board.add(msg)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for run in self.board.running:
            if run.begun.get("client") == client:
                run.end("interrupted", time.time(), "its script ended or lost its connection")

    def transition(self, key: Key, start: str, finish: str, *_: object, **__: object) -> None:
        """Nobody announces how a lazy prediction ends, so its tasks must show it."""
        if finish == "waiting":
            for run in self._lazy_runs_of(self.scheduler.tasks[key]):
                if not (keys := self.unfinished.setdefault(run.begun["run"], set())):
                    self.board.start_lazy(run, time.time())
                keys.add(key)
        elif finish in ("memory", "erred", "forgotten"):
            for run in self._lazy_runs_awaiting(key):
                if finish != "memory":
                    self._end_lazy(run, self.scheduler.tasks[key] if finish == "erred" else None)
            for keys in self.unfinished.values():
                keys.discard(key)

    def _lazy_runs_of(self, task: TaskState) -> list[RunRecord]:
        """Find a task's lazy runs by the models that it needs, since Dask renames fused tasks."""
        keys = (needed.key for needed in task.dependencies)
        names = (str(key[0]) for key in keys if isinstance(key, tuple) and key)
        runs = (
            self.board.runs.get(name.removeprefix(events.LAZY_MODEL_PREFIX))
            for name in names
            if name.startswith(events.LAZY_MODEL_PREFIX)
        )
        return [run for run in runs if run]

    def _lazy_runs_awaiting(self, key: Key) -> list[RunRecord]:
        runs = (self.board.runs.get(run) for run, keys in self.unfinished.items() if key in keys)
        return [run for run in runs if run and run.outcome is None]

    def _end_finished_lazy_runs(self) -> None:
        self.unfinished = {run: keys for run, keys in self.unfinished.items() if keys}
        for run in self.board.running:
            if run.is_lazy and run.begun["run"] not in self.unfinished:
                self.board.end_lazy(run)

    def _end_lazy(self, run: RunRecord, erred: TaskState | None) -> None:
        if erred is None:
            run.end("interrupted", time.time(), "its tasks were cancelled")
        else:
            error = (erred.exception_blame or erred).exception_text or ""
            reason = error[:300] if run.begun["may_quote"] else error.partition("(")[0]
            run.end("failed", time.time(), reason)

    def executing(self) -> dict[str, dict[str, Task]]:
        """Find the tasks that are running now, by run and by key.

        Between a worker's reports, its free threads are assumed to be at its most urgent tasks.
        """
        found, now = defaultdict[str, dict[str, Task]](dict), time.time()
        for worker in self.scheduler.workers.values():
            at = {
                task: worker.last_seen - took
                for task, took in worker.executing.items()
                if task in worker.processing
            }
            waiting = (task for task in worker.processing if task not in at)
            at |= dict.fromkeys(
                heapq.nsmallest(
                    worker.nthreads - len(at), waiting, key=lambda task: task.priority or ()
                ),
                now,
            )
            for task, start in at.items():
                if named := _KEY_OF_A_RUN.fullmatch(str(task.key)):
                    found[named[2]][str(task.key)] = Task(named[1], "", start, now)
                for run in self._lazy_runs_awaiting(task.key):
                    found[run.begun["run"]][str(task.key)] = Task("predict", "", start, now)
        return found

    def _sample(self) -> None:
        workers = self.scheduler.workers.values()
        self._end_finished_lazy_runs()
        if not self.board.running and not any(worker.processing for worker in workers):
            self.meter.read(())  # So that the next sample does not span this idle time.
        elif all(worker.host in (self.scheduler.ip, "127.0.0.1") for worker in workers):
            self.board.add(self.meter.read({worker.pid for worker in workers}))
        else:  # Workers elsewhere report the use of their whole process, not that of each core.
            busy = {worker: worker.metrics.get("cpu", 0) / 100 for worker in workers}
            cores = {str(worker.name): used / worker.nthreads for worker, used in busy.items()}
            memory = sum(worker.metrics.get("memory", 0) for worker in workers)
            self.board.add(
                {
                    "kind": "usage",
                    "time": time.time(),
                    "cores": cores,
                    "bytes": memory,
                    "busy": sum(busy.values()),
                }
            )


class DaskPagesOnDemand(Application):
    """Starts Dask's own pages when one is first asked for, since Bokeh is slow to import."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__()
        self._unserved: Scheduler | None = scheduler

    def find_handler(self, request: HTTPServerRequest, **kwargs: object) -> Any:
        if (scheduler := self._unserved) is not None:
            from distributed.dashboard.scheduler import connect

            self._unserved = None
            # This adds an application, which is the next that the scheduler tries.
            connect(scheduler.http_application, scheduler.http_server, scheduler)
        return None


@cache
def _html() -> str:
    with collection_paused():
        from dcq.dashboard.page import render

        return render()


class _Page(RequestHandler):
    def get(self) -> None:
        self.write(_html())


class _State(RequestHandler):
    def initialize(self, dashboard: _Dashboard) -> None:
        self.dashboard = dashboard

    def get(self) -> None:
        self.write(self.dashboard.state(self.get_argument("run", "")))


class _LastState(WebSocketHandler):
    """A connection that each page keeps open, to be sent its state when the cluster closes."""

    def initialize(self, dashboard: _Dashboard) -> None:
        self.dashboard, self.chosen = dashboard, ""

    def open(self, *_: str, **__: str) -> None:
        self.dashboard.open_pages.add(self)

    def on_message(self, message: str | bytes) -> None:
        """Note the number of the run that the page is showing."""
        self.chosen = str(message)

    def on_close(self) -> None:
        self.dashboard.open_pages.discard(self)

    async def send_and_close(self) -> None:
        await self.write_message(self.dashboard.state(self.chosen))
        self.close()
