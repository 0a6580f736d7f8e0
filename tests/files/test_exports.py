"""Files as other tools export them, and rows that must be neither lost nor invented."""

import csv
import io
import json
import warnings
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_files import OLD, read, refusal, rows_of, write

import dcq
from dcq.files.json_document import without_half_characters

GOOD, BAD = "what a great party", "what an awful party"
NAMES = ["billing", "delivery", "login"]
TEXTS = [f"about {NAMES[n % 3]} number {n}" for n in range(30)]
LABELS = [NAMES[n % 3] for n in range(30)]
pytestmark = pytest.mark.usefixtures("command")


def saved(name, rows):
    """The rows, in the format of the name."""
    if name.endswith(".jsonl"):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(rows))
    else:
        saved_table(name, pa.Table.from_pylist(rows))
    return name


def saved_table(name, table):
    if name.endswith(".parquet"):
        pq.write_table(table, name, row_group_size=7)
    else:
        new = pa.ipc.new_file if name.endswith(".feather") else pa.ipc.new_stream
        with new(name, table.schema) as writer:
            writer.write_table(table, 7)
    return name


def json_rows(out):
    return list(map(json.loads, out.splitlines()))


TYPED = ["a.jsonl", "a.json", "a.parquet", "a.feather", "a.arrow"]


@pytest.mark.parametrize(
    "content",
    [
        "id,type,message\n1,image,look\n2,text,hello\n3,image,there\n",
        ",type,message\n0,text,hello\n1,image,there\n",
        "type;message\n\nimage;look, here\ntext;hello\n",
        "message\nhello\nText\nthere\n",
        'id,message\n1,hello\n2,"a;text;b"\n',
        'id,message\n1,"hello\ntext\nthere"\n',
        "id,type,note\n1,image,x\n2,text,\n",
    ],
)
def test_a_data_row_is_never_the_header(content, command):
    Path("a.csv").write_text(content)
    out, err = command("predict m.dcq a.csv", status=1)
    assert not out and "has no column 'text'" in err


def test_nor_in_a_workbook():
    book = openpyxl.Workbook()
    for row in (["type", "message"], ["image", "look"], ["text", "hello"], ["image", "there"]):
        book.active.append(row)
    book.save("a.xlsx")
    assert "'type', 'message'" in refusal("a.xlsx")


@pytest.mark.parametrize("title", ["Tweets", "Tweets, March", "Tweets,\n,\nby me,", "A\nB\n"])
def test_a_title_is_still_passed_over(title):
    Path("a.csv").write_text(f"{title}\nid,text\n1,hello\n")
    assert read("a.csv") == ["hello"]


def test_a_survey_has_three_rows_of_header(command):
    head = (
        'Id,Q1\nResponse ID,"What went\nwrong?"\n"{""ImportId"":""_id""}","{""ImportId"":""Q""}"\n'
    )
    Path("a.csv").write_text(f"{head}R1,{GOOD}\nR2,{BAD}\n")
    assert read("a.csv", text="Q1") == [GOOD, BAD]
    assert command("filter m.dcq a.csv --text Q1 --keep positive")[0] == f"{head}R1,{GOOD}\n"


@pytest.mark.parametrize("name", TYPED)
def test_a_row_with_no_text_gets_no_label_and_passes_no_filter(name, command):
    saved(name, [{"text": text, "n": n} for n, text in enumerate([GOOD, None, "", " \u3000", BAD])])
    out, err = command(f"predict m.dcq {name} --top 1")
    assert [row["prediction"] for row in json_rows(out)] == ["positive", *[None] * 3, "negative"]
    assert json_rows(out)[1]["probability_1"] is None and "no label: 3" in err
    words = f"filter m.dcq {name} --keep positive --above 0 --rejected r.jsonl"
    out, err = command(words)
    assert [row["n"] for row in json_rows(out)] == [0, 4] and "not kept: 3" in err
    assert rows_of("r.jsonl")["n"] == [1, 2, 3]


def test_rows_with_no_text_are_counted_in_training_and_left_out_of_scores(command, monkeypatch):
    pd.DataFrame({"text": [*TEXTS, "", " "], "label": [*LABELS, *NAMES[:2]]}).to_csv("a.csv")
    assert "Rows with no text: 2" in command("train a.csv -o n.dcq")[1]
    for small_bytes in (1 << 20, 0):
        monkeypatch.setattr("dcq.cli.loading._SMALL_BYTES", small_bytes)
        out, err = command("evaluate n.dcq a.csv --json")
        assert json.loads(out)["n_rows"] == 30 and "no text: 2" in err
    with pytest.raises(dcq.DCQError, match="no labelled row has any text"):
        dcq.DCQClassifier().fit([None, "", " "] * 4, LABELS[:12])


