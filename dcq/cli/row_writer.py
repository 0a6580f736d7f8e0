"""What `dcq predict`, `filter` and `dedupe` share: choosing their inputs, outputs and formats.

The rows themselves pass through `dcq.cli.streaming`. Neither module needs Dask, pandas or
scikit-learn.
"""

import hashlib
import math
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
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
from dcq.cli.jobs import Job, KeepRows, Rows
from dcq.cli.output_folder import FileTask, plan_tasks
from dcq.cli.streaming import Counts, Stream, in_order
from dcq.files.arrow_ipc import ARROW_SUFFIXES
from dcq.files.finding import encoding_of
from dcq.files.formats import open_sources
from dcq.files.packing import suffixes
from dcq.files.pipe import LivePipe, is_named_pipe
from dcq.files.source import Source
from dcq.files.table import BadLines, ReadOptions
from dcq.files.writing import format_of_output, unknown_output
from dcq.support.atomic import is_stream
from dcq.support.errors import DCQError, check_count
from dcq.support.locations import location, opened_file, reaching
from dcq.support.process import usable_cores

_CHUNK_BYTES = 2 << 20
_CHUNK_BYTES_TO_ENCODE = 1 << 15  # For a model with a pretrained encoder, which is far slower.
_CHUNKS_PER_THREAD = 2
# Options that do not change what is written for an input file.
_NOT_IN_TASK_KEY = {"model", "data", "output", "workers", "keep_open", "memory_limit", "given"}


class Workers(NamedTuple):
    """The threads that label chunks, and the function that reports each finished chunk."""

    pool: ThreadPoolExecutor
    n_threads: int
    report: Callable[[Counts], None]


