"""Progress bars on standard error."""

import sys
import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass

from dcq.running import events
from dcq.support.terminal import ProgressBar


def progress() -> AbstractContextManager[None]:
    """Show the progress of training and prediction inside a ``with`` block.

    Progress goes to standard error. A terminal gets a bar for each run, such as a call of ``fit``,
    and a log file gets one line as each run ends.

    Returns
    -------
    context : context manager
        Shows progress until it exits.

    Examples
    --------
    >>> import dcq
    >>> rows = dcq.generate_corpus(200)
    >>> with dcq.progress():
    ...     model = dcq.DCQClassifier(preset="fast").fit(rows["text"], rows["label"])
    """
    return events.listening(_Progress())


@dataclass
class _Pace:
    start: float
    n_tasks: int
    n_done: int = 0

    def time_left(self, now: float) -> str:
        """Count one more task as done, and estimate the time that the others will take."""
        self.n_done += 1
        return ProgressBar.format_interval(
            (now - self.start) * max(0, self.n_tasks / self.n_done - 1)
        )


class _Progress:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._bars: dict[str, ProgressBar] = {}
        self._begun: dict[str, events.Event] = {}
        self._paces: dict[tuple[str, str], _Pace] = {}

    def __call__(self, event: events.Event) -> None:
        run, kind = event["run"], event["kind"]
        with self._lock:
            if kind == "begun" and "n_tasks" not in event:  # A lazy run may never start.
                self._begun[run] = event
                self._bars[run] = ProgressBar(
                    desc=event["title"],
                    total=1,
                    disable=None,
                    bar_format="{desc:8}{percentage:3.0f}% |{bar:30}| {elapsed}{postfix}",
                )
            elif (bar := self._bars.get(run)) is None:
                return
            elif kind == "planned":
                bar.total += sum(event["stages"].values())
                for stage in events.EVEN_STAGES.intersection(event["stages"]):
                    self._paces[run, stage] = _Pace(event["time"], event["stages"][stage])
            elif kind == "task":
                pace = self._paces.get((run, event["stage"]))
                left = f", {pace.time_left(event['stop'])} left" if pace else ""
                bar.set_postfix_str(event["stage"] + left, refresh=False)
                bar.update(min(1, bar.total - bar.n))
            elif kind == "ended":
                self._end(self._bars.pop(run), self._begun.pop(run), event)

    def _end(self, bar: ProgressBar, begun: events.Event, ended: events.Event) -> None:
        if not bar.disable:
            bar.n, bar.leave = bar.total, not ended["failed"]
            bar.set_postfix_str("")
        elif not ended["failed"]:
            print(
                f"{begun['title']}: done in {ended['time'] - begun['time']:.1f} s", file=sys.stderr
            )
        bar.close()
