"""Writing one output file for each input file, in such a way that a stopped run can resume.

A hidden marker file beside each finished output records what it was made from.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple

import fsspec

from dcq.cli.common import identity
from dcq.cli.streaming import Counts
from dcq.files.arrow_ipc import ARROW_SUFFIXES
from dcq.files.packing import suffixes
from dcq.files.source import Source, paths_and_root
from dcq.files.web import is_web
from dcq.support.atomic import atomic_write
from dcq.support.errors import DCQError
from dcq.support.locations import location, make_folder, reaching, without_secrets

# The output format for each input format that dcq reads but does not write.
_WRITTEN_AS = {".xlsx": "csv", ".xlsm": "csv"} | dict.fromkeys(ARROW_SUFFIXES, "parquet")


class FileTask(NamedTuple):
    """One input file, and the outputs to write for it."""

    source: Source
    outputs: list[Path]  # With --rejected there are two.
    key: str  # A hash of everything that the outputs depend on.

    def finished(self) -> Counts | None:
        """Return the counts of an earlier run if its outputs are still valid, or else None."""
        with reaching(self._marker), suppress(OSError, ValueError, TypeError):
            key, sizes, counts = json.loads(self._marker.read_bytes())
            if (key, sizes) == (self.key, self._sizes()):
                return Counts(*counts)
        return None

    def begin(self) -> None:
        """Make the output folders, and remove the marker of any earlier run."""
        for output in self.outputs:
            make_folder(output.parent)
        with reaching(self._marker):
            self._marker.unlink(missing_ok=True)

    def finish(self, counts: Counts) -> None:
        """Write the marker, so that a later run can skip this file."""
        with atomic_write(self._marker) as file:
            file.write(json.dumps([self.key, self._sizes(), counts]).encode())

    def _sizes(self) -> list[int]:
        return [output.stat().st_size for output in self.outputs]

    @property
    def _marker(self) -> Path:
        return self.outputs[0].with_name(f".{self.outputs[0].name}.done")


def plan_tasks(
    sources: list[Source],
    given: list[str],
    folders: list[Path],
    format: str | None,
    settings: object,
) -> list[FileTask]:
    """Make a task for each source, whose outputs in `folders` keep its name and subfolder.

    `given` holds the paths as the user typed them. With a `format`, the outputs get its suffix. The
    repr of `settings` goes into each task's key.
    """
    paths, root = paths_and_root(sources)
    for path in filter(_is_folder, given):
        for folder in folders:
            if PurePath(str(identity(folder))).is_relative_to(str(identity(path))):
                raise DCQError(
                    f"{without_secrets(folder)} is inside an input of this command; choose another "
                    "folder for -o"
                )
        if len(given) == 1:  # Spelled as fsspec spells the sources, whatever the system.
            root = PurePosixPath("/", fsspec.core.url_to_fs(path)[1])
    tasks: dict[PurePosixPath, FileTask] = {}
    for source, whole_name in zip(sources, paths, strict=True):
        name = whole_name.relative_to(root)
        if ".." in name.parts:
            raise DCQError(
                f"{source} has '..' in its name, so its output would be outside "
                f"{without_secrets(folders[0])}; unpack or rename it first"
            )
        name = _renamed(name, format or _WRITTEN_AS.get(source.suffix))
        outputs = [folder.joinpath(*name.parts) for folder in folders]
        if name in tasks:
            raise DCQError(
                f"{tasks[name].source} and {source} would both be written to "
                f"{without_secrets(outputs[0])}; rename one, or run the command once for each with "
                "different folders"
            )
        described = repr((settings, str(source), source.file.version)).encode()
        tasks[name] = FileTask(source, outputs, hashlib.sha256(described).hexdigest())
    return list(tasks.values())


def _is_folder(path: str) -> bool:
    with reaching(path):
        return not is_web(path) and "::" not in path and location(path).is_dir()


def _renamed(name: PurePosixPath, format: str | None) -> PurePosixPath:
    if format is None:
        return name
    codec = suffixes(name.name)[1] or ""
    bare = name.with_suffix("") if codec else name
    return bare.with_name(f"{bare.stem}.{format}{codec * (format != 'parquet')}")
