"""What the pages show of a board."""

import time
from collections import Counter
from typing import Any

import numpy as np

from dcq.dashboard.board import Board, RunRecord, Stage

# Stages that belong to one step of the method share a colour.
STEPS = {
    "read": ("#8d99ae", ["read", "copies", "shuffle", "split"]),
    "tokenise": ("#3a86c8", ["tokenise"]),
    "tag": ("#2a9d8f", ["tag"]),
    "divide": ("#e9b820", ["sample", "pam", "k-means", "group", "balance", "assign"]),
    "features": (
        "#8e6bbf",
        ["trial", "vocabulary", "terms", "count", "select", "features", "scales", "gather"],
    ),
    "encode": ("#1d5c63", ["encode", "teach"]),
    "shared model": ("#e76f51", ["shared", "network", "probe", "validate", "calibrate"]),
    "conquer": ("#b5306b", ["trees", "conquer"]),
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
_POINTS_DRAWN = 600
_GAP_SECONDS = 0.2


def state_of(board: Board) -> dict[str, Any]:
    """Plain values for the page's script: a status, columns for each plot, and tables."""
    spans, offset = [], 0.0
    for run in board.runs.values():  # Runs are laid end to end, without the idle time between.
        end = run.latest if run.outcome else max(run.latest, time.time())
        spans.append((run, offset - run.start, end))
        offset += end - run.start + _GAP_SECONDS
    timeline = _timeline(spans)
    n_threads = int(max(timeline["thread"], default=1))
    sizes = board.counts.get("assigned", Counter())
    clusters = range(max(len(board.medoids), max(sizes, default=-1) + 1))
    replicas = [(n, share) for n, shares in enumerate(board.replicas, 1) for share in shares]
    best = 1 + min(range(len(board.replicas)), key=lambda n: np.std(board.replicas[n]), default=0)
    return {
        "status": _status(board, max(offset - _GAP_SECONDS, 0), n_threads),
        "plots": {
            "timeline": timeline,
            **_usage_plots(board, spans),
            "sizes": {"cluster": list(clusters), "rows": [sizes[c] for c in clusters]},
            "replicas": {
                "replica": [n for n, _ in replicas],
                "share": [share for _, share in replicas],
                "colour": ["#e76f51" if n == best else "#8d99ae" for n, _ in replicas],
            },
        },
        "tables": {
            "stages": _stage_table(board, n_threads),
            "clusters": _cluster_table(board, clusters),
        },
    }


def _status(board: Board, seconds: float, n_threads: int) -> dict[str, Any]:
    if not board.runs:
        return {"text": "Waiting for a run", "share": 0, "seconds": 1}
    run = next((r for r in board.runs.values() if not r.outcome), [*board.runs.values()][-1])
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


def _stage_table(board: Board, n_threads: int) -> dict[str, Any]:
    rows = []
    for run in board.runs.values():
        for name, stage in run.stages.items():
            planned, span = max(stage.planned, stage.done, 1), stage.last - stage.first
            pace = f"{stage.rows / span:,.0f}" if stage.rows and span > 0 else ""
            left = 0 if run.outcome else _seconds_left(stage, run, n_threads)
            bar = {
                "text": f"{stage.done}/{planned}",
                "bar": stage.done / planned,
                "colour": _colour(name),
            }
            rows.append([name, bar, pace, f"{stage.busy:.1f} s", _duration(left) if left else ""])
    return {
        "columns": ["stage", "tasks", "rows/s", "core time", "left"],
        "align": "llrrr",
        "rows": rows,
    }


def _cluster_table(board: Board, clusters: range) -> dict[str, Any]:
    def accuracy(name: str, cluster: int) -> str:
        n_rows = board.counts.get(name, Counter())[cluster]
        return f"{board.counts[f'{name}_right'][cluster] / n_rows:.1%}" if n_rows else ""

    medoids = board.medoids or [["", ""]] * len(clusters)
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


def _usage_plots(board: Board, spans: list[tuple[RunRecord, float, float]]) -> dict[str, Any]:
    samples = [
        (sample["time"] + shift, sample)
        for run, shift, end in spans
        for sample in board.usage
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


def _timeline(spans: list[tuple[RunRecord, float, float]]) -> dict[str, list]:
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


def _seconds_left(stage: Stage, run: RunRecord, n_threads: int) -> float:
    """Tasks still to come are taken to be as long as the stage's so far, or else the run's.

    If none has ended for longer than that, the ones running now are evidently slower.
    """
    like = [stage] if stage.done else run.stages.values()
    each = sum(s.busy for s in like) / max(1, sum(s.done for s in like))
    each = max(each, time.time() - run.latest)
    return max(0, stage.planned - stage.done) * each / n_threads


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"
