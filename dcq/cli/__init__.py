"""The `dcq` command: argument parsing and printing only."""

import os
import sys

from dcq.cli.arguments import parser
from dcq.support.errors import DCQError
from dcq.support.start_up import collection_paused, exit_quickly


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        with collection_paused():
            from dcq.cli import commands  # Only now, so that --help is quick.

        getattr(commands, options.command.replace("-", "_"))(options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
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


def _fail(message: str, status: int = 1) -> int:
    print("dcq:", *message.splitlines(), file=sys.stderr)
    return status
