"""Contests between whole processes. A section yields (title, {name: contestant})."""

import json
import os
import sys
import tempfile
import threading
from contextlib import suppress
from importlib.util import find_spec
from urllib.request import urlopen

import numpy as np

from benchmarks.measuring import measure_process

PEERS = {
    "fastText": ("fasttext", "fasttext"),
    "Vowpal Wabbit": ("vowpal_wabbit", "vowpalwabbit"),
    "scikit-learn": ("scikit_learn", "sklearn"),
    "dask-ml": ("dask_ml", "dask_ml"),
}
DCQ = [sys.executable, "-m", "dcq"]
_BETTER_THAN_CHANCE = 0.55


def entrant(data, name="dcq_on_dask", *settings, rows=None, test_rows=None, **options):
    def contestant():
        (train, test, truth), out = data.files(rows, test_rows), data.folder / "labels.npy"
        command = [sys.executable, "-m", "benchmarks.entrants", name, train, test, out, *settings]
        figures = measure_process(command, **options)
        accuracy = float((np.load(out) == truth).mean())
        if name.startswith("dcq") and accuracy < _BETTER_THAN_CHANCE:
            raise AssertionError(f"{name} {settings} scored {accuracy:.3f}")
        return figures | {"accuracy": accuracy}

    return contestant


def race(data):
    ours = {
        f"dcq {p}": entrant(data, "dcq_on_dask", f"preset={p!r}")
        for p in ("fast", "default", "accurate")
    }
    installed = {
        name: entrant(data, own) for name, (own, module) in PEERS.items() if find_spec(module)
    }
    yield "From CSV to predictions", ours | installed


def interfaces(data):
    for rows in (1_000, 100_000, None) if data.is_real else (1_000,):
        names = {"lists": "dcq_on_lists", "Dask": "dcq_on_dask", "command line": "dcq_commands"}
        contestants = {
            name: entrant(data, own, rows=rows, test_rows=rows) for name, own in names.items()
        }
        yield f"Interfaces, {rows or len(data.train):,} rows", contestants


def cores(data):
    yield "Cores", {f"{n} core(s)": entrant(data, cores=n) for n in (1, 2)}


def clusters(data):
    counts = (1, 2, 4, 8, 16, 32, 64) if data.is_real else (2, 64)
    yield "Clusters", {f"k = {k}": entrant(data, "dcq_on_dask", str(k)) for k in counts}


def steps(data):
    partitioners = ["Clara()", "Clara(equal_sizes=False)", "Pam()", "KMeans()", "RandomSplit()"]
    partitioners += [f"Clara(routing={routing!r})" for routing in ("mean", "neighbour")]
    features = [f"Terms(weighting={w!r})" for w in ("binary", "tf", "unit_tf", "tfidf")]
    features += [
        f"Terms(select=dcq.Select({s!r}, 2000))"
        for s in ("frequency", "information_gain", "gain_ratio")
    ]
    features += [
        "Terms(ngrams=(1, 3))",
        "Terms(characters=(3, 5))",
        "Terms(dcq.Words(lemmas=True))",
    ]
    features += [
        "Terms(dcq.Words(clean=True, stop_words='en'))",
        "Terms(dcq.Words(parts_of_speech=['ADJ', 'VERB']))",
    ]
    rows = 20_000 if data.is_real else 2_000
    for title, setting, choices in (
        ("Partitioners", "partitioner", partitioners),
        ("Features", "features", features),
    ):
        yield (
            f"{title}, {rows:,} rows",
            {
                choice: entrant(
                    data,
                    "dcq_on_lists",
                    f"7, estimator=LinearSVC(), {setting}=dcq.{choice}",
                    rows=rows,
                    test_rows=rows,
                )
                for choice in (choices if data.is_real else choices[-2:])
            },
        )


def scale(data):
    model, sizes = (
        data.folder / "model.dcq",
        (1_600_000, 16_000_000) if data.is_real else (4_000, 40_000),
    )

    def command(rows, *arguments):
        return lambda: measure_process([*DCQ, *arguments, data.files(rows)[0]])

    yield "dcq train", {f"{rows:,} rows": command(rows, "train", "-o", model) for rows in sizes}
    out = data.folder / "out.parquet"
    yield (
        "dcq predict",
        {f"{rows:,} rows": command(rows, "predict", "-o", out, model) for rows in sizes},
    )


def start_up(data):
    def first_run():
        with tempfile.TemporaryDirectory() as empty:
            return entrant(data, env=os.environ | {"NUMBA_CACHE_DIR": empty})()

    def help_text():
        return measure_process([*DCQ, "--help"])

    yield (
        "Start-up",
        {"first run, compiling": first_run, "later run": entrant(data), "dcq --help": help_text},
    )


def dashboard(data):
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
            figures = entrant(data)()
        finally:
            ended.set()
        return figures | {"updates": sum("status" in json.loads(state) for state in answers[1:])}

    yield "The dashboard", {"closed": entrant(data), "open": watched}


SECTIONS = {
    s.__name__: s for s in (race, interfaces, cores, clusters, steps, scale, start_up, dashboard)
}
