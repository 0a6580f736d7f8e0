"""A pool of this process's threads whose tasks show on the dashboard."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from dcq.running import events
from dcq.running.run import Run


@contextmanager
def watched_pool(title: str, n_threads: int) -> Iterator[ThreadPoolExecutor]:
    with Run(title) as run, _Watched(run, n_threads) as pool:
        run.announce("streamed")
        yield pool


class _Watched(ThreadPoolExecutor):
    def __init__(self, run: Run, n_threads: int) -> None:
        super().__init__(n_threads)
        self._run = run

    def submit(self, function: Callable[..., object], /, *inputs: object, **_: object) -> Future:
        self._run.announce("planned", stages={"predict": 1})
        details = {"run": self._run.id, "stage": "predict", "rows": 0}
        log = self._run.client.log_event
        return super().submit(events.Timed(function, details, False, log), *inputs)
