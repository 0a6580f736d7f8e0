"""Converting objects to and from the JSON tree of a model file.

Arrays and scikit-learn objects are separate members of the archive, which the tree names.
"""

import hashlib
import io
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from pkgutil import resolve_name
from typing import Any

import numpy as np

from dcq.persistence.parts import Array, Node, Schema
from dcq.support.errors import DCQError

MAX_UNPACKED_BYTES = 8 << 30
_LARGE_ARRAY = 1 << 16
_MEMBER = re.compile(r"[0-9a-f]{24}\.\w+")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


class TreeWriter:
    """Encodes objects as nodes, and collects in `members` the archive members that they name."""

    def __init__(self, schema: Schema) -> None:
        self.members: dict[str, bytes] = {}
        self._schema = schema
        # Maps "module:Class", without any method that the builder names, to the kind of part.
        self._kinds = {
            re.sub(r"(:\w+).*", r"\1", spec.builder): kind for kind, spec in schema.items()
        }

    def encode(self, value: Any) -> Node:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, PurePath):
            value = str(value)
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if (stand_in := getattr(value, "saved_as", None)) is not None:
            value = stand_in
        if kind := self._kinds.get(f"{type(value).__module__}:{type(value).__qualname__}"):
            _, fields, _, prepare = self._schema[kind]
            value = getattr(value, prepare)() if prepare else value
            return {"kind": kind, **{name: self.encode(getattr(value, name)) for name in fields}}
        if type(value) is list:
            return self._encode_all(value)
        if type(value) is tuple:
            return {"tuple": self._encode_all(value)}
        if type(value) is dict:
            return {"keys": self._encode_all(value), "values": self._encode_all(value.values())}
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"objects": self._encode_all(value)}
        if isinstance(value, np.ndarray) and value.dtype == "<f4" and value.size >= _LARGE_ARRAY:
            # Group the floats' first bytes, second bytes and so on, which compresses better.
            planes = np.ascontiguousarray(value)[..., None].view(np.uint8)
            return {"floats": self.encode(np.ascontiguousarray(np.moveaxis(planes, -1, 0)))}
        if isinstance(value, np.ndarray):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            return {"array": self._attach(buffer.getvalue(), "npy")}
        from dcq.persistence import estimator_file, portable  # These are slow to import.

        if portable.is_portable(value):
            return self.encode(portable.PortableEstimator.of(value))
        return {"skops": self._attach(estimator_file.dumps(value), "skops")}

    def _encode_all(self, items: Iterable) -> list:
        return [self.encode(item) for item in items]

    def _attach(self, content: bytes, suffix: str) -> str:
        name = f"{checksum(content)}.{suffix}"  # Equal parts are kept once.
        self.members[name] = content
        return name


@dataclass
class TreeReader:
    """Decodes nodes. It builds only the schema's parts, and leaves other objects to skops."""

    archive: zipfile.ZipFile
    schema: Schema
    trusted: set[str]
    _checked: set[str] = field(default_factory=set)

    def decode(self, node: object) -> Any:
        match node:
            case {"kind": kind, **fields}:
                return self._build(
                    kind, {str(name): self.decode(child) for name, child in fields.items()}
                )
            case list():
                return [self.decode(item) for item in node]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"keys": keys, "values": values}:
                return dict(zip(self.decode(keys), self.decode(values), strict=True))
            case {"objects": items}:
                return np.fromiter(self.decode(items), object, len(items))
            case {"empty": dtype}:
                return np.empty(0, dtype)
            case {"array": name}:
                return np.lib.format.read_array(io.BytesIO(self._read(name)), allow_pickle=False)
            case {"floats": planes}:
                return np.stack(list(self.decode(planes)), axis=-1).view("<f4").squeeze(-1)
            case {"skops": name}:
                from dcq.persistence import estimator_file

                try:
                    return estimator_file.loads(self._read_skops(name), self.trusted)
                except DCQError:  # Name all that the file needs, and not just this part of it.
                    members = (
                        member for member in self.archive.namelist() if member.endswith(".skops")
                    )
                    estimator_file.check_trust(list(map(self._read_skops, members)), self.trusted)
                    raise
            case dict():
                raise ValueError(f"a node has the keys {list(node)}")
        return node

    def check_unread_members(self) -> None:
        """Verify the members that were not read, so that damage to any section is refused."""
        for name in self.archive.namelist():
            if name not in self._checked and _MEMBER.fullmatch(name):
                self._read(name)

    def _read(self, name: str) -> bytes:
        self._checked.add(name)
        if checksum(content := self.archive.read(name)) != name.partition(".")[0]:
            raise ValueError(f"{name} does not match its checksum")
        return content

    def _read_skops(self, name: str) -> bytes:
        check_size(zipfile.ZipFile(io.BytesIO(content := self._read(name))), "an estimator")
        return content

    def _build(self, kind: str, fields: dict[str, object]) -> object:
        builder, expected, check, _ = self.schema[kind]
        sizes: dict[int | str, int] = {}
        for name in {*fields, *expected}:
            if not _fits(fields[name], expected[name], sizes):
                raise ValueError(f"the {name} of its {kind} has the wrong type or shape")
        built = resolve_name(builder)(**fields)
        if check is not None and not check(built):
            raise ValueError(f"the sizes within its {kind} do not agree")
        return built


def _fits(value: object, expected: Array | type, sizes: dict[int | str, int]) -> bool:
    """Check a field's type and shape. `sizes` collects the named sizes that its part has shown."""
    if not isinstance(expected, Array):
        return isinstance(value, expected)
    if not isinstance(value, np.ndarray):
        return value is None and expected.optional
    wanted = (
        size if isinstance(size, int) else sizes.setdefault(size, found)
        for size, found in zip(expected.shape, value.shape, strict=True)
    )
    plain = value.flags.c_contiguous and value.dtype in map(np.dtype, expected.dtypes.split())
    return plain and value.shape == tuple(wanted)


def check_size(archive: zipfile.ZipFile, what: object) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise DCQError(f"{what} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB")
