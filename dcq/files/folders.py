"""Corpora whose labels are the names of their files or folders."""

from copy import replace
from functools import partial
from pathlib import PurePosixPath

import pyarrow as pa

from dcq.files.packing import suffixes
from dcq.files.source import Source, paths_and_root, whole_texts
from dcq.files.table import Part, ReadOptions, Table
from dcq.support.arrow import from_strings
from dcq.support.errors import DCQError

_USUAL_FILE_BYTES = 2_000  # For a member of an archive, and the least that a file counts for.


def labelled_by_name(sources: list[Source], label: str) -> tuple[list[Source], bool]:
    """Give each source its class as a constant column. Also tell whether classes are folders."""
    paths, root = paths_and_root(sources)
    depths = [len(path.relative_to(root).parts) - 1 for path in paths]
    in_folders = any(depths) or all(source.depth for source in sources)
    if any(depths) and set(depths) != {1}:
        stray = next(source for source, depth in zip(sources, depths, strict=True) if depth != 1)
        raise DCQError(
            f"{stray} is not directly in the folder of a class; name the folder that holds only "
            "those folders, or a pattern such as 'train/*/*.txt'"
        )
    names = [path.parent.name if in_folders else _stem(path) for path in paths]
    pairs = zip(sources, names, strict=True)
    return [replace(source, partition=((label, name),)) for source, name in pairs], in_folders


def _stem(path: PurePosixPath) -> str:
    return (path.with_suffix("") if suffixes(path.name)[1] else path).stem


def read_whole_files(sources: list[Source], options: ReadOptions) -> Table:
    """Read each file as one text. Files are grouped, as a task for each would take too long."""
    groups: list[list[Source]] = []
    size = options.chunk_bytes
    for source in sources:
        if size >= options.chunk_bytes:
            groups.append([])
            size = 0
        groups[-1].append(source)
        size += max(_USUAL_FILE_BYTES, 0 if source.member else source.file.size or 0)
    parts = [Part(partial(_load, group, options.text), len(group)) for group in groups]
    return Table(pa.schema({options.text: pa.large_string()}), parts)


def _load(sources: list[Source], name: str, columns: list[str]) -> pa.Table:
    return pa.Table.from_arrays(
        [from_strings(text.strip() for text in whole_texts(sources))], [name]
    )
