import csv
import datetime as dt
import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcq.cli import main, row_writer
from dcq.files.json_cells import json_lines

RECORDS = [
    {"text": "=good", "id": 2**60 + 1, "prediction": "x", "any": 1, "deep": {"a": [1]}, "b": {}},
    {"text": 7, "id": None, "prediction": None, "any": "1", "deep": {"a": []}, "b": {"c": 1}},
    {"text": None, "id": 3, "prediction": "", "any": [None], "deep": None, "b": None},
]
TABLE = pa.table(
    {
        "text": ["good", "bad"],
        "id": [2**60 + 1, None],
        "score": [float("nan"), None],
        "day": [dt.date(2020, 1, 2), None],
        "tags": [[{"a": 1}], None],
        "blob": [b"\xff", None],
    }
)


@pytest.fixture
def predict(model, tmp_path, monkeypatch):
    monkeypatch.setattr(row_writer, "_CHUNK_BYTES", 1)
    model.save(saved := tmp_path / "model.dcq")

    def run(name, suffix, least=None):
        path = tmp_path / f"out{suffix}"
        more = [] if least is None else ["--min-probability", repr(least)]
        assert main(["predict", str(saved), str(tmp_path / name), "-o", str(path), *more]) == 0
        if suffix == ".parquet":
            return pq.read_table(path).to_pylist()
        lines = path.read_text("utf-8").splitlines()
        return list(map(json.loads, lines) if suffix == ".jsonl" else csv.reader(lines))

    return run


def test_json_values_are_unchanged(predict, tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    rows = predict("a.jsonl", ".jsonl")
    assert list(rows[0]) == [*RECORDS[0], "prediction.1", "probability"]
    assert [{name: row[name] for name in RECORDS[0]} for row in rows] == RECORDS
    assert predict("a.jsonl", ".csv")[1][:5] == ["'=good", str(2**60 + 1), "x", "1", '{"a": [1]}']
    assert [row["deep"] for row in predict("a.jsonl", ".parquet")] == [r["deep"] for r in RECORDS]


def test_parquet_values_are_unchanged(predict, tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet")
    rows = [{n: row[n] for n in TABLE.column_names} for row in predict("a.parquet", ".parquet")]
    assert repr(rows) == repr(TABLE.to_pylist())
    assert [row[1:6] for row in predict("a.parquet", ".csv")[1:]] == [
        [str(2**60 + 1), "nan", "2020-01-02", '[{"a": 1}]', "/w=="],
        [""] * 5,
    ]
    assert predict("a.parquet", ".jsonl")[0]["day"] == "2020-01-02"


def test_no_rows(predict, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n")
    assert predict("a.csv", ".csv") == [["id", "text", "prediction", "probability"]]
    assert predict("a.csv", ".parquet") == predict("a.csv", ".jsonl") == []


def test_abstaining_in_some_chunks(predict, unseen, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(["zzz", *unseen["text"][:5]]), "utf-8")
    sure = predict("a.txt", ".parquet")
    least = max(row["probability"] for row in sure)
    expected = [row["prediction"] if row["probability"] >= least else None for row in sure]
    assert len(sure) == 6 and None in expected
    assert [row["prediction"] for row in predict("a.txt", ".parquet", least)] == expected


def test_files_that_spell_the_text_column_differently(predict, tmp_path):
    (tmp_path / "a.csv").write_text("text\na\n")
    (tmp_path / "b.csv").write_text("Text\nb\n")
    assert [row["text"] for row in predict("?.csv", ".jsonl")] == ["a", "b"]


@given(st.lists(st.tuples(st.text(), st.floats(), st.none() | st.integers(-9, 9), st.booleans())))
def test_json_lines_are_strict_json_of_the_same_values(rows):
    schema = pa.schema({'a"': pa.string(), "b": pa.float64(), "c": pa.int64(), "d": pa.bool_()})
    rows = [dict(zip(schema.names, row, strict=True)) for row in rows]
    lines = json_lines(pa.Table.from_pylist(rows, schema)).to_pylist()
    finite = [row | {"b": row["b"] if math.isfinite(row["b"]) else None} for row in rows]
    assert repr([json.loads(line, parse_constant=pytest.fail) for line in lines]) == repr(finite)
