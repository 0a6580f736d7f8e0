"""What the pages show of some runs of one model."""

import time
from collections import Counter
from itertools import zip_longest
from typing import Any

import numpy as np

from dcq.dashboard.board import Board, ClusterCounts, Figures, RunRecord, Task
from dcq.dashboard.pace import Stage, length
from dcq.dashboard.tables import Cell, count, percentage, table
from dcq.dashboard.timeline import colour_of, laid_end_to_end, tasks_plot, usage_plots
from dcq.running.events import Event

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
        "topics": _topic_table(figures),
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
        "texts": {"busy": f"dcq kept {np.mean(busy):.1f} cores busy on average" if busy else ""},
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


def _title(run: RunRecord) -> str:
    """Say what a run does, and to which data if that is known, as in "test on 359 rows"."""
    subject = run.begun.get("subject") or (run.test and f"{sum(run.test['rows']):,} rows")
    return f"{run.title} on {subject}" if subject else run.title


def _name(run: RunRecord) -> str:
    of_model = f", model {run.model.number}" * bool(run.model.number)
    return f"{run.number}: {_title(run)}{of_model}" + f" ({run.outcome})" * (
        run.outcome not in (None, "done")
    )


def _summary(run: RunRecord, figures: Figures, test: ClusterCounts | None) -> str:
    parts = []
    if topics := figures.get("topics"):
        parts.append(f"{len(topics)} topics of {sum(size for size, _ in topics):,} texts")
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
    done = sum(stage.done for stage in run.stages.values())
    planned = sum(stage.planned for stage in run.stages.values())
    name, part = f"{_title(run)} (run {run.number})", run.fraction_done()
    if run.outcome == "done":
        some = f", for {done} of its {planned} partitions" * (run.is_lazy and done < planned)
        text, part = f"Done in {_duration(run.latest - run.start)}: {name}{some}", 1
    elif run.outcome:
        took = _duration(run.latest - run.start)
        text = f"{run.outcome.capitalize()} after {took}: {name}; {run.reason}"
    else:
        fold = f", fold {run.fold['number'] + 1} of {run.fold['n_folds']}" if run.fold else ""
        so_far = _duration(time.time() - run.start)
        text = f"{_title(run)}{fold}: {_activity(run, unfinished)}; {so_far} so far"
    return {"text": text, "share": part, "outcome": run.outcome or "running", "run": name}


def _activity(run: RunRecord, unfinished: list[Task]) -> str:
    if run.is_streamed:  # Its tasks run outside the workers, and nobody knows how many will come.
        n_done = run.stages.get("predict", Stage()).done
        return f"labelling the input, {n_done:,} {'chunk' if n_done == 1 else 'chunks'} done"
    stages = Counter(task.stage for task in unfinished).most_common(3)
    return "; ".join(name + _how_far(name, run) for name, _ in stages) or "preparing the next tasks"


def _how_far(name: str, run: RunRecord) -> str:
    if (left := _seconds_left(name, run)) is None:
        return ""
    percent = int(100 * run.stages[name].fraction(run.reports(name)))
    return f" {percent}%, about {_duration(left)} left in this stage"


def _seconds_left(name: str, run: RunRecord) -> float | None:
    if run.outcome or run.is_streamed or name not in run.stages:
        return None
    return run.stages[name].seconds_left(name, run.reports(name), time.time())


def _stage_table(runs: list[RunRecord]) -> str:
    rows = []
    for run in runs:
        for name, stage in run.stages.items():
            seconds, left = length(stage.active), _seconds_left(name, run)
            part = stage.fraction(run.reports(name)) if stage.done < stage.planned else 1
            bar = (
                f"background: linear-gradient(to right, {colour_of(name)}66 {part:.0%}, #f3f5f8 0)"
            )
            rows.append(
                [
                    name,
                    Cell(f"{stage.done}/{max(stage.planned, stage.done, 1)}", bar),
                    f"{stage.rows / seconds:,.0f}" if stage.rows and seconds > 0 else "",
                    f"{stage.busy:.1f} s",
                    "" if left is None else _duration(left),
                ]
            )
    width = 4 + any(run.outcome is None for run in runs)
    return table(
        ["stage", "tasks", "rows/s", "core time", "time left"][:width],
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
            Cell(tags, "color: #5b6472; font-size: 10.5px; min-width: 130px")
            for tags in figures.get("tags", ())
        ],
        "a text near it": [Cell(text, "min-width: 160px") for text in examples if any(examples)],
        "training rows": list(map(count, figures.get("sizes", []))),
        "held-out accuracy": accuracies(figures.get("held_out")),
        "test rows": list(map(count, test["rows"])) if test else [],
        "test accuracy": accuracies(test),
    }
    known = {name: cells for name, cells in columns.items() if cells}
    align = "l" * (1 + len(known.keys() & {"medoid", "a text near it"})) + "r"
    rows = zip_longest(*known.values(), fillvalue="")
    return table(["cluster", *known], align, ([n, *row] for n, row in enumerate(rows)))


def _topic_table(figures: Figures) -> str:
    topics = enumerate(figures.get("topics", []))
    rows = ([topic, count(size), " · ".join(terms)] for topic, (size, terms) in topics)
    return table(["topic", "texts", "distinctive terms"], "lrl", rows)


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"
