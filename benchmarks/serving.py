"""A compressed model beside quantised fastText: size, first answer, one text, filtering."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import dcq
from benchmarks.entrants import tidied
from benchmarks.measuring import measure_process
from benchmarks.peers import is_installed

AT_WORK = [sys.executable, "-m", "benchmarks.at_work"]
_TWEETS_PER_DOCUMENT = 40


def _small_models(data):
    """Each library's file, and its accuracy. They are trained once for all sections."""
    (train, test, truth), record = data.files(), data.folder / "small.json"
    if not record.exists():
        path, model = data.folder / "small.dcq", dcq.DCQClassifier()
        model.fit(data.train["text"], data.train["label"]).compress("1MB").save(path)
        models = {"dcq": (str(path), dcq.load(path).score(data.test["text"], truth))}
        if is_installed("fastText"):
            path = str(data.folder / "small.ftz")
            best = _quantised(train, path).predict(tidied(test)[0])[0]
            models["fastText"] = path, np.mean([int(own[-1]) for (own,) in best] == truth)
        record.write_text(json.dumps(models))
    return json.loads(record.read_text())


def _quantised(train, path):
    from fasttext import train_supervised

    texts, labels = tidied(train, shuffle=True)
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(map("__label__{} {}\n".format, labels.tolist(), texts, strict=True))
        file.flush()
        quiet = {"thread": os.cpu_count(), "verbose": 0}
        settings = {"wordNgrams": 3, "dim": 10, "epoch": 3, "lr": 0.05, "bucket": 10_000_000}
        model = train_supervised(file.name, **settings, **quiet)
        model.quantize(file.name, qnorm=True, retrain=True, cutoff=100_000, epoch=2, **quiet)
    model.save_model(path)
    return model


def _printed(*arguments, **options):
    return json.loads(subprocess.check_output([*AT_WORK, *arguments], **options))


def answering(data):
    models, texts = _small_models(data), data.folder / "texts.json"
    texts.write_text(json.dumps(data.test["text"][:5_000].tolist()))

    def answer(name, **options):
        path, accuracy = models[name]
        figures = {"accuracy": accuracy, "model_megabytes": Path(path).stat().st_size / 1e6}
        return _printed("answer", name, path, texts, **options) | figures

    def compiling():
        with tempfile.TemporaryDirectory() as empty:
            return answer("dcq", env=os.environ | {"NUMBA_CACHE_DIR": empty})

    others = {"starting numba": partial(_printed, "start_numba"), "dcq, compiling": compiling}
    yield "The first answer", {name: partial(answer, name) for name in models} | others


def filtering(data):
    models, n_rows = _small_models(data), 3_000_000 if data.is_real else 4_000

    def shards(n_texts, per_row):
        (folder := data.folder / f"shards-{n_texts}-{per_row}").mkdir(exist_ok=True)
        for number in range(10):
            texts = data.test["text"].sample(n_texts // 10, replace=True, random_state=number)
            rows = (
                texts.groupby(np.arange(len(texts)) // per_row).agg(" ".join)
                if per_row > 1
                else texts
            )
            rows = rows.to_frame().assign(id=range(len(rows)), meta=[{"shard": number}] * len(rows))
            rows.to_json(folder / f"{number}.jsonl", orient="records", lines=True)
        return folder

    def keep(name, folder):
        with tempfile.TemporaryDirectory() as out:
            path = models[name][0]
            ours = [sys.executable, "-m", "dcq", "filter", path, folder, "--keep", "4", "-o", out]
            theirs = [*AT_WORK, "fasttext_filter", path, folder, out]
            return measure_process(ours if name == "dcq" else theirs)

    for kind, per_row in (("tweets", 1), ("documents", _TWEETS_PER_DOCUMENT)):
        folder = shards(n_rows, per_row)
        contestants = {name: partial(keep, name, folder) for name in models}
        if per_row == 1:
            contestants["dcq, a tenth of the rows"] = partial(keep, "dcq", shards(n_rows // 10, 1))
        yield f"Filtering {n_rows // per_row:,} {kind}", contestants


SECTIONS = {section.__name__: section for section in (answering, filtering)}
