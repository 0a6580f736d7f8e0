"""Atomic writing: a file appears whole or not at all."""

import os
import re
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from dcq.support.errors import DCQError
from dcq.support.locations import is_remote, location, make_folder, reaching, without_secrets

_DESCRIPTOR = re.compile(r"/dev/stdout|/dev/stderr|/(?:dev|proc/self)/fd/(\d+)")
_PARTIAL = re.compile(r"\.(.*)\.[0-9a-f]{8}\.partial", re.DOTALL)
# Listing a larger folder for each of its files would take longer than writing them.
_MOST_FILES_TO_LIST_AGAIN = 1_000
_partials_in_large_folders: dict[Path, list[str]] = {}


@contextmanager
def atomic_write(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """Write to a path or URL, which changes only once the block has succeeded.

    A pipe or a device cannot be replaced, and so is written to as the block goes.
    """
    target = location(path)
    writer: AbstractContextManager[BinaryIO]
    try:
        if is_remote(target):
            writer = _uploading(target)
        elif descriptor := _DESCRIPTOR.fullmatch(str(target)):  # Opening it anew would undo >>.
            number = int(descriptor[1] or (1 if target.name == "stdout" else 2))
            writer = os.fdopen(number, "wb", closefd=False)
        else:
            writer = target.open("wb") if is_stream(target) else _replacing(target.resolve())
        with writer as file:
            yield file
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).endswith(".partial")):
            raise OSError(error.errno, error.strerror, without_secrets(path)) from None
        raise


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a device or a file descriptor."""
    if is_remote(path):
        return False
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or bool(_DESCRIPTOR.fullmatch(str(path)))


@contextmanager
def _uploading(target: Any) -> Iterator[Any]:
    """Write to a local temporary file, and upload it once the block has succeeded.

    A remote file that is written directly would be stored even if it were closed after an error.
    """
    if target.protocol in ("http", "https"):
        raise DCQError(
            f"cannot write to {without_secrets(target)}, which is a web address; write to a local "
            "file or an object store instead"
        )
    with tempfile.NamedTemporaryFile(prefix="dcq-", delete_on_close=False) as file:
        yield file.file
        file.close()
        make_folder(target.parent)
        with reaching(target):
            target.fs.put_file(file.name, target.path)


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """Write to a locked partial file beside the target, then rename it over the target."""
    remove_abandoned(target.parent, target.name)
    old = target.stat() if target.is_file() else None
    mode = stat.S_IMODE(old.st_mode) if old else 0o666
    with ExitStack() as stack:
        while True:
            partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
            file = stack.enter_context(
                open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode))
            )
            stack.callback(partial.unlink, missing_ok=True)
            stack.callback(file.close)  # Windows cannot remove a file that is open.
            if _lock(file, stack) and partial.exists():  # Or else another writer has removed it.
                break
        if old:
            _take_ownership_and_mode(partial, old)
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        partial.replace(target)


def _take_ownership_and_mode(path: Path, old: os.stat_result) -> None:
    """Copy the old file's owner, group and mode, as far as the user and file system allow."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))


def remove_abandoned(folder: Path, name: str | None = None) -> None:
    """Remove the partial files that killed runs left of the file `name`, or of any file."""
    if (partials := _partials_in_large_folders.get(folder)) is None:
        names = []
        with suppress(OSError):
            names = os.listdir(folder)  # noqa: PTH208
        partials = [entry for entry in names if entry.endswith(".partial")]
        if len(names) > _MOST_FILES_TO_LIST_AGAIN:
            _partials_in_large_folders[folder] = partials
    for partial in partials:
        if (match := _PARTIAL.fullmatch(partial)) and name in (None, match[1]):
            with suppress(OSError), ExitStack() as stack:
                with (folder / partial).open("rb") as file:
                    is_abandoned = _lock(file, stack)
                if is_abandoned:
                    (folder / partial).unlink()


def _lock(file: BinaryIO, stack: ExitStack) -> bool:
    """Lock the file until the stack closes or the process dies. Return False if it is in use."""
    if sys.platform != "win32":  # There, an open file cannot be removed anyway.
        import fcntl

        stack.callback(os.close, descriptor := os.dup(file.fileno()))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # Some network file systems have no locks at all.
            return not isinstance(error, BlockingIOError)
    return True
