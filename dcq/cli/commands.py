"""One function per command."""

import json
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import pyarrow as pa

import dcq
from dcq.cli.predict_files import predict_to_file
from dcq.corpus.reading import open_sources, read_sources
from dcq.files.records import CHUNK_BYTES
from dcq.files.table import ReadOptions, find_column, missing_column
from dcq.files.web import without_secrets
from dcq.files.writing import check_suffix, write_tables
from dcq.support.checks import check_count, check_share
from dcq.support.columns import LABEL, TEXT
from dcq.support.errors import DCQError
from dcq.support.terminal import printable


def demo(options: Namespace) -> None:
    check_count("--rows", options.rows, 100)
    check_count("--seed", options.seed, 0)
    _say(f"This corpus of {options.rows:,} texts is generated, and 8% of its labels are wrong.")
    rows = dcq.generate_corpus(options.rows, options.seed)
    train, test = rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 :]
    with _cluster(options):
        model = _classifier(options).fit(train[TEXT], train[LABEL])
        report = model.evaluate(test[TEXT], test[LABEL], options.positive_label)
        remark = "The corpus is generated, so these scores say nothing about real text."
        _show(report, options, remark, corpus="generated")


def sentiment140(options: Namespace) -> None:
    from dcq.corpus.sentiment140 import download

    path, model = options.path or download(), _classifier(options)
    if options.recipe:
        model = dcq.recipe(options.recipe, options.seed)
        model.set_params(n_clusters=options.clusters or model.n_clusters, work_dir=options.work_dir)
    with _cluster(options):
        train, test, manual = dcq.read_sentiment140(
            path, options.recipe or "checksum", options.seed
        )
        model.fit(train[TEXT], train[LABEL])
        report = model.evaluate(test[TEXT], test[LABEL], options.positive_label)
        if manual is None:
            _show(report, options)
            return
        by_hand = model.evaluate(manual[TEXT], manual[LABEL], options.positive_label)
        scores = {
            name: getattr(by_hand, name) for name in ("accuracy", "precision", "recall", "f1")
        }
        listed = ", ".join(f"{name} {score:.4f}" for name, score in scores.items())
        remark = f"On the {by_hand.n_rows} non-neutral tweets of the manual test set: {listed}"
        _show(report, options, remark, manual_test={"n_rows": by_hand.n_rows, **scores})


def train(options: Namespace) -> None:
    rows = _labelled_rows(options)
    model = _classifier(
        options,
        language=options.language,
        encoder=options.encoder,
        label_separator=options.label_separator,
    )
    unlabelled = options.unlabelled and _read(
        Namespace(**vars(options) | {"data": options.unlabelled}), None
    )
    check_count("--unlabelled-rows", options.unlabelled_rows)
    if options.start:
        model = _to_update(options, model)
    elif options.fade:
        raise DCQError("--fade is for updating a model; name one with --from")
    with _cluster(options):
        if options.start:
            model.partial_fit(_inputs(model, rows), rows[LABEL], fade=options.fade)
        else:
            model.fit(rows[TEXT], rows[LABEL])
        saved = model
        if options.unlabelled:
            budget = {
                "max_rows": options.unlabelled_rows,
                "max_seconds": options.unlabelled_seconds,
            }
            saved = model.distill(_inputs(model, unlabelled), **budget)
            _say(
                f"The saved model agrees with its teacher on {saved.agreement_:.1%} of unseen texts"
            )
        saved.save(options.output)
    if "encoder" in model.choices_:
        _say("Encoder: {}; {}".format(*model.choices_["encoder"]))
    if model.n_copies_:
        _say(f"Rows that were copies of another, and counted with it as one: {model.n_copies_:,}")
    if model.n_unlabelled_:
        _say(f"Rows left out for having no label: {model.n_unlabelled_:,}")
    sizes = saved.cluster_sizes_
    _say(
        f"Saved {options.output}: {sizes.sum():,} rows, {len(model.classes_)} classes, "
        f"k = {len(sizes)}"
    )


def _to_update(options: Namespace, asked: Any) -> Any:
    """The model of --from, whose settings the command line cannot change."""
    model, usual = dcq.load(options.start, options.trust), dcq.DCQClassifier().get_params()
    for name, value in asked.get_params(deep=False).items():
        if value not in (usual[name], getattr(model, name)) and name != "random_state":
            raise DCQError(
                f"with --from, {name} stays as {options.start} has it; leave its option out"
            )
    return model


def _inputs(model: Any, rows: dd.DataFrame) -> dd.DataFrame:
    return rows[sorted({TEXT, *model.model_.columns}.intersection(rows.columns))]


