"""What a saved report says of a command's inputs and warnings.

A report is passed on, so it names a file by the end of its path and never by the whole.
"""

import os
import re
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from dcq.support.locations import without_secrets

_MAX_NAMED = 5
_PARTS_SHOWN = 2  # A file and its folder, as so many files are called train.csv or test.csv.
_ABSOLUTE_PATH = re.compile(r"""(?<![^\s'"(\[=])(?:[A-Za-z]:)?(?:[/\\][^\s'"/\\,;:)\]]+){2,}""")
_FROM_A_WILDCARD = re.compile(r"[/\\][^/\\]*[*?\[].*")


@dataclass
class Provenance:
    """What a command has read and has warned of so far."""

    data: str = ""  # The labelled data, with its columns.
    paths: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def public_warnings(self) -> list[str]:
        """List the distinct warnings, with their local paths shortened."""
        return list(dict.fromkeys(_shortened(text, self.paths) for text in self.warnings))


def provenance_of(options: Namespace) -> Provenance:
    """Give the record of the command that has these options."""
    return vars(options).setdefault("provenance", Provenance())


@contextmanager
def recording_warnings(options: Namespace) -> Iterator[None]:
    """Keep for the report each warning that the block shows. It is still shown as before."""
    show = warnings.showwarning

    def record_and_show(message: Warning | str, *details: Any, **named: Any) -> None:
        provenance_of(options).warnings.append(f"Warning: {message}")
        show(message, *details, **named)

    warnings.showwarning = record_and_show
    try:
        yield
    finally:
        warnings.showwarning = show


def described_data(paths: Sequence[str], texts: Sequence[str], labels: Sequence[str]) -> str:
    """Name some data by its files, and by its columns of texts and of labels."""

    def columns(role: str, names: Sequence[str]) -> str:
        return f"{role} column{'s' * (len(names) > 1)} {_listed([f'“{name}”' for name in names])}"

    return f"{_listed(short_names(paths))} ({columns('text', texts)}; {columns('label', labels)})"


def short_names(paths: Sequence[str]) -> list[str]:
    """Name each file with its folder, and with more folders if that tells the files apart.

    A relative path keeps all the folders that were typed.
    """
    split = [_parts(path) for path in paths]
    n_distinct, n_shown = len({parts for parts, _ in split}), _PARTS_SHOWN
    while len({parts[-n_shown:] for parts, _ in split}) < n_distinct:
        n_shown += 1
    return ["/".join(parts[-max(n_shown, n_typed) :]) for parts, n_typed in split]


def _parts(path: str) -> tuple[tuple[str, ...], int]:
    """Split a path into the names that may be shown, and count those typed as a relative path."""
    if path in ("-", "/dev/stdin"):
        return ("standard input",), 0
    scheme, is_url, rest = without_secrets(path).rpartition("://")
    if is_url and not scheme.endswith(("file", "local")):
        return PurePosixPath(rest.lstrip("/")).parts, 0
    typed, whole, home = Path(rest).expanduser(), _absolute(rest), Path.home()
    n_typed = 0 if typed.anchor or ".." in typed.parts else len(typed.parts)
    if home.name and whole.is_relative_to(home):  # The home folder bears the user's name.
        return ("~", *whole.relative_to(home).parts), n_typed
    return whole.parts[1:], n_typed


def _absolute(path: str) -> Path:
    """Make a path absolute without following links, whose targets the user may not recognise."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
    return ", ".join(names[:_MAX_NAMED]) + more


def _shortened(message: str, paths: Sequence[str]) -> str:
    """Shorten the local paths in a message, and leave alone a label that only looks like one."""
    # The command's inputs go first, as a pattern cannot tell where a path with spaces ends.
    inputs = {str(_absolute(_FROM_A_WILDCARD.sub("", path))) for path in paths}
    for path in sorted(inputs, key=len, reverse=True):
        if path in message and Path(path).name:
            pattern = rf"(?<![\w.~-]){re.escape(path)}(?![\w-])"
            message = short_names([path])[0].join(re.split(pattern, message))

    def shortened(found: re.Match) -> str:
        is_local = Path(*Path(found[0]).parts[:2]).is_dir()
        return short_names([found[0]])[0] if is_local else found[0]

    return _ABSOLUTE_PATH.sub(shortened, message)
