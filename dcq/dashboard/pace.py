"""How far a run and its stages have come, and how long a stage has left.

A task's work is its number of rows, or 1 if it names none. A stage's many small tasks of setting
up and merging therefore count for almost nothing beside those that train.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from dcq.running.events import EVEN_STAGES, Event

READING_STAGES = {"read", "copies", "shuffle", "split", "tokenise"}
_MIN_FRACTION = 0.02  # Less progress than this says too little about a stage's speed.
# A run plans its tasks in batches, and does not know how many batches will follow. Each batch
# before the last may move the bar this fraction of the way to a limit, which is lower for reading.
_STEP, _READING_LIMIT, _PREPARING_LIMIT = 0.3, 0.1, 0.6
_FULL = 0.99  # Only the end of a run fills its bar.

type Interval = tuple[float, float]


@dataclass
class Stage:
    planned: int = 0
    planned_work: float = 0
    done: int = 0
    done_work: float = 0
    earlier_work: float = 0  # The work of the folds before the current one.
    rows: int = 0
    busy: float = 0
    active: list[Interval] = field(default_factory=list)  # When any of its tasks was running.

    def fraction(self, reports: Iterable[Event]) -> float:
        """Give the fraction of the work that is done, counting what running tasks have reported."""
        done = self.done_work + _reported_work(reports) - self.earlier_work
        return min(1, max(0, done) / max(self.planned_work - self.earlier_work, 1))

    def seconds_left(self, name: str, reports: Collection[Event], now: float) -> float | None:
        """Estimate the time that all the remaining tasks will take, at the stage's speed so far."""
        done = self.done_work + _reported_work(reports)
        has_rows_left = self.planned_work - self.done_work > self.planned - self.done
        is_measured = reports or name in EVEN_STAGES or has_rows_left
        if not is_measured or not 0 < _MIN_FRACTION * self.planned_work <= done < self.planned_work:
            return None
        active = self.active[:]
        for report in sorted(reports, key=lambda report: report["time"]):
            add_interval(active, report["start"], report["time"])
        left = length(active) * (self.planned_work - done) / done
        since = max(0, now - active[-1][1])  # The estimate counts down between reports.
        return max(left - since, left / 2, 0.1)


def add_interval(intervals: list[Interval], start: float, stop: float) -> None:
    """Add an interval to a sorted list, merging it with all that end after it starts."""
    while intervals and intervals[-1][1] >= start:
        earlier_start, earlier_stop = intervals.pop()
        start, stop = min(start, earlier_start), max(stop, earlier_stop)
    intervals.append((start, stop))


def length(intervals: Iterable[Interval]) -> float:
    return math.fsum(stop - start for start, stop in intervals)


def _reported_work(reports: Iterable[Event]) -> float:
    return sum(report["share"] * report.get("work", 1) for report in reports)


class Amount(NamedTuple):
    tasks: float = 0
    work: float = 0

    @classmethod
    def done(cls, stages: Collection[Stage], reports: Collection[Event]) -> Amount:
        return cls(
            sum(stage.done for stage in stages) + sum(report["share"] for report in reports),
            sum(stage.done_work for stage in stages) + _reported_work(reports),
        )

    @classmethod
    def planned(cls, stages: Collection[Stage]) -> Amount:
        return cls(
            sum(stage.planned for stage in stages), sum(stage.planned_work for stage in stages)
        )


@dataclass
class Bar:
    """A run's progress bar. New tasks divide up what is left of it, so it never goes back."""

    position: float = 0
    section: Interval = (0, _FULL)  # The part of the bar that belongs to the current fold.
    _batch: Interval = (0, _FULL)  # The part that the unfinished tasks will fill.
    _done_before: Amount = field(default_factory=Amount)

    def advance(self, done: Amount, planned: Amount) -> float:
        """Move the bar, mostly by the work that is done, and a little by the number of tasks."""
        of_tasks, of_work = [
            min(1, (now - before) / (total - before)) if total > before else 0
            for now, total, before in zip(done, planned, self._done_before, strict=True)
        ]
        start, stop = self._batch
        self.position = max(self.position, start + (stop - start) * (of_tasks + 3 * of_work) / 4)
        return self.position

    def start_batch(self, done: Amount, is_last: bool, is_reading: bool) -> None:
        start, stop = self.section
        if not is_last:
            limit = start + (stop - start) * (_READING_LIMIT if is_reading else _PREPARING_LIMIT)
            stop = self.position + _STEP * max(0, limit - self.position)
        self._batch, self._done_before = (self.position, stop), done

    def start_fold(self, number: int, n_folds: int) -> None:
        """Give this fold, counted from 0, an equal part of what is left of the bar."""
        self.section = self.position, self.position + (_FULL - self.position) / (n_folds - number)
