import csv
import gzip
import io
import zipfile

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import dcq

ROWS = [[f'olá, "{number}"\nmore', number % 3] for number in range(60)]


def as_csv(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([["text", "label"], *rows])
    return out.getvalue()


def write(path, content):
    data = content.encode() if isinstance(content, str) else content
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("corpus.csv", data)
            archive.writestr("__MACOSX/._corpus.csv", b"\xff")
    else:
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def read(path, **options):
    frame = dcq.read_corpus(path, **options).compute(scheduler="sync")
    table = pa.Table.from_pandas(frame[[name for name in ("text", "label") if name in frame]])
    return [[row[name] for name in ("text", "label") if name in row] for row in table.to_pylist()]


cells = st.text(st.sampled_from('",;\t\r\n \ufeff') | st.characters(codec="utf-8"), max_size=10)


@settings(max_examples=60)
@given(
    rows=st.lists(st.tuples(cells, st.integers(-9, 99)).map(list), max_size=8),
    chunk_bytes=st.integers(1, 100),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
@example(rows=[["\ufeffa", 1]] * 3, chunk_bytes=1, delimiter=",", quoting=csv.QUOTE_MINIMAL)
def test_reads_what_python_writes(tmp_path_factory, rows, chunk_bytes, delimiter, quoting):
    content = as_csv(rows, delimiter=delimiter, quoting=quoting)
    path = write(tmp_path_factory.mktemp("csv") / "a.csv", content)
    assert read(path, chunk_bytes=chunk_bytes) == rows


@pytest.mark.parametrize("chunk_bytes", [1, 1000])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("text;label\na, b;1", [["a, b", 1]]),
        ('text\tlabel\n"so" good\t1\n', [['"so" good', 1]]),
        ('\ufeff"text",label\r\na,1\r\nb,0\r\n', [["a", 1], ["b", 0]]),
        ("text,label\ra,1\rb,0\r", [["a", 1], ["b", 0]]),
        ("sep=;\nReviews, 2020\n\ntext;label\na;1\n", [["a", 1]]),
        ("text,label\n\na,1\n,\n  \n,,,\nb,0\n\n", [["a", 1], ["b", 0]]),
        ("id, LABEL ,Text\n7,1,a\n", [["a", 1]]),
        ('text\ntext, please\n\n"b\nc"\n', [["text, please"], ["b\nc"]]),
        ("text,label\nNA,1\nnull,1\n007,1\n,1\n", [["NA", 1], ["null", 1], ["007", 1], ["", 1]]),
        ('text,label\na,-1\nb,2.0\nc,\nd," 3"\n', [["a", -1], ["b", 2], ["c", None], ["d", 3]]),
        ("text,label\na,1\nb,NA\n", [["a", "1"], ["b", "NA"]]),
        ("text,label\na,1\nb,007\n", [["a", "1"], ["b", "007"]]),
        ("text,label\n", []),
    ],
)
def test_files_as_people_save_them(tmp_path, content, expected, chunk_bytes):
    assert read(write(tmp_path / "a.csv", content), chunk_bytes=chunk_bytes) == expected


def test_label_type_is_decided_across_files(tmp_path):
    write(tmp_path / "a.csv", "review,stars\na,1\n")
    write(tmp_path / "b.csv", "stars;review\nfew;b\n")
    assert read(tmp_path, text="review", label="stars") == [["a", "1"], ["b", "few"]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.zip"])
def test_packed_and_encoded_files_leave_no_handle_open(tmp_path, name, encoding):
    path = write(tmp_path / name, as_csv(ROWS).encode(encoding))
    assert read(path, encoding=encoding, chunk_bytes=200) == ROWS
    corpus = dcq.read_corpus(path, encoding=encoding, chunk_bytes=200)
    assert 0 < len(corpus.partitions[1].compute(scheduler="sync")) < len(ROWS)
    assert not [file for file in psutil.Process().open_files() if tmp_path.name in file.path]


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
def test_parquet(tmp_path, chunk_bytes):
    texts, labels = zip(*ROWS, strict=True)
    table = pa.table({"Text": pa.array(texts).dictionary_encode(), "label": labels})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=7)
    assert read(tmp_path / "a.parquet", chunk_bytes=chunk_bytes) == ROWS


@pytest.mark.parametrize("name", ["a.csv", "a.zip"])
def test_sentiment140(tmp_path, name):
    content = (
        b'"0","1","Mon","NO_QUERY","bo","caf\xe9\x85 no"\n"4","2","Tue","NO_QUERY","al","a, b"\n'
    )
    rows = read(write(tmp_path / name, content), format="sentiment140", chunk_bytes=16)
    assert rows == [["café\x85 no", 0], ["a, b", 4]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"text,label\n" + b"a,1\n" * 60 + b"\xe9,1\n", {}, "line 62: byte 0xe9.*encoding"),
        ("text,label\n".encode("utf-16"), {}, "utf-16"),
        ("text,label\n".encode("utf-16-le"), {}, "UTF-16"),
        (b"text\n\x81\n", {"encoding": "cp1252"}, "not cp1252"),
        ("text\na\n", {"encoding": "klingon"}, "unknown encoding"),
        ("Title\nbody,label2\na,1\n", {}, "no column 'text'.*'body', 'label2'"),
        ("text,label\na,1\n", {"label": "stars"}, "no column 'stars'"),
        ('text,label\n"a\nb",1\nc,d,1\n', {}, "line 4: 3 fields"),
        ("text,label\na\n", {}, "line 2: 1 field"),
        ('text,label\na,1\n"b,1\nc,0\n', {}, "line 3: .*quote"),
        ("", {}, "empty"),
        ("text\na\n", {"sep": "::"}, "separator"),
        ("text\na\n", {"sep": '"'}, "separator"),
        ("text\na\n", {"format": "doc"}, "format"),
        ("text\na\n", {"format": "parquet"}, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_errors_name_the_cause(tmp_path, content, options, message):
    with pytest.raises(dcq.DCQError, match=message):
        dcq.read_corpus(write(tmp_path / "a.csv", content), **options)


@pytest.mark.parametrize("kept", [slice(2, 90), slice(90)])
@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip"])
def test_damaged_archives(tmp_path, name, kept):
    path = write(tmp_path / name, as_csv(ROWS))
    path.write_bytes(path.read_bytes()[kept])
    with pytest.raises(dcq.DCQError, match="cut short"):
        dcq.read_corpus(path)


def test_missing_file(tmp_path):
    with pytest.raises(dcq.DCQError, match="no file found"):
        dcq.read_corpus(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    "content",
    [
        'text,label,"How did\nwe do?"\nhi,a,1\nho,b,2\n',
        '"How did,\r\n""we""\r\ndo?";text;label\r\n1;hi;a\r\n2;ho;b\r\n',
        '"A title\nof two lines"\ntext,label\nhi,a\nho,b\n',
        '"An odd title\ntext,label\nhi,a\nho,b\n',
    ],
)
def test_line_breaks_in_quotes_at_the_top(content, tmp_path):
    (tmp_path / "rows.csv").write_bytes(content.encode())
    rows = dcq.read_corpus(tmp_path / "rows.csv").compute()
    assert rows[["text", "label"]].to_numpy().tolist() == [["hi", "a"], ["ho", "b"]]
