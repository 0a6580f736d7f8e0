"""Standard input and named pipes, which can be read only once."""

import io
import queue
import shutil
import sys
import threading
import uuid
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NoReturn, cast

from dcq.files.local_copy import Holder, LocalCopy, kept
from dcq.support.errors import DCQError

_READ_BYTES = 1 << 16
_MAX_WAITING = 64
_MAX_HEAD_BYTES = 1 << 26


def is_named_pipe(path: str) -> bool:
    return Path(path).is_fifo() or Path(path).is_char_device()


@dataclass(frozen=True)
class DrainedPipe:
    """A pipe that has been read to its end, into a temporary file of this process."""

    path: str
    size: int
    version: str
    holder: Holder = field(repr=False, compare=False)

    @classmethod
    def of(cls, path: str) -> DrainedPipe:
        with Path(path).open("rb") as pipe:
            copy = LocalCopy(lambda file: shutil.copyfileobj(pipe, file))
        kept(version := uuid.uuid4().hex, lambda: copy)
        return cls(path, copy.size, version, Holder(copy))

    @property
    def name(self) -> str:
        return self.path

    def open(self) -> BinaryIO:
        return kept(self.version, self._refuse).open()

    def read(self, start: int, stop: int) -> bytes:
        return kept(self.version, self._refuse).read(start, stop)

    def check_unchanged(self) -> None:
        """A copy cannot change."""

    def _refuse(self) -> NoReturn:
        raise DCQError(
            f"{self.path} is a pipe, which other processes cannot read; save it to a file"
        )


class LivePipe:
    """A pipe, by default standard input, whose bytes can be had as soon as they arrive.

    Its first lines can be read any number of times, and the rest once, unless it is kept.
    """

    size, version = None, ""

    def __init__(self, path: str | None = None) -> None:
        self.name = self.path = path or "standard input"
        self._arrived: queue.Queue[bytes | OSError] = queue.Queue(_MAX_WAITING)
        self._ended, self._head = False, b""
        self._copy: LocalCopy | None = None
        threading.Thread(target=self._listen, args=[path], daemon=True).start()
        while not self._head[: self._head.rfind(b"\n") + 1].strip() and self.wait_for_more():
            pass

    def wait_for_more(self) -> bool:
        """Wait for more bytes and add them to the first lines. Return whether any came."""
        more = self.take(len(self._head)) if len(self._head) < _MAX_HEAD_BYTES else b""
        self._head += more
        return bool(more)

    def take(self, enough: int) -> bytes:
        """Wait for the next bytes, and give them with any others that are here already."""
        parts: list[bytes] = []
        while not self._ended and (not parts or (enough > 0 and not self._arrived.empty())):
            if isinstance(part := self._arrived.get(), OSError):
                raise part
            parts.append(part)
            self._ended, enough = not part, enough - len(part)
        return b"".join(parts)

    def keep(self) -> None:
        """Read it all into a temporary file, for a format that takes two passes."""
        if self._copy is None:
            self._copy = LocalCopy(lambda file: shutil.copyfileobj(self.open(), file))

    def read(self, start: int, stop: int) -> bytes:
        if self._copy is not None:
            return self._copy.read(start, stop)
        end = len(self._head) if self._ended else self._head.rfind(b"\n") + 1 or len(self._head)
        return self._head[start : min(stop, end)]

    def open(self) -> BinaryIO:
        return self._copy.open() if self._copy else cast(BinaryIO, _Arriving(self._head, self))

    def check_unchanged(self) -> None:
        pass

    def _listen(self, path: str | None) -> None:
        try:
            with Path(path).open("rb") if path else nullcontext(sys.stdin.buffer) as buffered:
                # Python cannot exit while a thread waits inside the buffered file.
                file = getattr(buffered, "raw", buffered)
                while part := file.read(_READ_BYTES):
                    self._arrived.put(part)
            self._arrived.put(b"")
        except OSError as error:
            self._arrived.put(error)


class _Arriving(io.RawIOBase):
    def __init__(self, head: bytes, pipe: LivePipe) -> None:
        self._waiting, self._pipe = head, pipe

    def read(self, size: int = -1) -> bytes:
        data = self._waiting or self._pipe.take(size)
        self._waiting = data[size:]
        return data[:size]
