"""Every Python example of the manual runs, page by page, on a small corpus."""

import re
from pathlib import Path

import bokeh.embed
import bokeh.io
import distributed
import pytest
from sklearn.ensemble import RandomForestClassifier

import dcq

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}
# What only a reader's own machines have, or what would take minutes.
STAND_INS = {
    '"tcp://scheduler:8786"': "scheduler",
    "s3://bucket/": "",
    "encoder=True": "encoder=tiny_encoder",
    '"category"': '"label"',  # Banking77's column of labels.
    "'category'": "'label'",
    '"300kB"': '"30kB"',  # The stand-in model must have to shrink.
    '"trainingandtestdata.zip", format="sentiment140"': '"tweets.csv"',
    "in range(5):\n    batch": "in range(2):\n    batch",
    "folds=10": "folds=2",
    "[1, 2, 4, 8, 16, 32, 64]": "[1, 2]",
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, train, model, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(bokeh.io, "show", bokeh.embed.json_item)
    rows, code = train[:600], "\n".join(EXAMPLES[page])
    for name in ("train.csv", "test.csv", "new.csv"):
        rows.to_csv(name, index=False)
    rows.assign(day=rows.index % 3).to_csv("tweets.csv", index=False)
    Path("lexicon.tsv").write_text("lemma\tsemantic_tags\ngreat\tA5.1+\nfilm\tQ4.3\n")
    Path("mwe.tsv").write_text("mwe_template\tsemantic_tags\nnot_* bad_*\tA5.1+\n")
    model.save("model.dcq")
    names = {
        **{module.__name__: module for module in (bokeh, dcq, distributed)},
        **dict.fromkeys(["texts", "new_texts", "unlabelled_texts"], rows["text"]),
        **dict.fromkeys(["labels", "new_labels"], rows["label"]),
        "model": dcq.load("model.dcq"),
        "baseline": dcq.DCQClassifier(partitioner=dcq.RandomSplit()),
        "RandomForestClassifier": RandomForestClassifier,
    }
    if "encoder=True" in code:
        names["tiny_encoder"] = request.getfixturevalue("tiny_encoder")
    if "tcp://" in code:
        names["scheduler"] = request.getfixturevalue("client").scheduler.address
    for written, stand_in in STAND_INS.items():
        code = code.replace(written, stand_in)
    exec(compile(code, page, "exec"), names)
    if "client" in names:
        names["client"].close()
