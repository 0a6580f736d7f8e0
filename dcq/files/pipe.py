"""Standard input, as a file whose bytes can be had as soon as they arrive."""

import io
import queue
import shutil
import sys
import threading
from typing import BinaryIO, cast

from dcq.files.local_copy import LocalCopy

_READ_BYTES = 1 << 16
_MAX_WAITING = 64
_MAX_HEAD_BYTES = 1 << 26


class StandardInput:
    """Its first lines can be read any number of times, and the rest once, unless it is kept."""

    path, size, version = "standard input", None, ""

    def __init__(self) -> None:
        self._arrived: queue.Queue[bytes | OSError] = queue.Queue(_MAX_WAITING)
        self._ended, self._head = False, b""
        self._copy: LocalCopy | None = None
        threading.Thread(target=self._listen, args=[sys.stdin.buffer], daemon=True).start()
        while not self._head[: self._head.rfind(b"\n") + 1].strip() and self.wait_for_more():
            pass

    def wait_for_more(self) -> bool:
        """Add to the first lines, if there is more."""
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

    def _listen(self, buffered: BinaryIO) -> None:
        # Python cannot exit while a thread waits inside the buffered file.
        file = getattr(buffered, "raw", buffered)
        try:
            while part := file.read(_READ_BYTES):
                self._arrived.put(part)
            self._arrived.put(b"")
        except OSError as error:
            self._arrived.put(error)


class _Arriving(io.RawIOBase):
    def __init__(self, head: bytes, pipe: StandardInput) -> None:
        self._waiting, self._pipe = head, pipe

    def read(self, size: int = -1) -> bytes:
        data = self._waiting or self._pipe.take(size)
        self._waiting = data[size:]
        return data[:size]
