"""The model file: a zip of one JSON document, in sections, and the arrays that it names.

Nothing is unpickled. docs/model-file.md describes the layout.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, BinaryIO

from dcq import __version__
from dcq.persistence.codec import TreeReader, TreeWriter, check_size, checksum
from dcq.persistence.format_1 import sections_of_format_1
from dcq.persistence.format_2 import from_format_2
from dcq.persistence.parts import Schema
from dcq.support.atomic import atomic_write
from dcq.support.errors import DCQError
from dcq.support.locations import opened_file, without_secrets

FORMAT_VERSION = 3
_DOCUMENT = "model.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_DISAGREEMENT = (AttributeError, LookupError, TypeError, ValueError)


def write_sections(path: str | PathLike, sections: Mapping[str, Any], schema: Schema) -> None:
    with atomic_write(path) as file:
        _write(file, sections, schema)


def size_of_sections(sections: Mapping[str, Any], schema: Schema) -> int:
    _write(file := io.BytesIO(), sections, schema)
    return len(file.getbuffer())


def _write(file: BinaryIO, sections: Mapping[str, Any], schema: Schema) -> None:
    writer = TreeWriter(schema)
    tree = {name: writer.encode(value) for name, value in sections.items()}
    document = {
        "format": FORMAT_VERSION,
        "dcq": __version__,
        "checksum": _checksum(tree),
        "sections": tree,
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in {_DOCUMENT: json.dumps(document).encode(), **writer.members}.items():
            archive.writestr(name, content)


def read_sections(
    path: str | PathLike, names: list[str], schema: Schema, trusted: Iterable[str | type] = ()
) -> list:
    """`trusted` admits classes that are not dcq's or scikit-learn's, or their dotted names."""
    listed = [trusted] if isinstance(trusted, str | type) else trusted
    admitted = {t if isinstance(t, str) else f"{t.__module__}.{t.__qualname__}" for t in listed}
    name = without_secrets(path)
    try:
        with opened_file(path) as file, zipfile.ZipFile(file) as archive:
            check_size(archive, name)
            sections = _current_sections(json.loads(archive.read(_DOCUMENT)), name)
            reader = TreeReader(archive, schema, admitted)
            decoded = [reader.decode(sections[section]) for section in names]
            reader.check_unread_members()
            return decoded
    except DCQError:
        raise
    except (*_DAMAGE, *_DISAGREEMENT) as error:
        raise DCQError(f"{name} is not a dcq model, or is damaged or cut short ({error})") from None


def _current_sections(document: dict, path: object) -> dict[str, Any]:
    if document["format"] > FORMAT_VERSION:
        raise DCQError(
            f"{path} was saved by dcq {document['dcq']} in format {document['format']}; "
            f"this is dcq {__version__}, which reads up to {FORMAT_VERSION}. Upgrade dcq"
        )
    if document["format"] == 1:
        return from_format_2(sections_of_format_1(document["model"]))
    if _checksum(document["sections"]) != document["checksum"]:
        raise ValueError(f"{_DOCUMENT} does not match its checksum")
    return from_format_2(document["sections"]) if document["format"] == 2 else document["sections"]


def _checksum(tree: dict) -> str:
    return checksum(json.dumps(tree).encode())
