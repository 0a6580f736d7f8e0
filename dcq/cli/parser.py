"""The list of commands, and the parser that imports the one that is chosen."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any

import dcq
from dcq.support.process import collection_paused

# The summaries are here, and not in the commands' modules, so that `dcq --help` imports none.
COMMANDS = {
    "demo": "train and score a model on generated texts, to see dcq at work",
    "sentiment140": "train and score a model on the 1.6 million tweets of Sentiment140",
    "dedupe": "keep one row of each group of duplicate texts",
    "topics": "find the topics of unlabelled texts",
    "suggest": "write a batch of texts that are worth labelling",
    "train": "train a model on labelled texts",
    "audit": "rank the rows whose labels are probably wrong",
    "predict": "label texts with a model",
    "filter": "keep the rows that are likely to be of a given class",
    "compress": "save a copy of a model that fits a given file size",
    "warm-up": "compile dcq's code ahead of its first use, such as in a container image",
    "evaluate": "score a model on labelled texts",
    "shares": "estimate how common each class is among unlabelled texts",
    "train-tagger": "train a part-of-speech tagger on CoNLL-U treebanks",
}


def make_parser() -> ArgumentParser:
    parser = ArgumentParser("dcq", description=dcq.__doc__)
    parser.add_argument("--version", action="version", version=f"dcq {dcq.__version__}")
    commands = parser.add_subparsers(
        dest="command", metavar="COMMAND", required=True, parser_class=_CommandParser
    )
    for name, summary in COMMANDS.items():
        commands.add_parser(name, command=name, help=summary, description=summary)
    return parser


def command_module(command: str) -> ModuleType:
    """Import the module that has the command's `add_arguments(parser)` and `run(options)`."""
    with collection_paused():
        return import_module(f"dcq.cli.{command.replace('-', '_')}")


class _CommandParser(ArgumentParser):
    """The parser of one command. It gets its options only if that command is chosen."""

    def __init__(self, command: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _StoreOnce)
        self._command, self._has_options = command, False

    def parse_known_args(
        self, args: Iterable[str] | None = None, namespace: Any = None
    ) -> tuple[Any, list[str]]:
        if not self._has_options:
            command_module(self._command).add_arguments(self)
            self._has_options = True
        return super().parse_known_args(args, namespace)


class _StoreOnce(Action):
    """Refuses a repeated option, where argparse would silently keep only its last value."""

    def __call__(
        self, parser: ArgumentParser, options: Namespace, value: object, flag: str | None = None
    ) -> None:
        given = vars(options).setdefault("given", [])
        if self.dest in given:
            raise ArgumentError(self, "is given twice, but takes one value")
        given.append(self.dest)
        setattr(options, self.dest, value)
