"""Temporary copies of inputs that do not allow seeking: downloads and decompressed streams."""

import io
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Buffer, Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import BinaryIO

_RECENT_COPIES = 32  # These stay, whether or not anything holds them.
_in_use: weakref.WeakValueDictionary[Hashable, LocalCopy] = weakref.WeakValueDictionary()


class LocalCopy:
    """A temporary file that `fill` writes. It has no name, so it vanishes if the process dies."""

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

    def open(self) -> io.BufferedReader:
        """Open the copy with a separate file position, so that threads can share it."""
        return io.BufferedReader(_Cursor(self))


class Holder:
    """Keeps local copies alive for as long as it lives. When pickled, it arrives empty."""

    def __init__(self, *copies: LocalCopy) -> None:
        self.copies = list(copies)

    def __reduce__(self) -> tuple[type, tuple]:
        return Holder, ()


def kept(key: Hashable, make: Callable[[], LocalCopy], holder: Holder | None = None) -> LocalCopy:
    """Return this process's copy for `key`, and call `make` if there is none.

    The key must differ whenever the content does. A new copy is added to `holder` if there is room.
    """
    key = key, os.getpid()  # A forked child would share its parent's file position.
    slot = _slot(key)
    with slot.lock:
        slot.copy = slot.copy or _in_use.get(key)
        if slot.copy is None:
            slot.copy = _in_use[key] = make()
            if holder is not None and _has_room():
                holder.copies.append(slot.copy)
        return slot.copy


def _has_room() -> bool:
    """Whether the copies take under a quarter of the file descriptors, and half of the disk."""
    descriptors = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 512  # That of Windows.
    copies = filter(None, (reference() for reference in _in_use.valuerefs()))
    sizes = [copy.size for copy in copies]
    free = shutil.disk_usage(tempfile.gettempdir()).free
    return len(sizes) < min(descriptors, 4_096) // 4 and sum(sizes) < free


@dataclass
class _Slot:
    copy: LocalCopy | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


@lru_cache(maxsize=_RECENT_COPIES)
def _slot(key: Hashable) -> _Slot:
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

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._copy.read(self._position, self._position + len(view))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
