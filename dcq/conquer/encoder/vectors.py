"""The vectors that a run has made, so that it encodes no text twice."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcq.conquer.encoder.encoder import ROWS_PER_TASK, Encoder
from dcq.running.run import Run
from dcq.text.inputs import as_texts
from dcq.text.tokens import utf8_rows


class KnownVectors(NamedTuple):
    """Stands in for an encoder, by looking up vectors. It must be asked only for texts it has."""

    hashes: np.ndarray  # Sorted.
    vectors: np.ndarray

    def encode(self, texts: list[str]) -> np.ndarray:
        return self.vectors[self.hashes.searchsorted(utf8_rows(as_texts(texts)).hashes())]


class VectorStore:
    """A cache of vectors by the hash of the text. It is in the client, and in any work folder."""

    def __init__(self, run: Run, encoder: Encoder) -> None:
        self._run, self.encoder = run, run.broadcast(encoder)
        self._vectors: dict[int, np.ndarray] = {}
        self._folder = run.work_dir and run.work_dir.beside(
            ("vectors", encoder.checksum, encoder.prompt)
        )
        self._keep(self._folder.load_all() if self._folder else [])

    @classmethod
    def of(cls, run: Run, encoder: Encoder) -> VectorStore:
        return run.once(lambda: cls(run, encoder), "vectors", encoder.checksum, encoder.prompt)

    def vectors(self, texts: pa.Array) -> np.ndarray:
        """Return the texts' vectors, after encoding on the workers those that are new."""
        hashes, run, tasks = utf8_rows(texts).hashes(), self._run, []
        distinct, firsts = np.unique(hashes, return_index=True)
        new = firsts[[key not in self._vectors for key in distinct.tolist()]]
        new = new[utf8_rows(texts).lengths[new].argsort(kind="stable")]  # Like lengths batch well.
        n_tasks = max(-(-len(new) // ROWS_PER_TASK), min(len(new), 2 * run.n_threads))
        parts = np.array_split(new, n_tasks) if n_tasks else []
        for number in np.random.default_rng(0).permutation(n_tasks):  # So that the pace is even.
            rows = parts[number]
            task = run.task(
                "encode", _encode, self.encoder, run.broadcast(texts.take(rows)), rows=len(rows)
            )
            if self._folder:
                task = run.saving(task, partial(self._folder.save, f"{hashes[rows].sum():x}"))
            tasks.append(task)
        self._keep(run.compute(*tasks) if tasks else [])
        return np.array([self._vectors[key] for key in hashes.tolist()])

    def known(self, texts: pa.Array) -> KnownVectors:
        hashes, firsts = np.unique(utf8_rows(texts).hashes(), return_index=True)
        return KnownVectors(hashes, self.vectors(texts.take(firsts)))

    def _keep(self, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        for hashes, vectors in parts:
            self._vectors.update(zip(hashes.tolist(), vectors, strict=True))


def _encode(encoder: Encoder, texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    return utf8_rows(texts).hashes(), encoder.encode(texts.to_pylist())
