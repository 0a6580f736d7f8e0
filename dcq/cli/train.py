"""`dcq train`: train a classifier on labelled texts, or update one, and save it."""

import shlex
import sys
import warnings
from argparse import ArgumentParser, Namespace
from copy import replace
from typing import Any

from dcq.analyses.learning_curve import MIN_SCORED_ROWS, label_gain
from dcq.cli import option_groups
from dcq.cli.batches import as_filled_in
from dcq.cli.common import check_outputs_differ, say
from dcq.cli.estimator_runs import classifier_for_corpus, name_training_data, running, show_report
from dcq.cli.loading import InputRows, read_rows
from dcq.corpus.groups import TooFewRepresentativeError, warn_of_too_few
from dcq.estimators.classifier import DCQClassifier
from dcq.estimators.saved import load
from dcq.evaluation.scores import positive_class
from dcq.support.columns import LABEL, REPRESENTATIVE, TEXT
from dcq.support.errors import DCQError, check_count
from dcq.support.locations import without_secrets

# The learning curve takes six more fits, which would be slow on more rows than batches have.
_MAX_ROWS_OF_BATCHES = 20_000


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_training(parser)
    option_groups.add_corpus(parser)
    option_groups.add_reading(parser)
    option_groups.add_label(parser)
    option_groups.add_report(parser)
    option_groups.add_trust(parser)
    parser.add_argument("data", nargs="+", help="the labelled texts: files, folders, globs or URLs")
    parser.add_argument(
        "-o", "--output", required=True, metavar="MODEL", help="where to save the model"
    )
    parser.add_argument(
        "--group",
        metavar="COLUMN",
        help="hold out together all rows with one value in this column, such as an author",
    )
    parser.add_argument(
        "--metric",
        choices=["f1", "accuracy"],
        default="f1",
        help="what predictions aim at; f1, the default, favours rare classes",
    )
    parser.add_argument(
        "--min-precision",
        type=float,
        metavar="P",
        help="abstain when unsure, so that this fraction of the answers is right",
    )
    parser.add_argument(
        "--unlabelled",
        nargs="+",
        action="extend",
        metavar="DATA",
        help="label these texts with the trained model, and save a faster one trained on them",
    )
    parser.add_argument(
        "--unlabelled-rows",
        type=int,
        default=100_000,
        metavar="N",
        help="label at most this many of those texts; by default 100,000",
    )
    parser.add_argument(
        "--unlabelled-seconds",
        type=float,
        metavar="S",
        help="stop labelling those texts after this long",
    )
    parser.add_argument(
        "--from",
        dest="start",
        metavar="MODEL",
        help="update this model with the rows, and do not start afresh",
    )
    parser.add_argument(
        "--fade",
        type=float,
        default=0.0,
        metavar="FRACTION",
        help="with --from, the fraction of the old rows' weight to forget; by default 0",
    )


def run(options: Namespace) -> None:
    model = classifier_for_corpus(
        options, metric=options.metric, min_precision=options.min_precision
    )
    check_count("--unlabelled-rows", options.unlabelled_rows)
    check_outputs_differ(options.output, "--report", options.report)
    if options.start:
        model = _model_to_update(options, model)
    elif options.fade:
        raise DCQError("--fade is for updating a model; name one with --from")
    rows = read_rows(options, options.label or LABEL, options.start and model)
    separator = model.model_.labels.separator if options.start else options.label_separator
    rows = as_filled_in(rows, separator)
    unlabelled = read_rows(options, None, data=options.unlabelled) if options.unlabelled else None
    flags = rows.frame[REPRESENTATIVE] if REPRESENTATIVE in rows.frame.columns else None
    fit_params = {
        "groups": rows.column("group", options.group) if options.group else None,
        "representative": flags,
    }
    with running(options, rows, unlabelled):
        if options.start:
            model.partial_fit(rows.inputs(model), rows.labels, fade=options.fade, **fit_params)
        else:
            _fit(model, rows, fit_params)
            model.model_ = replace(model.model_, text_columns=rows.text_columns)
            name_training_data(model, options)
        saved, remark = model, ""
        if unlabelled:
            budget = {
                "max_rows": options.unlabelled_rows,
                "max_seconds": options.unlabelled_seconds,
            }
            saved = model.distill(unlabelled.inputs(model), **budget)
            remark = "These scores are the teacher's: the model that labelled the unlabelled texts."
            say(
                f"The saved model agrees with its teacher on {saved.agreement_:.1%} of unseen "
                "texts."
            )
        saved.save(options.output)
        if (report := model.validation_) is not None:
            report.positive = positive_class(model.model_.labels, options.positive_label)
            show_report(report, options, remark)
        advice = ""
        if flags is not None and not options.start:
            advice = _advice_on_labelling(model, rows, fit_params)
        _print_summary(model, saved, options, advice)


