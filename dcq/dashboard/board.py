"""What the pages show, worked out from events."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dcq.running.events import Event

# Stages that belong to one step of the method share a colour.
STEPS = {
    "read": ("#8d99ae", ["read", "shuffle", "split"]),
    "tokenise": ("#3a86c8", ["tokenise"]),
    "tag": ("#2a9d8f", ["tag"]),
    "divide": ("#e9b820", ["sample", "pam", "k-means", "balance", "assign"]),
    "features": (
        "#8e6bbf",
        ["vocabulary", "terms", "count", "select", "features", "scales", "gather"],
    ),
    "shared model": ("#e76f51", ["shared", "validate", "calibrate"]),
    "conquer": ("#b5306b", ["conquer"]),
    "predict": ("#6aa84f", ["predict", "evaluate"]),
}
_STEP_OF = {stage: step for step, (_, stages) in STEPS.items() for stage in stages}
_CORE_COLOURS = [
    "#3a86c8",
    "#e76f51",
    "#2a9d8f",
    "#8e6bbf",
    "#e9b820",
    "#b5306b",
    "#6aa84f",
    "#8d99ae",
]
_OPENS_A_JOB = ("fit", "compare")
_MOST_RUNS, _MOST_TASKS, _MOST_SAMPLES, _POINTS_DRAWN = 8, 4_000, 40_000, 600
_GAP_SECONDS = 0.2
_COUNTS = {"assigned", "held_out", "held_out_right", "tested", "tested_right"}


@dataclass
class _Stage:
    planned: int = 0
    done: int = 0
    rows: int = 0
    busy: float = 0
    first: float = np.inf
    last: float = 0


@dataclass
class _Run:
    title: str
    start: float
    latest: float
    outcome: str | None = None
    stages: dict[str, _Stage] = field(default_factory=dict)
    tasks: deque = field(default_factory=lambda: deque(maxlen=_MOST_TASKS))


class Board:
    """The latest job: a fit, and the runs since."""

    def __init__(self) -> None:
        self._usage: deque[Event] = deque(maxlen=_MOST_SAMPLES)
        self._clear()

    def _clear(self) -> None:
        self._runs: dict[str, _Run] = {}
        self._replicas: deque[list[float]] = deque(maxlen=200)
        self._medoids: list[list[str]] = []
        self._counts: dict[str, Counter[int]] = {}
        self._counted_by: dict[str, str] = {}

    @property
    def running(self) -> bool:
        return any(run.outcome is None for run in self._runs.values())

    def add(self, event: Event) -> None:
        kind = event["kind"]
        if kind == "usage":
            self._usage.append(event)
            return
        if event["run"] not in self._runs and "title" in event:
            self._begin(event)
        if (run := self._runs.get(event["run"])) is None:
            return
        if kind == "planned":
            for name, n_tasks in event["stages"].items():
                run.stages.setdefault(name, _Stage()).planned += n_tasks
        elif kind == "task":
            self._add_task(run, event)
        elif kind == "ended":
            run.outcome, run.latest = "failed" if event["failed"] else "done", event["time"]

    def _begin(self, event: Event) -> None:
        if event["title"] in _OPENS_A_JOB:
            self._clear()
        start = event["start"] if event["kind"] == "task" else event["time"]
        self._runs[event["run"]] = _Run(event["title"], start, start)
        if len(self._runs) > _MOST_RUNS:
            del self._runs[next(iter(self._runs))]

    def _add_task(self, run: _Run, task: Event) -> None:
        stage = run.stages.setdefault(task["stage"], _Stage(task.get("n_tasks", 0)))
        stage.done, stage.rows = stage.done + 1, stage.rows + task["rows"]
        stage.busy += task["stop"] - task["start"]
        stage.first, stage.last = min(stage.first, task["start"]), max(stage.last, task["stop"])
        run.start, run.latest = min(run.start, task["start"]), max(run.latest, task["stop"])
        run.tasks.append(task)
        if stage.done >= task.get("n_tasks", np.inf):  # A lazy run has nobody to announce its end.
            run.outcome = "done"
        if run.title == "compare":
            return  # Its many models have no one set of clusters.
        if "replica" in task:
            self._replicas.append(task["replica"])
        self._medoids = task.get("medoids", self._medoids)
        for name in _COUNTS.intersection(task):
            # Scores are those of the first run to give any, or two test sets would mix.
            if self._counted_by.setdefault(name, task["run"]) == task["run"] or name == "assigned":
                self._counts.setdefault(name, Counter()).update(dict(task[name]))

    def state(self) -> dict[str, Any]:
        """Plain values for the page's script: a status, columns for each plot, and tables."""
        spans, offset = [], 0.0
        for run in self._runs.values():  # Runs are laid end to end, without the idle time between.
            end = run.latest if run.outcome else max(run.latest, time.time())
            spans.append((run, offset - run.start, end))
            offset += end - run.start + _GAP_SECONDS
        timeline = _timeline(spans)
        n_threads = int(max(timeline["thread"], default=1))
        sizes = self._counts.get("assigned", Counter())
        clusters = range(max(len(self._medoids), max(sizes, default=-1) + 1))
        replicas = [(n, share) for n, shares in enumerate(self._replicas, 1) for share in shares]
        best = 1 + min(
            range(len(self._replicas)), key=lambda n: np.std(self._replicas[n]), default=0
        )
        return {
            "status": self._status(max(offset - _GAP_SECONDS, 0), n_threads),
            "plots": {
                "timeline": timeline,
                **self._usage_plots(spans),
                "sizes": {"cluster": list(clusters), "rows": [sizes[c] for c in clusters]},
                "replicas": {
                    "replica": [n for n, _ in replicas],
                    "share": [share for _, share in replicas],
                    "colour": ["#e76f51" if n == best else "#8d99ae" for n, _ in replicas],
                },
            },
            "tables": {
                "stages": self._stage_table(n_threads),
                "clusters": self._cluster_table(clusters),
            },
        }

    def _status(self, seconds: float, n_threads: int) -> dict[str, Any]:
        if not self._runs:
            return {"text": "Waiting for a run", "share": 0, "seconds": 1}
        run = next((r for r in self._runs.values() if not r.outcome), [*self._runs.values()][-1])
        if run.outcome:
            text, share = (
                f"{'Done in' if run.outcome == 'done' else 'Failed after'} {_duration(seconds)}",
                1.0,
            )
        else:
            left = sum(_seconds_left(stage, run, n_threads) for stage in run.stages.values())
            done, planned = (
                sum(getattr(s, n) for s in run.stages.values()) for n in ("done", "planned")
            )
            doing = run.tasks[-1]["stage"] if run.tasks else "starting"
            text = f"{run.title}: {doing}, {_duration(seconds)} so far"
            reading = set(run.stages) <= {"read"}  # The rest is planned once the size is known.
            text += "" if reading else f", about {_duration(left)} left"
            share = min(1, done / max(planned, 1)) * (0.1 if reading else 1)
        return {"text": text, "share": share, "seconds": max(seconds, 0.1)}

    def _stage_table(self, n_threads: int) -> dict[str, Any]:
        rows = []
        for run in self._runs.values():
            for name, stage in run.stages.items():
                planned, span = max(stage.planned, stage.done, 1), stage.last - stage.first
                pace = f"{stage.rows / span:,.0f}" if stage.rows and span > 0 else ""
                left = 0 if run.outcome else _seconds_left(stage, run, n_threads)
                bar = {
                    "text": f"{stage.done}/{planned}",
                    "bar": stage.done / planned,
                    "colour": _colour(name),
                }
                rows.append(
                    [name, bar, pace, f"{stage.busy:.1f} s", _duration(left) if left else ""]
                )
        return {
            "columns": ["stage", "tasks", "rows/s", "core time", "left"],
            "align": "llrrr",
            "rows": rows,
        }

    def _cluster_table(self, clusters: range) -> dict[str, Any]:
        def accuracy(name: str, cluster: int) -> str:
            n_rows = self._counts.get(name, Counter())[cluster]
            return f"{self._counts[f'{name}_right'][cluster] / n_rows:.1%}" if n_rows else ""

        medoids = self._medoids or [["", ""]] * len(clusters)
        return {
            "columns": [
                "cluster",
                "medoid",
                "a text near it",
                "held-out accuracy",
                "test accuracy",
            ],
            "align": "lllrr",
            "rows": [
                [c, *medoids[c], accuracy("held_out", c), accuracy("tested", c)] for c in clusters
            ],
        }

    def _usage_plots(self, spans: list[tuple[_Run, float, float]]) -> dict[str, Any]:
        samples = [
            (sample["time"] + shift, sample)
            for run, shift, end in spans
            for sample in self._usage
            if run.start <= sample["time"] <= end
        ]
        samples = samples[:: len(samples) // _POINTS_DRAWN + 1]
        seconds = [round(at, 2) for at, _ in samples]
        names = sorted({name for _, sample in samples for name in sample["cores"]})
        return {
            "cores": {
                "name": names,
                "seconds": [seconds] * len(names),
                "use": [[sample["cores"].get(name, 0) for _, sample in samples] for name in names],
                "colour": [_CORE_COLOURS[n % len(_CORE_COLOURS)] for n in range(len(names))],
            },
            "memory": {"seconds": seconds, "gigabytes": [s["bytes"] / 1e9 for _, s in samples]},
        }


def _timeline(spans: list[tuple[_Run, float, float]]) -> dict[str, list]:
    tasks = [(task, shift) for run, shift, _ in spans for task in run.tasks]
    threads = {name: n for n, name in enumerate(sorted({task["thread"] for task, _ in tasks}), 1)}
    return {
        "start": [round(task["start"] + shift, 3) for task, shift in tasks],
        "stop": [round(task["stop"] + shift, 3) for task, shift in tasks],
        "thread": [threads[task["thread"]] for task, _ in tasks],
        "stage": [task["stage"] for task, _ in tasks],
        "colour": [_colour(task["stage"]) for task, _ in tasks],
    }


def _colour(stage: str) -> str:
    return STEPS[_STEP_OF.get(stage, "read")][0]


def _seconds_left(stage: _Stage, run: _Run, n_threads: int) -> float:
    """A stage that has not begun is taken to have tasks as long as the run's so far."""
    like = [stage] if stage.done else run.stages.values()
    each = sum(s.busy for s in like) / max(1, sum(s.done for s in like))
    return max(0, stage.planned - stage.done) * each / n_threads


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"
