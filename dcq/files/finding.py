"""The files that a path, URL, folder, glob or list of those stands for."""

import codecs
import re
from collections.abc import Mapping, Sequence
from copy import replace
from typing import Any

import fsspec

from dcq.files.hive import is_partition, partition_of
from dcq.files.packing import check_suffix_is_no_archive, tar_members, zip_members
from dcq.files.source import Source
from dcq.files.stored import ARCHIVE_ERRORS, StoredFile
from dcq.files.web import WebFile, find_web_files, is_web, without_secrets
from dcq.support.errors import DCQError

_BOOKKEEPING = re.compile(r"/(_SUCCESS|_metadata|_common_metadata|\.[^/]*\.crc)\Z")


def encoding_of(format: str | None, given: str | None) -> str:
    try:
        usual = "latin-1" if format == "sentiment140" else "utf-8"
        return codecs.lookup(given or usual).name.removesuffix("-sig")
    except LookupError:
        raise DCQError(f"unknown encoding {given!r}") from None


def find_sources(path: Any, encoding: str, storage_options: dict | None = None) -> list[Source]:
    """A list keeps its order. All else is in natural order of name."""
    if isinstance(path, list | tuple):
        return [source for each in path for source in find_sources(each, encoding, storage_options)]
    root, files = _find_files(str(path), storage_options or {})
    if not files:
        raise DCQError(f"no file found at {without_secrets(path)}")
    sources = []
    for file in sorted(files, key=lambda file: _natural_order(file.path)):
        source = Source(file, encoding, partition=partition_of(file.path, root))
        source = replace(source, depth=file.path.removeprefix(root).strip("/").count("/"))
        sources += _members(source) if source.suffix in (".zip", ".tar") else [source]
    for source in sources:
        check_suffix_is_no_archive(source.suffix, source)
    return list(map(_as_packed, sources))


def _as_packed(source: Source) -> Source:
    """pandas calls a Parquet file with gzipped pages a.parquet.gzip."""
    if source.suffix == ".parquet" and source.codec:
        plain = replace(source, packs_itself=True)
        return plain if plain.head(4) == b"PAR1" else source
    return source


def _find_files(path: str, options: dict) -> tuple[str, Sequence[StoredFile | WebFile]]:
    """The part of the path that was spelled out, and the files."""
    if is_web(path):
        return _before_wildcards(without_secrets(path)), find_web_files(path, options)
    try:
        filesystem, root = fsspec.core.url_to_fs(path, **options)
    except (ImportError, ValueError, OSError, *ARCHIVE_ERRORS) as error:
        cause = without_secrets(error)
        raise DCQError(f"cannot open {without_secrets(path)}: {cause}") from None
    filesystem.invalidate_cache()  # fsspec shares its file systems, and so their old listings.
    if filesystem.isfile(root):
        names = [root]
    elif filesystem.isdir(root):
        names = _in_folder(filesystem, root)
    else:
        root, names = _before_wildcards(root), _matches(filesystem, root)
    try:
        return root, [StoredFile.current(filesystem, name) for name in names]
    except FileNotFoundError as error:
        raise DCQError(f"no file found at {error.filename or error}") from None


def _in_folder(filesystem: Any, folder: str) -> list[str]:
    return [name for name in filesystem.find(folder) if _is_data(name.removeprefix(folder))]


def _matches(filesystem: Any, pattern: str) -> list[str]:
    names = set()
    for name in filesystem.glob(pattern):
        if filesystem.isfile(name):
            names.add(name)
        elif is_partition(name.rpartition("/")[2]):
            names.update(_in_folder(filesystem, name))
    return [name for name in names if not _BOOKKEEPING.search(name)]


def _before_wildcards(pattern: str) -> str:
    return re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]


def _members(archive: Source) -> list[Source]:
    extents: Mapping[str, tuple[int, int] | None]
    if archive.suffix == ".zip" and archive.codec:
        return [archive]
    with archive.unpacking(), archive.open() as file:
        is_zip = archive.suffix == ".zip"
        extents = (
            dict.fromkeys(zip_members(file, archive)) if is_zip else tar_members(file, archive)
        )
    names = sorted(filter(_is_data, extents), key=_natural_order)
    if not names:
        raise DCQError(f"{archive} is an archive with no file to read")
    return [
        replace(
            archive,
            member=name,
            extent=extents[name],
            depth=0,
            partition=archive.partition + partition_of(name, ""),
        )
        for name in names
    ]


def _natural_order(name: str) -> tuple[str, str]:
    """Puts part.2 before part.10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(40), name), name


def _is_data(name: str) -> bool:
    """Not a folder, nor one of the hidden files that tools leave beside data."""
    *folders, file = name.split("/")
    named = [f for f in folders if f != "." and not (f.startswith("_") and is_partition(f))]
    return bool(file) and not any(part.startswith((".", "_", "~$")) for part in (*named, file))
