"""What the commands that fit or score a `DCQClassifier` share: making it, running it, reporting."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from typing import Any, cast

import dask

import dcq
from dcq.cli.common import asks_for_cluster, check_output, cluster, say
from dcq.cli.loading import InputRows, are_small
from dcq.cli.provenance import provenance_of, recording_warnings, short_names
from dcq.estimators.classifier import DCQClassifier
from dcq.evaluation.report import Report
from dcq.support.errors import check_count

_CORPUS_OF = {"demo": "a generated corpus", "sentiment140": "Sentiment140"}


@contextmanager
def running(options: Namespace, *inputs: InputRows | None) -> Iterator[None]:
    """Run the block with progress bars, on threads if the inputs are small or else on a cluster.

    Small inputs are done before a cluster would have started.
    """
    if vars(options).get("report"):
        check_output(
            options.report,
            [
                *vars(options).get("data", []),
                *(vars(options).get(name) for name in ("model", "path")),
            ],
        )
    check_count("--workers", 1 if options.workers is None else options.workers)
    is_small = inputs and are_small(inputs)
    if is_small and not asks_for_cluster(options) and not vars(options).get("encoder"):
        with (
            dask.config.set(num_workers=options.workers),
            dcq.progress(),
            recording_warnings(options),
        ):
            yield
        return
    with cluster(options), dcq.progress(), recording_warnings(options):
        yield
        if not inputs and not options.keep_open:
            say(
                "To keep the dashboard open after the run, add --keep-open. To save the scores "
                "and plots as a page, add --report run.html."
            )


def make_classifier(options: Namespace, **settings: Any) -> DCQClassifier:
    """Make an unfitted classifier from the options of `option_groups.add_training`."""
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


def classifier_for_corpus(options: Namespace, **settings: Any) -> DCQClassifier:
    """Make an unfitted classifier that also follows the options of `option_groups.add_corpus`."""
    given = {name: getattr(options, name) for name in ("language", "encoder", "label_separator")}
    return make_classifier(options, **given, **settings)


def name_training_data(model: DCQClassifier, options: Namespace) -> None:
    """Record in a model that was just fitted which data it was, for its later reports to name."""
    model._fitted = replace(model._state, training_data=provenance_of(options).data)


def show_report(
    report: Report, options: Namespace, remark: str = "", **json_fields: object
) -> None:
    """Print the report as text or JSON, and save it as a page if --report asks for one."""
    if options.report:
        _save_report(report, options, remark)
    text = f"{report.to_text(options.verbose)}\n\n{remark}".rstrip()
    print(json.dumps(report.to_dict() | json_fields) if options.json else text)


def _save_report(report: Report, options: Namespace, remark: str) -> None:
    provenance = provenance_of(options)
    data, training_data = provenance.data, ""
    if corpus := _CORPUS_OF.get(options.command):
        data, training_data = f"the test rows of {corpus}", f"the training rows of {corpus}"
    model = vars(options).get("model") or vars(options).get("output")
    notes = [*report.context.notes, *[remark] * bool(remark), *provenance.public_warnings()]
    noted = cast(Report, replace(report, context=report.context._replace(notes=notes)))
    noted.to_html(
        options.report,
        options.examples,
        data=data,
        model=short_names([model])[0] if model else "",
        training_data=training_data,
    )
