"""The runs that have been heard of, and the models that they belong to."""

from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dcq.dashboard.pace import READING_STAGES, Amount, Bar, Stage, add_interval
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
    bar: Bar = field(default_factory=Bar)
    fold: Event | None = None  # In cross-validation, the event that started the current fold.
    is_streamed: bool = False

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

    def reports(self, stage: str) -> list[Event]:
        """List the latest progress reports of a stage's running tasks."""
        return [report for report in self.progress.values() if report["stage"] == stage]

    def fraction_done(self) -> float:
        """Give the length of the progress bar, which is never less than it was before."""
        if self.is_streamed:
            return 0
        return self.bar.advance(self._done(), Amount.planned(self.stages.values()))

    def _done(self) -> Amount:
        return Amount.done(self.stages.values(), self.progress.values())

    def plan(self, event: Event) -> None:
        self.fraction_done()
        for name, n_tasks in event["stages"].items():
            stage = self.stages.setdefault(name, Stage())
            stage.planned += n_tasks
            stage.planned_work += event.get("work", {}).get(name, n_tasks)
        # Scoring is the last thing that a fold does, and so does a run of a trained model.
        ends_by_scoring = bool(self.fold or (self.begun.get("model") and not self.trains))
        scores = not {"predict", "evaluate"}.isdisjoint(event["stages"])
        is_last = event.get("last") or (ends_by_scoring and scores)
        self.bar.start_batch(self._done(), is_last, READING_STAGES.issuperset(self.stages))

    def start_fold(self, event: Event) -> None:
        self.fraction_done()
        self.fold = event
        self.bar.start_fold(event["number"], event["n_folds"])
        for stage in self.stages.values():
            stage.earlier_work = stage.done_work

    def end(self, outcome: str, time: float, reason: str = "") -> None:
        self.fraction_done()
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
            run.plan(event)
        elif kind == "fold":
            run.start_fold(event)
        elif kind == "streamed":
            run.is_streamed = True
        elif kind == "progress":
            run.progress[event["key"]] = event
        elif kind == "task":
            self._add_task(run, event)
        elif kind == "figures":
            run.model.figures |= event.get("model", {})
            run.test = event.get("test", run.test)
        elif kind == "ended":
            run.end(event.get("outcome", "done"), event["time"], event.get("reason", ""))

    def start_lazy(self, run: RunRecord, time: float) -> None:
        """Note that tasks of a lazy run were submitted, which can happen more than once."""
        self._start(run, time)
        run.outcome = None

    def end_lazy(self, run: RunRecord) -> None:
        """End a lazy run that has no tasks left, even if only a part of it was computed."""
        if run.tasks:
            run.outcome = "done"
        else:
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
            run.stages["predict"] = Stage(event["n_tasks"], event["n_tasks"])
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
        add_interval(stage.active, task["start"], task["stop"])
        run.start, run.latest = min(run.start, task["start"]), max(run.latest, task["stop"])
        run.tasks.append(Task(*(task[name] for name in Task._fields)))
        run.progress.pop(key or "", None)
        if key is None or hash(key) not in run.counted:
            run.counted.add(hash(key))
            stage.done, stage.rows = stage.done + 1, stage.rows + task["rows"]
            stage.done_work += task.get("work", 1)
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