@pytest.mark.parametrize("name", TYPED)
def test_paths_lead_through_objects_and_lists(name, command):
    def task(text, labels):
        results = [{"result": [{"value": {"choices": [label]}}]} for label in labels]
        return {"data": {"text": text, "from": len(text) % 2}, "annotations": results}

    rows = [task(text, [label] * 2) for text, label in zip(TEXTS, LABELS, strict=True)]
    saved(name, [task("not done", []), *rows])
    paths = {"text": "data.text", "label": "annotations.result.value.choices"}
    found = rows_of(name, chunk_bytes=300, **paths)
    assert (found["text"], found["label"]) == (["not done", *TEXTS], [None, *LABELS])
    command(f"train {name} --text data.text --label {paths['label']} -o n.dcq")
    answers = json_rows(command(f"predict n.dcq {name}")[0])
    assert [row["prediction"] for row in answers[1:]] == LABELS
    assert list(answers[0]) == ["data", "annotations", "prediction", "probability"]
    out, _ = command(f"shares n.dcq {name} --by data.from")
    assert "data.from" in out and len(out.splitlines()) == 7
    assert "'data.text'" in refusal(name) and "'data.text'" in refusal(name, text="data.body")


@pytest.mark.parametrize("name", TYPED)
def test_a_chat_is_no_text_but_its_contents_are(name, command):
    turns = [{"role": "user", "content": GOOD}, {"role": "bot", "content": BAD}]
    saved(name, [{"messages": turns}, {"messages": turns[1:]}])
    assert "messages.content" in command(f"predict m.dcq {name} --text messages", status=1)[1]
    assert "messages.content" in refusal(name, text="messages")
    assert read(name, text="messages.content") == [f"{GOOD}\n{BAD}", BAD]
    out, _ = command(f"predict m.dcq {name} --text messages.0.content")
    assert [row["prediction"] for row in json_rows(out)] == ["positive", "negative"]


def with_class_names(labels):
    feature = {"names": NAMES, "_type": "ClassLabel"}
    feature = {"feature": feature, "_type": "List"} if isinstance(labels[0], list) else feature
    about = json.dumps({"info": {"features": {"label": feature}}})
    return pa.table(
        {"text": TEXTS[: len(labels)], "label": labels}, metadata={"huggingface": about}
    )


@pytest.mark.parametrize("name", TYPED[2:])
def test_hugging_face_names_its_classes(name, command):
    saved_table(name, with_class_names([[0, 2], [1], []]))
    assert rows_of(name)["label"] == [["billing", "login"], ["delivery"], []]
    saved_table(name, table := with_class_names([0, 1, 2, -1]))
    assert rows_of(name)["label"] == [*NAMES, None]
    command(f"predict m.dcq {name} -o out.parquet")
    assert pq.read_schema("out.parquet").metadata == table.schema.metadata
    assert rows_of("out.parquet")["label"] == [*NAMES, None]
    assert [row["label"] for row in json_rows(command(f"predict m.dcq {name}")[0])] == [
        *NAMES,
        None,
    ]


def test_a_saved_dataset_is_read_one_split_at_a_time(command):
    for split in ("train", "test"):
        Path("d", split).mkdir(parents=True)
        saved_table(f"d/{split}/data-00000-of-00001.arrow", with_class_names([0, 1, 2]))
        for name in (f"{split}/state.json", f"{split}/dataset_info.json", "dataset_dict.json"):
            Path("d", name).write_text("{}")
    assert rows_of("d/train")["label"] == NAMES
    assert "the splits test, train" in refusal("d")
    command("predict m.dcq d/test -o out/")
    assert read("out/data-00000-of-00001.parquet") == TEXTS[:3]


def test_arrow_of_polars_has_views_and_dictionaries():
    frame = pl.DataFrame({"text": TEXTS, "label": pl.Series(LABELS, dtype=pl.Categorical)})
    frame.write_ipc("a.arrow", compression="zstd")
    frame.write_ipc_stream("b.arrows")
    for name in ("a.arrow", "b.arrows"):
        assert rows_of(name, chunk_bytes=100) == {"text": TEXTS, "label": LABELS}
        Path(name).write_bytes(Path(name).read_bytes()[:-200])
        assert "damaged or cut short" in refusal(name)


