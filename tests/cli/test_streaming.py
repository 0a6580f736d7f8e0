"""`dcq predict` and `dcq filter`: pipes, shards, and rows that pass through as they were."""

import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dcq
from dcq.cli import main, row_writer

GOOD, BAD = "what a great party", "what an awful party"
DCQ = [sys.executable, "-m", "dcq"]


@pytest.fixture(autouse=True)
def folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.dcq")
    return tmp_path


@pytest.fixture
def run(capsysbinary, monkeypatch):
    def run(command, given=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
        assert main(command.split()) == status
        out, err = capsysbinary.readouterr()
        return out, err.decode()

    return run


def strict(out):
    return [json.loads(line, parse_constant=pytest.fail) for line in out.splitlines()]


ODD_LINES = [
    f'{{"n": 1, "text": "{GOOD}", "x": 1.50, "e": 1E3}}\r\n',
    f'  {{"text":"{BAD}","big":123456789012345678901234567890}} \n',
    f'{{"Text": "{GOOD} \\u00e9", "nan": NaN, "word": "NaN", "prediction": 3}}\n',
    "\n",
    f'{{"text": "{GOOD}\tagain", "deep": {{"text": "{BAD}"}}}}\n',
    '{"text": 7}\n',
    "{}\n",
    f'{{"text": "{GOOD}!"}}',
]


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
def test_json_lines_keep_their_keys_and_numbers(chunk_bytes, run, model, monkeypatch):
    monkeypatch.setattr(row_writer, "_CHUNK_BYTES", chunk_bytes)
    out, _ = run("predict m.dcq -", "".join(ODD_LINES).encode())
    rows, texts = strict(out), [GOOD, BAD, f"{GOOD} é", f"{GOOD}\tagain", "7", "", f"{GOOD}!"]
    for line, given in zip(out.decode().splitlines()[:2], ODD_LINES, strict=False):
        assert line.startswith(given.strip()[:-1] + ', "prediction": ')
    assert list(rows[2].values())[1:5] == [None, "NaN", 3, "positive"]
    assert list(rows[5]) == ["prediction", "probability"]
    expected = model.predict_proba(texts).max(axis=1).tolist()
    assert [row["probability"] for row in rows] == [*expected[:5], None, expected[6]]


@pytest.mark.parametrize("chunk_bytes", [1, 7, 1 << 20])
@pytest.mark.parametrize(
    ("name", "lines", "kept"),
    [
        ("a.jsonl", [*ODD_LINES[:5], ODD_LINES[-1] + "\n"], [0, 2, 4, 5]),
        (
            "a.csv",
            [
                "A title\r\n",
                "id;text\r\n",
                f'1;"@a {GOOD}\n"\r\n',
                f"2;{BAD}\r\n",
                ";\r\n",
                f"03;{GOOD}\r\n",
            ],
            [0, 1, 2, 5],
        ),
        ("a.tsv", ["text\tid\n", f'"{GOOD}\t1\n', f"{BAD}\t2\n"], [0, 1]),
        ("a.txt", [f"{BAD}\n", f"{GOOD}\r\n"], [1]),
        ("a.train", [f"__label__a {BAD}\n", "\n", f"__label__b {GOOD}\n"], [2]),
    ],
)
def test_a_filtered_row_is_the_same_bytes(name, lines, kept, chunk_bytes, run, folder, monkeypatch):
    monkeypatch.setattr(row_writer, "_CHUNK_BYTES", chunk_bytes)
    given, expected = "".join(lines).encode(), "".join(lines[n] for n in kept).encode()
    (folder / name).write_bytes(given)
    (folder / f"{name}.gz").write_bytes(gzip.compress(given))
    assert run(f"filter m.dcq {name} --keep positive")[0] == expected
    run(f"filter m.dcq {name}.gz --keep Positive -o kept-{name}.zst")
    assert pa.input_stream(f"kept-{name}.zst").read() == expected


def test_filtering_from_one_format_to_another(run, model, unseen):
    unseen.to_parquet("a.parquet")
    passing = model.predict_proba(unseen["text"])[:, 0] > 0.9
    for name, read in {
        "b.parquet": pd.read_parquet,
        "b.jsonl.gz": lambda path: pd.read_json(path, lines=True),
    }.items():
        _, said = run(f"filter m.dcq a.parquet --keep negative --above 0.9 -o {name}")
        assert f"Read 2,000 rows, kept {passing.sum():,}" in said
        assert read(name)["text"].tolist() == unseen["text"][passing].tolist()


@pytest.mark.parametrize("trees", [0, 1])
def test_scores_and_top_labels(trees, run, train):
    labels = train["text"].str.len() % 40
    model = dcq.DCQClassifier(1, linear=dcq.Linear(trees=trees)).fit(
        train["text"][:900], labels[:900]
    )
    model.save("m.dcq")
    texts = train["text"][900:950].tolist()
    rows = pd.DataFrame(
        strict(run("predict m.dcq - --score 3 --score 9 --top 2", "\n".join(texts).encode())[0])
    )
    assert rows["text"].tolist() == texts
    scores = rows[["probability_of_3", "probability_of_9"]]
    np.testing.assert_array_equal(scores, model.predict_proba(texts)[:, [3, 9]])
    top = model.predict_top(texts, 2)
    pd.testing.assert_frame_equal(rows[top.columns], top)


@pytest.mark.parametrize("separator", [None, "|"])
def test_several_labels(separator, run, train):
    labels = [[label, "long"][: 1 + (len(text) > 30)] for text, label in train[:300].to_numpy()]
    labels = list(map(separator.join, labels)) if separator else labels
    model = dcq.DCQClassifier(label_separator=separator).fit(train["text"][:300], labels)
    model.save("m.dcq")
    texts = train["text"][300:330].tolist()
    rows = strict(run("predict m.dcq - --min-probability 0.7", "\n".join(texts).encode())[0])
    for name, expected in model.predict_table(texts, 0.7).iloc[:, :2].items():
        assert [row[name] for row in rows] == expected.tolist()


def test_the_model_remembers_its_text_column(run, train):
    train[:300].set_axis(["tweet", "label"], axis=1).to_csv("train.csv", index=False)
    _, said = run("train train.csv --text tweet -o m.dcq")
    assert "Dashboard" not in said
    run("evaluate m.dcq train.csv")
    for given in ({"text": BAD, "tweet": GOOD}, {"text": GOOD}):
        (row,) = strict(run("predict m.dcq -", json.dumps(given).encode())[0])
        assert row["prediction"] == "positive"
    assert "no column 'tweet'" in run("predict m.dcq -", b'{"body": "a"}', 1)[1]


def test_shards_are_skipped_only_if_nothing_changed(run, folder, model):
    for name in ("in/0.jsonl", "in/day=1/0.jsonl"):
        (folder / name).parent.mkdir()
        (folder / name).write_text(f'{{"text": "{GOOD}"}}\n{{"text": "{BAD}"}}\n')

    def n_skipped(more=""):
        said = run(f"filter m.dcq in --keep positive -o out/ {more}")[1]
        assert "Read 4 rows, kept 2" in said
        assert (folder / "out/day=1/0.jsonl").read_text() == f'{{"text": "{GOOD}"}}\n'
        return int(said.split()[1]) if said.startswith("Skipped") else 0

    assert [n_skipped(), n_skipped("--workers 1")] == [0, 2]
    (folder / "out/0.jsonl").unlink()
    assert n_skipped() == 1
    (folder / "in/0.jsonl").write_text(f'{{"text": "{BAD}"}}\n{{"text": "{GOOD}"}}\n')
    assert n_skipped() == 1
    model.compress("20kB").save("m.dcq")
    assert [n_skipped(), n_skipped("--above 0.51")] == [0, 0]
    assert strict(run("predict m.dcq in")[0])[-1]["day"] == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("filter m.dcq in --keep positive -o out.jsonl", "1.jsonl, line 2: not valid JSON"),
        ("filter m.dcq in --keep positive -o in/out/", "inside an input"),
        ("filter m.dcq in/0.jsonl --keep positive -o in", "is an input"),
        ("filter m.dcq in --keep neutral", "not among the classes"),
        ("filter m.dcq in --keep positive --above 50", "from 0 to 1"),
        ("filter m.dcq in/0.jsonl --keep positive -o out.txt", "cannot tell what to write"),
        ("predict m.dcq array.json -o out.json", "cannot tell what to write"),
        ("filter m.dcq array.json --keep positive -o out.json", "cannot tell what to write"),
        ("predict m.dcq in --top 0", "from 1 up"),
        ("predict m.dcq in -", "cannot be combined with"),
    ],
)
def test_a_refusal_writes_nothing(command, message, run, folder):
    (folder / "in").mkdir()
    (folder / "in/0.jsonl").write_text('{"text": "a"}\n')
    (folder / "in/1.jsonl").write_text('{"text": "a"}\n{"text": "a"}{"text": "b"}\n')
    (folder / "array.json").write_text('[{"text": "a"}]')
    before = set(folder.rglob("*"))
    assert message in run(command, status=1)[1]
    assert set(folder.rglob("*")) == before


