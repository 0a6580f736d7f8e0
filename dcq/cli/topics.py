"""`dcq topics`: find the topics of unlabelled texts."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from copy import replace

import pyarrow as pa

from dcq.analyses.topics import trends
from dcq.cli import option_groups
from dcq.cli.common import check_output, check_outputs_differ, say
from dcq.cli.estimator_runs import running
from dcq.cli.loading import read_rows
from dcq.cli.provenance import short_names
from dcq.estimators.topics import MAX_TOPICS, TopicModel
from dcq.files.writing import checked_format, write_table
from dcq.support.columns import TEXT
from dcq.support.errors import DCQError, check_count
from dcq.support.locations import location, without_secrets
from dcq.support.terminal import printable

_TERMS_PRINTED, _CHANGES_PRINTED, _CHARACTERS_PRINTED = 7, 5, 100


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_resources(parser)
    option_groups.add_reading(parser)
    parser.add_argument("data", nargs="+", help="the texts: files, folders, globs or URLs")
    parser.add_argument(
        "--topics", type=int, metavar="N", help="the number of topics; by default dcq chooses it"
    )
    option_groups.add_encoder(
        parser,
        "cluster with a pretrained sentence encoder, which is slower but knows synonyms",
    )
    option_groups.add_seed(parser)
    option_groups.add_groups(parser, "count the topics separately")
    parser.add_argument(
        "-o",
        "--output",
        metavar="MODEL",
        help="save a model that gives texts their topics, for dcq predict and dcq filter",
    )
    parser.add_argument(
        "--report",
        metavar="HTML",
        help="save a page on which to browse the topics and their trends",
    )
    parser.add_argument(
        "--counts",
        metavar="TABLE",
        help="write each topic's size and share, within each group of --by, to this file",
    )
    parser.add_argument(
        "--examples",
        action="store_true",
        help="print typical texts of each topic, and keep them in the page and the model; by "
        "default none is quoted",
    )


def run(options: Namespace) -> None:
    _check_options(options)
    rows = read_rows(options, None)
    model = TopicModel(options.topics, encoder=options.encoder, random_state=options.seed)
    with running(options, rows):
        model.fit(rows.frame[TEXT], by=rows.groups(options.by), every=options.every)
        model.model_ = replace(model.model_, text_columns=rows.text_columns)
        if options.output:
            model.save(options.output, options.examples)
        if options.report:
            data = ", ".join(short_names(options.data)[:5]) + ", …" * (len(options.data) > 5)
            model.to_html(options.report, options.examples, data=data)
        if options.counts:
            write_table(pa.Table.from_pandas(model.counts_), location(options.counts))
        print(printable("\n".join(_topic_lines(model, options.examples) + _trend_lines(model))))
        _print_summary(model, options)


def _check_options(options: Namespace) -> None:
    if options.topics is not None:
        check_count("--topics", options.topics, 2, MAX_TOPICS)
    if options.output and location(options.output).suffix.lower() in (".csv", ".html", ".jsonl"):
        raise DCQError(
            "-o saves a model, such as topics.dcq; for a table use --counts, for a page --report, "
            "and for each row's topic run dcq predict on the model"
        )
    if options.counts:
        checked_format(location(options.counts))
        check_output(options.counts, options.data)
    for option, path in {"--report": options.report, "--counts": options.counts}.items():
        if options.output:
            check_outputs_differ(options.output, option, path)


def _topic_lines(model: TopicModel, examples: bool) -> list[str]:
    topics, lines = model.topics_, [f"topic {'texts':>10}  share  terms"]
    n_texts = topics["size"].sum()
    for topic, size, terms, texts in topics.itertuples(index=False):
        lines.append(
            f"{topic:5} {size:10,} {size / n_texts:6.1%}  {', '.join(terms[:_TERMS_PRINTED])}"
        )
        # `repr` escapes line breaks, and the codes that would control a terminal.
        lines += [f"{'':27}{text[:_CHARACTERS_PRINTED]!r}" for text in texts if examples]
    return lines


def _trend_lines(model: TopicModel) -> list[str]:
    if (dated := trends.over_time(trends.tables_by_column(model.counts_))) is None:
        return []
    by_period, terms = dated[1], model.topics_["terms"]
    lines = [
        f"Topic {change.topic} ({', '.join(terms[change.topic][:3])}): "
        + change.sentence(by_period.index)
        for change in trends.changes(by_period.to_numpy())[:_CHANGES_PRINTED]
    ]
    return ["", *(lines or ["No topic clearly rose or fell over time."])]


def _print_summary(model: TopicModel, options: Namespace) -> None:
    sys.stdout.flush()
    say("")
    if model.n_textless_:
        say(f"Rows that have no text, and so no topic: {model.n_textless_:,}")
    if options.by and not (options.report or options.counts):
        say("To see the topics of each group, add --report topics.html or --counts counts.csv.")
    if options.by and not options.every and not _trend_lines(model):
        say("If --by names dates, add --every week, or another period, to see what rose and fell.")
    for path in filter(None, (options.report, options.counts)):
        say(f"Wrote {without_secrets(path)}")
    if not options.output:
        say("To give each row its topic, save a model with -o topics.dcq, and run dcq predict.")
        return
    name = shlex.quote(without_secrets(options.output))
    say(f"Saved {without_secrets(options.output)}: {len(model.classes_)} topics.")
    say(f"To give each row its topic:  dcq predict {name} DATA -o rows.csv")
    say(f"To keep the rows of topic 0: dcq filter {name} DATA --keep 0 -o kept.csv")
