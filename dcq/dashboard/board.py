"""The runs that have been heard of, and the models that they belong to."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dcq.running.events import Event

_MAX_RUNS, _RUNS_IN_VIEW, _MAX_TASKS, _MAX_SAMPLES = 100, 8, 4_000, 40_000

type Figures = dict[str, Any]  # What the pages show of a model, as plain values by name.
type ClusterCounts = dict[str, list[int]]  # For each cluster, its "rows" and those "right".


class Task(NamedTuple):
    stage: str
    thread: str
    start: float
    stop: float


@dataclass
class Stage:
    planned: int = 0
    done: int = 0
    rows: int = 0
    busy: float = 0
    first: float = np.inf
    last: float = 0


@dataclass
class ModelRecord:
    number: int
    figures: Figures = field(default_factory=dict)  # While it trains, those known so far.


@dataclass
class RunRecord:
    begun: Event
    model: ModelRecord
    start: float
    latest: float
    number: int = 0  # Given once it has started.
    outcome: str | None = None
    reason: str = ""
    test: ClusterCounts | None = None
    stages: dict[str, Stage] = field(default_factory=dict)
    tasks: deque[Task] = field(default_factory=lambda: deque(maxlen=_MAX_TASKS))
    progress: dict[str, Event] = field(default_factory=dict)  # Of long tasks, by key.
    counted: set[int] = field(default_factory=set)  # A task runs again if its worker dies.
    assigned: Counter[int] = field(default_factory=Counter)

    @property
    def title(self) -> str:
        return self.begun["title"]

    @property
    def trains(self) -> str | None:
        return self.begun.get("trains")

    @property
    def is_lazy(self) -> bool:
        """Whether it is a lazy prediction, whose end nobody announces."""
        return "n_tasks" in self.begun

    def end(self, outcome: str, time: float, reason: str = "") -> None:
        self.outcome, self.latest, self.reason = outcome, max(self.latest, time), reason
        self.progress.clear()


class Board:
    def __init__(self) -> None:
        self.usage: deque[Event] = deque(maxlen=_MAX_SAMPLES)
        self.runs: dict[str, RunRecord] = {}
        self._n_started = self._n_models = 0

    @property
    def started(self) -> list[RunRecord]:
        return sorted((run for run in self.runs.values() if run.number), key=lambda run: run.number)

    @property
    def running(self) -> list[RunRecord]:
        return [run for run in self.started if run.outcome is None]

    def view(self, number: int | None = None) -> list[RunRecord]:
        """List a run (by default the latest) after its model's training and last few runs."""
        started = self.started
        chosen = [run for run in started if run.number == number] or self.running or started
        if not chosen:
            return []
        of_model = [
            run
            for run in started
            if run.model is chosen[-1].model and run.number <= chosen[-1].number
        ]
        tests = [run for run in of_model if run.test][-1:]
        kept = {run.number for run in of_model[1 - _RUNS_IN_VIEW :] + tests}
        return [run for run in of_model if run.number in kept or run.trains]

    def add(self, event: Event) -> None:
        kind = event["kind"]
        if kind == "usage":
            self.usage.append(event)
        elif kind == "begun":
            self._begin(event)
        elif (run := self.runs.get(event["run"])) is None:
            return
        elif kind == "planned":
            for name, n_tasks in event["stages"].items():
                run.stages.setdefault(name, Stage()).planned += n_tasks
        elif kind == "progress":
            run.progress[event["key"]] = event
        elif kind == "task":
            self._add_task(run, event)
        elif kind == "figures":
            run.model.figures |= event.get("model", {})
            run.test = event.get("test", run.test)
        elif kind == "ended":
            run.end(event.get("outcome", "done"), event["time"], event.get("reason", ""))

    def expect_lazy(self, time: float) -> None:
        """Note that tasks of a lazy run were submitted. Until one ends, assume the latest run."""
        if lazy := [run for run in self.runs.values() if run.is_lazy]:
            self._start(lazy[-1], time)
            lazy[-1].outcome = None

    def end_lazy(self) -> None:
        """End all lazy runs, as none has tasks left, even if only a part was computed."""
        for run in self.running:
            if run.is_lazy and run.tasks:
                run.outcome = "done"
            elif run.is_lazy:
                run.number = 0

    def _start(self, run: RunRecord, time: float) -> None:
        if not run.number:
            self._n_started += 1
            run.number, run.start, run.latest = self._n_started, time, time

    def _begin(self, event: Event) -> None:
        same = (
            run.model for run in self.runs.values() if run.begun.get("model") == event.get("model")
        )
        if (model := next(same, None) if event.get("model") else None) is None:
            self._n_models += bool(event.get("model"))
            model = ModelRecord(self._n_models if event.get("model") else 0)
        run = self.runs[event["run"]] = RunRecord(event, model, event["time"], event["time"])
        if run.is_lazy:
            run.stages["predict"] = Stage(event["n_tasks"])
        else:
            self._start(run, event["time"])
        # Forget one of the older half of the runs, and if possible not one that trained a model.
        if len(self.runs) > _MAX_RUNS:
            older = list(self.runs.items())[: _MAX_RUNS // 2]
            del self.runs[min(older, key=lambda pair: bool(pair[1].trains))[0]]

    def _add_task(self, run: RunRecord, task: Event) -> None:
        self._start(run, task["start"])
        stage, key = run.stages.setdefault(task["stage"], Stage()), task.get("key")
        stage.busy += task["stop"] - task["start"]
        stage.first, stage.last = min(stage.first, task["start"]), max(stage.last, task["stop"])
        run.start, run.latest = min(run.start, task["start"]), max(run.latest, task["stop"])
        run.tasks.append(Task(*(task[name] for name in Task._fields)))
        run.progress.pop(key or "", None)
        if key is None or hash(key) not in run.counted:
            run.counted.add(hash(key))
            stage.done, stage.rows = stage.done + 1, stage.rows + task["rows"]
            run.assigned.update(dict(task.get("assigned", ())))
        if run.is_lazy and run.outcome in (None, "done"):
            run.outcome = "done" if stage.done >= stage.planned else None
        if run.trains == "new" and "medoids" in task:
            tags, examples = zip(*task["medoids"], strict=True)
            run.model.figures |= {
                "tags": tags,
                "examples": examples,
                "replicas": task.get("replicas", []),
            }
