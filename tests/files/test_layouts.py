"""Corpora in the layouts that people publish them in."""

import gzip
import json
import shlex
import shutil

import pandas as pd
import pyarrow as pa
import pytest
from sample_files import refusal, rows_of

import dcq
from dcq.cli import main

TEXTS = ["a fine day", "it's sunny, too", "rain again", "a grey week"]
LABELS = ["up", "up", "down", "down"]
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})
RECORDS = FRAME.to_dict("records")
CLEAN = {"text": TEXTS, "label": LABELS}


def lines(pattern):
    return "".join(pattern.format(**row) + "\n" for row in RECORDS)


def only(rows):
    return {name: rows[name] for name in CLEAN}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write(folder):
    def write(name, content):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, "utf-8", newline="")
        return path

    return write


@pytest.fixture
def train(capsys):
    def train(arguments, status=0):
        assert main(["train", *shlex.split(arguments), "-o", "m.dcq"]) == status
        said = capsys.readouterr().err
        return said if status else (dcq.load("m.dcq"), said)

    return train


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.tsv", lines("{label}\t{text}"), {"columns": ["label", "text"]}),
        ("a.txt", "\ufeff" + lines("{text}\t{label}"), {"columns": "text, label"}),
        ("a.csv", lines('7;"{text}";{label}'), {"columns": ["n", "text", "label"]}),
        ("a.csv", "Text|Label\n" + lines("{text}|{label}"), {"columns": ["text", "label"]}),
        ("a.csv", lines('__label__{label},"{text}"'), {"columns": ["label", "text"]}),
        ("a.csv", "text,label\n" + lines("~{text}~,{label}"), {"quote": "~"}),
        ("a.csv", "label, text\n" + lines('{label}, "{text}"'), {}),
        ("a.csv", "text,label\n" + lines('"{text}", {label} '), {}),
        ("a.csv", lines('\ufefftext,label\r\n"{text}",{label}\r'), {}),
        ("a.txt", lines("{text}__ __label__{label}").replace("__ ", "\t"), {}),
        ("a.json", json.dumps(RECORDS, indent=1), {}),
        ("a.json", json.dumps({"version": 2, "data": RECORDS}), {}),
        ("a.json", json.dumps(CLEAN), {}),
        ("a.json", "".join(json.dumps(row, indent=2) for row in RECORDS), {}),
        ("a.json", FRAME.to_json(orient="values"), {"columns": ["text", "label"]}),
        *(
            ("a.json", FRAME.to_json(orient=own), {})
            for own in ("columns", "index", "split", "table")
        ),
        ("a.jsonl", lines('{{"text": "{text}", "label": {{"odd": 0.0, "{label}": 1.0}}}}'), {}),
    ],
)
def test_it_reads_as_a_clean_file_does(name, content, options, chunk_bytes, write):
    rows = rows_of(write(name, content), chunk_bytes=chunk_bytes, **options)
    assert only(rows | {"text": [text.rstrip("\t") for text in rows["text"]]}) == CLEAN


def test_a_repeated_header_leaves_labels_integers(write):
    assert rows_of(write("a.csv", "text,label\na,1\ntext,label\nb,2\n"))["label"] == [1, 2]


def test_a_sheet_with_no_header():
    FRAME.to_excel("a.xlsx", header=False, index=False)
    assert "--columns" in refusal("a.xlsx")
    assert rows_of("a.xlsx", columns=["text", "label"]) == CLEAN


