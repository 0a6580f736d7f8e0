"""What the pages show of some runs of one model."""

import time
from collections import Counter
from itertools import zip_longest
from typing import Any

import numpy as np

from dcq.dashboard.board import Board, ClusterCounts, Figures, RunRecord, Stage, Task
from dcq.dashboard.tables import Cell, count, percentage, table
from dcq.dashboard.timeline import colour_of, laid_end_to_end, tasks_plot, usage_plots
from dcq.running.events import EVEN_STAGES, Event

_MIN_FRACTION_TO_GO_BY = 0.05  # Less progress than this gives no estimate of the time left.

type PageState = dict[str, Any]  # What the page's script reads, as JSON.


def live_state(
    board: Board, number: int | None, executing: dict[str, dict[str, Task]]
) -> PageState:
    """Give the page's state for a run. `executing` has the running tasks, by run and by key."""
    runs = board.view(number)
    last = runs[-1] if runs else None
    unfinished = _unfinished(last, executing.get(last.begun["run"], {})) if last else []
    figures = dict(last.model.figures) if last else {}
    if last and last.assigned and last.trains == "new" and "sizes" not in figures:
        figures["sizes"] = [last.assigned[n] for n in range(max(last.assigned) + 1)]
    test = next((run.test for run in runs[::-1] if run.test), None)
    state = state_of(runs, list(board.usage), figures, test, unfinished)
    state["status"] |= _status(last, unfinished)
    state["texts"]["model"] = _summary(last, figures, test) if last else ""
    return state | {"runs": [[run.number, _name(run)] for run in board.started[::-1]]}


def state_of(
    runs: list[RunRecord],
    usage: list[Event],
    figures: Figures,
    test: ClusterCounts | None,
    unfinished: list[Task],
) -> PageState:
    """Give the page's plain values: each plot's columns, tables, texts, and the panels to show."""
    spans, seconds = laid_end_to_end(runs)
    sizes = figures.get("sizes", [])
    replicas = figures.get("replicas", [])
    best = min(range(len(replicas)), key=lambda n: np.std(replicas[n]), default=0)
    points = [(n, fraction) for n, fractions in enumerate(replicas) for fraction in fractions]
    plots = {
        "timeline": tasks_plot(spans, unfinished),
        **usage_plots(usage, spans),
        "sizes": {"cluster": list(range(len(sizes))), "rows": sizes},
        "replicas": {
            "replica": [n + 1 for n, _ in points],
            "share": [fraction for _, fraction in points],
            "colour": ["#e76f51" if n == best else "#8d99ae" for n, _ in points],
        },
    }
    tables = {
        "stages": _stage_table(runs),
        "clusters": _cluster_table(figures, test),
        "choices": table([], "l", figures.get("choices", [])),
    }
    busy = plots["memory"]["busy"]
    shown = {
        **tables,
        "timeline": plots["timeline"]["stage"],
        "usage": busy[1:],
        "sizes": sizes[1:],
        "replicas": replicas[1:],
    }
    return {
        "status": {"seconds": max(seconds, 0.1)},
        "plots": plots,
        "tables": tables,
        "texts": {"busy": f"dcq kept {np.mean(busy):.1f} busy on average" if busy else ""},
        "shown": [name for name, content in shown.items() if content],
    }


def _unfinished(run: RunRecord, executing: dict[str, Task]) -> list[Task]:
    """List a run's running tasks, and forget the progress reports of those that have ended."""
    if run.outcome:
        return []
    reports = {key: run.progress[key] for key in executing if key in run.progress}
    known = {
        key: Task(report["stage"], report["thread"], report["start"], time.time())
        for key, report in reports.items()
    }
    run.progress = {
        key: report
        for key, report in run.progress.items()
        if key in executing or time.time() < report["time"] + 1
    }
    return list((executing | known).values())


def _name(run: RunRecord) -> str:
    of_model = f", model {run.model.number}" * bool(run.model.number)
    return f"{run.number}: {run.title}{of_model}" + f" ({run.outcome})" * (
        run.outcome not in (None, "done")
    )


def _summary(run: RunRecord, figures: Figures, test: ClusterCounts | None) -> str:
    parts = []
    if "n_classes" in figures:
        parts += [f"{sum(figures['sizes']):,} training rows", f"{figures['n_classes']:,} classes"]
    for name, counts in (("held-out", figures.get("held_out")), ("test", test)):
        if counts:
            n_right, n_rows = sum(counts["right"]), sum(counts["rows"])
            parts.append(f"accuracy {n_right / n_rows:.2%} on {n_rows:,} {name} rows")
    return f"Model {run.model.number}: {', '.join(parts)}" if parts else ""


