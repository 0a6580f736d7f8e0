"""The tasks and the use of cores and memory, over the time of some runs."""

import time
from typing import NamedTuple

from dcq.dashboard.board import RunRecord, Task
from dcq.running.events import Event

# Stages that belong to one step of the method share a colour.
STEPS = {
    "read": ("#8d99ae", ["read", "copies", "shuffle", "split"]),
    "tokenise": ("#3a86c8", ["tokenise"]),
    "tag": ("#2a9d8f", ["tag"]),
    "divide": (
        "#e9b820",
        ["sample", "pam", "neighbours", "k-means", "mixture", "group", "balance", "assign"],
    ),
    "features": (
        "#8e6bbf",
        ["trial", "vocabulary", "terms", "count", "select", "features", "scales", "gather"],
    ),
    "encode": ("#1d5c63", ["encode", "vectors", "teach"]),
    "shared model": ("#e76f51", ["shared", "network", "probe", "validate", "calibrate"]),
    "conquer": ("#b5306b", ["trees", "conquer"]),
    "predict": ("#6aa84f", ["predict", "describe", "evaluate"]),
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
_POINTS_DRAWN = 600
_GAP_SECONDS = 0.2


class Span(NamedTuple):
    run: RunRecord
    shift: float  # From the clock to the plots' seconds.
    end: float


def laid_end_to_end(runs: list[RunRecord]) -> tuple[list[Span], float]:
    """Place the runs on one axis, without the idle time between them, and give its length."""
    spans, offset = [], 0.0
    for run in runs:
        end = run.latest if run.outcome else max(run.latest, time.time())
        spans.append(Span(run, offset - run.start, end))
        offset += end - run.start + _GAP_SECONDS
    return spans, max(offset - _GAP_SECONDS, 0)


def colour_of(stage: str) -> str:
    return STEPS[_STEP_OF.get(stage, "read")][0]


def tasks_plot(spans: list[Span], unfinished: list[Task]) -> dict[str, list]:
    """Give the timeline's columns.

    The `unfinished` tasks belong to the last run. One whose thread is unknown gets a free thread.
    """
    tasks = [(task, shift) for run, shift, _ in spans for task in run.tasks]
    free_from = {task.thread: task.stop for task, _ in sorted(tasks, key=lambda pair: pair[0].stop)}
    for number, task in enumerate(
        sorted(unfinished, key=lambda task: (not task.thread, task.start))
    ):
        thread = task.thread or min(
            free_from, key=lambda name: abs(free_from[name] - task.start), default=f"~{number}"
        )
        start = max(task.start, free_from.pop(thread, 0))
        tasks.append((task._replace(thread=thread, start=start), spans[-1].shift))
    threads = {name: n for n, name in enumerate(sorted({task.thread for task, _ in tasks}), 1)}
    return {
        "start": [round(task.start + shift, 3) for task, shift in tasks],
        "stop": [round(task.stop + shift, 3) for task, shift in tasks],
        "thread": [threads[task.thread] for task, _ in tasks],
        "stage": [task.stage for task, _ in tasks],
        "colour": [colour_of(task.stage) for task, _ in tasks],
    }


def usage_plots(usage: list[Event], spans: list[Span]) -> dict[str, dict[str, list]]:
    samples = [
        (sample["time"] + shift, sample)
        for run, shift, end in spans
        for sample in usage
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
        "memory": {
            "seconds": seconds,
            "gigabytes": [sample["bytes"] / 1e9 for _, sample in samples],
            "busy": [sample["busy"] for _, sample in samples],
        },
    }
