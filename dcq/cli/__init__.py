"""The `dcq` command: argument parsing and printing only."""

import os
import sys
import warnings
from importlib import import_module

from dcq.cli.arguments import parser
from dcq.support.errors import DCQError
from dcq.support.start_up import collection_paused, exit_quickly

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
    except BrokenPipeError:  # Whoever reads the output has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except DCQError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def program() -> None:
    exit_quickly()
    sys.exit(main())


def _warn(message: Warning | str, *_: object, **__: object) -> None:
    print(f"dcq: warning: {message}", file=sys.stderr)


def _fail(message: str, status: int = 1) -> int:
    print("dcq:", *message.splitlines(), file=sys.stderr)
    return status
