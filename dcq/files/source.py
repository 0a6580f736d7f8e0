"""One file, as bytes or as UTF-8, however it is packed or encoded and wherever it lies."""

import errno
import posixpath
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import replace
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import BinaryIO

import pyarrow as pa

from dcq.files.hive import FolderValues
from dcq.files.local_copy import Holder, LocalCopy, kept
from dcq.files.packing import decompressed, suffixes, tar_member
from dcq.files.pipe import DrainedPipe, LivePipe
from dcq.files.stored import StoredFile
from dcq.files.web import WebFile
from dcq.support.errors import DCQError

MAX_RECORD_BYTES = 64 << 20


@dataclass(frozen=True)
class Source:
    """A file or a member of an archive, with what is needed to decompress and decode it."""

    file: StoredFile | WebFile | LivePipe | DrainedPipe
    encoding: str
    member: str | None = None  # Its name within an archive.
    partition: FolderValues = ()
    extent: tuple[int, int] | None = None  # A member's start and size in a tar archive.
    depth: int = 0  # The number of folders between the file and the path that was given.
    packs_itself: bool = False  # True for a.parquet.gzip, where only the pages are compressed.
    once: bool = False  # Whether to read it in one pass where its format allows, with no copy.
    copies: Holder = field(default_factory=Holder, repr=False, compare=False)

    def __str__(self) -> str:
        return self.file.name if self.member is None else f"{self.member} in {self.file.name}"

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def suffix(self) -> str:
        return suffixes(self.member or self.path)[0]

    @property
    def codec(self) -> str | None:
        return None if self.packs_itself else suffixes(self.member or self.path)[1]

    @property
    def is_pipe(self) -> bool:
        return isinstance(self.file, LivePipe)

    @property
    def is_nameless(self) -> bool:
        """Whether it comes from a pipe whose name says nothing of its format."""
        return isinstance(self.file, LivePipe | DrainedPipe) and not self.suffix

    def rereadable(self) -> Source:
        """Return a source that can be read more than once. A pipe is first copied to a file."""
        if isinstance(self.file, LivePipe):
            self.file.keep()
        return replace(self, once=False)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn any fault in the block, or any change to the file, into an error that names it.

        All reading must happen inside this. The check for a change comes last, to see one that
        happens during the block. It overrules any other error, which the change may have caused.
        """
        try:
            yield
        except DCQError:
            raise
        except UnicodeError as error:
            raise DCQError(
                f"{self} is not {self.encoding} ({error}); check encoding= or --encoding"
            ) from None
        except (OSError, EOFError, pa.ArrowInvalid, zlib.error, zipfile.BadZipFile) as error:
            raise self._unreadable(error) from None
        finally:
            self.file.check_unchanged()

    def open(self) -> BinaryIO:
        """Open the bytes, decompressed but not decoded."""
        if self.member or self.codec:
            return replace(self, encoding="utf-8")._copy().open()
        return self.file.open()

    def head(self, n_bytes: int) -> bytes:
        """Return the first bytes, decompressed but not decoded."""
        if not (self.member or self.codec):
            return self.file.read(0, n_bytes)
        with self.unpacking(), self._stream() as stream:
            return stream.read(n_bytes)

    def read(self, start: int, stop: int) -> bytes:
        """Return a range of bytes of the text in UTF-8, or fewer if the text ends first."""
        if self._is_plain or not self.once:
            return (self.file if self._is_plain else self._copy()).read(start, stop)
        with self.forwards() as read:
            return read(start, stop)

    @contextmanager
    def forwards(self) -> Iterator[Callable[[int, int], bytes]]:
        """Provide a `read` whose ranges must never go back. A pipe gives what has arrived."""
        if not self.once or (self._is_plain and not self.is_pipe):
            yield self.read
            return
        with self.unpacking(), self._stream() as stream:
            yield _Forwards(self._decoded(stream)).read

    @property
    def _is_plain(self) -> bool:
        return not (self.member or self.codec) and self.encoding == "utf-8"

    @contextmanager
    def unpacking(self) -> Iterator[None]:
        """Do as `reading` does, but catch all errors, as decompressors raise many kinds."""
        with self.reading():
            try:
                yield
            except DCQError, MemoryError:
                raise
            except Exception as error:
                if isinstance(error, UnicodeError) and self.encoding != "utf-8":
                    raise
                raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> DCQError:
        # EINVAL comes of seeking to an offset that damage has made negative.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            return DCQError(f"cannot read {self}: {error.strerror}")
        cause = " ".join(str(error).split()) or type(error).__name__
        return DCQError(f"{self} is damaged or cut short: {cause}")

    @contextmanager
    def _stream(self, archive: zipfile.ZipFile | None = None) -> Iterator[BinaryIO]:
        """Open a decompressing stream. `archive` is the enclosing zip file, if already open."""
        with ExitStack() as stack:
            whole = Source(self.file, "utf-8") if self.extent else self.file
            file = stack.enter_context(whole.open())
            if self.extent:
                file = stack.enter_context(tar_member(file, *self.extent))
            elif self.member:
                archive = archive or stack.enter_context(zipfile.ZipFile(file))
                file = stack.enter_context(archive.open(self.member))  # type: ignore[assignment]
            if self.codec:
                if self.file.size == 0:  # Some codecs take this for an empty text.
                    raise EOFError("it has no bytes")
                file = stack.enter_context(decompressed(file, self.codec, self))
            yield file

    def _copy(self) -> LocalCopy:
        return kept(self, lambda: LocalCopy(self._write_plain), self.copies)

    def _write_plain(self, file: BinaryIO) -> None:
        with self.unpacking(), self._stream() as stream:
            shutil.copyfileobj(self._decoded(stream), file, 1 << 20)

    def _decoded(self, stream: BinaryIO) -> BinaryIO:
        if self.encoding == "utf-8":
            return stream
        return pa.transcoding_input_stream(pa.PythonFile(stream, "r"), self.encoding, "utf-8")


def paths_and_root(sources: list[Source]) -> tuple[list[PurePosixPath], PurePosixPath]:
    """Return the paths, taking an archive for a folder, and the deepest folder that holds all."""
    paths = [
        PurePosixPath("/", source.path, (source.member or "").lstrip("/")) for source in sources
    ]
    return paths, PurePosixPath(posixpath.commonpath([path.parent for path in paths]))


def whole_texts(sources: list[Source]) -> list[str]:
    """Read each source as one text.

    A zip archive is opened once for all its members, because opening reads its whole directory.
    """
    texts, archives = [], {}
    with ExitStack() as stack:
        for source in sources:
            with source.unpacking():
                if source.member and not source.extent and source.file not in archives:
                    file = stack.enter_context(source.file.open())
                    archives[source.file] = stack.enter_context(zipfile.ZipFile(file))
                with source._stream(archives.get(source.file)) as stream:
                    content = stream.read(MAX_RECORD_BYTES + 1)
            if len(content) > MAX_RECORD_BYTES:
                raise DCQError(
                    f"{source} is over the limit of {MAX_RECORD_BYTES >> 20} MB for a row; split "
                    "it into smaller files"
                )
            with source.reading():
                texts.append(content.decode(source.encoding).removeprefix("\ufeff"))
    return texts


class _Forwards:
    """Serves ranges of a stream that cannot seek, as long as they never go back."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._kept, self._end = stream, b"", 0

    def read(self, start: int, stop: int) -> bytes:
        """Return bytes from `start` on, at least one of them new unless the stream has ended."""
        known = max(start, self._end)
        while self._end <= known and (more := self._stream.read(stop - self._end)):
            self._kept = self._kept[max(0, start - self._end + len(self._kept)) :] + more
            self._end += len(more)
        return self._kept[start - self._end + len(self._kept) :]