@pytest.mark.parametrize("name", TYPED)
@pytest.mark.parametrize("kind", [int, float, bool])
def test_one_hot_lists_give_classes_by_position(name, kind):
    def labels_of(lists):
        rows = [{"text": "a", "label": row and list(map(kind, row))} for row in lists]
        return rows_of(saved(name, rows), chunk_bytes=60)["label"]

    assert labels_of([[0, 1]] * 9 + [None, [1, 0]]) == [1] * 9 + [None, 0]
    assert labels_of([[0, 1, 0], [], [1, 0, 0]]) == [1, None, 0]
    assert labels_of([[0, 1, 0], [1, 0, 1], [0, 0, 0]]) == [[1], [0, 2], []]
    if kind is int:
        assert labels_of([[0, 1]] * 9 + [[1]]) == [[0, 1]] * 9 + [[1]]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [list, pd.Series, pl.Series])
def test_in_python_they_are_an_indicator_matrix(n_classes, container):
    matrix = np.eye(n_classes, dtype=int)[np.arange(30) % 3 % n_classes]
    model = dcq.DCQClassifier().fit(TEXTS, container(matrix.tolist()))
    np.testing.assert_array_equal(model.predict(TEXTS), matrix)
    assert model.score(TEXTS, container(matrix.tolist())) == 1


def test_polars_lists_and_lazy_frames():
    frame = pl.DataFrame({"text": TEXTS, "label": [[label, "any"] for label in LABELS]})
    expected = dcq.DCQClassifier().fit(TEXTS, frame["label"].to_list()).predict_proba(TEXTS)
    lazy = frame.lazy()
    for texts, labels in (frame["text"], frame["label"]), (lazy, lazy.select("label")):
        model = dcq.DCQClassifier().fit(texts, labels)
        np.testing.assert_array_equal(model.predict_proba(texts), expected)
        assert model.evaluate(texts, labels).f1 == 1
    labels = pl.LazyFrame({"label": LABELS})
    assert len(dcq.suspect_labels(lazy, labels)) < 5
    assert len(dcq.cross_validate({"a": dcq.DCQClassifier()}, lazy, labels, folds=2)) == 2
    assert len(model.estimate_shares(lazy.with_columns(day=1), by="day")) == 4


@pytest.mark.parametrize(
    "reordered",
    [
        lambda rows: rows.unique(),
        lambda rows: rows.sort("label"),
        lambda rows: rows.group_by("text").agg(pl.col("label").first()),
        lambda rows: rows.join(rows.select("text"), on="text"),
        lambda rows: rows.select(pl.all().shuffle()),
    ],
)
def test_a_lazy_frame_of_no_fixed_order_is_refused(reordered):
    rows = pl.LazyFrame({"text": TEXTS, "label": LABELS})
    with pytest.raises(dcq.DCQError, match="another order"):
        dcq.DCQClassifier().fit(reordered(rows).select("text"), reordered(rows).select("label"))
    rows = rows.filter(pl.col("text") != "").unique(maintain_order=True)
    assert dcq.DCQClassifier().fit(rows, rows.select("label")).score(TEXTS, LABELS) == 1


@pytest.mark.parametrize("odd", [None, [], [0, 1]])
def test_one_hot_lists_that_are_not_read_so_are_refused(odd):
    lists = np.eye(3, dtype=int)[np.arange(29) % 3].tolist()
    with pytest.raises(dcq.DCQError, match="one-hot"):
        dcq.DCQClassifier().fit(TEXTS, [*lists, odd])
    with pytest.raises(dcq.DCQError, match="one-hot"):
        dcq.DCQClassifier(label_separator=",").fit(TEXTS[1:], list(map(str, lists)))


def test_splits_and_nested_class_names_of_the_hub():
    feature = {"meta": {"label": {"names": NAMES, "_type": "ClassLabel"}}}
    about = {"huggingface": json.dumps({"info": {"features": feature}})}
    table = pa.table({"text": TEXTS[:2], "meta": [{"label": 2}, {"label": -1}]}, metadata=about)
    Path("d").mkdir()
    for split in ("train", "test"):
        saved_table(f"d/{split}-00000-of-00001.parquet", table)
    assert "the splits test, train" in refusal("d")
    assert rows_of("d/train-*", label="meta.label")["label"] == ["login", None]


def test_a_chat_may_have_its_content_in_parts():
    parts = [{"type": "image_url", "image_url": {}}, {"type": "text", "text": BAD}]
    saved("a.jsonl", [{"messages": [{"content": content}]} for content in (GOOD, parts)])
    assert read("a.jsonl", text="messages.content") == [GOOD, BAD]


