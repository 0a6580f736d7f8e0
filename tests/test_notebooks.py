import csv
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parent.parent / "notebooks").glob("*.ipynb"))
SMALL = {
    "few-labels": "path, encoder, n_labelled, n_unlabelled = 'tweets.csv', 'tiny', 300, 500",
    "first-run": "n_rows = 2_000",
    "no-labels": "path, n_rounds = 'tweets.csv', 2",
    "papers": "n_rows, folds, n_clusters = 400, 2, [1, 2]",
    "sentiment140": "path = 'tweets.csv'",
}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_without_a_warning(path, train, tmp_path, monkeypatch, request):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert notebook.cells[0].metadata.tags == ["parameters"]
    notebook.cells[0].source += f"\n{SMALL[path.stem]}"

    tweets = train.assign(label=(train["label"] == "positive") * 4, id=1, flag="", user="")
    tweets["date"] = [f"Mon Apr 06 {n % 24:02}:19:45 PDT 2009" for n in tweets.index]
    if "encoder" in SMALL[path.stem]:
        shutil.copytree(request.getfixturevalue("tiny_encoder"), tmp_path / "tiny")
    tweets[["label", "id", "date", "flag", "user", "text"]][:2_000].to_csv(
        tmp_path / "tweets.csv", header=False, index=False, quoting=csv.QUOTE_ALL
    )
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    printed = "".join(output.get("text", "") for cell in code for output in cell.outputs)
    assert "warning" not in printed.lower()
