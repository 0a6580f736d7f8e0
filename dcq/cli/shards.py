"""One output for each shard of a folder, and a mark beside it once it is finished."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, NamedTuple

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

# For the formats that dcq reads but does not write.
_WRITTEN_AS = {".xlsx": "csv", ".xlsm": "csv"} | dict.fromkeys(ARROW_SUFFIXES, "parquet")


class Shard(NamedTuple):
    source: Source
    outputs: list[Path]  # With --rejected there are two.
    key: str  # Of all that the outputs depend on.

    def finished(self) -> Counts | None:
        with reaching(self._mark), suppress(OSError, ValueError, TypeError):
            key, sizes, counts = json.loads(self._mark.read_bytes())
            if (key, sizes) == (self.key, self._sizes()):
                return Counts(*counts)
        return None

    def begin(self) -> None:
        for output in self.outputs:
            make_folder(output.parent)
        with reaching(self._mark):
            self._mark.unlink(missing_ok=True)

    def finish(self, counts: Counts) -> None:
        with atomic_write(self._mark) as file:
            file.write(json.dumps([self.key, self._sizes(), counts]).encode())

    def _sizes(self) -> list[int]:
        return [output.stat().st_size for output in self.outputs]

    @property
    def _mark(self) -> Path:
        return self.outputs[0].with_name(f".{self.outputs[0].name}.done")


def shards_of(
    sources: list[Source], given: list[str], folders: list[Path], format: str | None, settings: Any
) -> list[Shard]:
    """Outputs keep their shards' names and folders. With a `format`, they get its suffix."""
    paths, root = paths_and_root(sources)
    for path in filter(_is_folder, given):
        for folder in folders:
            if PurePath(str(identity(folder))).is_relative_to(str(identity(path))):
                raise DCQError(
                    f"{without_secrets(folder)} is inside an input of this command; choose "
                    "another for -o"
                )
        if len(given) == 1:  # Spelled as fsspec spells the sources, whatever the system.
            root = PurePosixPath("/", fsspec.core.url_to_fs(path)[1])
    shards: dict[PurePosixPath, Shard] = {}
    for source, whole_name in zip(sources, paths, strict=True):
        name = whole_name.relative_to(root)
        if ".." in name.parts:
            raise DCQError(f"{source} has a name that leads out of {without_secrets(folders[0])}")
        name = _renamed(name, format or _WRITTEN_AS.get(source.suffix))
        outputs = [folder.joinpath(*name.parts) for folder in folders]
        if name in shards:
            raise DCQError(
                f"{shards[name].source} and {source} would both be written to "
                f"{without_secrets(outputs[0])}"
            )
        described = repr((settings, str(source), source.file.version)).encode()
        shards[name] = Shard(source, outputs, hashlib.sha256(described).hexdigest())
    return list(shards.values())


def _is_folder(path: str) -> bool:
    with reaching(path):
        return not is_web(path) and "::" not in path and location(path).is_dir()


def _renamed(name: PurePosixPath, format: str | None) -> PurePosixPath:
    if format is None:
        return name
    codec = suffixes(name.name)[1] or ""
    bare = name.with_suffix("") if codec else name
    return bare.with_name(f"{bare.stem}.{format}{codec * (format != 'parquet')}")
