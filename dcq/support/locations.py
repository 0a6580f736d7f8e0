"""Paths on this machine and URLs of other file systems, behind pathlib's interface."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO, cast

from dcq.support.errors import DCQError

_SCHEME = r"[A-Za-z][A-Za-z0-9+]+"  # A single letter is a drive on Windows.
_URL = re.compile(rf"({_SCHEME}::)*{_SCHEME}://")
_URL_THROUGH_PATHLIB = re.compile(rf"{_SCHEME}:[/\\](?!/)")


def location(path: str | PathLike) -> Path:
    """Give a local `Path`, or for a URL a `UPath`, which has the same methods through fsspec."""
    name = str(path)
    if not _URL.match(name):
        if _URL_THROUGH_PATHLIB.match(name):
            raise DCQError(f"{name} looks like a URL that lost a slash; pass a URL as a string")
        return Path(path).expanduser()
    from upath import UPath

    with reaching(path):
        remote = UPath(path)
        if remote.protocol in ("file", "local"):
            return Path(remote.path)
        remote.fs.invalidate_cache()  # fsspec shares its file systems, and so their old listings.
    return cast(Path, remote)


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


@contextmanager
def reaching(path: str | PathLike) -> Iterator[None]:
    """Turn any error of a remote file system into one that names the URL.

    Each file system has its own exceptions, so all are caught. Errors of local paths pass through.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, DCQError) or not _URL.match(str(path)):
            raise
        name = without_secrets(path)
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(2, "No such file, folder or bucket", name) from None
        cause = " ".join(without_secrets(error).split()) or type(error).__name__
        raise DCQError(f"cannot reach {name}: {cause}") from None


def opened_file(path: str | PathLike) -> BinaryIO:
    """Open a file to read and seek in. One that is remote, or a pipe, is read into memory."""
    found = location(path)
    if not is_remote(found) and found.is_file():
        return found.open("rb")
    with reaching(found):
        return io.BytesIO(found.read_bytes())


def make_folder(folder: Path) -> None:
    """Create the folder, except in an object store, which would try to create a bucket."""
    if not is_in_object_store(folder):
        with reaching(folder):
            folder.mkdir(parents=True, exist_ok=True)


def is_in_object_store(path: Path) -> bool:
    if not is_remote(path):
        return False
    from upath.implementations.cloud import CloudPath

    return isinstance(path, CloudPath)


def without_secrets(path: object) -> str:
    """Make a path or URL fit for a message, by removing any user, password or web query."""
    public = re.sub(r"(?<=://)[^/?#]*@", "", str(path))
    return re.sub(r"(?is)(https?://[^?#]*).*", r"\1", public)
