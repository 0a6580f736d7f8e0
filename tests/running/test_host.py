"""The library leaves its process as it found it, and a run that fails leaves no work behind."""

import os
import subprocess
import sys
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pytest
import sklearn

import dcq
from dcq.running import events
from dcq.running.run import Run
from dcq.support import process as machine

SCRIPT = """
import gc, logging, os, random, signal, sys, threading
import numpy as np, pyarrow as pa, threadpoolctl
import dcq
log = open("log.txt", "w")
log.write("results")
def state():
    return (
        gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), dict(os.environ), os.getcwd(),
        signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), sys.getswitchinterval(),
        logging.root.level, list(logging.root.handlers), pa.cpu_count(), np.geterr(),
        np.random.get_state()[1].tolist(),
        [p["num_threads"] for p in threadpoolctl.threadpool_info()],
    )
rows = dcq.generate_corpus(500)
dcq.local_cluster, dcq.DCQClassifier
before = state()
with dcq.local_cluster(1, dashboard_port=0):
    dcq.DCQClassifier().fit(rows["text"], rows["label"]).predict(rows["text"])
with dcq.local_cluster(1, processes=True, dashboard_port=0):
    pass
assert state() == before, [(a, b) for a, b in zip(state(), before) if a != b]
"""


def test_a_script_keeps_its_settings_and_the_file_that_it_left_open(tmp_path):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert (tmp_path / "log.txt").read_text() == "results"


@pytest.mark.parametrize("processes", [False, True])
def test_an_error_stops_the_running_tasks_and_drops_the_others(processes, tmp_path):
    def endless(path):
        path.touch()
        while True:
            events.log_progress(0.5)
            time.sleep(0.01)

    def failing(path):
        while not path.exists():
            time.sleep(0.01)
        raise ZeroDivisionError

    with dcq.local_cluster(2, processes=processes, dashboard_port=0) as client:
        with pytest.raises(ZeroDivisionError) as caught, Run("fit") as run:  # It holds the futures.
            first = [run.task("a", work, tmp_path / "started") for work in (endless, failing)]
            later = [run.task("b", lambda _: (tmp_path / "late").touch(), first[0])]
            run.compute(*run.persist(first), *later)
        for worker in client.nthreads():  # Each thread is free again.
            assert client.submit(abs, -1, workers=[worker], pure=False).result(30) == 1
        while any(client.run(lambda dask_worker: dask_worker.active_threads).values()):
            time.sleep(0.05)
        assert caught.traceback and not (tmp_path / "late").exists()


def test_a_failed_fit_leaves_the_data_that_the_user_persisted(client, train):
    rows = dd.from_pandas(train, npartitions=3).persist()
    with pytest.raises(dcq.DCQError, match="one class"):
        dcq.DCQClassifier().fit(rows["text"], np.zeros(len(train), int))
    assert rows["text"].compute().tolist() == train["text"].tolist()


@pytest.mark.parametrize(
    ("files", "cores", "is_short"),
    [
        ({"cpu.max": "250000 100000", "memory.max": "1000"}, 3, True),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 64, False),
        (
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "1000",
            },
            1,
            True,
        ),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64, False),
    ],
)
def test_a_container_sets_the_limits(files, cores, is_short, tmp_path, monkeypatch):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    monkeypatch.setattr(machine, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert machine.usable_cores() == cores and (machine.free_memory() == 0) == is_short


def test_saving_under_metadata_routing(train, tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = dcq.DCQClassifier().set_fit_request(sample_weight=True)
        model.fit(train["text"][:200], train["label"][:200]).save(tmp_path / "m.dcq")
    assert dcq.load(tmp_path / "m.dcq").classes_.tolist() == model.classes_.tolist()


def test_an_update_accepts_the_options_that_made_its_model(command, train):
    train[:300].to_csv(Path("a.csv"))
    options = "-C 0.2 --ngrams words,pairs --characters 2,4"
    command(f"train a.csv -o a.dcq {options}")
    for same in (options, "-C 0.2 --trees 0 --clusters 1"):
        command(f"train a.csv --from a.dcq -o b.dcq {same}")
    assert "C stays" in command("train a.csv --from a.dcq -o b.dcq -C 0.3", status=1)[1]