@contextmanager
def start_workers(options: Namespace) -> Iterator[Workers]:
    """Start the threads, and a cluster with a dashboard if the options ask for one."""
    n_threads = usable_cores() if options.workers is None else options.workers
    check_count("--workers", n_threads)
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(n_threads)
        if asks_for_cluster(options):
            from dcq.running.watched import watched_pool

            stack.enter_context(cluster(options))
            pool = stack.enter_context(watched_pool(options.command, n_threads))
        stack.callback(pool.shutdown, cancel_futures=True)
        yield Workers(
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


class RowWriter(NamedTuple):
    """Runs a job over the command's inputs, and writes the result where its options say."""

    options: Namespace
    job: Job
    workers: Workers
    bad_lines: BadLines

    def write(self) -> Counts:
        options, sources = self.options, self._sources()
        inputs = [vars(options).get("model")]
        inputs += [source.file.name for source in sources if not source.is_pipe]
        names = [options.output, *filter(None, [vars(options).get("rejected")])]
        check_outputs_differ(options.output, "--rejected", vars(options).get("rejected"))
        if len(are_folders := set(map(_names_a_folder, names))) > 1:
            raise DCQError("-o and --rejected must both be files, or both be folders")
        if are_folders.pop():
            counts = self._write_folders(sources, list(map(location, names)), inputs)
        else:
            for name in set(names) - {"-"}:
                check_output(name, inputs)
            paths = [None if name == "-" else location(name) for name in names]
            stream = self._open(sources, paths)
            self._survey([stream])
            counts = self._write(stream, paths)
        self.bad_lines.warn()
        if counts.escaped:
            say(
                f"Escaped {counts.escaped:,} cells that start with =, +, - or @ by adding an "
                "apostrophe, so that a spreadsheet cannot run them as formulas; --raw leaves them "
                "as they are."
            )
        return counts

    def _sources(self) -> list[Source]:
        options, once = self.options, not self.job.needs.reads_twice
        first, *others = options.data
        if "-" in options.data and others:
            raise DCQError(
                "- reads standard input, and cannot be combined with other inputs; give either - "
                "or files"
            )
        is_packed = suffixes(first)[1] or suffixes(first)[0] in (".zip", ".tar")
        if first != "-" and (others or is_packed or not is_named_pipe(first)):
            sources = open_sources(options.data, options.format, options.encoding)
            return [replace(source, once=once) for source in sources]
        pipe = LivePipe(None if first == "-" else first)
        source = Source(pipe, encoding_of(options.format, options.encoding), once=True)
        return [source if once and source.encoding == "utf-8" else source.rereadable()]

    def _format(self, sources: list[Source], path: Path | None) -> str | None:
        """Choose the output format, or return None if the input's format is to decide.

        The input decides for a pipe, and for a filter whose output has the same suffix as its
        inputs.
        """
        if path is None or (is_stream(path) and not format_of_output(path)):
            return self.options.output_format
        suffix = suffixes(path.name)[0]
        format = self.options.output_format or format_of_output(path)
        if isinstance(self.job, KeepRows) and not self.options.output_format:
            if suffix == ".txt" and not all(source.suffix == suffix for source in sources):
                return "lines"
            if (
                format != "parquet"
                and self.options.format != "folders"
                and suffix not in (".xlsx", *ARROW_SUFFIXES)
                and all(source.suffix == suffix for source in sources)
            ):
                return None
        if format is None and suffix == ".json":
            return "jsonl"
        if format is None:
            raise unknown_output(path)
        return format

    def _open(self, sources: list[Source], paths: Sequence[Path | None]) -> Stream:
        """Open the sources for one output, and for a second one of rejected rows if it is given."""
        options, needs, (path, *rejected) = self.options, self.job.needs, paths
        chunk_bytes = _CHUNK_BYTES_TO_ENCODE if needs.is_slow else _CHUNK_BYTES
        format = self._format(sources, path)

        def stream(reading: ReadOptions) -> Stream:
            return Stream(self.job, sources, (options.format, reading), format, options.raw)

        opened = with_read_options(
            options, None, chunk_bytes, needs.text_columns, self.bad_lines, stream
        )
        is_json = path is not None and suffixes(path.name)[0] == ".json"
        if is_json and not (opened.reads_json_lines or options.output_format):
            raise unknown_output(str(path))  # Whoever opened it would expect one document.
        if rejected and self._format(sources, rejected[0]) not in (None, format, opened.format):
            raise DCQError(
                f"the kept rows are written as {opened.format}; give --rejected a file name for "
                "the same format"
            )
        return opened

    def _survey(self, streams: Iterable[Stream]) -> None:
        """Show all the rows to a job that must see them before any is written."""
        if not (isinstance(self.job, KeepRows) and self.job.needs.reads_twice):
            return
        pool, n_threads, _ = self.workers

        def map_chunks(function: Callable[[Rows], object]) -> Iterator:
            tasks = (task for stream in streams for task in stream.tasks(function))
            return in_order(tasks, pool, _CHUNKS_PER_THREAD * n_threads)

        self.job.survey(map_chunks)

    def _write(self, stream: Stream, paths: Sequence[Path | None], n_writers: int = 1) -> Counts:
        """`n_writers` calls run at the same time, and divide the chunks in flight among them."""
        pool, n_threads, report = self.workers
        chunks_ahead = math.ceil(_CHUNKS_PER_THREAD * n_threads / n_writers)
        return stream.write(paths, pool, chunks_ahead, report)

    def _digest(self, sources: list[Source]) -> str:
        """Hash what each file's output depends on besides that file and the options."""
        digest = hashlib.sha256()
        if "model" in self.options:
            with opened_file(self.options.model) as file:
                digest.update(file.read())
        if self.job.needs.reads_twice:
            digest.update(repr([(str(source), source.file.version) for source in sources]).encode())
        return digest.hexdigest()

    def _write_folders(
        self, sources: list[Source], folders: list[Path], inputs: list[str | None]
    ) -> Counts:
        """Write one output for each source, and skip those that an earlier run finished.

        Several files are written at a time, because one thread cannot decompress fast enough for
        many cores.
        """
        options = self.options
        if sources[0].is_pipe:
            raise DCQError(
                f"{sources[0]} has no name to give a file in {folders[0]}; pass -o a file instead "
                "of a folder"
            )
        settings = {
            name: value for name, value in vars(options).items() if name not in _NOT_IN_TASK_KEY
        }
        tasks = plan_tasks(
            sources,
            options.data,
            folders,
            options.output_format,
            (dcq.__version__, self._digest(sources), settings),
        )
        check_is_no_input([output for task in tasks for output in task.outputs], inputs)
        earlier = [task.finished() for task in tasks]
        waiting = [task for task, counts in zip(tasks, earlier, strict=True) if counts is None]
        if len(waiting) < len(tasks):
            say(
                f"Skipped {len(tasks) - len(waiting):,} of {len(tasks):,} files, which an earlier "
                "run had finished"
            )
        n_writers = max(1, min(len(waiting), self.workers.n_threads))

        surveyed: dict[str, Stream] = {}
        if waiting and self.job.needs.reads_twice:
            surveyed = {task.key: self._open([task.source], task.outputs) for task in tasks}
            self._survey(surveyed.values())

        def write(task: FileTask) -> Counts:
            stream = surveyed.get(task.key) or self._open([task.source], task.outputs)
            task.begin()
            task.finish(counts := self._write(stream, task.outputs, n_writers))
            return counts

        with ThreadPoolExecutor(n_writers) as writers:
            try:
                return reduce(
                    Counts.plus, [*filter(None, earlier), *writers.map(write, waiting)], Counts()
                )
            finally:  # After an error or Ctrl-C, this stops the other files.
                writers.shutdown(wait=False, cancel_futures=True)
                self.workers.pool.shutdown(cancel_futures=True)
