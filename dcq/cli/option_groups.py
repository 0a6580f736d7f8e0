"""Groups of options that several commands take. Each function adds one group to a parser."""

from argparse import ArgumentParser


def add_resources(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="cores to use; by default all")
    parser.add_argument(
        "--keep-open", action="store_true", help="keep the dashboard up until Ctrl-C"
    )
    parser.add_argument(
        "--memory-limit", metavar="SIZE", help="such as 2GB; kept by spilling to disk"
    )


def add_training(parser: ArgumentParser) -> None:
    parser.add_argument("--preset", choices=["fast", "default", "accurate"], default="default")
    parser.add_argument("--clusters", type=int, metavar="K", help="by default, up to 7")
    parser.add_argument(
        "--ngrams", metavar="A,B", help="of words, pairs, triples, skips, forms and places"
    )
    parser.add_argument("--characters", type=_sizes, metavar="2,5|none", help="character n-grams")
    parser.add_argument(
        "-C", type=float, help="as in LinearSVC; by default a trial chooses these three"
    )
    parser.add_argument(
        "--trees", type=int, metavar="N", help="label trees, or 0 for a dense table"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--work-dir", metavar="DIR", help="keep finished stages here, to resume from"
    )


def add_corpus(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--label-separator", metavar="CHAR", help="if a text can have several labels"
    )
    parser.add_argument("--language", choices=["en", "pt"])
    parser.add_argument(
        "--encoder",
        nargs="?",
        const=True,
        default=False,
        metavar="NAME",
        help="add a pretrained encoder, for few labels",
    )


def _sizes(text: str) -> tuple[int, ...] | bool:
    """Parse the value of --characters: lengths such as "2,5", or "none" for False."""
    return False if text == "none" else tuple(map(int, text.split(",")))


def add_model_and_data(parser: ArgumentParser) -> None:
    add_trust(parser)
    parser.add_argument("model")
    parser.add_argument("data", nargs="+", help="files, folders, globs or URLs")


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default="-",
        help="a file, a FOLDER/ for one per input, or - for standard output, the default",
    )
    parser.add_argument(
        "--output-format",
        choices=["csv", "tsv", "jsonl", "parquet"],
        help="if the name does not say",
    )
    parser.add_argument(
        "--raw", action="store_true", help="leave CSV cells that look like formulas"
    )


def add_trust(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="CLASS",
        help="admit your own classes in a model",
    )


def add_reading(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--text",
        action="append",
        metavar="COLUMN",
        help="or a path such as data.text; by default the model's own, or text; may be repeated",
    )
    parser.add_argument(
        "--format",
        help="csv, tsv, json, jsonl, parquet, arrow, xlsx, fasttext, lines, folders "
        "or sentiment140",
    )
    parser.add_argument("--sep", metavar="CHAR", help="by default, the one that the header uses")
    parser.add_argument("--quote", metavar="CHAR|none", help="by default the double quote")
    parser.add_argument("--columns", metavar="A,B,C", help="their names, if there is no header")
    parser.add_argument("--encoding", help="by default UTF-8")
    parser.add_argument(
        "--skip-bad-lines", action="store_true", help="count lines that cannot be parsed, and go on"
    )


def add_label(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--label",
        action="append",
        metavar="COLUMN",
        help="by default label; repeat it for a column per label",
    )


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument("--positive-label", metavar="LABEL", help="by default the greater of two")
    parser.add_argument("--report", metavar="HTML", help="save a page with the plots")
    parser.add_argument("--examples", action="store_true", help="let that page quote texts")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--verbose", action="store_true", help="print timings and clusters too")
