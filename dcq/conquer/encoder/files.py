"""An encoder's files, from a folder or the Hugging Face hub. None of them is code."""

import hashlib
import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dcq.support.errors import DCQError

Files = dict[str, bytes]
WEIGHTS, TOKENIZER, CONFIG = "model.safetensors", "tokenizer.json", "config.json"
POOLING = "1_Pooling/config.json"
LIMITS = "sentence_bert_config.json"
PROMPTS = "config_sentence_transformers.json"
_NEEDED, _ALL = (CONFIG, TOKENIZER, WEIGHTS), (CONFIG, TOKENIZER, WEIGHTS, POOLING, LIMITS, PROMPTS)
_LIBRARIES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")


def check_installed() -> None:
    if sys.version_info >= (3, 15) and not find_spec("onnxruntime"):
        raise DCQError(
            "an encoder needs ONNX Runtime, which has no build for this Python yet: use Python "
            "3.14, with the extra dcq[encoder]"
        )
    if not all(map(find_spec, _LIBRARIES)):
        raise DCQError(
            'an encoder needs the extra dcq[encoder]: in a clone of dcq, pip install ".[encoder]"'
        )


def download(name: str, revision: str | None = None) -> Path:
    """Fetch an encoder into the hub's cache. Return its folder, which is named for its commit."""
    import huggingface_hub

    from dcq.support.terminal import ProgressBar

    class IfSlow(ProgressBar):
        def __init__(self, *args: object, **options: object) -> None:
            super().__init__(*args, **options | {"delay": 2, "disable": None})

    try:
        return Path(
            huggingface_hub.snapshot_download(
                name, revision=revision, allow_patterns=list(_ALL), tqdm_class=IfSlow
            )
        )
    except Exception as error:  # Several libraries raise them, and they vary with the version.
        wanted = name if revision is None else f"{name} at revision {revision}"
        reason = str(error).strip().splitlines()[0]
        raise DCQError(
            f"the encoder {wanted} is not a folder, and could not be fetched from the Hugging Face "
            f"hub or its cache: {reason}"
        ) from None


def read(folder: Path, name: str) -> Files:
    if missing := [file for file in _NEEDED if not (folder / file).is_file()]:
        raise DCQError(
            f"the encoder {name} has no {' or '.join(missing)}; choose an encoder that has these "
            "files"
        )
    return {file: (folder / file).read_bytes() for file in _ALL if (folder / file).is_file()}


def checksum(files: Files) -> str:
    """Return the SHA-256 of the lines that `sha256sum` would print, in order of file name."""
    lines = (f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def settings(files: Files, name: str) -> dict[str, Any]:
    """Parse one of the JSON files. One that is absent counts as empty."""
    try:
        return dict(json.loads(files.get(name, b"{}")))
    except (TypeError, ValueError) as error:
        raise DCQError(f"an encoder's {name} is damaged: {error}") from None