def _status(run: RunRecord | None, unfinished: list[Task]) -> dict[str, str | float]:
    if run is None:
        return {"text": "Waiting for a run", "share": 0, "outcome": ""}
    done, planned = (
        sum(getattr(stage, name) for stage in run.stages.values()) for name in ("done", "planned")
    )
    part = min(
        1, (done + sum(report["share"] for report in run.progress.values())) / max(planned, 1)
    )
    name = f"{run.title} (run {run.number})"
    if run.outcome == "done":
        some = f", for {done} of its {planned} partitions" * (run.is_lazy and done < planned)
        text, part = f"Done in {_duration(run.latest - run.start)}: {name}{some}", 1
    elif run.outcome:
        took = _duration(run.latest - run.start)
        text = f"{run.outcome.capitalize()} after {took}: {name}; {run.reason}"
    else:
        stages = Counter(task.stage for task in unfinished).most_common(3)
        doing = "; ".join(stage + _how_far(stage, run) for stage, _ in stages) or "between tasks"
        text = f"{run.title}: {doing}; {_duration(time.time() - run.start)} so far"
        part *= 0.1 if set(run.stages) <= {"read", "copies"} else 1  # The rest is not yet planned.
    return {"text": text, "share": part, "outcome": run.outcome or "running", "run": name}


def _how_far(name: str, run: RunRecord) -> str:
    fractions = [report["share"] for report in run.progress.values() if report["stage"] == name]
    left = _seconds_left(name, run)
    return (f" {np.mean(fractions):.0%}" if fractions else "") + (
        f", about {_duration(left)} left in it" if left else ""
    )


def _seconds_left(name: str, run: RunRecord) -> float | None:
    """Estimate a stage's time left, if a long task reports progress or the tasks are alike."""
    stage, now = run.stages.get(name, Stage()), time.time()
    reports = [report for report in run.progress.values() if report["stage"] == name]
    if run.outcome or any(report["share"] < _MIN_FRACTION_TO_GO_BY for report in reports):
        return None
    if reports:
        ends = (
            report["start"] + (report["time"] - report["start"]) / report["share"]
            for report in reports
        )
        return max(0.0, max(ends) - now)
    if name in EVEN_STAGES and stage.done >= max(2, _MIN_FRACTION_TO_GO_BY * stage.planned):
        return max(0.0, stage.first + (stage.last - stage.first) * stage.planned / stage.done - now)
    return None


def _stage_table(runs: list[RunRecord]) -> str:
    rows = []
    for run in runs:
        for name, stage in run.stages.items():
            planned = max(stage.planned, stage.done, 1)
            span = stage.last - stage.first
            left = _seconds_left(name, run)
            part = (
                stage.done
                + sum(
                    report["share"] for report in run.progress.values() if report["stage"] == name
                )
            ) / planned
            bar = (
                f"background: linear-gradient(to right, {colour_of(name)}66 {part:.0%}, #f3f5f8 0)"
            )
            pace = f"{stage.rows / span:,.0f}" if stage.rows and span > 0 else ""
            rows.append(
                [
                    name,
                    Cell(f"{stage.done}/{planned}", bar),
                    pace,
                    f"{stage.busy:.1f} s",
                    _duration(left) if left else "",
                ]
            )
    width = 4 + any(run.outcome is None for run in runs)
    return table(
        ["stage", "tasks", "rows/s", "core time", "left"][:width],
        "llr",
        (row[:width] for row in rows),
    )


def _cluster_table(figures: Figures, test: ClusterCounts | None) -> str:
    def accuracies(counts: ClusterCounts | None) -> list[Cell]:
        pairs = zip(counts["right"], counts["rows"], strict=True) if counts else ()
        return [percentage(right / rows if rows else None) for right, rows in pairs]

    examples = figures.get("examples", ())
    columns = {
        "medoid": [
            Cell(tags, "color: #5b6472; font-size: 10.5px") for tags in figures.get("tags", ())
        ],
        "a text near it": list(examples) if any(examples) else [],
        "training rows": list(map(count, figures.get("sizes", []))),
        "held-out accuracy": accuracies(figures.get("held_out")),
        "test rows": list(map(count, test["rows"])) if test else [],
        "test accuracy": accuracies(test),
    }
    known = {name: cells for name, cells in columns.items() if cells}
    align = "l" * (1 + len(known.keys() & {"medoid", "a text near it"})) + "r"
    rows = zip_longest(*known.values(), fillvalue="")
    return table(["cluster", *known], align, ([n, *row] for n, row in enumerate(rows)))


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"
