"""Temporary copies of what cannot be entered midway: downloads and unpacked streams."""

import io
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, BinaryIO

_MAX_COPIES = 32


class LocalCopy:
    """What `fill` writes. The file has no name, and so vanishes however the process ends."""

    def __init__(self, fill: Callable[[BinaryIO], None]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        fill(self._file)
        self._file.flush()
        self.size = self._file.tell()

    def read(self, start: int, stop: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)

    def open(self) -> BinaryIO:
        """A file with a position of its own, so that threads can share the copy."""
        return io.BufferedReader(_Cursor(self))


def kept(key: Hashable, make: Callable[[], LocalCopy]) -> LocalCopy:
    """This process's copy for `key`, which must differ whenever the content does."""
    slot = _slot(key, os.getpid())  # A forked child would share its parent's file position.
    with slot.lock:
        slot.copy = slot.copy or make()
        return slot.copy


@dataclass
class _Slot:
    copy: LocalCopy | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@lru_cache(maxsize=_MAX_COPIES)
def _slot(key: Hashable, process: int) -> _Slot:
    return _Slot()


class _Cursor(io.RawIOBase):
    def __init__(self, copy: LocalCopy) -> None:
        self._copy, self._position = copy, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._copy.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._copy.read(self._position, self._position + len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
