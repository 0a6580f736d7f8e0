"""Finding the files that a path, URL, folder, glob or list of those stands for."""

import codecs
import glob
import re
from collections.abc import Mapping, Sequence
from copy import replace
from itertools import chain
from os import PathLike
from pathlib import Path

import fsspec
from fsspec import AbstractFileSystem

from dcq.files.hive import is_partition, partition_of
from dcq.files.packing import check_suffix_is_no_archive, tar_members, zip_members
from dcq.files.pipe import DrainedPipe, is_named_pipe
from dcq.files.source import Source
from dcq.files.stored import ARCHIVE_ERRORS, StoredFile, is_local
from dcq.files.strays import data_among, is_system_file, warn_of_left_out
from dcq.files.web import WebFile, find_web_files, is_web
from dcq.support.errors import DCQError
from dcq.support.locations import reaching, without_secrets

type Paths = str | PathLike | Sequence[str | PathLike]


def encoding_of(format: str | None, given: str | None) -> str:
    try:
        usual = "latin-1" if format == "sentiment140" else "utf-8"
        return codecs.lookup(given or usual).name.removesuffix("-sig")
    except LookupError:
        raise DCQError(
            f"unknown encoding {given!r}; give one that Python knows, such as utf-8, cp1252 or "
            "utf-16"
        ) from None


def find_sources(
    path: Paths, format: str | None, encoding: str, storage_options: dict | None = None
) -> list[Source]:
    """Find the files to read, with a source for each member of an archive.

    A list keeps its order. The files of a folder, pattern or archive are in natural order of name.
    """
    if isinstance(path, list | tuple):
        found = (find_sources(item, format, encoding, storage_options) for item in path)
        return list(chain.from_iterable(found))
    options = dict(getattr(path, "storage_options", {})) | (storage_options or {})
    root, files = _find_files(str(path), format, options)
    if not files:
        raise DCQError(f"no file found at {without_secrets(path)}")
    sources = []
    for file in sorted(files, key=lambda file: _natural_order(file.path)):
        source = Source(file, encoding, partition=partition_of(file.path, root))
        source = replace(source, depth=file.path.removeprefix(root).strip("/").count("/"))
        sources += _members(source, format) if source.suffix in (".zip", ".tar") else [source]
    for source in sources:
        check_suffix_is_no_archive(source.suffix, source)
    return list(map(_as_packed, sources))


def _as_packed(source: Source) -> Source:
    """Notice a plain Parquet file with a codec's suffix, as pandas' a.parquet.gzip is."""
    if source.suffix == ".parquet" and source.codec:
        plain = replace(source, packs_itself=True)
        return plain if plain.head(4) == b"PAR1" else source
    return source


def _find_files(
    path: str, format: str | None, options: dict
) -> tuple[str, Sequence[StoredFile | WebFile | DrainedPipe]]:
    """Return the part of the path before any wildcard, and the files that the path matches."""
    if is_web(path):
        return _before_wildcards(without_secrets(path)), find_web_files(path, options)
    if is_named_pipe(path):
        return path, [DrainedPipe.of(path)]
    try:
        filesystem, root = fsspec.core.url_to_fs(path, **options)
    except (ImportError, ValueError, OSError, *ARCHIVE_ERRORS) as error:
        cause = without_secrets(error)
        raise DCQError(f"cannot open {without_secrets(path)}: {cause}") from None
    filesystem.invalidate_cache()  # fsspec shares its file systems, and so their old listings.
    try:
        with reaching(path):
            if filesystem.isfile(root):
                names = [root]
            else:
                root, names = _data_at(filesystem, root, without_secrets(path), format)
            return root, [StoredFile.current(filesystem, name) for name in names]
    except FileNotFoundError as error:
        raise DCQError(f"no file found at {error.filename or error}") from None


def _data_at(
    filesystem: AbstractFileSystem, path: str, where: str, format: str | None
) -> tuple[str, list[str]]:
    """Return the root and the data files of a folder or a pattern."""
    if is_folder := filesystem.isdir(path):
        root, names = path, _in_folder(filesystem, path, where)
    else:
        root, names = _before_wildcards(path), _matches(filesystem, path, where)
    relative = [name.removeprefix(root) for name in names]
    hidden = format == "folders" or not is_folder
    return root, [root + name for name in data_among(relative, where, format, hidden)]


def _in_folder(
    filesystem: AbstractFileSystem, folder: str, where: str, seen: list[Path] | None = None
) -> list[str]:
    """List the files in a folder, at any depth.

    Links to folders are followed, unless the target is, contains or lies in a folder in `seen`.
    """
    entries = filesystem.find(folder, detail=True)
    if not is_local(filesystem):
        return list(entries)
    seen = [] if seen is None else seen
    seen.append(Path(folder).resolve())
    names = []
    for name, details in entries.items():
        if not (details["islink"] and Path(name).is_dir()):
            names.append(name)
        elif is_system_file(name.removeprefix(folder) + "/file"):
            continue
        elif any(_overlap(Path(name).resolve(), other) for other in seen):
            warn_of_left_out([name], where, "links to folders that are read already")
        else:
            names += _in_folder(filesystem, name, where, seen)
    return names


def _overlap(folder: Path, other: Path) -> bool:
    return folder.is_relative_to(other) or other.is_relative_to(folder)


def _matches(filesystem: AbstractFileSystem, pattern: str, where: str) -> list[str]:
    if is_local(filesystem):  # fsspec's glob does not follow links.
        matches = glob.glob(pattern, recursive=True, include_hidden=True)  # noqa: PTH207
        by_target = {
            (Path(match).parent.resolve(), Path(match).name): Path(match).as_posix()
            for match in sorted(matches, key=len, reverse=True)
        }
        matches = list(by_target.values())
    else:
        matches = filesystem.glob(pattern)
    names, folders = set(), []
    for name in matches:
        if not filesystem.isdir(name):
            names.add(name)
        elif is_partition(name.rpartition("/")[2]):
            names.update(_in_folder(filesystem, name, where))
        elif "**" not in pattern and not is_system_file(name.rpartition("/")[2] + "/file"):
            folders.append(name)
    warn_of_left_out(sorted(folders), where, "folders")
    return list(names)


def _before_wildcards(pattern: str) -> str:
    return re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]


def _members(archive: Source, format: str | None) -> list[Source]:
    extents: Mapping[str, tuple[int, int] | None]
    if archive.suffix == ".zip" and archive.codec:
        return [archive]
    with archive.unpacking(), archive.open() as file:
        is_zip = archive.suffix == ".zip"
        extents = (
            dict.fromkeys(zip_members(file, archive)) if is_zip else tar_members(file, archive)
        )
    names = data_among(list(extents), archive, format, hidden=format == "folders")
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
        for name in sorted(names, key=_natural_order)
    ]


def _natural_order(name: str) -> tuple[str, str]:
    """Return a sort key that puts part.2 before part.10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(40), name), name
