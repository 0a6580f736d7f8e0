"""A folder of finished stages, from which a run that was killed can go on."""

from contextlib import suppress
from os import PathLike
from typing import Any

from dcq import __version__
from dcq.persistence.archive import read_sections, write_sections
from dcq.persistence.parts import Schema
from dcq.support.atomic import remove_abandoned
from dcq.support.errors import DCQError
from dcq.support.locations import is_remote, location, make_folder, reaching


class WorkDir:
    """Saves the results of stages, so that a run can be resumed.

    Each combination of input and settings gets its own subfolder, so nothing stale is ever read.
    """

    def __init__(
        self, folder: str | PathLike, identity: object, schema: Schema, trusted: list[type]
    ) -> None:
        import joblib

        self._folder = location(folder) / joblib.hash((__version__, identity), "sha1")
        self._schema, self._trusted = schema, trusted
        make_folder(self._folder)
        if not is_remote(self._folder):
            remove_abandoned(self._folder)

    def beside(self, identity: object) -> WorkDir:
        """Return a sibling subfolder, for results that depend on fewer of the settings."""
        return WorkDir(self._folder.parent, identity, self._schema, self._trusted)

    def load_all(self) -> list:
        with reaching(self._folder):
            results = [self.load(path.stem) for path in self._folder.glob("*.dcq")]
        return [result for result in results if result is not None]

    def load(self, name: str) -> Any:
        """Return the saved result of a stage, or None if it must be computed."""
        with suppress(FileNotFoundError, DCQError):
            return read_sections(
                self._folder / f"{name}.dcq", ["result"], self._schema, self._trusted
            )[0]
        return None

    def save[T](self, name: str, result: T) -> T:
        write_sections(self._folder / f"{name}.dcq", {"result": result}, self._schema)
        return result
