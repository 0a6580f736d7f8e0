"""The model file: a zip of one JSON document and the arrays that it names.

Loading builds only classes marked `@storable`, by setting their state, and leaves scikit-learn's
objects to skops. Nothing is unpickled. docs/model-file.md describes the layout.
"""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable
from os import PathLike
from pathlib import Path, PurePath
from typing import Any, TypeVar

import numpy as np

from dcq import __version__
from dcq.atomic import atomic_write
from dcq.errors import DCQError

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 8 << 30
_DOCUMENT = "model.json"
_STORABLE: dict[str, type] = {}

Class = TypeVar("Class", bound=type)


def storable(cls: Class) -> Class:
    """Admit a class to model files. Its name and those of its attributes become the format."""
    _STORABLE[cls.__name__] = cls
    return cls


def save(model: Any, path: str | PathLike) -> None:
    members: dict[str, bytes] = {}
    document = {"format": FORMAT_VERSION, "dcq": __version__, "model": _encode(model, members)}
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, content in {_DOCUMENT: json.dumps(document).encode(), **members}.items():
            archive.writestr(name, content)


def load(path: str | PathLike, trusted: Iterable[str | type] = ()) -> Any:
    names = {t if isinstance(t, str) else f"{t.__module__}.{t.__qualname__}" for t in trusted}
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            _check_size(archive, path)
            document = json.loads(archive.read(_DOCUMENT))
            if document["format"] > FORMAT_VERSION:
                raise DCQError(
                    f"{path} was saved by dcq {document['dcq']} in format {document['format']}; "
                    f"this is dcq {__version__}, which reads up to {FORMAT_VERSION}. Upgrade dcq"
                )
            return _decode(document["model"], archive, names)
    except DCQError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise DCQError(f"{path} is not a dcq model, or is damaged or cut short ({error})") from None


def _check_size(archive: zipfile.ZipFile, path: object) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise DCQError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    if _checksum(content := archive.read(name)) != name.partition(".")[0]:
        raise ValueError(f"{name} does not match its checksum")
    return content


def _encode(value: Any, members: dict[str, bytes]) -> Any:
    def attach(content: bytes, suffix: str) -> str:
        name = f"{_checksum(content)}.{suffix}"  # Equal parts are kept once.
        members[name] = content
        return name

    def each(items: Iterable) -> list:
        return [_encode(item, members) for item in items]

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, PurePath):
        value = str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if _STORABLE.get(type(value).__name__) is type(value):
        state: Any = getattr(value, "_asdict", value.__getstate__)() or {}
        encoded = dict(zip(state, each(state.values()), strict=True))
        return {"class": type(value).__name__, "state": encoded}
    if type(value) is list:
        return each(value)
    if type(value) is tuple:
        return {"tuple": each(value)}
    if type(value) is dict:
        return {"keys": each(value), "values": each(value.values())}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": each(value)}
    if isinstance(value, np.ndarray):
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        return {"array": attach(buffer.getvalue(), "npy")}
    from dcq import estimator_file  # skops is slow to import.

    return {"skops": attach(estimator_file.dumps(value), "skops")}


def _decode(node: Any, archive: zipfile.ZipFile, trusted: set[str]) -> Any:
    def each(nodes: Iterable) -> list:
        return [_decode(item, archive, trusted) for item in nodes]

    match node:
        case {"class": name, "state": encoded}:
            cls: Any = _STORABLE[name]
            state = dict(zip(encoded, each(encoded.values()), strict=True))
            if issubclass(cls, tuple):
                return cls(**state)
            value = cls.__new__(cls)
            getattr(value, "__setstate__", vars(value).update)(state)
            return value
        case list():
            return each(node)
        case {"tuple": items}:
            return tuple(each(items))
        case {"keys": keys, "values": values}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"objects": items}:
            return np.fromiter(each(items), object, len(items))
        case {"array": name}:
            return np.lib.format.read_array(io.BytesIO(_read(archive, name)), allow_pickle=False)
        case {"skops": name}:
            from dcq import estimator_file

            content = _read(archive, name)
            _check_size(zipfile.ZipFile(io.BytesIO(content)), "an estimator in the model")
            return estimator_file.loads(content, trusted)
    return node
