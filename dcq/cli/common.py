"""What the commands share. It imports nothing heavy."""

import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dcq
from dcq.files.table import BadLines, MissingColumnError, ReadOptions
from dcq.files.web import is_web
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError
from dcq.support.locations import is_in_object_store, is_remote, location, reaching, without_secrets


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
    bad_lines: BadLines,
    open_by: Callable[[ReadOptions], Opened],
) -> Opened:
    """Open by the text columns that were named; or the model's own, or failing that "text"."""

    def by(text: Any) -> Opened:
        reading = ReadOptions.of(
            text, label, chunk_bytes, options.sep, options.quote, options.columns
        )
        others = filter(None, (*vars(options).get("by", ()), vars(options).get("group")))
        skipped = bad_lines if options.skip_bad_lines else None
        return open_by(reading._replace(others=tuple(others), bad_lines=skipped))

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


def check_output(given: str, inputs: list) -> None:
    """Before the work, not after it."""
    if given == "-":
        raise DCQError("this command cannot write to -; for standard output, name /dev/stdout")
    output: Any = location(given)
    with reaching(output):
        if is_in_object_store(output):
            with suppress(PermissionError):  # A user may be allowed only to write.
                output.fs.info(output.drive)
        has_folder = is_remote(output) or output.parent.is_dir()
        if output.is_dir() or not has_folder or given.endswith("/"):
            raise DCQError(
                f"cannot write {without_secrets(given)}: it is a folder, "
                "or is not in one that exists"
            )
    check_is_no_input([output], inputs)


def check_is_no_input(outputs: list[Path], inputs: list) -> None:
    taken = {identity(path) for path in inputs if path and not is_web(str(path))} - {None}
    for output in outputs:
        if identity(output) in taken:
            raise DCQError(
                f"{without_secrets(output)} is an input of this command; choose another name for -o"
            )


def identity(path: Any) -> object:
    """What is equal for all names of one file. It is None for a pipe or a device."""
    found: Any = location(path)
    if is_remote(found):
        return found.fs.unstrip_protocol(found.path).rstrip("/")
    if found.is_file():
        return found.stat().st_dev, found.stat().st_ino
    return None if found.exists() and not found.is_dir() else found.resolve()


def check_outputs_differ(output: str, option: str, other: str | None) -> None:
    is_stdout = {output, other} <= {"-", "/dev/stdout", "/dev/fd/1"}
    if is_stdout or (other and identity(other) == identity(output) is not None):
        raise DCQError(f"{option} and -o name the same file")
