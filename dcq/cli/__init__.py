"""The `dcq` command, which only parses arguments, calls the library and prints.

Each command is a module of the same name, with `add_arguments(parser)` and `run(options)`. To add
one, write its module and list it in `dcq.cli.parser.COMMANDS`.
"""

import atexit
import errno
import gc
import os
import sys
import warnings
from argparse import Namespace

from dcq.cli.parser import command_module, make_parser
from dcq.support.errors import DCQError


def main(arguments: list[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    options = Namespace()
    try:
        make_parser().parse_args(arguments, options)  # This imports the chosen command.
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            command_module(options.command).run(options)
    except DCQError as error:
        return _fail(str(error))
    except OSError as error:
        if not _is_closed_pipe(error, sys.platform):
            return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        # The reader has closed the pipe, as `head` does, so discard the rest of the output.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if vars(options).get("rejected"):
            return _fail(
                "one output was closed early, so the other could not be finished; write both -o "
                "and --rejected to files"
            )
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return 0


def program() -> None:
    """Run `main` and exit. This is the entry point of the installed script."""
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