def _fit(model: DCQClassifier, rows: InputRows, fit_params: dict[str, Any]) -> None:
    """Fit the model, even on a batch whose representative rows have no labels yet."""
    try:
        model.fit(rows.frame[TEXT], rows.labels, **fit_params)
    except TooFewRepresentativeError:
        model.fit(rows.frame[TEXT], rows.labels, groups=fit_params["groups"])
        warn_of_too_few(0)


def _advice_on_labelling(model: DCQClassifier, rows: InputRows, fit_params: dict[str, Any]) -> str:
    """Say whether more labels are still helping, if that is quick to find out."""
    if model.cluster_sizes_.sum() > _MAX_ROWS_OF_BATCHES:
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):  # The fit has given them already.
            return str(label_gain(rows.frame[TEXT], rows.labels, model=model, **fit_params))
    except TooFewRepresentativeError:
        return (
            "It is too early to tell whether more labels are helping, as that takes "
            f"{MIN_SCORED_ROWS} labelled representative rows."
        )


def _print_summary(
    model: DCQClassifier, saved: DCQClassifier, options: Namespace, advice: str
) -> None:
    """Say what became of the rows, what was saved, and what to do next."""
    sys.stdout.flush()
    say("")
    if model.n_unlabelled_:
        say(f"Rows left out for having no label: {model.n_unlabelled_:,}")
    if model.n_textless_:
        say(f"Rows with no text: {model.n_textless_:,}")
    output, n_rows = without_secrets(options.output), saved.cluster_sizes_.sum()
    say(f"Saved {output}: {len(model.classes_):,} classes, trained on {n_rows:,} rows.")
    if advice:
        say(advice)
    model_name = shlex.quote(output)
    say(f"To label new texts:      dcq predict {model_name} NEW_DATA -o labelled.csv")
    say(f"To score it on a test:   dcq evaluate {model_name} TEST_DATA --report report.html")
    if not (options.verbose or options.start or options.json):
        say("Add --verbose to see the confusions, and the settings that training chose.")


def _model_to_update(options: Namespace, asked: DCQClassifier) -> DCQClassifier:
    """Load the model of --from, and refuse any option that would change its settings.

    `asked` is the classifier that the command line describes.
    """
    if options.json or options.report:
        raise DCQError("an update holds no rows out to report on; run dcq evaluate after it")
    model = load(options.start, options.trust, kind=DCQClassifier)
    defaults = DCQClassifier().get_params()
    given = {
        name: value
        for name, value in asked.get_params(deep=False).items()
        if value != defaults[name]
    }
    kept = model.get_params(deep=False) | {"n_clusters": len(model.cluster_sizes_)}
    kept["language"] = model.language or "en"
    if linear := given.pop("linear", None):
        given |= {name: value for name, value in linear.get_params().items() if value is not None}
        kept |= model.linear.get_params() if model.linear else {}
    for name, value in given.items():
        chosen = model.choices_.get(name, [None])[0]
        if name != "random_state" and _unordered(value) not in map(
            _unordered, (kept.get(name), chosen)
        ):
            raise DCQError(
                f"with --from, {name} stays as it is in {options.start}; leave its option out"
            )
    return model


def _unordered(setting: object) -> object:
    return set(setting) if isinstance(setting, list | tuple) else setting
