"""`dcq warm-up`: compile the kernels ahead of their first use."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import dcq
from dcq.cli import option_groups
from dcq.cli.common import say
from dcq.files.formats import open_sources, open_tables
from dcq.files.table import ReadOptions
from dcq.support.columns import TEXT

# A single text, a batch, and text that needs Unicode composition each use different kernels.
_TEXTS = ["ready", "cafe\u0301 " * 200]


def add_arguments(parser: ArgumentParser) -> None:
    option_groups.add_trust(parser)
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        help="compile only the code that these models need to predict; by default, the code for "
        "training and for the usual kinds of model",
    )


def run(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (rows := folder / "rows.csv").write_text(
            "\n".join(["id,text", *(f"0,{text}" for text in _TEXTS)]), "utf-8"
        )
        for path in options.models or _usual_models(folder):
            predictor = dcq.load_predictor(path, options.trust)
            if predictor.model_.columns not in ([], [TEXT]):
                say(
                    f"Skipped {path}, which needs columns besides the text. To compile its code, "
                    "run dcq predict on a real row."
                )
                continue
            for texts in (_TEXTS[:1], _TEXTS[1:], _TEXTS):
                predictor.predict(texts), predictor.predict_cluster(texts)
        open_tables(open_sources(rows, None, None), None, ReadOptions.of(TEXT, None, 1 << 20))
    if not options.models:
        _compile_for_unlabelled_texts()
    say("The code is compiled and cached, so later runs start faster.")


def _usual_models(folder: Path) -> list[Path]:
    """Train and save small models of the usual kinds, which also compiles the training kernels."""
    rows, paths = dcq.generate_corpus(3_000), list[Path]()
    for linear in (dcq.Linear(characters=(2, 5)), dcq.Linear(trees=1)):
        labels = rows["label"] + (rows.index % 3).astype(str) if linear.trees else rows["label"]
        model = dcq.DCQClassifier(2, linear=linear, preset="accurate").fit(rows["text"], labels)
        for variant in (model, model.compress("50kB")):
            variant.save(path := folder / f"{len(paths)}.dcq")
            paths.append(path)
    return paths


def _compile_for_unlabelled_texts() -> None:
    texts = dcq.generate_corpus(500)["text"]
    dcq.TopicModel(2).fit(texts)
    dcq.find_duplicates([*texts, "a text that was cut short before its end…"])
