"""`dcq demo`: train and score a classifier on a generated corpus."""

from argparse import ArgumentParser, Namespace

from dcq.cli import option_groups
from dcq.cli.common import say
from dcq.cli.estimator_runs import make_classifier, running, show_report
from dcq.corpus.generated import generate_reviews
from dcq.support.columns import LABEL, TEXT
from dcq.support.errors import check_count


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_training(parser)
    option_groups.add_report(parser)
    parser.add_argument(
        "--rows", type=int, default=250_000, help="how many texts to generate; by default 250,000"
    )


def run(options: Namespace) -> None:
    check_count("--rows", options.rows, 100)
    check_count("--seed", options.seed, 0)
    say(
        f"The demo trains on four fifths of {options.rows:,} generated texts, and scores the rest. "
        "8% of the labels are wrong on purpose, so 92% accuracy is the best to expect."
    )
    rows = generate_reviews(options.rows, options.seed)
    train, test = rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 :]
    test = test[~test[TEXT].isin(train[TEXT])]
    with running(options):
        model = make_classifier(options).fit(train[TEXT], train[LABEL])
        report = model.evaluate(test[TEXT], test[LABEL], options.positive_label)
        remark = "The corpus is generated, so these scores say nothing about real text."
        show_report(report, options, remark, corpus="generated")