def predict(options: Namespace) -> None:
    check_suffix(options.output)
    check_share("--min-probability", options.min_probability or 0)
    model, rows = dcq.load(options.model, options.trust), _read(options, None, as_written=True)
    text = find_column(options.text, list(rows.columns)) or TEXT
    with _cluster(options):
        n_escaped = predict_to_file(
            model.model_, rows, text, options.output, options.raw, options.min_probability
        )
    if n_escaped:
        _say(
            f"Escaped {n_escaped:,} cells that start with =, +, - or @, by an apostrophe, so that "
            "a spreadsheet cannot run them; --raw leaves them as they are."
        )
    _say(f"Wrote {options.output}")


def evaluate(options: Namespace) -> None:
    model, rows = dcq.load(options.model, options.trust), _labelled_rows(options)
    with _cluster(options):
        _show(model.evaluate(_inputs(model, rows), rows[LABEL], options.positive_label), options)


def shares(options: Namespace) -> None:
    if options.output:
        check_suffix(options.output)
    model, rows = dcq.load(options.model, options.trust), _read(options, None)
    by = options.by and find_column(options.by, list(rows.columns))
    if options.by and not by:
        raise missing_column("by", options.by, list(rows.columns), without_secrets(options.data[0]))
    with _cluster(options):
        table = model.estimate_shares(_inputs(model, rows), rows[by] if by else None)
        if options.output:
            write_tables([pa.Table.from_pandas(table)], options.output)
        else:
            print(printable(table.to_string(index=False, float_format="{:.4f}".format)))


def train_tagger(options: Namespace) -> None:
    from dcq.text import tagger_training, treebank

    _check_output(options.output, [*options.treebanks, *options.test])
    sentences = [sentence for path in options.treebanks for sentence in treebank.read_conllu(path)]
    tagger_training.train_tagger(sentences, options.output, options.seed)
    _say(f"Saved {options.output}, trained on {len(sentences):,} sentences")
    for path in options.test:
        scores = treebank.score_tagger(
            dcq.PosTagger(weights=options.output), treebank.read_conllu(path)
        )
        print(
            printable(f"{path}:"),
            ", ".join(f"{name} {score:.2%}" for name, score in scores.items()),
        )


@contextmanager
def _cluster(options: Namespace) -> Iterator[None]:
    if vars(options).get("report"):
        _check_output(
            options.report,
            [*vars(options).get("data", []), *(vars(options).get(n) for n in ("model", "path"))],
        )
    with (
        dcq.local_cluster(options.workers, memory_limit=options.memory_limit) as client,
        dcq.progress(),
    ):
        yield
        if options.keep_open:
            sys.stdout.flush()
            _say(f"The dashboard stays open at {dcq.add_dashboard(client)}; Ctrl-C closes it.")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()
        elif options.command in ("demo", "sentiment140"):
            _say("Add --keep-open to keep the dashboard up, or --report run.html to save it.")


def _classifier(options: Namespace, **settings: Any) -> Any:
    fixed = (
        options.ngrams and options.ngrams.split(","),
        options.characters,
        options.C,
        options.trees,
    )
    return dcq.DCQClassifier(
        options.clusters,
        preset=options.preset,
        linear=dcq.Linear(*fixed) if fixed != (None,) * len(fixed) else None,
        random_state=options.seed,
        work_dir=options.work_dir,
        **settings,
    )


def _read(options: Namespace, label: str | None, as_written: bool = False) -> dd.DataFrame:
    sources = open_sources(options.data, options.format, options.encoding)
    if vars(options).get("output"):
        _check_output(options.output, [vars(options).get("model"), *(s.path for s in sources)])
    wanted = ReadOptions(options.text, label, options.sep, CHUNK_BYTES)
    return read_sources(sources, options.format, wanted, as_written)


def _labelled_rows(options: Namespace) -> dd.DataFrame:
    rows = _read(options, options.label)
    if LABEL not in rows.columns:
        columns = [options.text if name == TEXT else name for name in rows.columns]
        raise missing_column(LABEL, options.label, columns, without_secrets(options.data[0]))
    return rows


def _check_output(output: Path, inputs: list) -> None:
    """Before the work, not after it."""
    if output.is_dir() or not output.parent.is_dir():
        raise DCQError(f"cannot write {output}: it is a folder, or is not in one that exists")
    for path in map(Path, filter(None, inputs)):
        if output.exists() and path.exists() and output.samefile(path):
            raise DCQError(f"{output} is an input of this command; choose another name for -o")


def _show(report: Any, options: Namespace, remark: str = "", **more: Any) -> None:
    if options.report:
        report.to_html(options.report)
    print(json.dumps(report.to_dict() | more) if options.json else f"{report}\n\n{remark}".rstrip())


def _say(message: str) -> None:
    print(message, file=sys.stderr)
