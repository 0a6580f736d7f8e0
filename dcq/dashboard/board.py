"""What is known of the latest job, gathered from its events."""

from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np

from dcq.running.events import Event

_OPENS_A_JOB = ("fit", "compare")
_MAX_RUNS, _MAX_TASKS, _MAX_SAMPLES = 8, 4_000, 40_000
_COUNTS = {"assigned", "held_out", "held_out_right", "tested", "tested_right"}


@dataclass
class Stage:
    planned: int = 0
    done: int = 0
    rows: int = 0
    busy: float = 0
    first: float = np.inf
    last: float = 0


@dataclass
class RunRecord:
    title: str
    start: float
    latest: float
    outcome: str | None = None
    lazy: bool = False  # If so, nobody announces its end.
    stages: dict[str, Stage] = field(default_factory=dict)
    tasks: deque = field(default_factory=lambda: deque(maxlen=_MAX_TASKS))


class Board:
    """The latest job: a fit, and the runs since."""

    def __init__(self) -> None:
        self.usage: deque[Event] = deque(maxlen=_MAX_SAMPLES)
        self._clear()

    def _clear(self) -> None:
        self.runs: dict[str, RunRecord] = {}
        self.replicas: deque[list[float]] = deque(maxlen=200)
        self.medoids: list[list[str]] = []
        self.counts: dict[str, Counter[int]] = {}
        self._counted_by: dict[str, str] = {}

    @property
    def running(self) -> bool:
        return any(run.outcome is None for run in self.runs.values())

    def add(self, event: Event) -> None:
        kind = event["kind"]
        if kind == "usage":
            self.usage.append(event)
            return
        if event["run"] not in self.runs and "title" in event:
            self._begin(event)
        if (run := self.runs.get(event["run"])) is None:
            return
        if kind == "planned":
            for name, n_tasks in event["stages"].items():
                run.stages.setdefault(name, Stage()).planned += n_tasks
        elif kind == "task":
            self._add_task(run, event)
        elif kind == "ended":
            run.outcome, run.latest = "failed" if event["failed"] else "done", event["time"]

    def note_idle(self) -> None:
        """No task is under way, so a lazy run is over even if only a part was asked for."""
        for run in self.runs.values():
            if run.lazy:
                run.outcome = "done"

    def _begin(self, event: Event) -> None:
        if event["title"] in _OPENS_A_JOB:
            self._clear()
        start = event["start"] if event["kind"] == "task" else event["time"]
        self.runs[event["run"]] = RunRecord(event["title"], start, start)
        if len(self.runs) > _MAX_RUNS:
            del self.runs[next(iter(self.runs))]

    def _add_task(self, run: RunRecord, task: Event) -> None:
        stage = run.stages.setdefault(task["stage"], Stage(task.get("n_tasks", 0)))
        stage.done, stage.rows = stage.done + 1, stage.rows + task["rows"]
        stage.busy += task["stop"] - task["start"]
        stage.first, stage.last = min(stage.first, task["start"]), max(stage.last, task["stop"])
        run.start, run.latest = min(run.start, task["start"]), max(run.latest, task["stop"])
        run.tasks.append(task)
        if "n_tasks" in task:
            run.lazy, run.outcome = True, "done" if stage.done >= task["n_tasks"] else None
        if run.title == "compare":
            return  # Its many models have no one set of clusters.
        if "replica" in task:
            self.replicas.append(task["replica"])
        self.medoids = task.get("medoids", self.medoids)
        for name in _COUNTS.intersection(task):
            # Scores are those of the first run to give any, or two test sets would mix.
            if self._counted_by.setdefault(name, task["run"]) == task["run"] or name == "assigned":
                self.counts.setdefault(name, Counter()).update(dict(task[name]))
