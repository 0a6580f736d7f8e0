"""Forks, threads, memory and terminals."""

import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dcq
from dcq.text.inputs import in_chunks, text_table


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


FORKS = """
import multiprocessing, dcq
from sklearn.ensemble import HistGradientBoostingClassifier as Boosting
rows = dcq.generate_corpus(30_000)
texts, labels = rows["text"], rows["label"]
few = dcq.Terms(select=dcq.Select(top=30))
models = [dcq.DCQClassifier(2), dcq.DCQClassifier(estimator=Boosting(max_iter=3), features=few)]
models = [model.fit(texts[:2000], labels[:2000]) for model in models]
def answers():
    return [model.predict(texts[:n]).tolist() for model in models for n in (10, len(texts))]
def in_a_child():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(answers).get(120)
assert answers() == in_a_child()
with dcq.local_cluster(2, dashboard_port=0):
    assert answers() == in_a_child()
"""


def test_a_forked_child_predicts_whatever_its_parent_has_run():
    python(FORKS)


def test_clusters_start_from_several_threads():
    def use(_):
        with dcq.local_cluster(1, dashboard_port=0) as client:
            return client.submit(abs, -1).result()

    with ThreadPoolExecutor(3) as pool:
        assert [*pool.map(use, range(6)), use(None)] == [1] * 7


@pytest.mark.parametrize("processes", [False, True])
def test_a_lazy_prediction_keeps_its_model_just_as_long_as_it_must(processes, train, unseen):
    model = dcq.DCQClassifier().fit(train["text"][:300], train["label"][:300])
    texts, expected = dd.from_pandas(unseen["text"], 2), model.predict(unseen["text"]).tolist()

    def held(dask_scheduler):
        store = dask_scheduler.plugins.get("dcq-broadcast-store")
        return len(dask_scheduler.tasks) + len(getattr(store, "contents", ()))

    with dcq.local_cluster(1, processes=processes, dashboard_port=0) as client:
        started = model.predict(texts).persist()
        gc.collect()
        assert started.compute().tolist() == expected
        assert model.predict(texts).compute().tolist() == expected
        del started
        gc.collect()
        assert any(client.run_on_scheduler(held) == 0 for _ in range(5_000))
        late = model.predict(texts)
    assert late.compute().tolist() == expected
    with dcq.local_cluster(1, dashboard_port=0):
        assert late.compute().tolist() == expected
    fitted = weakref.ref(model.model_)
    del model, late
    gc.collect()
    assert fitted() is None


def test_a_lazy_prediction_on_another_open_cluster_says_why_not(model, unseen, client):
    lazy = model.predict(dd.from_pandas(unseen["text"], 2))
    with (
        dcq.local_cluster(1, processes=True, dashboard_port=0) as other,
        pytest.raises(dcq.DCQError, match="another"),
    ):
        lazy.compute(scheduler=other)


@pytest.mark.parametrize("form", ["integers", "strings", "lists"])
def test_every_lazy_prediction_can_be_written_as_parquet(form, train, tmp_path):
    labels = {
        "integers": (train["label"] == "positive") * 4,
        "strings": train["label"],
        "lists": [[len(label), len(text) % 3] for text, label in train.to_numpy()],
    }[form]
    model = dcq.DCQClassifier().fit(train["text"][:300], labels[:300])
    texts = dd.from_pandas(train["text"][:50], 3)
    lazy = [model.predict(texts, 0.9), model.predict_table(texts, 0.9), model.predict_top(texts)]
    lazy += [model.predict(texts), model.predict_proba(texts), model.predict_cluster(texts)]
    for number, each in enumerate(lazy):
        each.to_parquet(tmp_path / str(number))
        written, wanted = pd.read_parquet(tmp_path / str(number)), pd.DataFrame(each.compute())
        assert written.columns.tolist() == list(map(str, wanted.columns))
        for got, want in zip(written, wanted, strict=True):
            assert pa.array(written[got]).to_pylist() == pa.array(wanted[want]).to_pylist()


def test_chunks_are_even_in_bytes_and_bounded_in_rows():
    table = text_table(["x" * (1 << 20)] * 32 + ["y"] * 10_000)
    chunks = in_chunks(table, max_rows=3_000)
    assert pa.concat_tables(chunks).equals(table)
    assert max(map(len, chunks)) <= 3_000
    assert max(chunk.nbytes for chunk in chunks) < 10 << 20


PEAK = """
import numpy as np, dcq
{}
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10)
"""
MANY_CLASSES = """
model = dcq.DCQClassifier().fit([f"w{n % 1000}" for n in range(3000)], np.arange(3000) % 1000)
model.evaluate(["w1"] * 100_000, [1] * 100_000), model.predict_top(["w1"] * 100_000)
"""
ONE_LONG_TEXT = """
rows = dcq.generate_corpus(3_000)
text = (" ".join(rows["text"]).encode("ascii", "ignore") * 100)[: 8 << 20].decode()
dcq.DCQClassifier().fit(rows["text"], rows["label"]).predict([text])
"""


@pytest.mark.parametrize("work", [MANY_CLASSES, ONE_LONG_TEXT], ids=["classes", "long text"])
def test_memory_of_predicting(work):
    assert int(python(PEAK.format(work))) < 1024


def test_a_distance_matrix_that_cannot_fit_is_refused_by_size():
    with pytest.raises(dcq.DCQError, match=r"2,000,000 by 2,000,000 distances needs 4,000\.0 GB"):
        dcq.levenshtein_matrix(np.full(2_000_000, "a").tolist())


PRINTS = """
import dcq
from dcq.cli import main
texts, labels = ["良い", "悪い"], ["好", "坏"]
model = dcq.DCQClassifier().fit(texts, labels)
print(model.evaluate(texts, labels), model.explain(texts[0]))
model.save("m.dcq")
open("a.csv", "w", encoding="utf-8").write("text,label\\n良い,好")
assert main(["evaluate", "m.dcq", "a.csv"]) == 0
"""


def test_labels_print_where_standard_output_is_not_utf_8(tmp_path):
    printed = python(PRINTS, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert printed.count("'\\u597d'") == 3
