"""The commands that put a model to work. They need neither Dask nor scikit-learn."""

import hashlib
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from copy import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

import dcq
from dcq.cli.common import (
    asks_for_cluster,
    check_is_no_input,
    check_output,
    cluster,
    say,
    with_read_options,
)
from dcq.cli.shards import Shard, shards_of
from dcq.cli.streaming import Counts, Keep, Stream
from dcq.files.finding import encoding_of
from dcq.files.formats import open_sources
from dcq.files.packing import suffixes
from dcq.files.pipe import StandardInput
from dcq.files.source import Source
from dcq.files.table import ReadOptions
from dcq.files.writing import format_of_output, unknown_output
from dcq.model.answers import Answers
from dcq.model.model import Model
from dcq.model.outputs import threshold
from dcq.support.checks import check_count, check_share
from dcq.support.errors import DCQError

_CHUNK_BYTES, _CHUNK_BYTES_TO_ENCODE = 2 << 20, 1 << 15
_CHUNKS_PER_THREAD = 2
# Options that do not change what is written for a shard.
_NO_BEARING = {"model", "data", "output", "workers", "keep_open", "memory_limit", "given"}


def predict(options: Namespace) -> None:
    check_share("--min-probability", options.min_probability or 0)
    check_count("--top", 1 if options.top is None else options.top)
    model = dcq.load_predictor(options.model, options.trust).model_
    answers = Answers.of(
        model.labels, threshold(model, options.min_probability), options.score, options.top or 0
    )
    with _running(options) as run:
        _Command(options, model, answers, run).write()
        if options.output != "-":
            say(f"Wrote {options.output}")


def filter_rows(options: Namespace) -> None:
    check_share("--above", options.above)
    model = dcq.load_predictor(options.model, options.trust).model_
    keep = Keep(model.labels.numbers(options.keep), options.above)
    with _running(options) as run:
        counts = _Command(options, model, keep, run).write()
        say(
            f"Read {counts.read:,} rows, kept {counts.kept:,} "
            f"({counts.kept / max(1, counts.read):.1%})"
        )


class _Running(NamedTuple):
    pool: ThreadPoolExecutor
    n_threads: int
    report: Callable[[Counts], None]


@contextmanager
def _running(options: Namespace) -> Iterator[_Running]:
    n_threads = pa.cpu_count() if options.workers is None else options.workers
    check_count("--workers", n_threads)
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(n_threads)
        if asks_for_cluster(options):
            from dcq.running.watched import watched_pool

            stack.enter_context(cluster(options))
            pool = stack.enter_context(watched_pool(options.command, n_threads))
        stack.callback(pool.shutdown, cancel_futures=True)
        yield _Running(
            pool,
            n_threads,
            _RowCounter() if sys.stderr.isatty() and options.output != "-" else lambda counts: None,
        )


class _RowCounter:
    """Shows the rows so far on a terminal, on a line that the next message overwrites."""

    def __init__(self) -> None:
        self._n_rows, self._shown = 0, time.monotonic()

    def __call__(self, counts: Counts) -> None:
        self._n_rows += counts.read
        if time.monotonic() > self._shown + 0.5:
            print(f"{self._n_rows:,} rows", end="\r", file=sys.stderr)
            self._shown = time.monotonic()


class _Command(NamedTuple):
    options: Namespace
    model: Model
    job: Answers | Keep
    run: _Running

    def write(self) -> Counts:
        options, sources = self.options, self._sources()
        inputs, path = [options.model, *(source.path for source in sources)], Path(options.output)
        if options.output == "-":
            counts = self._write(sources, None, options.output_format)
        elif options.output.endswith(("/", os.sep)) or path.is_dir():
            counts = self._write_shards(sources, path, inputs)
        else:
            check_output(path, inputs)
            counts = self._write(sources, path, self._format(sources, path))
        if counts.escaped:
            say(
                f"Escaped {counts.escaped:,} cells that start with =, +, - or @, by an apostrophe, "
                "so that a spreadsheet cannot run them; --raw leaves them as they are."
            )
        return counts

    def _sources(self) -> list[Source]:
        options = self.options
        if "-" not in options.data:
            return [
                replace(own, once=True)
                for own in open_sources(options.data, options.format, options.encoding)
            ]
        if len(options.data) > 1:
            raise DCQError("- reads standard input, and cannot stand beside other inputs")
        source = Source(StandardInput(), encoding_of(options.format, options.encoding), once=True)
        return [source if source.encoding == "utf-8" else source.rereadable()]

    def _format(self, sources: list[Source], path: Path) -> str | None:
        """None if rows are to be kept as they are, which a name like the input's asks for."""
        suffix = suffixes(path.name)[0]
        format = self.options.output_format or format_of_output(path)
        if isinstance(self.job, Keep) and not self.options.output_format:
            if suffix == ".txt" and not all(own.suffix == suffix for own in sources):
                return "lines"
            if (
                format != "parquet"
                and self.options.format != "folders"
                and all(own.suffix == suffix != ".xlsx" for own in sources)
            ):
                return None
        if format is None and suffix == ".json":
            return "jsonl"
        if format is None:
            raise unknown_output(path)
        return format

    def _write(
        self, sources: list[Source], path: Path | None, format: str | None, share: int = 1
    ) -> Counts:
        options, (pool, n_threads, report) = self.options, self.run
        chunk_bytes = _CHUNK_BYTES_TO_ENCODE if self.model.encodes else _CHUNK_BYTES

        def stream(reading: ReadOptions) -> Stream:
            return Stream(
                self.model, self.job, sources, (options.format, reading), format, options.raw
            )

        opened = with_read_options(options, None, chunk_bytes, self.model.text_columns, stream)
        is_json = path is not None and suffixes(path.name)[0] == ".json"
        if is_json and not (opened.reads_json_lines or options.output_format):
            raise unknown_output(str(path))  # Whoever opened it would expect one document.
        return opened.write(path, pool, -(-_CHUNKS_PER_THREAD * n_threads // share), report)

    def _write_shards(self, sources: list[Source], folder: Path, inputs: list) -> Counts:
        """Several at a time, as one thread could not unpack for many cores."""
        options = self.options
        if sources[0].is_pipe:
            raise DCQError(f"standard input has no name to give a file in {folder}; name one")
        with options.model.expanduser().open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        settings = {name: value for name, value in vars(options).items() if name not in _NO_BEARING}
        shards = shards_of(
            sources,
            options.data,
            folder,
            options.output_format,
            (dcq.__version__, digest, settings),
        )
        check_is_no_input([shard.output for shard in shards], inputs)
        earlier = [shard.finished() for shard in shards]
        waiting = [shard for shard, counts in zip(shards, earlier, strict=True) if counts is None]
        if len(waiting) < len(shards):
            say(
                f"Skipped {len(shards) - len(waiting):,} of {len(shards):,} shards, which were "
                "finished"
            )
        share = max(1, min(len(waiting), self.run.n_threads))

        def write(shard: Shard) -> Counts:
            format = self._format([shard.source], shard.output)
            shard.begin()
            shard.finish(counts := self._write([shard.source], shard.output, format, share))
            return counts

        with ThreadPoolExecutor(share) as writers:
            try:
                return reduce(
                    Counts.plus, [*filter(None, earlier), *writers.map(write, waiting)], Counts()
                )
            finally:  # After an error or Ctrl-C, this ends the other shards.
                writers.shutdown(wait=False, cancel_futures=True)
                self.run.pool.shutdown(cancel_futures=True)
