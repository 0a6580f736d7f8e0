"""One job's tasks: named for their stages, timed, and sent to whichever Dask client is current."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, Self

import dask
import dask.local
import dask.threaded
from dask.delayed import Delayed
from dask.system import CPU_COUNT

from dcq.running import events, usage
from dcq.running.broadcast import broadcast
from dcq.running.work_dir import WorkDir
from dcq.support.process import usable_default_client

if TYPE_CHECKING:
    from distributed import Future

# FIRST is the priority of tasks that all others wait for. URGENT is that of tasks that lead to
# training, which is serial, so that tagging is left to fill the other cores.
FIRST, URGENT = 50, 10
_subject = ContextVar("subject", default="")


@contextmanager
def runs_on(subject: str) -> Iterator[None]:
    """Name the data of the runs in this block, so that the live page says "test on `subject`"."""
    with _subject.set(subject):
        yield


def announce_failure(client: Any, title: str, error: BaseException) -> None:
    """Show on the live page an error that came outside any run, as one in saving a model does."""
    is_clean_exit = isinstance(error, SystemExit) and not error.code
    if is_clean_exit or getattr(error, "is_announced", False) or client.status != "running":
        return
    vars(error)["is_announced"] = True
    outcome = events.failure(error, client in events.clients_that_quote_texts)
    about = {"run": uuid.uuid4().hex, "time": time.time()}
    with suppress(OSError):  # The error may be that the cluster is gone.
        client.log_event(events.TOPIC, about | {"kind": "begun", "title": title})
        client.log_event(events.TOPIC, about | {"kind": "ended"} | outcome)


def current_client() -> Any:
    """Return the default Dask client, or None.

    Inside a task it is always None, as waiting for other tasks there could deadlock.
    """
    return usable_default_client() if events.current_worker() is None else None


def _local_threads() -> int:
    return dask.config.get("num_workers", None) or CPU_COUNT


def _keys(tasks: Sequence[Delayed]) -> set[str]:
    """Return the keys of the work that these tasks still need. A persisted task needs none."""
    return {key for task in tasks for key in getattr(task.dask, "layers", ())}


def _with_lists[T](function: Callable[..., T], sizes: list[int | None], *flat: object) -> T:
    """Call `function`, after putting back together the lists that `Run.task` flattened."""
    rest = iter(flat)
    return function(*(next(rest) if size is None else list(islice(rest, size)) for size in sizes))


class Run:
    """Builds and computes tasks inside a `with` block, and adds up their time in `seconds`."""

    def __init__(
        self,
        title: str,
        model: str | None = None,
        trains: Literal["new", "update", "topics"] | None = None,
    ) -> None:
        """`model` is the identity of the model that it uses, or that it `trains`."""
        self.title, self.model, self.trains = title, model, trains
        self.id, self.subject = uuid.uuid4().hex, _subject.get()
        self.client = current_client()
        self.seconds: dict[str, float] = {}
        self.events: list[events.Event] = []
        self._stage_of: dict[str, str | None] = {}  # By key; None once the task is announced.
        self._work_of: dict[str, int] = {}  # By key, the task's weight in its stage's progress.
        self._held: list[Delayed] = []  # A graph alone does not keep its inputs on the workers.
        self._awaited: list[Future] = []  # The futures of the call of `compute` that is under way.
        self._last_keys: set[str] = set()  # These tasks belong only to the last graph.
        self._shared: list[Delayed] = []
        self._to_save: dict[Hashable, tuple[Delayed, Callable[..., object]]] = {}
        self._made: dict[tuple, Any] = {}
        self.work_dir: WorkDir | None = None
        self._exit = ExitStack()
        self._pool = ThreadPoolExecutor(_local_threads())  # Dask's own would not survive a fork.
        self._exit.callback(self._pool.shutdown, wait=False, cancel_futures=True)

    def __enter__(self) -> Self:
        self._start = time.perf_counter()
        self._exit.enter_context(events.listening(self._record))
        self._exit.enter_context(usage.sampling(self.events.append))
        if self.client is not None:
            self.client.subscribe_topic(events.TOPIC, events.relay)
        self.announce(
            "begun",
            title=self.title,
            subject=self.subject,
            model=self.model,
            trains=self.trains,
            client=self.client and self.client.id,
        )
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        outcome = events.failure(error, self.may_quote_texts) if error else {"failed": False}
        self.announce("ended", **outcome)
        if error:
            vars(error)["is_announced"] = True
            self._cancel()
        self._exit.close()
        self._held, self._shared, self._made = [], [], {}
        self.seconds[self.title] = time.perf_counter() - self._start

    @property
    def n_threads(self) -> int:
        """The number of threads, for splitting work whose result does not depend on the split."""
        if self.client is None:
            return 1 if events.current_worker() else _local_threads()
        return max(1, sum(self.client.nthreads().values()))

    @property
    def may_quote_texts(self) -> bool:
        """Whether events may quote texts. They stay in a scheduler's log, which others may read."""
        return self.client is None or self.client in events.clients_that_quote_texts

    def task(
        self,
        stage: str,
        function: Callable[..., object],
        /,
        *inputs: object,
        rows: int = 0,
        priority: int = 0,
        **settings: object,
    ) -> Delayed:
        """Call `function(*inputs, **settings)` later. Settings are small constants."""
        key = f"{stage}-{self.id}-{len(self._stage_of)}"
        self._stage_of[key], self._work_of[key] = stage, int(rows) or 1
        details = {"run": self.id, "stage": stage, "rows": rows, "work": self._work_of[key]}
        # Given a list of tasks, `dask.delayed` would flatten their graphs and lose the priorities.
        sizes = [len(argument) if isinstance(argument, list) else None for argument in inputs]
        flat = [
            part
            for argument in inputs
            for part in (argument if isinstance(argument, list) else [argument])
        ]
        call = partial(_with_lists, partial(function, **settings), sizes)
        timed = events.Timed(call, details, self.client is not None)
        with dask.annotate(priority=priority):
            return dask.delayed(timed, name=key, traverse=False)(*flat, dask_key_name=key)

    def reduce(
        self,
        stage: str,
        combine: Callable[[list], object],
        parts: list[Delayed],
        fan_in: int = 12,
        priority: int = 0,
    ) -> Delayed:
        """Combine the parts into one, a few at a time."""
        while len(parts) > 1:
            groups = (parts[at : at + fan_in] for at in range(0, len(parts), fan_in))
            parts = [self.task(stage, combine, group, priority=priority) for group in groups]
        return parts[0]

    def broadcast(self, value: object) -> Delayed:
        """Broadcast a large value to the workers, and return a task that gives it."""
        self._shared.append(shared := broadcast(self.client, value))
        return shared

    def once[T](self, make: Callable[[], T], *key: Hashable) -> T:
        """Call `make` once in this run for each key, and return that result to every caller."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def checkpoint(self, name: str, task: Delayed) -> Delayed:
        """Reuse the result that an earlier run left in the work folder, or else save the task's."""
        if self.work_dir is None:
            return task
        if (earlier := self.work_dir.load(name)) is not None:
            return self.broadcast(earlier)
        return self.saving(task, partial(self.work_dir.save, name))

    def saving[T](self, task: Delayed, save: Callable[[T], T]) -> Delayed:
        """Return a task whose result is passed to `save` as soon as it is ready.

        `save` must return its argument.
        """
        if self.client is None:
            return self.task("save", save, task, priority=1_000)
        self._to_save[task.key] = task, save  # Only the client can be sure to reach the folder.
        return task

    def persist(self, tasks: Sequence[Delayed]) -> list[Delayed]:
        """Start tasks now, and keep their results on the workers."""
        started = list(dask.persist(*tasks, **self._submission(tasks)))
        self._held += started
        return started

    def compute(self, *tasks: Delayed, last: bool = False) -> tuple:
        """Compute tasks and return their results.

        If these are the run's `last` tasks, persisted results may be freed as soon as they are
        used.
        """
        new = {key for key, stage in self._stage_of.items() if stage}
        options = self._submission(tasks, last)
        if self.client is None:
            return dask.compute(*tasks, **options)
        from distributed import as_completed

        needed, self._last_keys = _keys(tasks), new if last else set()
        unsaved = [self._to_save.pop(key) for key in list(self._to_save) if key in needed]
        self._awaited = futures = self.client.compute(
            [*tasks, *(task for task, _ in unsaved)], optimize_graph=False
        )
        saves = dict(zip(futures[len(tasks) :], (save for _, save in unsaved), strict=True))
        results = dict.fromkeys(futures[: len(tasks)])
        for future in as_completed(set(futures)):
            result = future.result()
            if future in saves:
                saves[future](result)
            if future in results:
                results[future] = result
        self._awaited = []
        return tuple(results[future] for future in futures[: len(tasks)])

    def announce(self, kind: str, **details: object) -> None:
        """Send an event of this run to local listeners, and to the scheduler if there is one."""
        event = {"run": self.id, "kind": kind, "time": time.time(), **details}
        events.deliver(event)
        if self.client is not None and self.client.status == "running":
            self.client.log_event(events.TOPIC, event)

    def _submission(self, tasks: Sequence[Delayed], last: bool = False) -> dict[str, Any]:
        """Announce the tasks that are new, and return the options with which to submit them."""
        needed = _keys(tasks)
        stages = [(key, stage) for key, stage in self._stage_of.items() if stage and key in needed]
        if stages:
            n_tasks, work = Counter(stage for _, stage in stages), Counter[str]()
            for key, stage in stages:
                work[stage] += self._work_of.pop(key)
            self.announce("planned", stages=dict(n_tasks), work=dict(work), last=last)
            self._stage_of |= dict.fromkeys(key for key, _ in stages)
        if self.client is not None or events.current_worker():
            return {"scheduler": self.client or dask.local.get_sync, "optimize_graph": False}
        # Given a scheduler by name, Dask would import `distributed`.
        return {"scheduler": dask.threaded.get, "pool": self._pool, "optimize_graph": False}

    def _record(self, event: events.Event) -> None:
        if event["run"] != self.id or event["kind"] == "progress":
            return
        self.events.append(event)
        if event["kind"] == "task":
            if event["key"] in self._last_keys:  # Only now is the scheduler sure to have the graph.
                self._last_keys = set()
                self._release()
            stage = event["stage"]
            self.seconds[stage] = self.seconds.get(stage, 0) + event["stop"] - event["start"]

    def _cancel(self) -> None:
        """Drop the tasks that wait, and stop those that run.

        Futures are released and not cancelled, as some stand for data that the user persisted.
        """
        events.cancel(self.id)
        if self.client is not None and self.client.status == "running":
            for future in self._awaited:
                future.release()
            self._release()
            with suppress(OSError):  # The run may have failed because the cluster is gone.
                self.client.run(events.cancel, self.id, on_error="ignore")

    def _release(self) -> None:
        from distributed import futures_of

        for future in futures_of(self._held):
            future.release()
