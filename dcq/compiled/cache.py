"""Machine code on disk, valid only for the very sources that it was compiled from.

numba checks a kernel's own file alone, not the helpers and constants that it takes from others.
This module is dcq's one use of numba's cache classes.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from dcq.support.atomic import atomic_write
from dcq.support.process import held_across_forks

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (dcq[\w.]*) import (\([^)]*|.*)", re.MULTILINE)

held_across_forks(global_compiler_lock)


def keep_on_disk(compiled: Any) -> None:
    """Give a compiled function dcq's cache in place of numba's."""
    with suppress(RuntimeError):  # With no folder to write to, each run compiles anew.
        compiled._cache = _Cache(compiled.py_func)


@cache
def source_files(module: str) -> tuple[Path, ...]:
    """Return a module's file, and those of all the dcq modules that it imports, even indirectly."""
    found, waiting = set(), [Path(sys.modules[module].__file__ or "")]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting += _read(path)[1]
    return tuple(sorted(found))


@cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """Return a file's digest, and the files of dcq that it imports."""
    source, imported = path.read_bytes(), []
    for module, names in _IMPORT.findall(source):
        stem = _ROOT.joinpath(*module.decode().split("."))
        inside = ["__init__", *re.findall(r"\w+", names.decode())] if stem.is_dir() else []
        imported += [stem.with_suffix(".py"), *(stem / f"{name}.py" for name in inside)]
    return hashlib.sha256(source).digest(), [file for file in imported if file.is_file()]


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        sources = b"".join(_read(path)[0] for path in source_files(function.__module__))
        stem = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._cache_file = _Files(Path(self.cache_path), stem, sources)

    def load_overload(self, signature: tuple, context: BaseContext) -> CompileResult | None:
        """Load cached code without first importing all that numba can compile, as numba would."""
        return self._load_overload(signature, context)


class _Files:
    """Stores one file per signature, so that processes that compile at once cannot mix them up."""

    def __init__(self, folder: Path, stem: str, sources: bytes) -> None:
        self._folder, self._stem, self._sources = folder, stem, sources

    def load(self, key: tuple) -> tuple | None:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if content[:32] == self._checksum(content[32:]):  # Stale code may not even unpickle.
                return pickle.loads(content[32:])
        return None

    def save(self, key: tuple, code: tuple) -> None:
        content = dumps(code)
        with suppress(OSError), atomic_write(self._path(key)) as file:
            file.write(self._checksum(content) + content)

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._stem}.*.nbc"):
            path.unlink(missing_ok=True)

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self._sources + content).digest()

    def _path(self, key: tuple) -> Path:
        signature, processor, _ = key
        target = repr((list(map(str, signature)), processor, numba.__version__, sys.hexversion))
        return self._folder / f"{self._stem}.{hashlib.sha256(target.encode()).hexdigest()[:16]}.nbc"
