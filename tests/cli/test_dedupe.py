"""`dcq dedupe`: the rows that it keeps, in every format and for every kind of output."""

import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from dcq.cli import main, row_writer

TEXTS = ["see you at the lake", "it rains", "RT @a: See you at the lake!", "it rains", "at last"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsysbinary, monkeypatch):
    def run(arguments, given=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given)))
        assert main(["dedupe", *arguments.split()]) == status
        out, err = capsysbinary.readouterr()
        return out, err.decode()

    return run


FILES = {
    "a.csv": ("n;Text\r\n", [f'0{n};"{text}"\r\n' for n, text in enumerate(TEXTS)]),
    "a.jsonl": ("", [f'{{"x":1.50,  "text": "{text}"}}\n' for text in TEXTS]),
    "a.txt": ("", [f"{text}\n" for text in TEXTS]),
}


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
@pytest.mark.parametrize("name", FILES)
def test_rows_are_written_byte_for_byte(name, chunk_bytes, run, monkeypatch):
    monkeypatch.setattr(row_writer, "_CHUNK_BYTES", chunk_bytes)
    header, lines = FILES[name]

    def content(*rows):
        return "".join([header, *(lines[row] for row in rows)]).encode()

    Path(name).write_bytes(whole := content(*range(5)))
    _, said = run(f"{name} -o kept-{name} --rejected dropped-{name}")
    assert said == "Read 5 rows, dropped 2 as duplicates (40.0%), kept 3\n"
    assert Path(f"kept-{name}").read_bytes() == content(0, 1, 4)
    assert Path(f"dropped-{name}").read_bytes() == content(2, 3)
    assert run(f"{name} --exact")[0] == content(0, 1, 2, 4)
    assert run("-", whole)[0] == content(0, 1, 4)
    Path(f"{name}.gz").write_bytes(gzip.compress(whole))
    assert run(f"{name}.gz")[0] == content(0, 1, 4)


def test_files_of_several_formats_are_one_corpus(run):
    frame = pd.DataFrame({"id": range(5), "text": TEXTS, "label": 1})
    frame[:2].to_parquet("a.parquet")
    frame[2:3].to_json("b.jsonl", orient="records", lines=True)
    frame[3:].to_csv("c.csv", index=False)
    run("a.parquet b.jsonl c.csv -o out.parquet")
    assert pd.read_parquet("out.parquet")["text"].tolist() == [TEXTS[row] for row in (0, 1, 4)]


def test_a_folder_is_written_again_if_any_input_changes(run):
    Path("in").mkdir()
    Path("in/a.txt").write_text("one\ntwo\n")
    Path("in/b.txt").write_text("two\nthree\n")
    run("in -o out/ --rejected dropped/")
    assert Path("out/b.txt").read_text() == "three\n"
    assert Path("dropped/b.txt").read_text() == "two\n"
    Path("out/b.txt").unlink()
    assert "Skipped 1 of 2" in run("in -o out/ --rejected dropped/")[1]
    assert Path("out/b.txt").read_text() == "three\n"
    Path("in/a.txt").write_text("one\n")
    assert "Skipped" not in run("in -o out/ --rejected dropped/")[1]
    assert Path("out/b.txt").read_text() == "two\nthree\n"


@pytest.mark.parametrize("labels", [["x", "y", None], [1, 2, None], [["x"], ["x", "y"], []]])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_a_row_is_kept_for_each_label(name, labels, run):
    frame = pd.DataFrame({"id": range(6), "text": "same", "Label": pd.array(labels * 2, object)})
    frame.to_csv("a.csv", index=False)
    frame.to_json("a.jsonl", orient="records", lines=True)
    frame.to_parquet("a.parquet")

    def kept(options):
        out, said = run(f"{name} --output-format jsonl {options}")
        return [
            int(json.loads(line)["id"]) for line in out.splitlines()
        ], "labels differ: 2" in said

    assert kept("") == ([0, 1, 2], True)
    assert kept("--ignore-labels") == ([0], False)
    assert kept("--label id")[0] == list(range(6))
    assert "'tag', which no row has" in run(f"{name} --label tag", status=1)[1]


def test_labels_that_are_not_in_a_column_count_too(run):
    Path("a.txt").write_text(lines := "__label__x same\n__label__y same\n")
    assert "kept 2" in run("- --format fasttext", (lines * 2).encode())[1]
    for name in ("x/1.txt", "x/2.txt", "y/1.txt"):
        (path := Path("in", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("same")
    assert "kept 2" in run("in --format folders")[1]


@pytest.mark.filterwarnings("default:1 bad line")
def test_blank_texts_are_kept_and_bad_lines_skipped(run):
    Path("a.csv").write_text("id,text\n1,\n2,a\n\n3,b,c\n4,\n5,a\n6,b\n")
    out, said = run("a.csv --skip-bad-lines")
    assert out.split() == [b"id,text", b"1,", b"2,a", b"4,", b"6,b"]
    assert "were all kept: 2" in said


def test_a_file_with_no_rows(run):
    Path("a.csv").write_text("id,text\n")
    assert run("a.csv") == (b"id,text\n", "Read 0 rows, dropped 0 as duplicates (0.0%), kept 0\n")


def test_the_input_is_never_overwritten(run):
    Path("a.txt").write_text("a\na\n")
    assert "is an input" in run("a.txt -o a.txt", status=1)[1]


def test_it_needs_no_heavy_library():
    for name, (header, lines) in FILES.items():
        Path(name).write_text(header + "".join(lines).replace('"x":1.50', '"label":1'))
    code = f"""
import sys
from dcq.cli import main
for name in {list(FILES)}:
    assert not main(["dedupe", name, "-o", f"out-{{name}}"])
print(*{{"bokeh", "dask", "pandas", "sklearn"}}.intersection(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
