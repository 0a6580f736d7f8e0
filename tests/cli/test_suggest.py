import json
from pathlib import Path

import pandas as pd
import pytest
from sample_rows import noisy_rows

import dcq


@pytest.fixture
def rows(command):
    rows = noisy_rows(600, 0)
    rows["label"] = rows["label"].map({True: "positive", False: "negative"})
    rows["text"] = "@ann " + rows["text"] + " "
    rows = rows.assign(day=rows.index % 2, row="mine")
    rows.rename(columns={"text": "tweet", "label": "Label"}).to_csv("data.csv", index=False)
    return rows


def fill(name, rows, n_rows=None):
    """Label a batch as a spreadsheet would save it."""
    batch = pd.read_csv(name)
    batch["label"] = rows["label"][batch["row"]].set_axis(batch.index)[:n_rows]
    batch["text"] = batch["text"].str.strip()
    batch["representative"] = batch["representative"].astype(str).str.upper()
    batch.to_csv(name, index=False)
    return batch


def test_two_rounds_of_labels_give_a_model_and_shares(command, rows):
    command("suggest data.csv --text tweet -n 200 -o 1.csv")
    first = pd.read_csv("1.csv")
    assert list(first) == ["text", "label", "representative", "row", "day", "original row", "tweet"]
    assert first["label"].isna().all()
    assert first["text"].tolist() == ("'" + rows["text"][first["row"]]).tolist()
    assert (first["day"] == first["row"] % 2).all()
    fill("1.csv", rows, 180)
    _, said = command("train 1.csv -o a.dcq")
    assert "no label: 20" in said
    assert "too early to tell" in said
    labelled = rows.loc[first["row"][:180]]
    note = dcq.load("a.dcq").evaluate(labelled["text"], labelled["label"]).to_text()
    assert "100% of these texts were training rows" in note  # So they had lost their escapes.

    command("suggest data.csv --text tweet --model a.dcq --exclude 1.csv -n 200 -o 2.csv")
    second = fill("2.csv", rows)
    assert not set(first["row"]) & set(second["row"])
    assert "Going from half of the labels to all" in command("train 1.csv 2.csv -o b.dcq")[1]
    assert "on 40 texts" in command("evaluate m.dcq 2.csv")[0]
    shares = "shares m.dcq data.csv --text tweet --by day --labelled 2.csv"
    expected = command(shares)[0]
    second.loc[second["representative"] == "FALSE", "label"] = "negative"
    second.to_csv("2.csv", index=False)
    assert command(shares)[0] == expected


def test_a_file_that_may_hold_work_is_never_replaced(command, rows):
    words = "suggest data.csv --text tweet -n 5 -o 1.csv"
    command(words)
    command(words)
    batch = pd.read_csv("1.csv")
    for changed in batch.assign(label=["a", *[None] * 4]), batch.assign(spam=1), batch[["row"]]:
        changed.to_csv("1.csv", index=False)
        before = Path("1.csv").read_bytes()
        assert "may hold labels" in command(words, status=1)[1]
        assert Path("1.csv").read_bytes() == before
    batch.to_csv("1.csv", index=False)
    assert "is an input" in command(f"{words} --exclude 1.csv", status=1)[1]


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "parquet"])
def test_unfilled_batches_of_any_format_are_excluded(command, suffix):
    Path("data.txt").write_text("".join(f"={word},b,secret\n" for word in "abcdefgh"))
    words = "suggest data.txt --format csv --columns a,b,c --text a --text b --hide c -n 5"
    command(f"{words} -o 1.{suffix}")
    assert "has 3 texts and not 5" in command(f"{words} --exclude 1.{suffix} -o 2.csv")[1]
    assert list(pd.read_csv("2.csv")) == ["a", "b", "label", "representative", "row"]
    said = command(f"{words} --exclude 1.{suffix} 2.csv -o 3.csv", status=1)[1]
    assert "no text is left" in said


@pytest.mark.parametrize("n_flagged", [0, 4])
def test_a_batch_with_few_representative_rows_trains_with_a_warning(command, rows, n_flagged):
    rows[:20].assign(representative=rows.index[:20] < n_flagged).to_csv("1.csv")
    said = command("train 1.csv -o a.dcq")[1]
    assert said.count(f"only {n_flagged} labelled rows are marked") == 1


def test_a_blank_in_a_batch_is_not_an_empty_set_of_labels(command, rows):
    labels = ["a", "a;b", ";", None] * 10
    rows[:40].assign(label=labels, representative=True).to_csv("1.csv")
    said = command("train 1.csv --label-separator ; -o a.dcq")[1]
    assert "no label: 10" in said
    assert "2 classes, trained on 30 rows" in said


def test_several_text_columns_stay_apart_so_that_the_model_knows_them(command, rows):
    rows.assign(title=rows["text"].str[-12:]).to_csv("two.csv", index=False)
    suggest = "suggest two.csv --text title --text text -n 200"
    command(f"{suggest} -o 1.csv")
    assert "dcq train 1.csv --text title --text text" in command(f"{suggest} -o 1.csv")[1]
    first = fill("1.csv", rows)
    assert list(first)[:3] == ["title", "text", "label"] and "␟" not in first["text"][0]
    command("train 1.csv --text title --text text -o a.dcq")
    assert dcq.load("a.dcq").model_.text_columns == ("title", "text")
    for words in (suggest, "suggest two.csv --text text -n 200"):
        command(f"{words} --exclude 1.csv -o 2.csv")
        assert not set(first["row"]) & set(pd.read_csv("2.csv")["row"])
        Path("2.csv").unlink()


def test_flags_survive_a_labelling_tool_and_a_spreadsheet_in_another_language(command, rows):
    batch = rows[:200].assign(representative=rows.index[:200] < 50)
    tasks = [{"data": row, "choice": row.pop("label")} for row in batch.to_dict("records")]
    Path("export.json").write_text(json.dumps(tasks))
    assert "on 50 texts" in command("evaluate m.dcq export.json --text data.text --label choice")[0]
    batch["representative"] = batch["representative"].map({True: "VERDADEIRO", False: "FALSO"})
    batch.to_csv("1.csv", sep=";", index=False)
    assert "on 50 texts" in command("evaluate m.dcq 1.csv")[0]
