"""`dcq compress`: save a copy of a model that fits a given file size."""

from argparse import ArgumentParser, Namespace

from dcq.cli import option_groups
from dcq.cli.common import check_output, say
from dcq.cli.estimator_runs import running
from dcq.cli.loading import read_rows
from dcq.estimators.classifier import DCQClassifier
from dcq.estimators.saved import load
from dcq.support.atomic import is_stream
from dcq.support.columns import LABEL
from dcq.support.locations import location, without_secrets


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_reading(parser)
    option_groups.add_label(parser)
    option_groups.add_trust(parser)
    parser.add_argument("model", help="the model's file, as saved by dcq train")
    parser.add_argument(
        "-o", "--output", required=True, metavar="SMALL", help="where to save the compressed model"
    )
    parser.add_argument(
        "--size", required=True, help="the largest size that the new file may have, such as 1MB"
    )
    parser.add_argument(
        "--test",
        dest="data",
        nargs="+",
        action="extend",
        default=[],
        metavar="DATA",
        help="labelled texts that the model was not trained on, to score it before and after "
        "compression",
    )


def run(options: Namespace) -> None:
    check_output(options.output, [options.model])
    # Only a classifier can be scored on --test.
    model = load(options.model, options.trust, **{"kind": DCQClassifier} if options.data else {})
    rows = read_rows(options, options.label or LABEL, model) if options.data else None
    with running(options, rows):
        small = model.compress(options.size, *((rows.inputs(model), rows.labels) if rows else ()))
        small.save(options.output)
        if "compression" in small.model_.choices:
            say(small.model_.choices["compression"][1])
        for name, (before, after) in getattr(small, "compression_cost_", {}).items():
            print(f"{name} {before:.4f} before, {after:.4f} after compression")
        saved = location(options.output)
        size = "" if is_stream(saved) else f": {saved.stat().st_size:,} bytes"
        say(f"Saved {without_secrets(options.output)}{size}")