def test_rows_that_prodigy_rejected_have_no_label():
    answers = ["accept", "reject", "ignore"]
    saved("a.jsonl", [{"text": "a", "label": "b", "_task_hash": 1, "answer": a} for a in answers])
    with pytest.warns(UserWarning, match="'answer'"):
        assert rows_of("a.jsonl")["label"] == ["b", None, None]
    assert rows_of("a.jsonl", label="answer")["label"] == answers


@pytest.mark.parametrize(
    "cell", ['{"choices": ["login"]}', "{'login': 0.8}", "login#billing", '["login", "billing"]']
)
def test_a_cell_that_is_no_class_is_named(cell):
    with pytest.raises(dcq.DCQError) as caught:
        dcq.DCQClassifier().fit([*TEXTS, "a", "b"], [*LABELS, cell, "C#"])
    assert repr(cell) in str(caught.value)


@given(st.text(st.sampled_from(["\\", "u", "d", "8", "a", "\ud83d", "\ude00", "é"])))
def test_half_an_emoji_becomes_a_replacement_character(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(without_half_characters(json.dumps(text))) == expected


@pytest.mark.parametrize("name", TYPED[:2])
def test_and_costs_no_row(name, command):
    saved(name, [{"text": text} for text in (GOOD, "cut \ud83d", "\ude00 cut")])
    assert read(name) == [GOOD, "cut \ufffd", "\ufffd cut"]
    assert len(json_rows(command(f"predict m.dcq {name}")[0])) == 3


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_bad_lines_are_skipped_and_counted(name, seed, command, monkeypatch):
    random = np.random.default_rng(seed)
    end, good, lines = "\r\n" if seed % 2 else "\n", [], []
    faults = ["1,too,many", "few", '2,"stray" quote', '3,"two\nlines",more']
    for number, text in enumerate(OLD):
        if random.random() < 0.3:
            lines.append(
                random.choice(faults if name == "a.csv" else ['{"text": "cu', "[1]"]) + end
            )
        row = io.StringIO()
        csv.writer(row, lineterminator=end).writerow([number, text + "\n" * (number % 5 == 0)])
        good.append(row.getvalue() if name == "a.csv" else json.dumps({"text": text}) + end)
        lines.append(good[-1])
    lines.append('4,"left open')
    header = f"id,text{end}" * (name == "a.csv")
    Path(name).write_text(header + "".join(lines), newline="")
    assert "--skip-bad-lines" in refusal(name)
    count, chunk_bytes = f"{len(lines) - len(good)} bad lines", [7, 90, 1 << 20][seed % 3]
    with pytest.warns(UserWarning, match=count):
        found = read(name, skip_bad_lines=True, chunk_bytes=chunk_bytes)
    assert [text.strip() for text in found] == OLD
    monkeypatch.setattr("dcq.cli.row_writer._CHUNK_BYTES", chunk_bytes)
    out, err = command(f"filter m.dcq {name} --keep positive --above 0 --skip-bad-lines")
    assert out == header + "".join(good) and count in err


def test_what_a_folder_leaves_out_is_named():
    for name in ("0.jsonl", "_old/1.jsonl", ".2.jsonl"):
        write(Path("d", name), OLD)
    for name in ("README.md", "plot.png", ".DS_Store", "_SUCCESS", "._0.jsonl", ".git/config"):
        Path("d", name).parent.mkdir(exist_ok=True)
        Path("d", name).write_text("no data")
    with pytest.warns(UserWarning, match=r": \.2.jsonl, README.md, _old/1.jsonl, plot.png\. To"):
        assert read("d") == OLD
    write(Path("e/more/1.csv"), OLD), write(Path("e/0.csv"), OLD)
    with pytest.warns(UserWarning, match="folders: .*more"):
        assert read("e/*") == OLD


def test_a_class_may_have_any_name():
    for name in (".NET", "_other", "java"):
        write(Path("d", name, "README.txt"), ["about it"])
    with warnings.catch_warnings(action="error"):
        assert rows_of("d", format="folders")["label"] == [".NET", "_other", "java"]


@pytest.mark.parametrize("content", ["10:01 started\n10:02 slow, again\n", "@relation a\n@data\n"])
def test_an_unknown_format_is_met_with_those_that_are_known(content):
    Path("a.log").write_text(content)
    assert "--format lines" in refusal("a.log") and "parquet, arrow" in refusal("a.log")


def test_the_advice_on_formats_comes_first_unless_the_file_is_a_table():
    Path("a.log").write_text("10:01 started\n10:02 slow, again\n")
    assert refusal("a.log").index("--format lines") < refusal("a.log").index("has no column")
    Path("b.dat").write_text("text,label\ngood,1\nbad,0\none,too,many\n")
    assert refusal("b.dat").index("line 4") < refusal("b.dat").index("--format lines")
