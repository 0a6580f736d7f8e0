"""One output for each shard of a folder, and a mark beside it once it is finished."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from dcq.cli.streaming import Counts
from dcq.files.packing import suffixes
from dcq.files.source import Source, paths_and_root
from dcq.support.atomic import atomic_write
from dcq.support.errors import DCQError


class Shard(NamedTuple):
    source: Source
    output: Path
    key: str  # Of all that the output depends on.

    def finished(self) -> Counts | None:
        with suppress(OSError, ValueError, TypeError):
            key, size, counts = json.loads(self._mark.read_bytes())
            if (key, size) == (self.key, self.output.stat().st_size):
                return Counts(*counts)
        return None

    def begin(self) -> None:
        self.output.parent.mkdir(parents=True, exist_ok=True)
        self._mark.unlink(missing_ok=True)

    def finish(self, counts: Counts) -> None:
        with atomic_write(self._mark) as file:
            file.write(json.dumps([self.key, self.output.stat().st_size, counts]).encode())

    @property
    def _mark(self) -> Path:
        return self.output.with_name(f".{self.output.name}.done")


def shards_of(
    sources: list[Source], given: list[str], folder: Path, format: str | None, settings: Any
) -> list[Shard]:
    """Outputs keep their shards' names and folders. With a `format`, they get its suffix."""
    inputs = [Path(path).expanduser().resolve() for path in given]
    if any(folder.resolve().is_relative_to(path) for path in inputs if path.is_dir()):
        raise DCQError(f"{folder} is inside an input of this command; choose another for -o")
    paths, root = paths_and_root(sources)
    if len(inputs) == 1 and root.is_relative_to(inputs[0]) and inputs[0].is_dir():
        root = PurePosixPath(inputs[0])
    shards: dict[Path, Shard] = {}
    for source, path in zip(sources, paths, strict=True):
        name = path.relative_to(root)
        if ".." in name.parts:
            raise DCQError(f"{source} has a name that leads out of {folder}")
        output = folder / _renamed(
            name, format or ("csv" if source.suffix.startswith(".xls") else None)
        )
        if output in shards:
            raise DCQError(
                f"{shards[output].source} and {source} would both be written to {output}"
            )
        identity = repr((settings, str(source), source.file.version)).encode()
        shards[output] = Shard(source, output, hashlib.sha256(identity).hexdigest())
    return list(shards.values())


def _renamed(name: PurePosixPath, format: str | None) -> PurePosixPath:
    if format is None:
        return name
    codec = suffixes(name.name)[1] or ""
    bare = name.with_suffix("") if codec else name
    return bare.with_name(f"{bare.stem}.{format}{codec * (format != 'parquet')}")
