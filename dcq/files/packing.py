"""Compressed files and archives: those that dcq unpacks, and those that it refuses."""

import re
import tarfile
import zipfile
from collections import Counter
from pathlib import PurePosixPath
from typing import BinaryIO, cast

import pyarrow as pa
from fsspec.compression import compr

from dcq.support.errors import DCQError

# Arrow's codecs need no further package, and notice a stream that is cut short or ends in junk.
ARROW_CODECS = {".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_FSSPEC_CODECS = {".gz": "gzip", ".xz": "xz", ".lzma": "lzma"}
_ZSTD_WINDOW_BITS = 31  # The longest that `zstd --long` writes. Arrow's reader stops at 27.
_LONG_FORMS = {".gzip": ".gz", ".zstd": ".zst", ".bzip2": ".bz2"}
_SHORT_FORMS = {".tgz": ".gz", ".tbz2": ".bz2", ".tbz": ".bz2", ".txz": ".xz"}
_INSIDE_PARQUET = (".snappy", ".brotli", ".br")
_ARCHIVE_SUFFIXES = {
    *(".zip", ".7z", ".rar", ".cab", ".tar"),
    *(".z", ".br", ".lz", ".lzo", ".sz"),
}
_SIGNATURES = {
    ".gz": rb"\x1f\x8b",
    ".bz2": rb"BZh[1-9]1AY&SY",
    ".xz": rb"\xfd7zXZ\x00",
    ".zst": rb"\x28\xb5\x2f\xfd",
    ".lz4": rb"\x04\x22\x4d\x18",
    ".zip": rb"PK(\x03\x04|\x05\x06)",
    ".7z": rb"7z\xbc\xaf",
    ".rar": rb"Rar!\x1a\x07",
    ".tar": rb"(?s).{257}ustar(  )?\x00",
}
SIGNATURE_BYTES = 265
_ADVICE = "unpack it first"


def suffixes(name: str) -> tuple[str, str | None]:
    """Return the suffix of the content, and that of the compression codec or None.

    >>> suffixes("a/b.CSV.gz"), suffixes("b.gz.parquet")
    (('.csv', '.gz'), ('.parquet', None))
    """
    path = PurePosixPath(name.lower())
    last, inner = _LONG_FORMS.get(path.suffix, path.suffix), PurePosixPath(path.stem).suffix
    if last in _FSSPEC_CODECS | ARROW_CODECS:
        return inner, last
    if last in _SHORT_FORMS:
        return ".tar", _SHORT_FORMS[last]
    return inner if inner == ".parquet" and last in _INSIDE_PARQUET else last, None


def decompressed(file: BinaryIO, suffix: str, where: object) -> BinaryIO:
    if suffix == ".zst":
        from compression import zstd

        options = {zstd.DecompressionParameter.window_log_max.value: _ZSTD_WINDOW_BITS}
        return cast(BinaryIO, zstd.ZstdFile(file, options=options))
    if suffix in ARROW_CODECS:
        return pa.CompressedInputStream(pa.PythonFile(file, "r"), ARROW_CODECS[suffix])
    if _FSSPEC_CODECS[suffix] not in compr:
        raise DCQError(f"cannot read {where}: this Python has no codec for {suffix}; {_ADVICE}")
    return compr[_FSSPEC_CODECS[suffix]](file, mode="rb")


def zip_members(file: BinaryIO, where: object) -> list[str]:
    with zipfile.ZipFile(file) as archive:
        names = [entry.filename for entry in archive.infolist()]
        for name, count in Counter(names).items():
            if count > 1 and not name.endswith("/"):  # Only the last could be opened.
                raise DCQError(f"{where} holds {count} files called {name!r}; {_ADVICE}")
            try:
                archive.open(name).close()
            except RuntimeError as error:  # It is encrypted, or packed by an unknown method.
                raise DCQError(f"cannot read {where}: {error}; {_ADVICE}") from None
    return names


def tar_members(file: BinaryIO, where: object) -> dict[str, tuple[int, int]]:
    """Map the name of each file in a tar archive to its offset and size in bytes."""
    members = {}
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for entry in archive:
            name = entry.name.removeprefix("./")
            if name in members or not (entry.isdir() or (entry.isreg() and not entry.issparse())):
                raise DCQError(f"in {where}, {name!r} is a link, or is there twice; {_ADVICE}")
            if entry.isreg():
                members[name] = entry.offset_data, entry.size
        file.seek(archive.offset)
        # tarfile takes a missing or damaged header for the end, so look for the real end mark.
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the tar archive has no end marker")
    return members


def tar_member(file: BinaryIO, start: int, size: int) -> BinaryIO:
    entry = tarfile.TarInfo()
    entry.offset_data, entry.size = start, size
    return tarfile.TarFile(fileobj=file).extractfile(entry)  # type: ignore[return-value]


def check_suffix_is_no_archive(suffix: str, where: object) -> None:
    if suffix in _ARCHIVE_SUFFIXES:
        raise DCQError(f"cannot read {where}, which is packed as {suffix}; {_ADVICE}")


def check_content_is_no_archive(head: bytes, where: object) -> None:
    for suffix, signature in _SIGNATURES.items():
        if re.match(signature, head):
            raise DCQError(
                f"cannot read {where}, which is packed as {suffix} but not named so; {_ADVICE}"
            )
