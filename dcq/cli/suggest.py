"""`dcq suggest`: write a batch of texts that are worth labelling."""

import shlex
from argparse import ArgumentParser, Namespace

import pandas as pd
import pyarrow as pa

from dcq.analyses.suggesting import MAX_BATCH, choose_batch
from dcq.cli import option_groups
from dcq.cli.batches import read_as_batches
from dcq.cli.common import say
from dcq.cli.estimator_runs import running
from dcq.cli.loading import InputRows, read_rows
from dcq.estimators.saved import load
from dcq.files.table import column_key, find_column
from dcq.files.writing import checked_format, write_table
from dcq.pipeline.settings import seed_of
from dcq.support.atomic import is_stream
from dcq.support.columns import LABEL, REPRESENTATIVE, ROW, TEXT
from dcq.support.errors import DCQError, check_count
from dcq.support.locations import location, reaching, without_secrets
from dcq.text.inputs import is_dask

_POSITION = "row"


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_reading(parser)
    option_groups.add_trust(parser)
    parser.add_argument(
        "data", nargs="+", help="the texts to choose from: files, folders, globs or URLs"
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="BATCH",
        help="where to write the batch: a .csv, .tsv, .jsonl or .parquet file",
    )
    parser.add_argument(
        "-n", type=int, default=200, help="the number of texts in the batch; by default 200"
    )
    parser.add_argument(
        "--model",
        help="choose texts of which this model is unsure; by default typical texts are chosen",
    )
    parser.add_argument(
        "--exclude",
        nargs="+",
        action="extend",
        default=[],
        metavar="LABELLED",
        help="do not offer the texts of these files, such as earlier batches, or their duplicates",
    )
    parser.add_argument(
        "--hide",
        action="append",
        default=[],
        metavar="COLUMN",
        help="leave this column of the data out of the batch; repeat it for several; a column "
        "named label is always left out",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed; by default 0")
    parser.add_argument(
        "--raw",
        action="store_true",
        help="do not escape CSV cells that a spreadsheet would run as formulas",
    )


def run(options: Namespace) -> None:
    check_count("-n", options.n, 1, MAX_BATCH)
    checked_format(path := location(options.output))
    model = load(options.model, options.trust) if options.model else None
    rows = read_rows(options, None, model)
    offered = [_texts_of(options, given, rows.text_columns) for given in options.exclude]
    names = _batch_columns(rows, options.hide)
    _check_holds_no_work(options, names, rows.text_columns)
    with running(options, rows):
        batch = choose_batch(
            rows.frame,
            None if model is None else model.model_,
            options.n,
            pd.concat(offered) if offered else None,
            seed_of(options.seed),
            [name for name in names.values() if name not in (LABEL, REPRESENTATIVE, ROW)],
        )
        if not len(batch):
            raise DCQError("no text is left to offer, so no batch was written")
        batch = batch.append_column(LABEL, pa.nulls(len(batch), pa.large_string()))
        table = pa.table({written: batch[name] for written, name in names.items()})
        write_table(table, path, options.raw)
        output, n_random = without_secrets(options.output), sum(batch[REPRESENTATIVE].to_pylist())
        contents = f"{len(batch):,} texts, of which {n_random:,} are a random sample"
        say(f"Saved {output}: {contents if len(batch) > 1 else 'one text'}.")
        texts = [word for name in rows.text_columns for word in ("--text", name)]
        texts *= rows.text_columns != (TEXT,)
        batches = shlex.join([*map(without_secrets, options.exclude), output, *texts])
        say(f"Fill in its column {LABEL!r}, and then run: dcq train {batches} -o model.dcq")


def _texts_of(options: Namespace, path: str, columns: tuple[str, ...]) -> pd.Series:
    """Read the texts of one --exclude: as a batch if it is one, and otherwise as the data is."""
    rows = read_as_batches(options, [path], columns)
    rows = rows or read_rows(Namespace(**vars(options) | {"text": columns}), None, data=[path])
    return rows.frame[TEXT].compute() if is_dask(rows.frame) else rows.frame[TEXT]


def _batch_columns(rows: InputRows, hidden: list[str]) -> dict[str, str]:
    """Map each column of the batch's file to the column that it is filled from."""
    names = {TEXT: TEXT, LABEL: LABEL, REPRESENTATIVE: REPRESENTATIVE, _POSITION: ROW}
    hidden = [str(rows.column("hide", name).name) for name in hidden]
    left_out = {LABEL, f"original {LABEL}", REPRESENTATIVE}
    others = {
        name: name
        for name in rows.frame.columns
        if name != TEXT and name not in hidden and column_key(name) not in left_out
    }
    if len(rows.text_columns) > 1:  # They stay apart, so that a model learns their names.
        del names[TEXT]
        if f"original {TEXT}" in others:
            others[TEXT] = others.pop(f"original {TEXT}")
        fields = [find_column(name, list(others)) for name in rows.text_columns]
        if None in fields:
            raise DCQError("--hide cannot leave out a column of --text")
        names = {str(name): others.pop(name) for name in fields} | names
    elif rows.text_columns and column_key(rows.text_columns[0]) != TEXT:
        others[rows.text_columns[0]] = TEXT  # So one --text serves for the data and its batches.
    for written, name in others.items():
        while column_key(written) in map(column_key, names):
            written = f"original {written}"
        names[written] = name
    return names


def _check_holds_no_work(
    options: Namespace, columns: dict[str, str], texts: tuple[str, ...]
) -> None:
    """Refuse to replace a file, unless it is empty or a batch that nobody has added to."""
    with reaching(path := location(options.output)):
        if is_stream(path) or not path.exists() or not path.stat().st_size:
            return
    batch = read_as_batches(Namespace(**vars(options) | {"output": None}), [options.output], texts)
    if (
        batch is None
        or not set(batch.frame.columns) <= {*columns, TEXT, f"original {TEXT}"}
        or any(str(label).strip() for label in batch.labels.dropna())
    ):
        raise DCQError(
            f"{without_secrets(path)} exists and may hold labels, which would be lost; choose "
            "another name for -o, and give the earlier batches to --exclude"
        )
