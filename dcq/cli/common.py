"""What the commands share. It imports nothing heavy."""

import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dcq
from dcq.files.table import MissingColumnError, ReadOptions
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError


def say(message: str) -> None:
    print(message, file=sys.stderr)


def asks_for_cluster(options: Namespace) -> bool:
    return options.keep_open or options.memory_limit is not None


@contextmanager
def cluster(options: Namespace) -> Iterator[None]:
    with dcq.local_cluster(options.workers, memory_limit=options.memory_limit) as client:
        try:
            yield
        except Exception as error:
            if options.keep_open:
                _show_failure(options.command, error)
                say(f"dcq: {error}")
                _stay_open(client)
            raise
        if options.keep_open:
            _stay_open(client)


def _show_failure(command: str, error: Exception) -> None:
    """Also one that came between runs, as in saving."""
    from dcq.running.run import Run

    if not getattr(error, "is_announced", False):
        with suppress(type(error)), Run(command):
            raise error


def _stay_open(client: Any) -> None:
    sys.stdout.flush()
    say(f"The dashboard stays open at {dcq.add_dashboard(client)}; Ctrl-C closes it.")
    with suppress(KeyboardInterrupt):
        threading.Event().wait()


def with_read_options[Opened](
    options: Namespace,
    label: Any,
    chunk_bytes: int,
    remembered: tuple[str, ...],
    open_by: Callable[[ReadOptions], Opened],
) -> Opened:
    """Open by the text columns that were named; or the model's own, or failing that "text"."""

    def by(text: Any) -> Opened:
        return open_by(
            ReadOptions.of(text, label, chunk_bytes, options.sep, options.quote, options.columns)
        )

    n_given = len(options.text or remembered)
    if remembered not in ((), (TEXT,)) and n_given != len(remembered):
        raise DCQError(
            f"the model was trained on the text columns {list(remembered)}; name as many"
        )
    try:
        return by(options.text or remembered or TEXT)
    except MissingColumnError:
        if not options.text and len(remembered) == 1 and remembered != (TEXT,):
            with suppress(MissingColumnError):
                return by(TEXT)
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
