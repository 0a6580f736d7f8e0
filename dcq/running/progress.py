"""Progress bars on standard error."""

import sys
import threading
from collections import Counter
from contextlib import AbstractContextManager

from tqdm import tqdm

from dcq.running import events


def progress() -> AbstractContextManager[None]:
    """Show the progress of every run inside a `with` block.

    A terminal gets a bar. A log gets one line as each stage ends.
    """
    return events.listening(_Progress())


class _Progress:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._bars: dict[str, tqdm] = {}
        self._left: dict[str, Counter[str]] = {}
        self._titles: dict[str, str] = {}

    def __call__(self, event: events.Event) -> None:
        run = event["run"]
        with self._lock:
            if event["kind"] == "begun":
                self._left[run], self._titles[run] = Counter(), event["title"]
                self._bars[run] = tqdm(
                    desc=event["title"], total=0, disable=None,
                    bar_format="{desc:9}{percentage:3.0f}% |{bar:30}| {elapsed}{postfix}",
                )  # fmt: skip
            elif run not in self._bars:
                return
            elif event["kind"] == "planned":
                self._left[run].update(event["stages"])
                self._bars[run].total += sum(event["stages"].values())
            elif event["kind"] == "task":
                self._advance(run, event["stage"])
            elif event["kind"] == "ended":
                self._bars[run].set_postfix_str("")
                self._bars.pop(run).close()

    def _advance(self, run: str, stage: str) -> None:
        self._left[run][stage] -= 1
        self._bars[run].set_postfix_str(stage, refresh=False)
        self._bars[run].update()
        if self._bars[run].disable and not self._left[run][stage]:
            print(f"{self._titles[run]}: {stage} done", file=sys.stderr)
