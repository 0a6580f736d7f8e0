import json
import subprocess
import sys

import pandas as pd
import pytest

import dcq
from dcq.cli import main

READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
}


@pytest.fixture
def folder(model, unseen, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.dcq")
    unseen.assign(id=[f"{n:05}" for n in unseen.index]).to_csv("test.csv", index=False)
    return tmp_path


def test_the_demo_says_that_it_is_generated():
    command = [sys.executable, "-m", "dcq", "demo", "--rows", "30000", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    figures = json.loads(done.stdout)
    assert figures["accuracy"] > 0.9
    assert figures["corpus"] == "generated"
    assert "generated" in done.stderr
    assert "warn" not in done.stderr.lower()


def test_train_then_evaluate(folder, model, train, unseen, capsys):
    train.set_axis(["Tweet", "Mood"], axis=1).to_csv("train.csv", index=False, sep=";")
    assert (
        main(
            [
                "train",
                "train.csv",
                "-o",
                "new.dcq",
                "--text",
                "tweet",
                "--label",
                "mood",
                "--clusters",
                "4",
            ]
        )
        == 0
    )
    assert "fit: done in" in capsys.readouterr().err
    assert main(["evaluate", "new.dcq", "test.csv", "--json", "--workers", "1"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["accuracy"] == model.score(unseen["text"], unseen["label"])
    assert "test: done in" in err


@pytest.mark.parametrize("suffix", READERS)
def test_predict_keeps_the_rows_and_adds_two_columns(suffix, folder, model, unseen):
    assert main(f"predict model.dcq test.csv -o out.{suffix} --raw".split()) == 0
    out, expected = READERS[suffix](f"out.{suffix}"), model.predict_table(unseen["text"])
    assert out.columns.tolist() == ["text", "label", "id", "prediction", "probability"]
    assert out["text"].tolist() == unseen["text"].tolist()
    assert out["id"][7] == "00007"
    assert out["prediction"].tolist() == expected["prediction"].tolist()
    assert out["probability"].tolist() == pytest.approx(expected["probability"].tolist())


def test_formulas_in_csv_output_are_escaped_but_numbers_are_not(folder, capsys):
    cells = {"text": ["=1+1", "@bo hi", "-ish", "plain"], "=n": ["-5", "+1.5", "-1e3", "-2+3"]}
    pd.DataFrame(cells).to_csv("risky.csv", index=False)
    assert main(["predict", "model.dcq", "risky.csv", "-o", "out.csv"]) == 0
    out = pd.read_csv("out.csv", dtype=str)
    assert out["text"].tolist() == ["'=1+1", "'@bo hi", "'-ish", "plain"]
    assert out["'=n"].tolist() == ["-5", "+1.5", "-1e3", "'-2+3"]
    assert "Escaped 5 cells" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere.csv -o m.dcq", "no file found at nowhere.csv"),
        ("train test.csv -o m.dcq --label mood", "its columns are 'text', 'label', 'id'"),
        ("train test.csv -o m.dcq --clusters 0", "n_clusters must be"),
        ("train test.csv -o no/m.dcq", "cannot write"),
        ("train test.csv -o test.csv", "is an input"),
        ("predict model.dcq test.csv -o test.csv", "is an input"),
        ("predict model.dcq test.csv -o out.doc", ".parquet"),
        ("predict test.csv test.csv -o out.csv", "not a dcq model"),
        ("evaluate nowhere.dcq test.csv", "No such file"),
        ("evaluate model.dcq test.csv --positive-label x", "not among the classes"),
        ("sentiment140 test.csv", "fields"),
        ("demo --workers 0", "from 1 up"),
    ],
)
def test_an_expected_error_is_one_line(command, message, folder, capsys):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(command.split()) == 1
    out, err = capsys.readouterr()
    assert not out
    assert err.splitlines()[-1].startswith("dcq: ")
    assert message in err.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_error_inside_a_task_is_one_line_too(folder):
    pd.DataFrame({"text": ["a" * 9_000_000, "b"], "label": [0, 1]}).to_parquet("long.parquet")
    command = [sys.executable, "-m", "dcq", "train", "long.parquet", "-o", "m.dcq"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines() == ["dcq: a text is longer than the limit of 8 MB; split it up"]


def test_train_tagger(folder, capsys):
    (folder / "a.conllu").write_text("1\tzib\t_\tNOUN\n2\tzabs\t_\tVERB\n\n" * 20)
    assert main(["train-tagger", "a.conllu", "-o", "own.npz", "--test", "a.conllu"]) == 0
    assert "gold tokens 100.00%" in capsys.readouterr().out
    assert dcq.PosTagger(weights="own.npz").tag([["zib", "zabs"]]) == [["NOUN", "VERB"]]


def test_a_small_file_is_learnt_without_the_slow_imports(tmp_path):
    dcq.generate_corpus(300).to_csv(tmp_path / "rows.csv", index=False)
    script = (
        "import sys, dcq.cli; dcq.cli.main(['train', 'rows.csv', '-o', 'model.dcq']);"
        "print('imported:', *{'distributed', 'dask.dataframe'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "imported:"
    assert type(dcq.load(tmp_path / "model.dcq")) is dcq.DCQClassifier


def test_the_demo_has_few_duplicates_and_tests_every_cluster(command):
    figures = json.loads(command("demo --rows 20000 --clusters 7 --json")[0])
    assert figures["choices"]["copies"]["value"] < 0.01 * 16_000
    assert min(cluster["rows"] for cluster in figures["per_cluster"]) > 300
