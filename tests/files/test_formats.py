import datetime as dt
import gzip
import io
import json
import zipfile

import fsspec
import openpyxl
import pyarrow as pa
import pyarrow.json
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
        ({"a.jsonl": '{"text": "a"}\n{"Text": "b"}'}, "spell them alike"),
        ({"a.jsonl": '{"body": "a"}'}, "no column 'text'.*'body'"),
        ({"a.jsonl": jsonl(("a", 1)).encode("utf-16-le")}, "UTF-16"),
        ({"a.txt": b"a\n" * 60 + b"\xe9"}, "line 61: byte 0xe9"),
        ({"a.xlsx": xlsx([["body", "label"]])}, "no column 'text'.*'body'"),
        ({"a.xlsx": "text\na\n"}, "damaged"),
        ({"a.xls": ""}, "save it as .xlsx"),
        ({"a.csv": "text\na\n", "notes.txt": "Hello"}, "notes.txt is plain text"),
    ],
)
def test_errors_name_the_cause(tmp_path, files, message):
    for name, content in files.items():
        write(tmp_path / name, content)
    with pytest.raises(dcq.DCQError, match=message):
        dcq.read_corpus(tmp_path, chunk_bytes=8)


SCALARS = [
    st.sampled_from(["", "a", "1.0", " 7", "2020-01-02", "é\n"]),
    st.integers(-3, 3),
    st.sampled_from([2**53 + 1, -(2**63), 2**64]),
    st.sampled_from([0.5, 1.0, -2, 1e300]),
    st.booleans(),
]
CELLS = [
    *SCALARS,
    *(st.lists(own | st.none(), max_size=2) for own in SCALARS),
    *(st.fixed_dictionaries({"a": own, "b": SCALARS[0]}) for own in SCALARS),
    st.permutations([("a", 1), ("b", "x")]).map(dict),
    st.dictionaries(st.sampled_from("ab"), SCALARS[1] | st.none()),
]
COLUMNS = st.lists(st.sampled_from([*CELLS, st.none()]), min_size=1, max_size=2).map(st.one_of)


def outcome(path, chunk_bytes):
    try:
        frame = dcq.read_corpus(path, chunk_bytes=chunk_bytes).compute(scheduler="sync")
    except dcq.DCQError as error:
        return type(error)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return table.schema.remove_metadata(), table.to_pylist()


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_arrow_reads_json_lines_as_python_does(tmp_path_factory, data):
    optional = {name: data.draw(COLUMNS) for name in ("label", "other")}
    row = st.fixed_dictionaries({"text": SCALARS[0]}, optional=optional)
    lines = [json.dumps(own) for own in data.draw(st.lists(row, min_size=1, max_size=6))]
    path = tmp_path_factory.getbasetemp() / "rows.jsonl"
    by_python = outcome(write(path, "\n\n".join(lines) + "\n\n"), 10_000)  # For its blank lines.
    for chunk_bytes in (60, 10_000):
        assert outcome(write(path, "\n".join(lines)), chunk_bytes) == by_python


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data())
def test_arrow_reads_fasttext_as_python_does(tmp_path_factory, data):
    labels = st.lists(st.sampled_from(["__label__1 ", "__label__2.0\t", "__label__b "]), max_size=2)
    words = st.lists(st.sampled_from(["so ", " é", '"', " __label__b", "x__label__"]), max_size=2)
    lines = data.draw(st.lists(st.tuples(labels, words), max_size=5))
    lines = ["__label__1 first", *("".join(start + rest) for start, rest in lines)]
    path = tmp_path_factory.getbasetemp() / "rows.txt"
    by_python = outcome(write(path, "\n\n".join(lines) + "\n\n"), 10_000)
    for chunk_bytes in (20, 10_000):
        assert outcome(write(path, "\n".join(lines)), chunk_bytes) == by_python


def test_arrow_is_not_asked_for_a_column_for_every_free_key(tmp_path, monkeypatch):
    monkeypatch.delattr(pyarrow.json, "read_json")
    rows = (json.dumps({"text": "a", "counts": {f"word {n}": 1}}) + "\n" for n in range(300))
    frame = dcq.read_corpus(write(tmp_path / "rows.jsonl", "".join(rows)))
    assert list(frame.columns) == ["text", "counts"]
