"""`dcq dedupe`: keep the first row of each group of duplicates.

So that it starts quickly, it must not import Dask, pandas or scikit-learn.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Hashable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcq.cli import option_groups
from dcq.cli.common import say
from dcq.cli.jobs import KeepRows, MapChunks, Needs, Rows
from dcq.cli.row_writer import RowWriter, start_workers
from dcq.corpus.verified_search import Fingerprints, VerifiedSearch, first_equal
from dcq.files.cells import as_strings
from dcq.files.table import BadLines
from dcq.support.arrow import from_strings
from dcq.support.columns import LABEL
from dcq.support.errors import DCQError
from dcq.text.tokens import utf8_rows

_ODD = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it spreads numbers over a hash table.


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    parser.add_argument("data", nargs="+", help="the texts: files, folders, globs or URLs")
    option_groups.add_reading(parser)
    option_groups.add_output(parser)
    parser.add_argument(
        "--exact",
        action="store_true",
        help="drop only the rows whose text is identical to an earlier one; by default nearly "
        "identical ones are dropped too",
    )
    labels = parser.add_mutually_exclusive_group()
    labels.add_argument(
        "--label",
        action="append",
        metavar="COLUMN",
        help="keep the duplicates that differ in this column; repeat it for several; by default "
        "'label', if there is such a column",
    )
    labels.add_argument(
        "--ignore-labels",
        action="store_true",
        help="keep one row of each group, even if its rows have different labels",
    )
    parser.add_argument(
        "--rejected",
        metavar="OUT",
        help="write the duplicates to this file or folder; by default they are dropped",
    )


def run(options: Namespace) -> None:
    job = _KeepFirsts(options)
    with start_workers(options) as workers:
        counts = RowWriter(options, job, workers, BadLines()).write()
        if counts.textless:
            say(f"Rows that have no text, and were all kept: {counts.textless:,}")
        if job.n_conflicts:
            say(
                f"Duplicates that were kept because their labels differ: {job.n_conflicts:,}; "
                "--ignore-labels drops them too."
            )
        n_dropped = counts.read - counts.kept
        say(
            f"Read {counts.read:,} rows, dropped {n_dropped:,} as duplicates "
            f"({n_dropped / max(1, counts.read):.1%}), kept {counts.kept:,}"
        )


class _KeepFirsts(KeepRows):
    """Keeps the first row that has each label in each group of duplicates."""

    def __init__(self, options: Namespace) -> None:
        self._exact, self._named = options.exact, options.label or []
        labels = () if options.ignore_labels else tuple(options.label or [LABEL])
        self.needs = Needs(columns=labels, reads_twice=True)
        self._flags: dict[Hashable, np.ndarray] = {}
        self.n_conflicts = 0

    def survey(self, map_chunks: MapChunks) -> None:
        keys, labels, filled = [], [], set[str]()
        with VerifiedSearch() as search:
            for key, fingerprints, label_hashes, columns in map_chunks(self._look_at):
                search.add(fingerprints)
                keys.append(key)
                labels.append(label_hashes)
                filled |= columns
            if not keys:
                return
            if missing := [name for name in self._named if name not in filled]:
                raise DCQError(f"--label names the column {missing[0]!r}, which no row has")
            firsts = search.first_rows()
        kept = firsts == np.arange(len(firsts))
        if filled:
            n_groups, pairs = kept.sum(), firsts.view(np.uint64) * _ODD + np.concatenate(labels)
            kept = first_equal(pairs) == np.arange(len(firsts))
            self.n_conflicts = int(kept.sum() - n_groups)
        ends = np.cumsum(list(map(len, labels)))
        self._flags = dict(zip(keys, np.split(kept, ends[:-1]), strict=True))

    def flags(self, rows: Rows) -> np.ndarray:
        return self._flags[rows.key]

    def _look_at(self, rows: Rows) -> tuple[Hashable, Fingerprints, np.ndarray, set[str]]:
        """Return a chunk's key, fingerprints and hashes of labels, and its columns of labels."""
        hashes, filled, blank = np.zeros(len(rows.inputs), np.uint64), set(), from_strings([""])
        for name in self.needs.columns:
            hashes *= _ODD
            if name in rows.inputs.column_names and rows.inputs[name].null_count < len(hashes):
                cells = pc.coalesce(pa.table({name: as_strings(rows.inputs[name])})[name], blank[0])
                spellings = utf8_rows(pc.utf8_trim_whitespace(cells).combine_chunks())
                # A blank label adds nothing, as a missing column does.
                hashes += spellings.hashes() * (spellings.lengths > 0)
                filled.add(name)
        return rows.key, Fingerprints.of(rows.inputs, self._exact), hashes, filled
