"""One version of a file on a disk or in an object store."""

import copy
import tarfile
import time
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from fsspec import AbstractFileSystem

from dcq.support.errors import DCQError

# What fsspec's file systems call the details that change with the content. Their `ukey` will not
# do: in some it changes with each reading or each process, and in others never.
_VERSION_DETAILS = {
    *("size", "ino", "created", "mtime", "modify", "modificationtime", "updated"),
    *("lastmodified", "last_modified", "etag", "generation", "crc", "sha", "hex", "blob_id"),
}
_CLOCK_TICK_SECONDS = 0.02
ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, EOFError)  # For URLs like zip://a::b.zip.


@dataclass(frozen=True)
class StoredFile:
    filesystem: AbstractFileSystem
    path: str
    size: int | None
    version: str  # Changes when the file does, so that Dask never reuses stale chunks.

    @classmethod
    def current(cls, filesystem: AbstractFileSystem, path: str) -> StoredFile:
        filesystem.invalidate_cache(path)
        details = filesystem.info(path)
        changed_at = details.get("created")
        if isinstance(changed_at, float) and 0 <= time.time() - changed_at < _CLOCK_TICK_SECONDS:
            time.sleep(_CLOCK_TICK_SECONDS)  # Two writes within one tick would look like one.
        version = sorted(item for item in details.items() if item[0].lower() in _VERSION_DETAILS)
        if {name for name, _ in version} <= {"size", "created"}:  # A rewrite may change neither.
            with suppress(NotImplementedError):
                version.append(("modified", filesystem.modified(path)))
        return cls(filesystem, path, details["size"], str(version))

    @property
    def name(self) -> str:
        """The path, with its protocol if it is not on this machine."""
        return (
            self.path if is_local(self.filesystem) else self.filesystem.unstrip_protocol(self.path)
        )

    def open(self) -> BinaryIO:
        return self.filesystem.open(self.path)

    def read(self, start: int, stop: int) -> bytes:
        if self.size is not None:  # A store may refuse a range that lies past the end.
            stop = min(stop, self.size)
        # File systems take these arguments in different orders.
        return self.filesystem.cat_file(self.path, start=start, end=stop) if start < stop else b""

    def check_unchanged(self) -> None:
        try:
            # The file system of an archive lists it only once, but a copy lists it anew.
            version = self.current(copy.copy(self.filesystem), self.path).version
        except ARCHIVE_ERRORS:
            version = None
        except FileNotFoundError, NotADirectoryError:
            raise DCQError(f"{self.name} was deleted or moved after it was opened") from None
        if version != self.version:
            raise changed(self.name) from None


def is_local(filesystem: AbstractFileSystem) -> bool:
    return getattr(filesystem, "local_file", False) and "file" in filesystem.protocol


def changed(path: str) -> DCQError:
    return DCQError(f"{path} changed after it was opened; start again once nothing writes to it")
