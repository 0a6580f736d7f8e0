"""The live page, served at /dcq on the scheduler's own dashboard port."""

import time
from functools import cache
from typing import Any

from distributed import Client, SchedulerPlugin
from tornado.ioloop import PeriodicCallback
from tornado.web import Application, RequestHandler

from dcq.dashboard.board import Board
from dcq.dashboard.state import state_of
from dcq.running import events
from dcq.running.usage import SAMPLE_SECONDS, Meter
from dcq.support.start_up import collection_paused


def add_dashboard(client: Client, examples: bool = False) -> str:
    """Add the /dcq page to a cluster that dcq did not start, and return its address.

    dcq must be installed where the scheduler runs. Whoever can open Dask's dashboard can open the
    page, so it shows a training text of each cluster only if `examples` is true.
    """
    if examples:
        events.clients_that_quote_texts.add(client)
    client.register_plugin(_Dashboard())
    return f"{client.dashboard_link.rpartition('/')[0]}/dcq"


class _Dashboard(SchedulerPlugin):
    name = "dcq-dashboard"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self.scheduler, self.board, self.meter = scheduler, Board(), Meter()
        routes = [(r".*/dcq", _Page), (r".*/dcq/state", _State, {"board": self.board})]
        scheduler.http_application.add_handlers(r".*", routes)
        self.sampling = PeriodicCallback(self._sample, 1000 * SAMPLE_SECONDS)
        self.sampling.start()

    async def close(self) -> None:
        self.sampling.stop()

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == events.TOPIC:
            self.board.add(msg)

    def _sample(self) -> None:
        workers = self.scheduler.workers.values()
        if not any(worker.processing for worker in workers):
            self.board.note_idle()
            if not self.board.running:
                return
        if all(worker.host in (self.scheduler.ip, "127.0.0.1") for worker in workers):
            self.board.add(self.meter.read({worker.pid for worker in workers}))
            return
        # Workers elsewhere report the use of their whole process, not that of each core.
        cores = {str(w.name): w.metrics.get("cpu", 0) / 100 / w.nthreads for w in workers}
        memory = sum(worker.metrics.get("memory", 0) for worker in workers)
        self.board.add({"kind": "usage", "time": time.time(), "cores": cores, "bytes": memory})


class DaskPagesOnDemand(Application):
    """Starts Dask's own pages when one is first asked for, since Bokeh is slow to import."""

    def __init__(self, scheduler: Any) -> None:
        super().__init__()
        self._unserved = scheduler

    def find_handler(self, request: Any, **kwargs: Any) -> Any:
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
    def initialize(self, board: Board) -> None:
        self.board = board

    def get(self) -> None:
        self.write(state_of(self.board))
