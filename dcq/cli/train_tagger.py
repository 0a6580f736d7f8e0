"""`dcq train-tagger`: train a part-of-speech tagger on CoNLL-U treebanks."""

from argparse import ArgumentParser, Namespace

import dcq
from dcq.cli.common import check_output, say
from dcq.support.terminal import printable
from dcq.text import tagger_training, treebank


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "treebanks",
        nargs="+",
        metavar="CONLLU",
        help="the treebanks to train on, in CoNLL-U format",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="WEIGHTS",
        help="where to save the tagger's weights",
    )
    parser.add_argument(
        "--test",
        nargs="+",
        action="extend",
        default=[],
        metavar="CONLLU",
        help="treebanks on which to measure the tagger's accuracy",
    )
    parser.add_argument("--seed", type=int, default=0, help="the random seed; by default 0")


def run(options: Namespace) -> None:
    check_output(options.output, [*options.treebanks, *options.test])
    sentences = [sentence for path in options.treebanks for sentence in treebank.read_conllu(path)]
    tagger_training.train_tagger(sentences, options.output, options.seed)
    say(f"Saved {options.output}, trained on {len(sentences):,} sentences")
    for path in options.test:
        scores = treebank.score_tagger(
            dcq.PosTagger(weights=options.output), treebank.read_conllu(path)
        )
        print(
            printable(f"{path}:"),
            ", ".join(f"{name} {score:.2%}" for name, score in scores.items()),
        )
