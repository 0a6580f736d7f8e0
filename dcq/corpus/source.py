"""One file, as bytes or as UTF-8, however it is packed or encoded and wherever it lies."""

import codecs
import shutil
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import fsspec
import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from dcq.errors import DCQError

_unpacking = threading.Lock()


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
    def compression(self) -> str | None:
        return None if self.member else infer_compression(self.path.lower())

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The bytes, unpacked but not decoded."""
        with ExitStack() as stack:
            file = stack.enter_context(self.filesystem.open(self.path))
            if self.compression:
                file = stack.enter_context(compr[self.compression](file, mode="r"))
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(self.member))
            yield file

    def read(self, start: int, stop: int) -> bytes:
        """A range of the text in UTF-8, cut short at its end."""
        if start == stop:
            return b""
        if not (self.member or self.compression) and self.encoding == "utf-8":
            return self.filesystem.cat_file(self.path, start, stop)
        with _unpacking:
            file = _unpacked(self).file
            file.seek(start)
            return file.read(stop - start)


class _Unpacked:
    """A packed stream cannot be entered midway, so each process that reads one keeps a plain copy.

    The file has no name, and so vanishes however the process ends.
    """

    def __init__(self, source: Source) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        with source.open() as packed:
            text = pa.transcoding_input_stream(pa.PythonFile(packed, "r"), source.encoding, "utf-8")
            shutil.copyfileobj(packed if source.encoding == "utf-8" else text, self.file, 1 << 20)


_unpacked = lru_cache(maxsize=16)(_Unpacked)


def find_sources(path: Any, encoding: str, storage_options: dict | None = None) -> list[Source]:
    """The files that a path, URL, folder, glob or list of those stands for, in order of name."""
    if isinstance(path, list | tuple):
        return [source for each in path for source in find_sources(each, encoding, storage_options)]
    try:
        encoding = codecs.lookup(encoding).name.removesuffix("-sig")
    except LookupError:
        raise DCQError(f"unknown encoding {encoding!r}") from None
    try:
        filesystem, name = fsspec.core.url_to_fs(str(path), **(storage_options or {}))
    except (ImportError, ValueError) as error:
        raise DCQError(f"cannot open {path}: {error}") from None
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
