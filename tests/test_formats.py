import datetime as dt
import gzip
import io
import json
import zipfile

import fsspec
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dcq


def read(path, **options):
    frame = dcq.read_corpus(path, **options).compute(scheduler="sync")
    table = pa.Table.from_pandas(frame[[name for name in ("text", "label") if name in frame]])
    return [[row[name] for name in ("text", "label") if name in row] for row in table.to_pylist()]


def jsonl(*rows, **options):
    return "".join(json.dumps({"text": t, "label": y}, **options) + "\n" for t, y in rows)


def xlsx(*sheets):
    book, out = openpyxl.Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.jsonl", jsonl(("a", 1), ("b", 1.0), (7, "1")), [["a", 1], ["b", 1], ["7", 1]]),
        ("a.ndjson", jsonl(("a", 1), ("b", 1.0), ("", "x")), [["a", "1"], ["b", "1"], ["", "x"]]),
        ("a.json", "\ufeff\r\n" + jsonl(("2020-01-02", "1")) + " \n", [["2020-01-02", "1"]]),
        ("a.jsonl", '{"Text":"a"}\n{"Text":"b","label":true}', [["a", None], ["b", True]]),
        ("a.jsonl", jsonl(("a", []), ("b", 2), ("", [1.0])), [["a", []], ["b", [2]], ["", [1]]]),
        ("a.jsonl", jsonl(("a", float("nan")), ("b", 2)), [["a", None], ["b", 2]]),
        ("a.jsonl", "", []),
        ("a.txt", "__label__1 a b\n\n__label__0\tc\nd", [["a b", 1], ["c", 0], ["d", None]]),
        ("a.train", "__label__x a\n__label__x __label__y b", [["a", ["x"]], ["b", ["x", "y"]]]),
        ("a.txt", "Text\tlabel\na\t1\n", [["a", 1]]),
        ("a.txt", '\ufeff"a, b\r\n\r\nNA\n', [['"a, b'], [""], ["NA"]]),
        ("a.txt", "", []),
    ],
)
def test_files_of_lines(tmp_path, name, content, expected, chunk_bytes):
    assert read(write(tmp_path / name, content), chunk_bytes=chunk_bytes) == expected


line = st.text(st.sampled_from('"\\\x85\u2028 ') | st.characters(codec="utf-8", min_codepoint=14))


@settings(max_examples=30)
@given(
    texts=st.lists(line, max_size=6),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    chunk_bytes=st.integers(1, 200),
    ensure_ascii=st.booleans(),
)
def test_any_unicode(tmp_path_factory, texts, end, chunk_bytes, ensure_ascii):
    folder, rows = tmp_path_factory.mktemp("any"), [[text, 1] for text in texts]
    for format, content, expected in [
        ("lines", "\ufeff" + "".join(f"{text}\n" for text in texts), [[text] for text in texts]),
        ("fasttext", "".join(f"__label__1 {text}\n" for text in texts), rows),
        ("jsonl", jsonl(*rows, ensure_ascii=ensure_ascii), rows),
    ]:
        path = write(folder / format, content.replace("\n", end))
        assert read(path, format=format, chunk_bytes=chunk_bytes) == expected


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
def test_xlsx(tmp_path, chunk_bytes):
    rows = [[None, "é_x000D_", 1], [], [None, 42, "1"], [None, dt.date(2020, 1, 2), "#N/A"]]
    content = xlsx([["Notes"]], [["Title"], [], [None, " Text", "LABEL"], *rows])
    found = read(write(tmp_path / "a.xlsx", content), chunk_bytes=chunk_bytes)
    assert found == [["é\r", 1], ["42", 1], ["2020-01-02", None]]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.jsonl", jsonl(("é", 1), ensure_ascii=False).encode("utf-16"), ["é", 1]),
        ("a.txt", "__label__1 é".encode("utf-16"), ["é", 1]),
        ("a.txt", "é".encode("utf-16"), ["é"]),
        ("a.xlsx", xlsx([["text", "label"], ["é", 1]]), ["é", 1]),
    ],
    ids=["jsonl", "fasttext", "lines", "xlsx"],
)
def test_packed_and_encoded_behind_a_url(tmp_path, name, content, expected):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    memory.pipe({f"{url}/{name}": content, f"{url}/{name}.gz": gzip.compress(content)})
    with memory.open(f"{url}/a.zip", "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    assert read(url, encoding="utf-16") == read(f"{url}/a.*", encoding="utf-16") == [expected] * 3


@pytest.mark.parametrize(
    ("other", "expected"), [(1, [1, 1, 1]), ("1", ["1"] * 3), ([1, 2], [[1], [1], [1, 2]])]
)
def test_a_class_is_not_split_between_formats(tmp_path, other, expected):
    write(tmp_path / "a.csv", "text,label\na,1.0\n")
    pq.write_table(pa.table({"text": ["b"], "label": [1.0]}), tmp_path / "b.parquet")
    write(tmp_path / "c.jsonl", jsonl(("c", other)))
    assert [label for _, label in read(tmp_path)] == expected


def test_a_large_row_group_makes_several_partitions(tmp_path):
    texts = [f"text {number}" for number in range(20_000)]
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet")
    assert dcq.read_corpus(tmp_path, chunk_bytes=50_000).npartitions > 3
    assert read(tmp_path, chunk_bytes=50_000) == [[text] for text in texts]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jsonl": jsonl(("a", 1)) + '\n{"text":'}, "line 3: not valid JSON"),
        ({"a.jsonl": '{"text": "a"}\n["b"]'}, "line 2: not a JSON object"),
        ({"a.json": '[{"text": "a"},\n{"text"}]'}, "line 2: not valid JSON"),
        ({"a.jsonl": jsonl(("\ud83d", 1))}, "line 1: .*surrogate"),
        ({"a.jsonl": '{"text": "a"}\n{"Text": "b"}'}, "spell them alike"),
        ({"a.jsonl": '{"body": "a"}'}, "no column 'text'.*'body'"),
        ({"a.jsonl": jsonl(("a", 1)).encode("utf-16-le")}, "UTF-16"),
        ({"a.txt": b"a\n" * 60 + b"\xe9"}, "line 61: byte 0xe9"),
        ({"a.xlsx": xlsx([["body", "label"]])}, "no column 'text'.*'body'"),
        ({"a.xlsx": "text\na\n"}, "damaged"),
        ({"a.xls": ""}, "save it as .xlsx"),
        ({"a.csv": "text\na\n", "README.txt": "Hello"}, "README.txt is plain text"),
    ],
)
def test_errors_name_the_cause(tmp_path, files, message):
    for name, content in files.items():
        write(tmp_path / name, content)
    with pytest.raises(dcq.DCQError, match=message):
        dcq.read_corpus(tmp_path, chunk_bytes=8)
