"""Compiling the kernels ahead of their first use."""

import tempfile
from argparse import Namespace
from pathlib import Path

import dcq
from dcq.cli.common import say
from dcq.files.formats import open_sources, open_tables
from dcq.files.table import ReadOptions
from dcq.support.columns import TEXT

# One text, a batch, and text that needs composing each have kernels of their own.
_TEXTS = ["ready", "cafe\u0301 " * 200]


def warm_up(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (rows := folder / "rows.csv").write_text(
            "\n".join(["id,text", *(f"0,{text}" for text in _TEXTS)]), "utf-8"
        )
        for path in options.models or _usual_models(folder):
            predictor = dcq.load_predictor(path, options.trust)
            if predictor.model_.columns not in ([], [TEXT]):
                say(f"{path} reads other columns, so only a real row can warm it up")
                continue
            for texts in (_TEXTS[:1], _TEXTS[1:], _TEXTS):
                predictor.predict(texts), predictor.predict_cluster(texts)
        open_tables(open_sources(rows, None, None), None, ReadOptions.of(TEXT, None, 1 << 20))
    say("The kernels are compiled")


def _usual_models(folder: Path) -> list[Path]:
    """Training these compiles what training needs, too."""
    rows, paths = dcq.generate_corpus(3_000), list[Path]()
    for linear in (dcq.Linear(characters=(2, 5)), dcq.Linear(trees=1)):
        labels = rows["label"] + (rows.index % 3).astype(str) if linear.trees else rows["label"]
        model = dcq.DCQClassifier(2, linear=linear, preset="accurate").fit(rows["text"], labels)
        for own in (model, model.compress("50kB")):
            own.save(path := folder / f"{len(paths)}.dcq")
            paths.append(path)
    return paths
