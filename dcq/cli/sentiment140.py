"""`dcq sentiment140`: train and score a classifier on the 1.6 million tweets of Sentiment140."""

from argparse import ArgumentParser, Namespace

import dcq
from dcq.cli import option_groups
from dcq.cli.estimator_runs import make_classifier, running, show_report
from dcq.corpus import sentiment140
from dcq.running.run import runs_on
from dcq.support.columns import LABEL, TEXT


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_training(parser)
    option_groups.add_report(parser)
    parser.add_argument(
        "path",
        nargs="?",
        help="the Sentiment140 zip archive, or the CSV file of training tweets in it "
        "(default: download the archive)",
    )
    parser.add_argument(
        "--recipe",
        choices=["santos2019"],
        help="use the data split and the settings of a published experiment",
    )


def run(options: Namespace) -> None:
    path, model = options.path or sentiment140.download(), make_classifier(options)
    if options.recipe:
        model = dcq.recipe(options.recipe, options.seed)
        model.set_params(n_clusters=options.clusters or model.n_clusters, work_dir=options.work_dir)
    with running(options):
        train, test, manual = dcq.read_sentiment140(
            path, options.recipe or "checksum", options.seed
        )
        with runs_on("the training tweets"):
            model.fit(train[TEXT], train[LABEL])
        by_hand = None
        if manual is not None:  # It goes first, since the live page opens on the latest run.
            with runs_on("the hand-labelled tweets"):
                by_hand = model.evaluate(manual[TEXT], manual[LABEL], options.positive_label)
        with runs_on("the test tweets"):
            report = model.evaluate(test[TEXT], test[LABEL], options.positive_label)
        if by_hand is None:
            show_report(report, options)
            return
        scores = {
            name: getattr(by_hand, name) for name in ("accuracy", "precision", "recall", "f1")
        }
        listed = ", ".join(f"{name} {score:.4f}" for name, score in scores.items())
        remark = f"On the {by_hand.n_rows} non-neutral tweets of the manual test set: {listed}"
        show_report(report, options, remark, manual_test={"n_rows": by_hand.n_rows, **scores})
