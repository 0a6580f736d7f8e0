"""The command line's grammar. It imports nothing heavy."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from typing import Any

import dcq


class _Once(Action):
    """argparse would keep only the last of a repeated option."""

    def __call__(
        self, parser: ArgumentParser, found: Namespace, value: Any, option: str | None = None
    ) -> None:
        given = vars(found).setdefault("given", [])
        if self.dest in given:
            raise ArgumentError(self, "is given twice, but takes one value")
        given.append(self.dest)
        setattr(found, self.dest, value)


class _Parser(ArgumentParser):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.register("action", None, _Once)


def parser() -> ArgumentParser:
    main: ArgumentParser = _Parser("dcq", description=dcq.__doc__)
    main.add_argument("--version", action="version", version=f"dcq {dcq.__version__}")
    commands = main.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, *groups: ArgumentParser) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, parents=groups)

    running, training, reading, scoring = _running(), _training(), _reading(), _scoring()
    demo = command("demo", "train and score on a generated corpus", running, training, scoring)
    demo.add_argument("--rows", type=int, default=250_000, help="texts to generate")

    tweets = command("sentiment140", "train and score on 1.6M tweets", running, training, scoring)
    tweets.add_argument(
        "path", nargs="?", help="the archive or its CSV; by default it is downloaded"
    )
    tweets.add_argument("--recipe", choices=["santos2019"], help="run a published experiment")

    learning = running, training, _corpus(), reading, _labels()
    train = command("train", "train a model on labelled texts", *learning, scoring, _trusting())
    train.add_argument("data", nargs="+", help="files, folders, globs or URLs")
    train.add_argument("-o", "--output", required=True, metavar="MODEL")
    train.add_argument(
        "--group", metavar="COLUMN", help="hold rows out by this, such as their author"
    )
    train.add_argument(
        "--metric", choices=["f1", "accuracy"], default="f1", help="f1 favours rare classes"
    )
    train.add_argument(
        "--min-precision",
        type=float,
        metavar="P",
        help="abstain where answers are less often right",
    )
    train.add_argument(
        "--unlabelled",
        nargs="+",
        action="extend",
        metavar="DATA",
        help="save a fast model that learns from these texts",
    )
    train.add_argument(
        "--unlabelled-rows", type=int, default=100_000, metavar="N", help="the most to label"
    )
    train.add_argument(
        "--unlabelled-seconds", type=float, metavar="S", help="the longest to label for"
    )
    train.add_argument("--from", dest="start", metavar="MODEL", help="add these rows to a model")
    train.add_argument(
        "--fade",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="of that model's evidence, to forget",
    )

    audit = command("audit", "rank the rows whose labels are probably wrong", *learning)
    audit.add_argument("data", nargs="+", help="files, folders, globs or URLs")
    audit.add_argument(
        "-o",
        "--output",
        metavar="SUSPECTS",
        help="write them all here, and do not print the first",
    )
    audit.add_argument(
        "--max-rows", type=int, default=100_000, metavar="N", help="the most suspects to give"
    )
    audit.add_argument("--raw", action="store_true", help="leave CSV cells that look like formulas")

    applying = running, _model(), reading, _writing()
    predict = command("predict", "label texts with a model", *applying)
    predict.add_argument("--min-probability", type=float, metavar="P", help="abstain below this")
    predict.add_argument(
        "--score", action="append", default=[], metavar="CLASS", help="add this class's probability"
    )
    predict.add_argument("--top", type=int, metavar="K", help="add the K likeliest labels")

    keep = command("filter", "keep the rows in which a class is likely", *applying)
    keep.add_argument(
        "--keep", action="append", required=True, metavar="CLASS", help="repeat it to keep several"
    )
    keep.add_argument(
        "--above",
        type=float,
        default=0.5,
        metavar="P",
        help="the probability to pass; by default 0.5",
    )

    keep.add_argument("--rejected", metavar="OUT", help="write the other rows here")

    compress = command(
        "compress", "make a model's file small", running, reading, _labels(), _trusting()
    )
    compress.add_argument("model")
    compress.add_argument("-o", "--output", required=True, metavar="SMALL")
    compress.add_argument("--size", required=True, help="such as 1MB")
    compress.add_argument(
        "--test",
        dest="data",
        nargs="+",
        action="extend",
        default=[],
        metavar="DATA",
        help="held-out rows, to show the cost",
    )

    warm_up = command("warm-up", "compile the kernels now, as for a container image", _trusting())
    warm_up.add_argument("models", nargs="*", metavar="MODEL", help="compile only what these need")

    command(
        "evaluate",
        "score a model on labelled texts",
        running,
        _model(),
        reading,
        _labels(),
        scoring,
    )

    shares = command(
        "shares",
        "estimate each class's share of unlabelled texts",
        running,
        _model(),
        reading,
        _labels(),
    )
    shares.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="for each of its values; repeat it for several",
    )
    shares.add_argument(
        "--every",
        choices=["hour", "day", "week", "month", "quarter", "year"],
        help="cut the dates of --by into these periods",
    )
    shares.add_argument(
        "--labelled",
        nargs="+",
        action="extend",
        metavar="DATA",
        help="a labelled random sample of the texts, which narrows the intervals",
    )
    shares.add_argument("-o", "--output", help="write the table here, and do not print it")

    tagger = command("train-tagger", "train a part-of-speech tagger on CoNLL-U treebanks")
    tagger.add_argument("treebanks", nargs="+", metavar="CONLLU")
    tagger.add_argument("-o", "--output", required=True, metavar="WEIGHTS")
    tagger.add_argument(
        "--test",
        nargs="+",
        action="extend",
        default=[],
        metavar="CONLLU",
        help="treebanks to score on",
    )
    tagger.add_argument("--seed", type=int, default=0)
    return main


def _running() -> ArgumentParser:
    group = _Parser(add_help=False)
    group.add_argument("--workers", type=int, metavar="N", help="cores to use; by default all")
    group.add_argument(
        "--keep-open", action="store_true", help="keep the dashboard up until Ctrl-C"
    )
    group.add_argument(
        "--memory-limit", metavar="SIZE", help="such as 2GB; kept by spilling to disk"
    )
    return group


def _training() -> ArgumentParser:
    group = _Parser(add_help=False)
    group.add_argument("--preset", choices=["fast", "default", "accurate"], default="default")
    group.add_argument("--clusters", type=int, metavar="K", help="by default, up to 7")
    group.add_argument(
        "--ngrams", metavar="A,B", help="of words, pairs, triples, skips, forms and places"
    )
    group.add_argument("--characters", type=_sizes, metavar="2,5|none", help="character n-grams")
    group.add_argument(
        "-C", type=float, help="as in LinearSVC; by default a trial chooses these three"
    )
    group.add_argument("--trees", type=int, metavar="N", help="label trees, or 0 for a dense table")
    group.add_argument("--seed", type=int, default=0)
    group.add_argument(
        "--work-dir", metavar="DIR", help="keep finished stages here, to resume from"
    )
    return group


def _corpus() -> ArgumentParser:
    group = _Parser(add_help=False)
    group.add_argument(
        "--label-separator", metavar="CHAR", help="if a text can have several labels"
    )
    group.add_argument("--language", choices=["en", "pt"])
    group.add_argument(
        "--encoder",
        nargs="?",
        const=True,
        default=False,
        metavar="NAME",
        help="add a pretrained encoder, for few labels",
    )
    return group


def _sizes(text: str) -> tuple[int, ...] | bool:
    return False if text == "none" else tuple(map(int, text.split(",")))


def _model() -> ArgumentParser:
    group = _Parser(add_help=False, parents=[_trusting()])
    group.add_argument("model")
    group.add_argument("data", nargs="+", help="files, folders, globs or URLs")
    return group


def _writing() -> ArgumentParser:
    group = _Parser(add_help=False)
    group.add_argument(
        "-o",
        "--output",
        default="-",
        help="a file, a FOLDER/ for one per input, or - for standard output, the default",
    )
    group.add_argument(
        "--output-format",
        choices=["csv", "tsv", "jsonl", "parquet"],
        help="if the name does not say",
    )
    group.add_argument("--raw", action="store_true", help="leave CSV cells that look like formulas")
    return group


def _trusting() -> ArgumentParser:
    group = _Parser(add_help=False)
    group.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="CLASS",
        help="admit your own classes in a model",
    )
    return group


def _reading() -> ArgumentParser:
    group = _Parser(add_help=False)
    group.add_argument(
        "--text",
        action="append",
        metavar="COLUMN",
        help="or a path such as data.text; by default the model's own, or text; may be repeated",
    )
    group.add_argument(
        "--format",
        help="csv, tsv, json, jsonl, parquet, arrow, xlsx, fasttext, lines, folders "
        "or sentiment140",
    )
    group.add_argument("--sep", metavar="CHAR", help="by default, the one that the header uses")
    group.add_argument("--quote", metavar="CHAR|none", help="by default the double quote")
    group.add_argument("--columns", metavar="A,B,C", help="their names, if there is no header")
    group.add_argument("--encoding", help="by default UTF-8")
    group.add_argument(
        "--skip-bad-lines", action="store_true", help="count lines that cannot be parsed, and go on"
    )
    return group


def _labels() -> ArgumentParser:
    group = _Parser(add_help=False)
    group.add_argument(
        "--label",
        action="append",
        metavar="COLUMN",
        help="by default label; repeat it for a column per label",
    )
    return group


def _scoring() -> ArgumentParser:
    group = _Parser(add_help=False)
    group.add_argument("--positive-label", metavar="LABEL", help="by default the greater of two")
    group.add_argument("--report", metavar="HTML", help="save a page with the plots")
    group.add_argument("--examples", action="store_true", help="let that page quote texts")
    group.add_argument("--json", action="store_true", help="print one JSON object")
    group.add_argument("--verbose", action="store_true", help="print timings and clusters too")
    return group
