"""Contests between whole processes. A section yields (title, {name: contestant})."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from urllib.request import urlopen

import numpy as np

from benchmarks.measuring import measure_process
from benchmarks.peers import is_installed
from dcq.corpus.generated import generate_classes

PEERS = {
    "fastText": "fasttext",
    "Vowpal Wabbit": "vowpal_wabbit",
    "scikit-learn": "scikit_learn",
    "dask-ml": "dask_ml",
}
DCQ = [sys.executable, "-m", "dcq"]
_BETTER_THAN_CHANCE = 0.53


def entrant(data, name="dcq_on_dask", *settings, rows=None, test_rows=None, **options):
    def contestant():
        (train, test, truth), out = data.files(rows, test_rows), data.folder / "labels.npz"
        command = [sys.executable, "-m", "benchmarks.entrants", name, train, test, out, *settings]
        figures = measure_process(command, **options)
        with np.load(out) as saved:
            accuracy = float((saved["labels"] == truth).mean())
            figures |= {name: float(saved[name]) for name in saved if name != "labels"}
        if name.startswith("dcq") and accuracy < _BETTER_THAN_CHANCE:
            raise AssertionError(f"{name} {settings} scored {accuracy:.3f}")
        return figures | {"accuracy": accuracy}

    return contestant


def _entrants(data, presets, peers, **options):
    ours = {f"dcq {p}": entrant(data, "dcq_on_dask", f"preset={p!r}", **options) for p in presets}
    installed = filter(is_installed, peers)
    return ours | {name: entrant(data, PEERS[name], **options) for name in installed}


def race(data):
    yield "From CSV to predictions", _entrants(data, ["default", "fast", "accurate"], PEERS)


def large_race(data):
    rows = 16_000_000 if data.is_real else 40_000
    contestants = _entrants(data, ["fast", "default"], ["Vowpal Wabbit"], rows=rows)
    yield f"From CSV to predictions, training on {rows:,} rows", contestants


def interfaces(data):
    for rows in (1_000, 100_000, None) if data.is_real else (1_000,):
        names = {"lists": "dcq_on_lists", "Dask": "dcq_on_dask", "command line": "dcq_commands"}
        contestants = {
            name: entrant(data, own, rows=rows, test_rows=rows) for name, own in names.items()
        }
        yield f"Interfaces, {rows or len(data.train):,} rows", contestants


def formats(data):
    def fasttext(path):
        lines = "__label__" + data.train["label"].astype(str) + " " + data.train["text"] + "\n"
        path.write_text("".join(lines), "utf-8")

    writers = {
        "csv": partial(data.train.to_csv, index=False),
        "csv.gz": partial(data.train.to_csv, index=False),
        "parquet": data.train.to_parquet,
        "jsonl": partial(data.train.to_json, orient="records", lines=True),
        "txt": fasttext,
    }
    contestants = {}
    for suffix, write in writers.items():
        write(path := data.folder / f"rows.{suffix}")
        command = [*DCQ, "train", path, "-o", data.folder / "model.dcq"]
        contestants[suffix] = partial(measure_process, command)
    yield "dcq train, by format", contestants


def cores(data):
    yield "Cores", {f"{n} core(s)": entrant(data, cores=n) for n in (2, 1)}


def clusters(data):
    counts = (1, 2, 4, 8, 16, 32, 64) if data.is_real else (2, 64)
    yield "Clusters", {f"k = {k}": entrant(data, "dcq_on_dask", str(k)) for k in counts}


PARTITIONERS = [
    "Clara()",
    "Clara(equal_sizes=False)",
    "Clara(routing='mean')",
    "Clara(routing='neighbour')",
    "Clara(dcq.Words())",
    "Pam()",
    "KMeans()",
    "RandomSplit()",
]
FEATURES = [
    *(f"Terms(weighting={w!r})" for w in ("tfidf", "binary", "unit_binary", "tf", "unit_tf")),
    *(
        f"Terms(select=dcq.Select({by!r}, 2000))"
        for by in ("frequency", "mutual_information", "information_gain", "gain_ratio")
    ),
    "Terms(min_count=10)",
    "Terms(ngrams=(1, 3))",
    "Terms(characters=(3, 5))",
    "Terms(dcq.PosTagger(), ngrams=(1, 3))",
    "Terms(dcq.Words(lemmas=True))",
    "Terms(dcq.Words(clean=True, stop_words='smart', digits=False))",
    "Terms(dcq.Words(parts_of_speech=['ADJ', 'VERB']))",
]


def steps(data):
    rows = 20_000 if data.is_real else 2_000
    for setting, choices in (("partitioner", PARTITIONERS), ("features", FEATURES)):
        contestants = {
            choice: entrant(
                data,
                "dcq_on_lists",
                f"7, estimator=LinearSVC(), {setting}=dcq.{choice}",
                rows=rows,
                test_rows=rows,
            )
            for choice in (choices if data.is_real else choices[-2:])
        }
        yield f"{setting.title()}, {rows:,} rows", contestants


def scale(data):
    sizes = (1_600_000, 16_000_000) if data.is_real else (4_000, 40_000)
    model, out = data.folder / "model.dcq", data.folder / "out.parquet"

    def command(rows, *arguments):
        def contestant():
            figures = measure_process([*DCQ, *arguments, data.files(rows)[0]])
            return figures | {"model_megabytes": model.stat().st_size / 1e6}

        return contestant

    training = {f"{rows:,} rows": command(rows, "train", "-o", model) for rows in sizes}
    most = sizes[-1]
    training[f"{most:,} rows in 1.4 GB"] = command(
        most, "train", "-o", model, "--memory-limit=1.4GB"
    )
    yield "dcq train", training
    yield "dcq predict", {f"{n:,} rows": command(n, "predict", "-o", out, model) for n in sizes}


def many_classes(data):
    n_rows, n_classes = (2_000_000, 100_000) if data.is_real else (6_000, 300)
    train, test, model = (
        data.folder / name for name in ("classes.parquet", "new.parquet", "classes.dcq")
    )
    generate_classes(n_rows, n_classes).to_parquet(train, row_group_size=100_000)
    generate_classes(n_rows // 20, n_classes, seed=1).to_parquet(test)

    def training():
        figures = measure_process([*DCQ, "train", train, "-o", model])
        report = json.loads(subprocess.check_output([*DCQ, "evaluate", model, test, "--json"]))
        return figures | {
            "accuracy": report["accuracy"],
            "model_megabytes": model.stat().st_size / 1e6,
        }

    yield f"{n_classes:,} generated classes, {n_rows:,} rows", {"dcq train": training}


def start_up(data):
    def first_run():
        with tempfile.TemporaryDirectory() as empty:
            return entrant(data, env=os.environ | {"NUMBA_CACHE_DIR": empty})()

    def help_text():
        return measure_process([*DCQ, "--help"])

    yield (
        "Start-up",
        {"later run": entrant(data), "first run, compiling": first_run, "dcq --help": help_text},
    )


def dashboard(data):
    def run():
        arguments = ["sentiment140", data.archive] if data.is_real else ["demo"]
        return measure_process([*DCQ, *arguments])

    def watched():
        """Asks for what a browser would, without the browser's own cost."""
        ended, answers = threading.Event(), []

        def poll():
            while not ended.wait(0.5):
                address = "http://127.0.0.1:8787/dcq" + "/state" * bool(answers)
                with suppress(OSError), urlopen(address) as answer:
                    answers.append(answer.read())

        threading.Thread(target=poll, daemon=True).start()
        try:
            figures = run()
        finally:
            ended.set()
        return figures | {"updates": sum("status" in json.loads(state) for state in answers[1:])}

    yield "The dashboard", {"closed": run, "open": watched}


SECTIONS = {
    section.__name__: section
    for section in (
        race,
        large_race,
        interfaces,
        formats,
        cores,
        clusters,
        steps,
        scale,
        many_classes,
        start_up,
        dashboard,
    )
}
