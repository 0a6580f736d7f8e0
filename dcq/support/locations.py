"""Paths on this machine and URLs of other file systems, behind pathlib's interface."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from dcq.support.errors import DCQError

_SCHEME = r"[A-Za-z][A-Za-z0-9+]+"  # A single letter is a drive on Windows.
_URL = re.compile(rf"({_SCHEME}::)*{_SCHEME}://")
_URL_THROUGH_PATHLIB = re.compile(rf"{_SCHEME}:[/\\](?!/)")


def location(path: Any) -> Path:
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
def reaching(path: Any) -> Iterator[None]:
    """Name the URL in any error of its file system, as each has exceptions of its own."""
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


def opened_file(path: Any) -> BinaryIO:
    """Open a file to read and seek in. One that is remote, or a pipe, is read into memory."""
    found = location(path)
    if not is_remote(found) and found.is_file():
        return found.open("rb")
    with reaching(found):
        return io.BytesIO(found.read_bytes())


def make_folder(folder: Path) -> None:
    """An object store has no folders, and would take this for a request to make a bucket."""
    if not is_in_object_store(folder):
        with reaching(folder):
            folder.mkdir(parents=True, exist_ok=True)


def is_in_object_store(path: Path) -> bool:
    if not is_remote(path):
        return False
    from upath.implementations.cloud import CloudPath

    return isinstance(path, CloudPath)


def without_secrets(path: object) -> str:
    """A path or URL for a message: with no user or password, nor the query of a web address."""
    public = re.sub(r"(?<=://)[^/?#]*@", "", str(path))
    return re.sub(r"(?is)(https?://[^?#]*).*", r"\1", public)
