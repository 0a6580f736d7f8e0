"""One file as a stream of UTF-8, however it is packed or encoded and wherever it lies."""

import codecs
import threading
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import fsspec
import pyarrow as pa
from fsspec.compression import compr
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile
from fsspec.utils import infer_compression

from dcq.errors import DCQError

_MOST_PAUSED = 8
_paused: list[tuple["Source", int, ExitStack, BinaryIO]] = []
_lock = threading.Lock()


class _DetachedFile(AbstractBufferedFile):
    """Holds no file handle between reads, so a stream that is never resumed leaks none."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self.fs.cat_file(self.path, start, end)


@dataclass(frozen=True)
class Source:
    filesystem: Any
    path: str
    member: str | None  # Of a zip archive.
    encoding: str
    version: str  # Changes when the file does, so that Dask never reuses stale chunks.

    def __str__(self) -> str:
        return self.path if self.member is None else f"{self.member} in {self.path}"

    @property
    def suffix(self) -> str:
        name = PurePosixPath((self.member or self.path).lower())
        return PurePosixPath(name.stem).suffix if infer_compression(name.name) else name.suffix

    @property
    def seekable(self) -> bool:
        return (
            self.member is None
            and not infer_compression(self.path.lower())
            and self.encoding == "utf-8"
        )

    @contextmanager
    def open_bytes(self) -> Iterator[BinaryIO]:
        with ExitStack() as stack:
            file: Any
            if not self.seekable and isinstance(self.filesystem, LocalFileSystem):
                file = _DetachedFile(self.filesystem, self.path, block_size=1 << 20)
            else:
                file = self.filesystem.open(self.path)
            stack.enter_context(file)
            if not self.member and (compression := infer_compression(self.path.lower())):
                file = stack.enter_context(compr[compression](file, mode="r"))
            if self.member:
                file = stack.enter_context(
                    stack.enter_context(zipfile.ZipFile(file)).open(self.member)
                )
            yield file

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self.open_bytes() as file:
            yield (
                file
                if self.encoding == "utf-8"
                else pa.transcoding_input_stream(pa.PythonFile(file, "r"), self.encoding, "utf-8")
            )

    def read(self, start: int, stop: int, is_last: bool) -> bytes:
        """A range of the stream.

        A packed stream can only be read from its start, so it is left open where the range ends,
        for a later range to go on from. That keeps the reading of all ranges linear.
        """
        if self.seekable:
            return self.filesystem.cat_file(self.path, start, stop)
        with _lock:
            usable = [entry for entry in _paused if entry[0] == self and entry[1] <= start]
            nearest = max(usable, key=lambda entry: entry[1], default=None)
            if nearest:
                _paused.remove(nearest)
        with ExitStack() as stack:
            if nearest:
                _, at, earlier, file = nearest
                stack.enter_context(earlier)
            else:
                at, file = 0, stack.enter_context(self.open())
            while at < start and (skipped := len(file.read(min(start - at, 1 << 22)))):
                at += skipped
            data = file.read(stop - start)
            if not is_last:
                _pause(self, stop, stack.pop_all(), file)
        return data


def _pause(source: Source, at: int, stack: ExitStack, file: BinaryIO) -> None:
    with _lock:
        _paused.append((source, at, stack, file))
        if len(_paused) > _MOST_PAUSED:
            _paused.pop(0)[2].close()


def find_sources(path: Any, encoding: str, storage_options: dict | None = None) -> list[Source]:
    """The files that a path, URL, folder, glob or list of those stands for, in order of name."""
    if isinstance(path, list | tuple):
        return [source for each in path for source in find_sources(each, encoding, storage_options)]
    try:
        encoding = codecs.lookup(encoding).name.removesuffix("-sig")
    except LookupError:
        raise DCQError(f"unknown encoding {encoding!r}") from None
    filesystem, name = fsspec.core.url_to_fs(str(path), **(storage_options or {}))
    if filesystem.isfile(name):
        names = [name]
    elif filesystem.isdir(name):
        names = [found for found in filesystem.find(name) if _is_data(found.removeprefix(name))]
    else:
        names = [found for found in filesystem.glob(name) if filesystem.isfile(found)]
    if not names:
        raise DCQError(f"no file found at {path}")
    sources = []
    for name in sorted(names):
        members: list[Any] = [None]
        if name.lower().endswith(".zip"):
            with filesystem.open(name) as file, zipfile.ZipFile(file) as archive:
                members = sorted(filter(_is_data, archive.namelist()))
        sources += [Source(filesystem, name, m, encoding, filesystem.ukey(name)) for m in members]
    return sources


def _is_data(name: str) -> bool:
    """Not a folder, nor one of the hidden files that tools leave beside data."""
    hidden = any(part.startswith((".", "_", "~$")) for part in name.split("/"))
    return not hidden and not name.endswith("/")
