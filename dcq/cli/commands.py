"""One function per command."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import dask
import pandas as pd
import pyarrow as pa

import dcq
from dcq.analyses.prevalence import WITHOUT_LABELS
from dcq.cli.common import (
    asks_for_cluster,
    check_output,
    check_outputs_differ,
    cluster,
    say,
    with_read_options,
)
from dcq.corpus.frames import whole_frame
from dcq.estimators.classifier import DCQClassifier, load
from dcq.evaluation.scores import positive_class
from dcq.files.dataset import Dataset
from dcq.files.formats import no_labels, open_sources, open_tables
from dcq.files.records import CHUNK_BYTES
from dcq.files.table import BadLines, ReadOptions, find_column, missing_column
from dcq.files.writing import checked_format, write_table
from dcq.support.atomic import is_stream
from dcq.support.columns import LABEL, REPRESENTATIVE, TEXT
from dcq.support.errors import DCQError, check_count
from dcq.support.locations import location, without_secrets
from dcq.support.terminal import printable
from dcq.text.inputs import is_blank, is_dask, text_table

_SMALL_BYTES = 20_000_000
_SUSPECTS_PRINTED = 20
_DATA_OF = {"demo": "a generated corpus", "sentiment140": "the test rows of Sentiment140"}


class _Rows(NamedTuple):
    frame: Any  # Of pandas if it is small, and otherwise of Dask.
    text_columns: tuple[str, ...]
    n_bytes: int  # Roughly, unpacked.
    source: str  # The first, as a message may name it.

    @property
    def labels(self) -> Any:
        return self.frame[LABEL]

    def column(self, role: str, name: str) -> Any:
        """The one that an option names, whatever its letter case."""
        columns = list(self.frame.columns)
        if not (found := find_column(name, columns)):
            raise missing_column(role, name, columns, self.source)
        return self.frame[found]

    def inputs(self, model: Any) -> Any:
        return self.frame[sorted({TEXT, *model.model_.columns}.intersection(self.frame.columns))]


def demo(options: Namespace) -> None:
    check_count("--rows", options.rows, 100)
    check_count("--seed", options.seed, 0)
    say(f"This corpus of {options.rows:,} texts is generated, and 8% of its labels are wrong.")
    rows = dcq.generate_corpus(options.rows, options.seed)
    train, test = rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 :]
    test = test[~test[TEXT].isin(train[TEXT])]
    with _running(options):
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
    with _running(options):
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
    model = _learner(options, metric=options.metric, min_precision=options.min_precision)
    check_count("--unlabelled-rows", options.unlabelled_rows)
    check_outputs_differ(options.output, "--report", options.report)
    if options.start:
        model = _to_update(options, model)
    elif options.fade:
        raise DCQError("--fade is for updating a model; name one with --from")
    rows = _read(options, options.label or LABEL, options.start and model)
    unlabelled = _read(options, None, data=options.unlabelled) if options.unlabelled else None
    flags = find_column(REPRESENTATIVE, list(rows.frame.columns))
    about_rows = {
        "groups": rows.column("group", options.group) if options.group else None,
        "representative": rows.frame[flags] if flags else None,
    }
    with _running(options, rows, unlabelled):
        if options.start:
            model.partial_fit(rows.inputs(model), rows.labels, fade=options.fade, **about_rows)
        else:
            model.fit(rows.frame[TEXT], rows.labels, **about_rows)
            model.model_ = replace(model.model_, text_columns=rows.text_columns)
        saved, remark = model, ""
        if unlabelled:
            budget = {
                "max_rows": options.unlabelled_rows,
                "max_seconds": options.unlabelled_seconds,
            }
            saved = model.distill(unlabelled.inputs(model), **budget)
            remark = "These are the teacher's scores."
            say(
                f"The saved model agrees with its teacher on {saved.agreement_:.1%} of unseen texts"
            )
        saved.save(options.output)
        if (report := model.validation_) is not None:
            report.positive = positive_class(model.model_.labels, options.positive_label)
            _show(report, options, remark)
        _sum_up(model, saved, options.output)


def _sum_up(model: Any, saved: Any, output: str) -> None:
    sys.stdout.flush()
    if model.n_copies_:
        say(f"Rows that were copies of another: {model.n_copies_:,}")
    if model.n_unlabelled_:
        say(f"Rows left out for having no label: {model.n_unlabelled_:,}")
    if model.n_textless_:
        say(f"Rows with no text: {model.n_textless_:,}")
    sizes = saved.cluster_sizes_
    say(
        f"Saved {without_secrets(output)}: {sizes.sum():,} rows, "
        f"{len(model.classes_)} classes, k = {len(sizes)}"
    )


def audit(options: Namespace) -> None:
    if options.output:
        checked_format(location(options.output))
    model, rows = _learner(options), _read(options, options.label or LABEL)
    model.set_params(n_clusters=options.clusters or 1)
    with _running(options, rows):
        found = dcq.suspect_labels(rows.frame[TEXT], rows.labels, model, max_rows=options.max_rows)
        if options.output:
            write_table(
                pa.Table.from_pandas(found.reset_index()), location(options.output), options.raw
            )
        elif len(found):
            first = found[:_SUSPECTS_PRINTED].reset_index()
            print(
                printable(
                    first.to_string(index=False, max_colwidth=60, float_format="{:.4f}".format)
                )
            )
        say(f"For {len(found):,} rows, a model that had not seen them preferred another label")


def _to_update(options: Namespace, asked: Any) -> Any:
    """The model of --from, whose settings the command line cannot change."""
    if options.json or options.report:
        raise DCQError("an update holds no rows out to report on; run dcq evaluate after it")
    model, usual = load(options.start, options.trust), DCQClassifier().get_params()
    given = {
        name: value for name, value in asked.get_params(deep=False).items() if value != usual[name]
    }
    kept = model.get_params(deep=False) | {"n_clusters": len(model.cluster_sizes_)}
    kept["language"] = model.language or "en"
    if linear := given.pop("linear", None):
        given |= {name: value for name, value in linear.get_params().items() if value is not None}
        kept |= model.linear.get_params() if model.linear else {}
    for name, value in given.items():
        chosen = model.choices_.get(name, [None])[0]
        if name != "random_state" and _plain(value) not in map(_plain, (kept.get(name), chosen)):
            raise DCQError(
                f"with --from, {name} stays as {options.start} has it; leave its option out"
            )
    return model


def _plain(setting: Any) -> Any:
    return set(setting) if isinstance(setting, list | tuple) else setting


def evaluate(options: Namespace) -> None:
    model = load(options.model, options.trust)
    rows = _read(options, options.label or LABEL, model)
    with _running(options, rows):
        rows = _with_texts_only(rows)
        _show(model.evaluate(rows.inputs(model), rows.labels, options.positive_label), options)


def _with_texts_only(rows: _Rows) -> _Rows:
    """`dcq predict` gives the others no label, so there is nothing to score."""
    texts = rows.frame[TEXT]
    blank = (
        texts.map_partitions(_flag_blank, meta=(TEXT, bool))
        if is_dask(texts)
        else _flag_blank(texts)
    )
    if not (n_blank := dask.compute(blank.sum())[0]):
        return rows
    say(f"Rows left out for having no text: {n_blank:,}")
    return rows._replace(frame=rows.frame[~blank])


def _flag_blank(texts: pd.Series) -> pd.Series:
    return pd.Series(is_blank(text_table(texts)), texts.index, name=TEXT)


def compress(options: Namespace) -> None:
    check_output(options.output, [options.model])
    model = load(options.model, options.trust)
    rows = _read(options, options.label or LABEL, model) if options.data else None
    with _running(options, rows):
        small = model.compress(options.size, *((rows.inputs(model), rows.labels) if rows else ()))
        small.save(options.output)
        if "compression" in small.choices_:
            say("Of the model, " + small.choices_["compression"][1])
        for name, (before, after) in getattr(small, "compression_cost_", {}).items():
            print(f"{name} {before:.4f} before, {after:.4f} after")
        saved = location(options.output)
        size = "" if is_stream(saved) else f": {saved.stat().st_size:,} bytes"
        say(f"Saved {without_secrets(options.output)}{size}")


def shares(options: Namespace) -> None:
    if options.output:
        checked_format(location(options.output))
    model = load(options.model, options.trust)
    rows = _read(options, None, model)
    sample = None
    if options.labelled:
        sample = _read(options, options.label or LABEL, model, options.labelled)
    names = [rows.column("by", name).name for name in options.by]
    labelled = sample and sample.frame.assign(**{name: sample.column("by", name) for name in names})
    by = rows.frame[list(dict.fromkeys(names))] if names else None
    with _running(options, rows, sample):
        table = model.estimate_shares(
            rows.inputs(model), by, every=options.every, labelled=labelled
        )
        if options.output:
            write_table(pa.Table.from_pandas(table), location(options.output))
        else:
            print(printable(table.to_string(index=False, float_format="{:.4f}".format)), flush=True)
        if sample is None:
            say(f"{WITHOUT_LABELS} Give one with --labelled.")


def train_tagger(options: Namespace) -> None:
    from dcq.text import tagger_training, treebank

    check_output(options.output, [*options.treebanks, *options.test])
    sentences = [sentence for path in options.treebanks for sentence in treebank.read_conllu(path)]
    tagger_training.train_tagger(sentences, options.output, options.seed)
    say(f"Saved {options.output}, trained on {len(sentences):,} sentences")
    for path in options.test:
        scores = treebank.score_tagger(
            dcq.PosTagger(weights=options.output), treebank.read_conllu(path)
        )
        print(
            printable(f"{path}:"),
            ", ".join(f"{name} {score:.2%}" for name, score in scores.items()),
        )


@contextmanager
def _running(options: Namespace, *inputs: _Rows | None) -> Iterator[None]:
    """Small inputs are done before a cluster would have started."""
    if vars(options).get("report"):
        check_output(
            options.report,
            [*vars(options).get("data", []), *(vars(options).get(n) for n in ("model", "path"))],
        )
    check_count("--workers", 1 if options.workers is None else options.workers)
    is_small = inputs and sum(own.n_bytes for own in inputs if own) < _SMALL_BYTES
    if is_small and not asks_for_cluster(options) and not vars(options).get("encoder"):
        with dask.config.set(num_workers=options.workers), dcq.progress():
            yield
        return
    with cluster(options), dcq.progress():
        yield
        if not inputs and not options.keep_open:
            say("Add --keep-open to keep the dashboard up, or --report run.html to save it.")


def _learner(options: Namespace, **settings: Any) -> Any:
    given = {name: getattr(options, name) for name in ("language", "encoder", "label_separator")}
    return _classifier(options, **given, **settings)


def _classifier(options: Namespace, **settings: Any) -> Any:
    fixed = (
        options.ngrams and options.ngrams.split(","),
        options.characters,
        options.C,
        options.trees,
    )
    return DCQClassifier(
        options.clusters,
        preset=options.preset,
        linear=dcq.Linear(*fixed) if fixed != (None,) * len(fixed) else None,
        random_state=options.seed,
        work_dir=options.work_dir,
        **settings,
    )


def _read(options: Namespace, label: Any, model: Any = None, data: Any = None) -> _Rows:
    sources = open_sources(data or options.data, options.format, options.encoding)
    if vars(options).get("output"):
        check_output(options.output, [vars(options).get("model"), *(s.file.name for s in sources)])
    expansions = {own.file: 4 if own.codec or own.member else 1 for own in sources}
    n_bytes = sum((file.size or _SMALL_BYTES) * times for file, times in expansions.items())

    def rows(reading: ReadOptions) -> _Rows:
        opened = open_tables(sources, options.format, reading)
        if n_bytes < _SMALL_BYTES:
            frame = whole_frame(Dataset(opened, reading))
        else:
            from dcq.corpus.reading import as_frame  # Dask's frames take long to import.

            frame = as_frame(Dataset(opened, reading))
        if label and LABEL not in frame.columns:
            raise no_labels(opened, LABEL)
        return _Rows(frame, reading.texts, n_bytes, without_secrets((data or options.data)[0]))

    remembered = model.model_.text_columns if model else ()
    found = with_read_options(
        options, label, CHUNK_BYTES, remembered, bad_lines := BadLines(), rows
    )
    bad_lines.warn()
    return found


def _show(report: Any, options: Namespace, remark: str = "", **more: Any) -> None:
    if options.report:
        inputs = vars(options).get("data", [])
        model = vars(options).get("model") or vars(options).get("output")
        # A page names no local path.
        names = list(map(_last_name, inputs))
        data = ", ".join(names[:5]) + ", ..." * (len(names) > 5) or _DATA_OF.get(
            options.command, ""
        )
        noted = replace(report, context=report.context._replace(notes=[remark] * bool(remark)))
        noted.to_html(
            options.report, options.examples, data=data, model=_last_name(model) if model else ""
        )
    text = f"{report.to_text(options.verbose)}\n\n{remark}".rstrip()
    print(json.dumps(report.to_dict() | more) if options.json else text)


def _last_name(path: str) -> str:
    name = PurePath(without_secrets(path)).name
    return name if name not in ("", "..") else Path(path).resolve().name
