"""The data that dcq ships carries its notices."""

import tomllib
from pathlib import Path

import pytest

import dcq

ROOT = Path(__file__).parents[1]
DATA = ROOT / "dcq" / "text" / "data"


def test_each_data_file_is_credited():
    credits = (DATA / "CREDITS.md").read_text("utf-8")
    assert {file.name for file in DATA.iterdir() if file.name not in credits} == {"CREDITS.md"}
    assert "© 2013-2021 by The Board of Trustees" in credits


def test_the_package_declares_the_snowball_notice():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert "BSD-3-Clause" in project["license"].split(" AND ")
    assert any("Martin Porter" in (ROOT / n).read_text("utf-8") for n in project["license-files"])


def test_the_default_model_reads_no_stop_list(train, monkeypatch):
    monkeypatch.setattr("dcq.text.words.stop_list", pytest.fail)
    dcq.DCQClassifier(1).fit(train["text"][:300], train["label"][:300])
