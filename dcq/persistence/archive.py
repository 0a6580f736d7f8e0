"""The model file: a zip of one JSON document, in sections, and the arrays that it names.

Nothing is unpickled. docs/model-file.md describes the layout.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import BinaryIO

from dcq import __version__
from dcq.persistence.codec import TreeReader, TreeWriter, check_size, checksum
from dcq.persistence.format_1 import sections_of_format_1
from dcq.persistence.format_2 import from_format_2
from dcq.persistence.parts import Node, Schema
from dcq.support.atomic import atomic_write
from dcq.support.errors import DCQError
from dcq.support.locations import opened_file, without_secrets

FORMAT_VERSION = 3
_DOCUMENT = "model.json"
_DAMAGED_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)
_BAD_CONTENT_ERRORS = (AttributeError, LookupError, TypeError, ValueError)


def write_sections(path: str | PathLike, sections: Mapping[str, object], schema: Schema) -> None:
    with atomic_write(path) as file:
        _write(file, sections, schema)


def size_of_sections(sections: Mapping[str, object], schema: Schema) -> int:
    """Return the size in bytes of the file that `write_sections` would write."""
    _write(file := io.BytesIO(), sections, schema)
    return len(file.getbuffer())


def _write(file: BinaryIO, sections: Mapping[str, object], schema: Schema) -> None:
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
    """Load the named sections of a model file, in the order of `names`.

    `trusted` lists further classes to admit, beyond dcq's and scikit-learn's, or their dotted
    names.
    """
    listed = [trusted] if isinstance(trusted, str | type) else trusted
    admitted = {
        kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__qualname__}"
        for kind in listed
    }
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
    except (*_DAMAGED_ZIP_ERRORS, *_BAD_CONTENT_ERRORS) as error:
        raise DCQError(f"{name} is not a dcq model, or is damaged or cut short ({error})") from None


def _current_sections(document: dict, path: object) -> dict[str, Node]:
    """Check the document, and return its sections migrated to the current format."""
    if document["format"] > FORMAT_VERSION:
        raise DCQError(
            f"{path} was saved by dcq {document['dcq']} in format {document['format']}; this is "
            f"dcq {__version__}, which reads up to format {FORMAT_VERSION}. Upgrade dcq"
        )
    if document["format"] == 1:
        return from_format_2(sections_of_format_1(document["model"]))
    if _checksum(document["sections"]) != document["checksum"]:
        raise ValueError(f"{_DOCUMENT} does not match its checksum")
    return from_format_2(document["sections"]) if document["format"] == 2 else document["sections"]


def _checksum(tree: dict) -> str:
    return checksum(json.dumps(tree).encode())