def test_suffixes(write, folder):
    FRAME.to_parquet("a.parquet.gzip", compression="gzip")
    (folder / "b.parquet.gz").write_bytes(gzip.compress(FRAME.to_parquet()))
    with pa.output_stream("a.jsonl.zst") as file:
        file.write(FRAME.to_json(orient="records", lines=True).encode())
    write("in/1.csv", FRAME[:1].to_csv(index=False))
    FRAME[1:].to_parquet("in/2.parquet")
    packed = [shutil.make_archive("in", kind, "in") for kind in ("tar", "gztar", "xztar")]
    shutil.copy("in.tar.gz", "in.tgz")
    for name in ("a.parquet.gzip", "b.parquet.gz", "a.jsonl.zst", "in.tgz", *packed):
        assert rows_of(name) == CLEAN
    whole = (folder / "in.tar").read_bytes()
    (folder / "cut.tar").write_bytes(whole[: whole.index(b"./2.parquet")])
    assert "cut short" in refusal("cut.tar")


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
@pytest.mark.parametrize("in_folders", [False, True])
def test_a_file_or_a_folder_for_each_class(in_folders, packing, write, train):
    for label, own in FRAME.groupby("label"):
        if in_folders:
            for number, text in own["text"].items():
                write(f"in/{label}/{number}.txt", f"{text}\n")
        else:
            write(f"in/{label}.txt", "\n\n".join(own["text"]))
    path = shutil.make_archive("in", packing, base_dir="in") if packing else "in"
    assert "--format folders" in train(path, 1)
    rows = rows_of(path, format="folders")
    assert sorted(zip(rows["text"], rows["label"], strict=True)) == sorted(
        zip(TEXTS, LABELS, strict=True)
    )
    assert train(f"{path} --format folders")[0].classes_.tolist() == ["down", "up"]


@pytest.mark.parametrize(
    ("name", "content", "parts"),
    [
        ("a.tsv", lines("{label}\t{text}"), ["--columns", "['up', 'a fine day']"]),
        ("a.txt", lines("{text}\t{label}"), ["--columns", "['a fine day', 'up']"]),
        ("a.csv", lines('__label__{label},"{text}"'), ["a comma", "--columns"]),
        ("a.csv", '__label__a\t"one\ntwo"\n__label__b\tc\n', ["line 2", "line break"]),
        ("a.tsv", 'text\tlabel\n"a\tx\nb\ty\n5"\tx\n', ["3 rows", "--quote none"]),
        ("a.csv", "label;text\nx;'a; b'\ny;c\n", ["line 2", "--quote", "first rows"]),
        ("a.csv", "text,label\n'a','x'\n'b','y'\n", ["single quotes", "--quote"]),
        ("a.tsv", "text\tlabel\na\tx,y\nb\tx\nc\ty\n", ["'x,y'", "--label-separator"]),
        ("a.csv", "text,label\na,\"['x', 'y']\"\nb,['x']\n", ["--label-separator"]),
        ("a.csv", "text,mood\na,x\n", ["--label", "['a', 'x']"]),
        ("a.json", '[["a", "x"]]', ["--columns", "['a', 'x']"]),
        ("a.json", json.dumps({"train": RECORDS, "test": RECORDS}), ["'train', 'test'"]),
        ("a.jsonl", '{"text": "a", "label": {"name": "x"}}', ["dictionary", "'name'"]),
    ],
)
def test_a_refusal_names_what_would_help(name, content, parts, write, train):
    said = train(str(write(name, content)), 1).splitlines()[-1]
    assert [part for part in parts if part not in said] == []


def test_the_options_that_refusals_name(write, train):
    write("a.tsv", 'text\tlabel\n"a\tx\nb\ty\n5"\tx\n')
    assert [len(rows_of("a.tsv", quote=own)["text"]) for own in ("none", '"')] == [3, 1]
    assert rows_of(write("a.csv", "label;text\nx;'a; b'\n"), quote="'")["text"] == ["a; b"]
    write("b.csv", "text,label\na,\"['x', 'y']\"\nb,['x']\nc,[]\n")
    assert train("b.csv --label-separator ,")[0].classes_.tolist() == ["x", "y"]
    write("c.tsv", "text\tlabel\na\tx,y\nb\tx\nc\ty\n")
    assert train("c.tsv --label-separator ''")[0].classes_.tolist() == ["x", "x,y", "y"]


def test_names_with_commas_are_classes():
    labels = ["Korea, North", "Korea, South", "Korea", "Chad"]
    assert len(dcq.DCQClassifier().fit(TEXTS, labels).classes_) == 4