@pytest.mark.parametrize("header", [b"", b"id,text\n"])
def test_it_answers_each_line_as_it_arrives_and_ends_quietly(header):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*DCQ, "predict", "m.dcq", "-", "-o", "-"], bufsize=0, **pipes
    ) as process:
        process.stdin.write(header)
        assert not header or b"prediction" in process.stdout.readline()
        for text, label in ((GOOD, b"positive"), (BAD, b"negative")):
            process.stdin.write(f"1,{text}\n".encode())
            assert label in process.stdout.readline()
        process.stdout.close()
        process.stdin.write(b"2,more\n")
        assert (process.wait(30), process.stderr.read()) == (0, b"")


def test_it_imports_none_of_the_libraries_of_training(folder):
    (folder / "a.csv").write_text(f"id,text\n1,{GOOD}\n")
    (folder / "a.jsonl").write_text(f'{{"text": "{GOOD}"}}\n')
    code = """
import sys
from dcq.cli import main
for name in ("a.csv", "a.jsonl"):
    assert not main(f"predict m.dcq {name} -o out-{name}".split())
    assert not main(f"filter m.dcq {name} --keep positive -o out-{name}".split())
print(*{"bokeh", "dask", "pandas", "sklearn"}.intersection(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"\n"


def test_a_cluster_is_there_if_asked_for(run):
    out, said = run("predict m.dcq - --memory-limit 2GB", GOOD.encode())
    assert "Dashboard" in said
    assert strict(out)[0]["prediction"] == "positive"
