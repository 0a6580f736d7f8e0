import json
import subprocess
import sys
from pathlib import Path


def test_the_quick_size_checks_results_and_writes_both_files(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "--rounds", "1", "--out", tmp_path]
    peers = ["fastText", "Vowpal Wabbit", "dask-ml", "spaCy"]
    subprocess.run(
        [*command, "--only", "race", "kernels", "--skip", *peers],
        cwd=Path(__file__).parents[1],
        check=True,
    )
    document = json.loads((tmp_path / "results.json").read_text())
    results = document["results"]
    assert document["left_out"] == sorted(peers)
    accuracy = {row["contestant"]: row["accuracy"] for row in results if row["section"] == "race"}
    assert accuracy["dcq default"] > accuracy["scikit-learn"] - 0.01
    ours, theirs = (row["loss"] for row in results if "loss" in row)
    assert ours <= 1.01 * theirs
    assert "Levenshtein matrix" in (tmp_path / "results.html").read_text()