@pytest.mark.filterwarnings("default")
def test_scores_for_labels_get_a_warning(write, train):
    write("a.csv", "text;label\na;0.0\nb;0,75\nc;1.0\n")
    assert "dcq: warning: the labels look like scores" in train("a.csv")[1]


@pytest.mark.parametrize("option", ["--sep , --sep ';'", "--seed 1 --seed 2", "-o other.dcq"])
def test_a_repeated_option_is_refused(option, train, capsys):
    with pytest.raises(SystemExit):
        train(f"a.csv {option}")
    assert "given twice" in capsys.readouterr().err


def test_an_option_that_does_not_apply_is_refused():
    FRAME.to_parquet("a.parquet")
    assert "does not apply" in refusal("a.parquet", columns=["label", "text"])


def test_a_column_for_each_label(write, train):
    write("a.csv", "text,Hot,wet\na,1,0\nb,TRUE,yes\nc,0,0.0\nd,,\n,,\n")
    assert rows_of("a.csv", label=["hot", "wet"])["label"] == [["Hot"], ["Hot", "wet"], [], None]
    model, said = train("a.csv --label hot --label wet")
    assert model.classes_.tolist() == ["Hot", "wet"] and "no label: 1" in said
    assert "'-1'" in train(
        f"{write('b.csv', 'text,a,b' + chr(10) + 'x,1,-1')} --label a --label b", 1
    )


def test_dictionaries_of_labels_in_parquet_and_in_memory():
    labels = [{"up": label == "up", "down": label == "down"} for label in LABELS]
    FRAME.assign(label=labels).to_parquet("a.parquet")
    assert rows_of("a.parquet") == CLEAN
    assert dcq.DCQClassifier().fit(TEXTS, labels).predict(TEXTS[:1]).tolist() == ["up"]


def test_a_word_in_one_column_is_not_the_word_in_another(train, capsys):
    noise = dcq.generate_corpus(400)["text"]
    rows = pd.DataFrame(
        {"label": ["asked", "told"] * 200, "channel": ["mail", "mail", "chat", "chat"] * 100}
    )
    words = rows["label"].map({"asked": " refund ", "told": " parcel "})
    others = rows["label"].map({"told": " refund ", "asked": " parcel "})
    rows = rows.assign(subject="re" + words + "now", body="re" + others + "now " + noise)
    rows = rows.assign(label=rows["label"] + rows["channel"])
    rows.to_csv("a.csv", index=False)
    model, _ = train("a.csv --text subject --text body --text channel --clusters 2")
    assert model.validation_.accuracy == 1
    texts = dcq.read_corpus("a.csv", text=["subject", "body", "channel"])["text"].compute()
    assert model.predict([texts[0]]).tolist() == ["askedmail"]
    assert "3␟mail" in str(model.explain(texts[0]))
    rows.to_json("a.jsonl", orient="records", lines=True)
    for name in ("a.csv", "a.jsonl"):
        assert main(["predict", "m.dcq", name, "-o", "out.jsonl"]) == 0
        assert pd.read_json("out.jsonl", lines=True)["prediction"].equals(rows["label"])
    assert main(["predict", "m.dcq", "a.csv", "--text", "body"]) == 1


def test_fields_keep_their_tags_and_terms():
    from dcq.text.batch import Batch

    batch = Batch.from_text("I saw the dogs ␟ I saw the dogs")
    (tags,), (words,) = (
        own.annotate(batch).to_lists()
        for own in (
            dcq.PosTagger("en"),
            dcq.Words(lemmas=True, stop_words=["the"]).in_language("en"),
        )
    )
    assert tags[:4] == tags[-4:] == ["PRON", "VERB", "DET", "NOUN"]
    assert (words[2], words[-1]) == ("dog", "2␟dog")


def test_full_width_letters_are_the_usual_ones():
    model = dcq.DCQClassifier().fit(TEXTS, LABELS)
    assert (
        model.predict_proba(["ｒａｉｎ　ａｇａｉｎ"]) == model.predict_proba(["rain again"])
    ).all()
