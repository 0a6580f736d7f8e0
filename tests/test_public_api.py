"""What a user's editor, type checker and `help` see of dcq."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import dcq

SCRIPT = """\
import dcq
model = dcq.DCQClassifier().fit(["a", "b"], [0, 1])
model.predict(["a"]).tolist()
model.predcit(["a"])
model.evaluate(["a"], [0]).acuracy
model.predict(["a"]).compute()
dcq.read_corpos("a.csv")
dcq.load_predictor("m.dcq").predict_top(["a"], k="3")
"""


def test_mypy_finds_the_mistakes_of_a_script_and_no_others(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("MYPYPATH", str(Path(dcq.__file__).parents[1]))
    words = [sys.executable, "-m", "mypy", "--follow-imports=silent", "script.py"]
    printed = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stdout
    lines = [int(line.split(":")[1]) for line in printed.splitlines() if ": error:" in line]
    assert lines == [4, 5, 6, 7, 8], printed


@pytest.mark.parametrize("name", dcq.__all__)
def test_a_docstring_has_every_parameter_and_an_example(name):
    public = getattr(dcq, name)
    described = inspect.getdoc(public)
    assert ">>>" in described
    is_plain = getattr(public, "_is_protocol", False) or name in ("DCQError", "Predictor", "Report")
    for parameter in () if is_plain else inspect.signature(public).parameters:
        assert parameter in described
