"""What most commands share: messages, the local cluster, read options and checks of outputs.

`dcq predict` and `dcq filter` use it, so it must not import Dask, pandas or scikit-learn.
"""

import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dcq
from dcq.files.table import BadLines, MissingColumnError, ReadOptions
from dcq.files.web import is_web
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError
from dcq.support.locations import is_in_object_store, is_remote, location, reaching, without_secrets

if TYPE_CHECKING:
    from distributed import Client


def say(message: str) -> None:
    """Print a message on standard error, which leaves standard output to the results."""
    print(message, file=sys.stderr)


def asks_for_cluster(options: Namespace) -> bool:
    return options.keep_open or options.memory_limit is not None


@contextmanager
def cluster(options: Namespace) -> Iterator[None]:
    """Run the block on a local cluster. With --keep-open, wait for Ctrl-C before closing it."""
    from dcq.running.run import announce_failure

    with dcq.local_cluster(options.workers, memory_limit=options.memory_limit) as client:
        try:
            yield
        except BaseException as error:
            announce_failure(client, options.command, error)
            if options.keep_open and isinstance(error, Exception):
                say(f"dcq: {error}")
                _stay_open(client)
            raise
        if options.keep_open:
            _stay_open(client)


def _stay_open(client: Client) -> None:
    sys.stdout.flush()
    say(f"The dashboard stays open at {dcq.add_dashboard(client)}; Ctrl-C closes it.")
    with suppress(KeyboardInterrupt):
        threading.Event().wait()


def with_read_options[Opened](
    options: Namespace,
    label: str | Sequence[str] | None,
    chunk_bytes: int,
    model_columns: tuple[str, ...],
    bad_lines: BadLines,
    open_with: Callable[[ReadOptions], Opened],
) -> Opened:
    """Call `open_with` with the `ReadOptions` that the command line asks for.

    The text columns are those of --text. Without it they are `model_columns`, on which the model
    was trained, or "text" if the data lacks the model's one column.
    """

    def open_columns(text: str | Sequence[str]) -> Opened:
        reading = ReadOptions.of(
            text, label, chunk_bytes, options.sep, options.quote, options.columns
        )
        others = filter(None, (*vars(options).get("by", ()), vars(options).get("group")))
        skipped = bad_lines if options.skip_bad_lines else None
        return open_with(reading._replace(others=tuple(others), bad_lines=skipped))

    n_given = len(options.text or model_columns)
    if model_columns not in ((), (TEXT,)) and n_given != len(model_columns):
        raise DCQError(
            f"the model was trained on the text columns {list(model_columns)}, so --text must "
            f"name as many: {len(model_columns)}, not {n_given}"
        )
    try:
        return open_columns(options.text or model_columns or TEXT)
    except MissingColumnError:
        if not options.text and len(model_columns) == 1 and model_columns != (TEXT,):
            with suppress(MissingColumnError):
                return open_columns(TEXT)
        raise


def check_output(given: str, inputs: Iterable[str | None]) -> None:
    """Refuse an output that cannot be written or is an input, before any work is done."""
    if given == "-":
        raise DCQError("this command cannot write to '-'; for standard output, use /dev/stdout")
    output: Any = location(given)
    with reaching(output):
        if is_in_object_store(output):
            with suppress(PermissionError):  # A user may be allowed only to write.
                output.fs.info(output.drive)
        has_folder = is_remote(output) or output.parent.is_dir()
        if output.is_dir() or not has_folder or given.endswith("/"):
            raise DCQError(
                f"cannot write {without_secrets(given)}: it is a folder, "
                "or the folder that should hold it does not exist"
            )
    check_is_no_input([output], inputs)


def check_is_no_input(outputs: list[Path], inputs: Iterable[str | None]) -> None:
    taken = {identity(path) for path in inputs if path and not is_web(str(path))} - {None}
    for output in outputs:
        if identity(output) in taken:
            raise DCQError(
                f"{without_secrets(output)} is an input of this command; choose another name for -o"
            )


def identity(path: str | Path) -> object:
    """Return a value that is equal for all names of one file, or None for a pipe or a device."""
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
