"""What the commands share. It imports nothing heavy."""

import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import dcq
from dcq.files.table import MissingColumnError
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError

_Opened = TypeVar("_Opened")


def say(message: str) -> None:
    print(message, file=sys.stderr)


def asks_for_cluster(options: Namespace) -> bool:
    return options.keep_open or options.memory_limit is not None


@contextmanager
def cluster(options: Namespace) -> Iterator[None]:
    with dcq.local_cluster(options.workers, memory_limit=options.memory_limit) as client:
        yield
        if options.keep_open:
            sys.stdout.flush()
            say(f"The dashboard stays open at {dcq.add_dashboard(client)}; Ctrl-C closes it.")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


def by_text_column(
    given: str | None, remembered: tuple[str, ...], open_by: Callable[[str], _Opened]
) -> _Opened:
    """Open by the column that was named; or by the model's own, or failing that by "text"."""
    try:
        return open_by(given or next(iter(remembered), TEXT))
    except MissingColumnError:
        if not given and remembered not in ((), (TEXT,)):
            with suppress(MissingColumnError):
                return open_by(TEXT)
        raise


def check_output(output: Path, inputs: list) -> None:
    """Before the work, not after it."""
    if output.is_dir() or not output.parent.is_dir():
        raise DCQError(f"cannot write {output}: it is a folder, or is not in one that exists")
    check_is_no_input([output], inputs)


def check_is_no_input(outputs: list[Path], inputs: list) -> None:
    def identity(path: Path) -> tuple[int, int]:
        return path.stat().st_dev, path.stat().st_ino

    taken = {identity(path) for path in map(Path, filter(None, inputs)) if path.exists()}
    for output in outputs:
        if output.exists() and identity(output) in taken:
            raise DCQError(f"{output} is an input of this command; choose another name for -o")
