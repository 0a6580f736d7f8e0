"""The `dcq` command: argument parsing and printing only."""

import atexit
import errno
import gc
import os
import sys
import warnings
from importlib import import_module

from dcq.cli.arguments import parser
from dcq.support.errors import DCQError
from dcq.support.process import collection_paused

_LIGHT_COMMANDS = {
    "predict": ("serving", "predict"),
    "filter": ("serving", "filter_rows"),
    "warm-up": ("warm_up", "warm_up"),
}


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        with collection_paused():
            usual = "commands", options.command.replace("-", "_")
            module, name = _LIGHT_COMMANDS.get(options.command, usual)
            command = getattr(import_module(f"dcq.cli.{module}"), name)  # Late, so --help is quick.
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            command(options)
    except DCQError as error:
        return _fail(str(error))
    except OSError as error:
        if not _is_closed_pipe(error, sys.platform):
            return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        # Whoever reads the output has had enough, so the rest of it can go nowhere.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if vars(options).get("rejected"):
            return _fail("one output was closed early, so the other could not be finished")
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def program() -> None:
    # Python would spend most of a second at exit looking for garbage among the libraries. Only the
    # command may skip that: in a user's script, it is what closes the files that were left open.
    atexit.register(gc.freeze)
    sys.exit(main())


def _is_closed_pipe(error: OSError, platform: str) -> bool:
    """Windows reports a write to a closed pipe as an invalid argument."""
    on_windows = platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return on_windows or isinstance(error, BrokenPipeError)


def _warn(message: Warning | str, *_: object, **__: object) -> None:
    print(f"dcq: warning: {message}", file=sys.stderr)


def _fail(message: str, status: int = 1) -> int:
    print("dcq:", *message.splitlines(), file=sys.stderr)
    return status
