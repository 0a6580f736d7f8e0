"""Groups of options that several commands take. Each function adds one group to a parser."""

from argparse import ArgumentParser, ArgumentTypeError


def add_resources(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--workers", type=int, metavar="N", help="the number of cores to use; by default all"
    )
    parser.add_argument(
        "--keep-open",
        action="store_true",
        help="serve the live dashboard, and keep it open after the work ends, until Ctrl-C",
    )
    parser.add_argument(
        "--memory-limit",
        metavar="SIZE",
        help="the most memory for all workers together, such as 2GB, beyond which data is moved "
        "to disk; by default there is no limit",
    )


def add_training(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--preset",
        choices=["fast", "default", "accurate"],
        default="default",
        help="the trade-off between training time and accuracy; the default lies between fast and "
        "accurate",
    )
    parser.add_argument(
        "--clusters",
        type=int,
        metavar="K",
        help="the number of clusters of grammatically similar texts, each of which gets a "
        "separate calibration; by default one per 10,000 rows, up to 7, or 1 with --preset "
        "fast",
    )
    parser.add_argument(
        "--ngrams",
        metavar="A,B",
        help="the kinds of word features, separated by commas: words, pairs (bigrams), triples "
        "(trigrams), skips (skip-grams), forms (words as written) and places (words with "
        "their position); by default chosen by a hyperparameter search",
    )
    parser.add_argument(
        "--characters",
        type=_sizes,
        metavar="2,5|none",
        help="the shortest and longest character n-grams, such as 2,5, or none to use none; by "
        "default chosen by a hyperparameter search",
    )
    parser.add_argument(
        "-C",
        type=float,
        help="the inverse strength of regularisation, as in LinearSVC; by default chosen by a "
        "hyperparameter search",
    )
    parser.add_argument(
        "--trees",
        type=int,
        metavar="N",
        help="the number of label trees, which are faster when there are many classes, or 0 for "
        "one linear model that scores every class; by default chosen from the data",
    )
    add_seed(parser)
    parser.add_argument(
        "--work-dir",
        metavar="DIR",
        help="save checkpoints in this folder, so that the same command can resume if it is "
        "stopped; by default none are saved",
    )


def add_corpus(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--label-separator",
        metavar="CHAR",
        help="the character between labels, if a text can have several; by default labels are not "
        "split",
    )
    parser.add_argument(
        "--language",
        choices=["en", "pt"],
        help="the language for part-of-speech tags and for choosing an encoder, although texts in "
        "any language can be classified; by default tags are English",
    )
    add_encoder(
        parser,
        "add a pretrained sentence encoder, which is slow but helps when few texts are labelled",
    )


def add_encoder(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--encoder",
        nargs="?",
        const=True,
        default=False,
        metavar="NAME",
        help=f"{purpose}; NAME is a folder or a model on the Hugging Face hub, by default one that "
        "suits the language",
    )


def add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="the random seed; by default 0")


def add_groups(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help=f"{purpose} for each value of this column; repeat it for several; by default all the "
        "texts are one group",
    )
    parser.add_argument(
        "--every",
        choices=["hour", "day", "week", "month", "quarter", "year"],
        help="group the dates in the column of --by into periods of this length",
    )


def _sizes(text: str) -> tuple[int, ...] | bool:
    """Parse the value of --characters: lengths such as "2,5", or "none" for False."""
    try:
        return False if text == "none" else tuple(map(int, text.split(",")))
    except ValueError:
        raise ArgumentTypeError(
            f"give the shortest and longest length, such as 2,5, or none, not {text!r}"
        ) from None


def add_model_and_data(parser: ArgumentParser) -> None:
    add_trust(parser)
    parser.add_argument("model", help="the model's file, as saved by dcq train")
    parser.add_argument("data", nargs="+", help="the texts: files, folders, globs or URLs")


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default="-",
        help="where to write the rows: a file, a FOLDER/ to get one file per input, or - for "
        "standard output, which is the default",
    )
    parser.add_argument(
        "--output-format",
        choices=["csv", "tsv", "jsonl", "parquet"],
        help="the format to write; by default it follows the output's file name, or else the "
        "input's format",
    )
    parser.add_argument(
        "--raw",
        action="store_true",
        help="do not escape CSV cells that a spreadsheet would run as formulas",
    )


def add_trust(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="CLASS",
        help="allow the model to load this Python class, which could run code; repeat it for "
        "several",
    )


def add_reading(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--text",
        action="append",
        metavar="COLUMN",
        help="the column of texts, or a path into nested JSON such as data.text; repeat it to "
        "join several; by default the columns that the model was trained on, or else 'text'",
    )
    parser.add_argument(
        "--format",
        help="the input's format: csv, tsv, json, jsonl, parquet, arrow, xlsx, fasttext, lines "
        "(one text per line), folders (one folder per class) or sentiment140; by default "
        "detected from the file's name and content",
    )
    parser.add_argument(
        "--sep",
        metavar="CHAR",
        help="the character between the cells of a CSV file; by default detected from the header",
    )
    parser.add_argument(
        "--quote",
        metavar="CHAR|none",
        help="the character that encloses the cells of a CSV file, or none if no cell is quoted; "
        "by default the double quote",
    )
    parser.add_argument(
        "--columns",
        metavar="A,B,C",
        help="the names of the columns, for a file with no header; by default they are read from "
        "the header",
    )
    parser.add_argument(
        "--encoding", help="the input's text encoding, such as cp1252; by default UTF-8"
    )
    parser.add_argument(
        "--skip-bad-lines",
        action="store_true",
        help="skip and count the lines that cannot be parsed; by default the first one is an error",
    )


def add_label(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--label",
        action="append",
        metavar="COLUMN",
        help="the column of labels; repeat it if each class has a column of 0 and 1; by default "
        "'label'",
    )


def add_report(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--positive-label",
        metavar="LABEL",
        help="the class whose precision, recall and F1 are reported; by default, of two classes, "
        "the one that sorts last",
    )
    parser.add_argument(
        "--report", metavar="HTML", help="save the scores and plots as an HTML page with this name"
    )
    parser.add_argument(
        "--examples",
        action="store_true",
        help="include example texts in the page of --report; by default it quotes none",
    )
    parser.add_argument(
        "--json", action="store_true", help="print the scores as one JSON object instead of as text"
    )
    parser.add_argument(
        "--verbose",
        action="store_true",
        help="print more detail, such as the chosen settings, the clusters and the timings",
    )
