from argparse import ArgumentParser

import pytest

from dcq.cli import main
from dcq.cli.parser import COMMANDS, command_module


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_and_argument_has_a_help_text(command):
    command_module(command).add_arguments(parser := ArgumentParser())
    assert [action.dest for action in parser._actions if not action.help] == []
    assert parser.format_help()  # A stray percent sign would make this fail.


def test_bad_character_lengths_are_met_with_an_example(capsys):
    with pytest.raises(SystemExit):
        main(["train", "rows.csv", "-o", "m.dcq", "--characters", "2-5"])
    assert capsys.readouterr().err.endswith("such as 2,5, or none, not '2-5'\n")
