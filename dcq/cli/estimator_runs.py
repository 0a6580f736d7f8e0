"""What the commands that fit or score a `DCQClassifier` share: making it, running it, reporting."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from pathlib import Path, PurePath
from typing import Any, cast

import dask

import dcq
from dcq.cli.common import asks_for_cluster, check_output, cluster, say
from dcq.cli.loading import InputRows, are_small
from dcq.estimators.classifier import DCQClassifier
from dcq.evaluation.report import Report
from dcq.support.errors import check_count
from dcq.support.locations import without_secrets

_DATA_OF = {"demo": "a generated corpus", "sentiment140": "the test rows of Sentiment140"}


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
        with dask.config.set(num_workers=options.workers), dcq.progress():
            yield
        return
    with cluster(options), dcq.progress():
        yield
        if not inputs and not options.keep_open:
            say("Add --keep-open to keep the dashboard up, or --report run.html to save it.")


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


def show_report(
    report: Report, options: Namespace, remark: str = "", **json_fields: object
) -> None:
    """Print the report as text or JSON, and save it as a page if --report asks for one."""
    if options.report:
        inputs = vars(options).get("data", [])
        model = vars(options).get("model") or vars(options).get("output")
        # The page may be shared, so it shows file names and no local paths.
        names = list(map(_last_name, inputs))
        data = ", ".join(names[:5]) + ", ..." * (len(names) > 5) or _DATA_OF.get(
            options.command, ""
        )
        context = report.context._replace(notes=[remark] * bool(remark))
        noted = cast(Report, replace(report, context=context))
        noted.to_html(
            options.report, options.examples, data=data, model=_last_name(model) if model else ""
        )
    text = f"{report.to_text(options.verbose)}\n\n{remark}".rstrip()
    print(json.dumps(report.to_dict() | json_fields) if options.json else text)


def _last_name(path: str) -> str:
    name = PurePath(without_secrets(path)).name
    return name if name not in ("", "..") else Path(path).resolve().name
