"""A reference to a pretrained encoder, which is small enough to save and to send to workers."""

import re
import threading
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dcq.conquer.encoder import files
from dcq.support.bases import Sized
from dcq.support.columns import FIELD_BREAK
from dcq.support.errors import DCQError
from dcq.support.process import held_across_forks

if TYPE_CHECKING:
    from dcq.conquer.encoder.transformer import Transformer

ROWS_PER_TASK = 256  # About two seconds' work.
_MAX_LOADED = 2
_loaded: dict[str, Transformer] = {}  # By checksum, with the most recently used last.
_loading = held_across_forks(threading.Lock())


@dataclass(frozen=True)
class Encoder(Sized):
    """Identifies an encoder, and loads it on first use in each process."""

    name: str  # Its name on the hub, or its folder's name without the path.
    revision: str | None
    checksum: str
    prompt: str  # What the encoder expects in front of every text.
    packed: dict[str, np.ndarray]  # A folder's files, which cannot be had from anywhere else.

    @classmethod
    def open(cls, source: str | PathLike) -> Encoder:
        files.check_installed()
        is_folder = (folder := Path(source).expanduser()).is_dir()
        if not is_folder and not isinstance(source, str):
            raise DCQError(
                f"the encoder {source} is not a folder; check the path, or give a name on the "
                "Hugging Face hub as a string"
            )
        name = folder.resolve().name if is_folder else str(source)
        found = files.read(folder := folder if is_folder else files.download(name), name)
        packed = {
            key: np.frombuffer(content, np.uint8) for key, content in found.items() if is_folder
        }
        revision = None if is_folder else folder.name
        return cls(name, revision, files.checksum(found), _prompt(found, name), packed)

    def __str__(self) -> str:
        return self.name if self.revision is None else f"{self.name} at {self.revision[:7]}"

    def encode(self, texts: list[str]) -> np.ndarray:
        """Return a vector for each text, which does not depend on the other texts."""
        with _loading:
            if (transformer := _loaded.pop(self.checksum, None)) is None:
                transformer = self._load()
            _loaded[self.checksum] = transformer
            if len(_loaded) > _MAX_LOADED:
                del _loaded[next(iter(_loaded))]
        return transformer.encode(
            [self.prompt + text.replace(f" {FIELD_BREAK} ", ". ") for text in texts]
        ).astype(np.float16)

    def _load(self) -> Transformer:
        files.check_installed()
        from dcq.conquer.encoder.transformer import Transformer

        found = {name: content.tobytes() for name, content in self.packed.items()}
        found = found or files.read(files.download(self.name, self.revision), self.name)
        if files.checksum(found) != self.checksum:
            raise DCQError(
                f"the files of the encoder {self} are not those that the model was trained with; "
                "delete them from the Hugging Face cache, to download them again"
            )
        try:
            return Transformer(found)
        except DCQError:
            raise
        except Exception as error:  # These libraries raise the bare class.
            raise DCQError(
                f"the encoder {self} is damaged, or of a kind that dcq cannot run: {error!r}"
            ) from None


def _prompt(found: files.Files, name: str) -> str:
    """Find the prefix that the encoder was trained to see in front of a text, if any."""
    settings = files.settings(found, files.PROMPTS)
    prompts = {key.lower(): value for key, value in settings.get("prompts", {}).items()}
    for key in (str(settings.get("default_prompt_name")).lower(), "classification", "query"):
        if prompts.get(key):
            return prompts[key]
    return "query: " if re.search(r"\be5-", name) else ""  # E5's is only in its model card.
