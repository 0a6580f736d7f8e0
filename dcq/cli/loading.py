"""Reading the data that a command names into a pandas or Dask frame."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from dcq.cli.common import check_output, with_read_options
from dcq.cli.provenance import described_data, provenance_of, recording_warnings
from dcq.corpus.frames import whole_frame
from dcq.estimators.classifier import DCQClassifier
from dcq.files.dataset import Dataset
from dcq.files.formats import no_labels, open_sources, open_tables
from dcq.files.records import CHUNK_BYTES
from dcq.files.table import BadLines, ReadOptions, find_column, missing_column
from dcq.support.columns import LABEL, TEXT
from dcq.support.locations import without_secrets

if TYPE_CHECKING:
    import dask.dataframe as dd

# Inputs under this size are read into pandas, and are done before a cluster would have started.
_SMALL_BYTES = 20_000_000
# Compressed files and archives are assumed to grow this many times when they are unpacked.
_ASSUMED_COMPRESSION_RATIO = 4


class InputRows(NamedTuple):
    """The rows of a command's input files."""

    frame: pd.DataFrame | dd.DataFrame  # It is a pandas frame if the input is small.
    text_columns: tuple[str, ...]
    n_bytes: int  # An estimate of the unpacked size.
    source: str  # The first path, as a message may show it.

    @property
    def labels(self) -> pd.Series | dd.Series:
        return self.frame[LABEL]

    def column(self, role: str, name: str) -> pd.Series | dd.Series:
        """Return the column that an option names, whatever its letter case."""
        columns = list(self.frame.columns)
        if not (found := find_column(name, columns)):
            raise missing_column(role, name, columns, self.source)
        return self.frame[found]

    def groups(self, names: Sequence[str]) -> pd.DataFrame | dd.DataFrame | None:
        """Return the columns that --by names, if it names any."""
        found = [self.column("by", name).name for name in names]
        return self.frame[list(dict.fromkeys(found))] if found else None

    def inputs(self, model: DCQClassifier) -> pd.DataFrame | dd.DataFrame:
        """Return the columns that the model reads."""
        return self.frame[sorted({TEXT, *model.model_.columns}.intersection(self.frame.columns))]


def are_small(inputs: Iterable[InputRows | None]) -> bool:
    """Tell whether the inputs together are too small to be worth starting a cluster for."""
    return sum(rows.n_bytes for rows in inputs if rows) < _SMALL_BYTES


def read_rows(
    options: Namespace,
    label: str | Sequence[str] | None,
    model: DCQClassifier | None = None,
    data: list[str] | None = None,
) -> InputRows:
    """Read `data`, or by default the command's DATA, and check that -o is none of its files.

    `label` names the columns of labels, and is None for unlabelled data. A `model` supplies the
    default text columns.
    """
    paths, provenance = data or options.data, provenance_of(options)
    provenance.paths += paths
    with recording_warnings(options):
        sources = open_sources(paths, options.format, options.encoding)
    if vars(options).get("output"):
        check_output(
            options.output, [vars(options).get("model"), *(source.file.name for source in sources)]
        )
    ratios = {
        source.file: _ASSUMED_COMPRESSION_RATIO if source.codec or source.member else 1
        for source in sources
    }
    n_bytes = sum((file.size or _SMALL_BYTES) * ratio for file, ratio in ratios.items())

    def rows(reading: ReadOptions) -> InputRows:
        opened = open_tables(sources, options.format, reading)
        if n_bytes < _SMALL_BYTES:
            frame = whole_frame(Dataset(opened, reading))
        else:
            from dcq.corpus.reading import as_frame  # Dask's frames take long to import.

            frame = as_frame(Dataset(opened, reading))
        if label and LABEL not in frame.columns:
            raise no_labels(opened, LABEL)
        if label:
            provenance.data = described_data(paths, reading.texts, reading.labels)
        return InputRows(frame, reading.texts, n_bytes, without_secrets(paths[0]))

    model_columns = model.model_.text_columns if model else ()
    with recording_warnings(options):
        found = with_read_options(
            options, label, CHUNK_BYTES, model_columns, bad_lines := BadLines(), rows
        )
        bad_lines.warn()
    return found
