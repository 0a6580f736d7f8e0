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

import dcq
from dcq.cli.common import (
    asks_for_cluster,
    check_is_no_input,
    check_output,
    check_outputs_differ,
    cluster,
    say,
    with_read_options,
)
from dcq.cli.shards import Shard, shards_of
from dcq.cli.streaming import Counts, Keep, Stream
from dcq.files.arrow_ipc import ARROW_SUFFIXES
from dcq.files.finding import encoding_of
from dcq.files.formats import open_sources
from dcq.files.packing import suffixes
from dcq.files.pipe import LivePipe, is_named_pipe
from dcq.files.source import Source
from dcq.files.table import BadLines, ReadOptions
from dcq.files.writing import format_of_output, unknown_output
from dcq.pipeline.answers import Answers
from dcq.pipeline.model import Model
from dcq.pipeline.outputs import threshold
from dcq.support.atomic import is_stream
from dcq.support.errors import DCQError, check_count, check_share
from dcq.support.locations import location, opened_file, reaching, without_secrets
from dcq.support.process import usable_cores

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
        _Command(options, model, answers, run, BadLines()).write()
        if options.output != "-":
            say(f"Wrote {without_secrets(options.output)}")


def filter_rows(options: Namespace) -> None:
    check_share("--above", options.above)
    model = dcq.load_predictor(options.model, options.trust).model_
    keep = Keep(model.labels.numbers(options.keep), options.above, options.rejected is not None)
    with _running(options) as run:
        counts = _Command(options, model, keep, run, BadLines()).write()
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
    n_threads = usable_cores() if options.workers is None else options.workers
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


def _names_a_folder(output: str) -> bool:
    with reaching(output):
        return output.endswith(("/", os.sep)) or (output != "-" and location(output).is_dir())


class _Command(NamedTuple):
    options: Namespace
    model: Model
    job: Answers | Keep
    run: _Running
    bad_lines: BadLines

    def write(self) -> Counts:
        options, sources = self.options, self._sources()
        inputs = [options.model, *(source.file.name for source in sources if not source.is_pipe)]
        names = [options.output, *filter(None, [vars(options).get("rejected")])]
        check_outputs_differ(options.output, "--rejected", vars(options).get("rejected"))
        if len(are_folders := set(map(_names_a_folder, names))) > 1:
            raise DCQError("-o and --rejected must both be files, or both be folders")
        if are_folders.pop():
            counts = self._write_shards(sources, list(map(location, names)), inputs)
        else:
            for name in set(names) - {"-"}:
                check_output(name, inputs)
            paths = [None if name == "-" else location(name) for name in names]
            counts = self._write(sources, paths, self._format(sources, paths[0]))
        self.bad_lines.warn()
        if counts.textless:
            fate = "were not kept" if isinstance(self.job, Keep) else "got no label"
            say(f"Rows that have no text, and so {fate}: {counts.textless:,}")
        if counts.escaped:
            say(
                f"Escaped {counts.escaped:,} cells that start with =, +, - or @, by an apostrophe, "
                "so that a spreadsheet cannot run them; --raw leaves them as they are."
            )
        return counts

    def _sources(self) -> list[Source]:
        options = self.options
        first, *others = options.data
        if "-" in options.data and others:
            raise DCQError("- reads standard input, and cannot stand beside other inputs")
        is_packed = suffixes(first)[1] or suffixes(first)[0] in (".zip", ".tar")
        if first != "-" and (others or is_packed or not is_named_pipe(first)):
            sources = open_sources(options.data, options.format, options.encoding)
            return [replace(source, once=True) for source in sources]
        pipe = LivePipe(None if first == "-" else first)
        source = Source(pipe, encoding_of(options.format, options.encoding), once=True)
        return [source if source.encoding == "utf-8" else source.rereadable()]

    def _format(self, sources: list[Source], path: Path | None) -> str | None:
        """None if the input is to decide, as for a pipe, or a name like the input's."""
        if path is None or (is_stream(path) and not format_of_output(path)):
            return self.options.output_format
        suffix = suffixes(path.name)[0]
        format = self.options.output_format or format_of_output(path)
        if isinstance(self.job, Keep) and not self.options.output_format:
            if suffix == ".txt" and not all(own.suffix == suffix for own in sources):
                return "lines"
            if (
                format != "parquet"
                and self.options.format != "folders"
                and suffix not in (".xlsx", *ARROW_SUFFIXES)
                and all(own.suffix == suffix for own in sources)
            ):
                return None
        if format is None and suffix == ".json":
            return "jsonl"
        if format is None:
            raise unknown_output(path)
        return format

    def _write(
        self, sources: list[Source], paths: list, format: str | None, share: int = 1
    ) -> Counts:
        options, (pool, n_threads, report) = self.options, self.run
        chunk_bytes = _CHUNK_BYTES_TO_ENCODE if self.model.encodes else _CHUNK_BYTES

        def stream(reading: ReadOptions) -> Stream:
            return Stream(
                self.model, self.job, sources, (options.format, reading), format, options.raw
            )

        remembered, (path, *rejected) = self.model.text_columns, paths
        opened = with_read_options(options, None, chunk_bytes, remembered, self.bad_lines, stream)
        is_json = path is not None and suffixes(path.name)[0] == ".json"
        if is_json and not (opened.reads_json_lines or options.output_format):
            raise unknown_output(str(path))  # Whoever opened it would expect one document.
        if rejected and self._format(sources, rejected[0]) not in (None, format, opened.format):
            raise DCQError(f"the kept rows are written as {opened.format}; name --rejected so too")
        return opened.write(paths, pool, -(-_CHUNKS_PER_THREAD * n_threads // share), report)

    def _write_shards(self, sources: list[Source], folders: list[Path], inputs: list) -> Counts:
        """Several at a time, as one thread could not unpack for many cores."""
        options = self.options
        if sources[0].is_pipe:
            raise DCQError(f"{sources[0]} has no name to give a file in {folders[0]}; name one")
        with opened_file(options.model) as file:
            digest = hashlib.sha256(file.read()).hexdigest()
        settings = {name: value for name, value in vars(options).items() if name not in _NO_BEARING}
        shards = shards_of(
            sources,
            options.data,
            folders,
            options.output_format,
            (dcq.__version__, digest, settings),
        )
        check_is_no_input([output for shard in shards for output in shard.outputs], inputs)
        earlier = [shard.finished() for shard in shards]
        waiting = [shard for shard, counts in zip(shards, earlier, strict=True) if counts is None]
        if len(waiting) < len(shards):
            say(
                f"Skipped {len(shards) - len(waiting):,} of {len(shards):,} shards, which were "
                "finished"
            )
        share = max(1, min(len(waiting), self.run.n_threads))

        def write(shard: Shard) -> Counts:
            format = self._format([shard.source], shard.outputs[0])
            shard.begin()
            shard.finish(counts := self._write([shard.source], shard.outputs, format, share))
            return counts

        with ThreadPoolExecutor(share) as writers:
            try:
                return reduce(
                    Counts.plus, [*filter(None, earlier), *writers.map(write, waiting)], Counts()
                )
            finally:  # After an error or Ctrl-C, this ends the other shards.
                writers.shutdown(wait=False, cancel_futures=True)
                self.run.pool.shutdown(cancel_futures=True)
