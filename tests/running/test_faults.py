"""Faults, on real processes."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, WorkerPlugin
from sklearn.naive_bayes import MultinomialNB

import dcq
from dcq.running import events

STAGES = ["read", "shuffle", "tokenise", "tag", "pam", "assign", "features", "shared", "conquer"]


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=300, **options
    )


class Killer(WorkerPlugin):
    """Kills the first worker to start a task of any stage that has a file in the folder."""

    def __init__(self, folder):
        self.folder = folder

    def transition(self, key, start, finish, **details):
        if finish == "executing" and isinstance(key, str):
            try:
                (self.folder / key.partition("-")[0]).unlink()
            except FileNotFoundError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_killed_in_each_stage(model, train, unseen, tmp_path):
    for stage in [*STAGES, "predict"]:
        (tmp_path / stage).touch()
    tolerant = {"allowed_failures": 20}  # One task may have the bad luck to see many deaths.
    with dcq.local_cluster(
        2, processes=True, dashboard_port=0, scheduler_kwargs=tolerant
    ) as client:
        client.register_plugin(Killer(tmp_path))
        survivor = dcq.DCQClassifier(4).fit(train["text"], train["label"])
        probabilities = survivor.predict_proba(unseen["text"].tolist() * 8)
    assert not list(tmp_path.iterdir())
    assert (probabilities == model.predict_proba(unseen["text"].tolist() * 8)).all()


def test_a_worker_that_is_slow_to_come_back_is_waited_for(tmp_path):
    (tmp_path / "tokenise").touch()
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),
        dcq.local_cluster(1, processes=True, dashboard_port=0) as client,
    ):
        client.register_plugin(Killer(tmp_path))
        assert client.submit(len, "abc", key="tokenise-0").result(timeout=60) == 3
        assert client.cluster.workers and not list(tmp_path.iterdir())


def test_a_separate_scheduler_and_workers_that_share_no_folder(model, train, unseen, tmp_path):
    def start(name, *arguments):
        (folder := tmp_path / name).mkdir()
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        command += ["--dashboard-address", "127.0.0.1:0"]
        scratch = os.environ | {"TMPDIR": str(folder)}
        return subprocess.Popen(command, cwd=folder, env=scratch, stderr=subprocess.DEVNULL)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    train.to_csv(tmp_path / "train.csv.gz", index=False)
    address = f"tcp://127.0.0.1:{port}"
    processes = [start("scheduler", "scheduler", "--port", str(port))]
    processes += [start(name, "worker", address, "--nthreads", "1", "--no-nanny") for name in "ab"]
    try:
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            rows = dcq.read_corpus(tmp_path / "train.csv.gz", chunk_bytes=100_000)
            remote = dcq.DCQClassifier(4, work_dir=tmp_path / "work").fit(
                rows["text"], rows["label"]
            )
            probabilities = remote.predict_proba(rows["text"]).compute()
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert (probabilities == model.predict_proba(train["text"])).all(axis=None)


def test_ctrl_c_leaves_nothing_behind(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    dcq.generate_corpus(400_000).to_csv(
        tmp_path / "a.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1}
    )
    command = [sys.executable, "-m", "dcq", "train", "a.csv.gz", "-o", "model.dcq", "--keep-open"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with psutil.Popen(
        command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as run:
        assert "Dashboard" in run.stderr.readline()
        time.sleep(1.2)
        family = run.children(recursive=True)
        run.send_signal(signal.SIGINT)
        assert run.stderr.read() == "dcq: interrupted\n"
        assert run.wait() == 130
    assert not any(process.is_running() for process in family)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.csv.gz", "scratch"]


KILLED_MIDWAY = """
import os, signal, sys, dcq
from dcq.running import events
rows = dcq.generate_corpus(6_000, seed=1)
def kill(event):
    if event.get("stage") == "conquer":
        os.kill(os.getpid(), signal.SIGKILL)
with events.listening(kill):
    dcq.DCQClassifier(4, work_dir=sys.argv[1]).fit(rows["text"], rows["label"])
"""


def test_a_killed_run_resumes_from_its_work_folder(model, train, unseen, tmp_path):
    assert python("-c", KILLED_MIDWAY, tmp_path).returncode == -signal.SIGKILL
    resumed = dcq.DCQClassifier(4, work_dir=tmp_path).fit(train["text"][::-1], train["label"][::-1])
    assert not {"pam", "balance", "validate"} & set(resumed.seconds_)
    assert (resumed.predict_proba(unseen["text"]) == model.predict_proba(unseen["text"])).all()


@pytest.mark.parametrize("estimator", [None, MultinomialNB()])
def test_a_work_folder_never_gives_stale_results(estimator, train, tmp_path, client):
    texts, labels = train["text"][:500].tolist(), train["label"][:500].tolist()

    def recomputes(texts, labels, **settings):
        model = dcq.DCQClassifier(2, estimator=estimator, work_dir=tmp_path, **settings)
        return "tokenise" in model.fit(texts, labels).seconds_

    assert recomputes(texts, labels)
    assert not recomputes(texts, labels)
    assert recomputes(["other", *texts[1:]], labels)
    assert recomputes(texts, labels[::-1])
    assert recomputes(texts, labels, partitioner=dcq.Clara(replicas=2))
    for file in tmp_path.glob("*/*.dcq"):
        file.write_bytes(b"damaged")
    assert recomputes(texts, labels)


def test_a_full_disk_leaves_the_old_model(train, tmp_path):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    train.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "model.dcq").write_text("the old model")
    done = python(
        "-m",
        "dcq",
        "train",
        "a.csv",
        "-o",
        "model.dcq",
        "--clusters",
        "2",
        cwd=tmp_path,
        preexec_fn=fill_the_disk,
    )
    assert done.stderr.splitlines()[-1] == "dcq: model.dcq: File too large"
    assert (tmp_path / "model.dcq").read_text() == "the old model"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_chosen_port_that_is_busy():
    with (
        socket.create_server(("127.0.0.1", 0)) as busy,
        pytest.raises(dcq.DCQError, match="in use"),
    ):
        dcq.local_cluster(dashboard_port=busy.getsockname()[1])


@pytest.mark.parametrize("processes", [False, True])
def test_a_script_with_no_main_guard(processes, tmp_path):
    (tmp_path / "script.py").write_text(
        f"import dcq\ndcq.local_cluster(1, processes={processes}).close()"
    )
    done = python(tmp_path / "script.py")
    assert done.returncode == processes
    assert ("__main__" in done.stderr.splitlines()[-1]) == processes
    assert done.stderr.count("Traceback") == processes


def test_an_install_with_nowhere_to_keep_compiled_code(tmp_path):
    shutil.copytree(
        Path(dcq.__file__).parent, tmp_path / "dcq", ignore=shutil.ignore_patterns("__pycache__")
    )
    for folder in [tmp_path, *(path.parent for path in tmp_path.rglob("__init__.py"))]:
        (folder / "__pycache__").touch()  # Unlike permissions, a file in the way stops root too.
    blocked = str(tmp_path / "__pycache__")
    environment = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    code = "import dcq; print(dcq.__file__, dcq.levenshtein_matrix(['ab'], ['b']))"
    assert (
        python("-c", code, cwd=tmp_path, env=environment).stdout
        == f"{tmp_path}/dcq/__init__.py [[1]]\n"
    )


PAST_THE_LIMITS = """
import resource, sys, zipfile, dcq
from dcq.persistence import codec
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    archive.writestr("model.json", "{}")
    archive.filelist[0].file_size = codec.MAX_UNPACKED_BYTES + 1
many = dcq.Clara(sample_size=10**6)
for attempt in (
    lambda: dcq.DCQClassifier().fit(["a " * 5_000_000, "b"], [0, 1]),
    lambda: dcq.DCQClassifier().fit(["a"] * 100_001, range(100_001)),
    lambda: dcq.DCQClassifier(partitioner=many).fit(["a", "b"] * 500_000, [0, 1] * 500_000),
    lambda: dcq.load(sys.argv[1]),
    lambda: dcq.local_cluster(memory_limit="10MB"),
):
    try:
        attempt()
    except dcq.DCQError as error:
        print(error)
"""


def test_each_limit_is_refused_by_name_under_a_cap(tmp_path):
    refusals = python("-c", PAST_THE_LIMITS, tmp_path / "bomb.dcq").stdout.splitlines()
    names = [
        "limit of 8 MB",
        "limit is 100,000 classes",
        "smaller sample_size",
        "limit of 8 GB",
        "at least",
    ]
    assert [name in refusal for name, refusal in zip(names, refusals, strict=True)] == [True] * 5


def test_spilling_to_disk_changes_nothing(model, train, unseen):
    spilled = []
    with dcq.local_cluster(2, memory_limit="1.2GB", dashboard_port=0) as client:
        store = client.cluster.workers[0].data
        store.fast.n = 100_000  # As if the corpus were thousands of times larger.
        with events.listening(lambda event: spilled.append(len(store.slow))):
            tight = dcq.DCQClassifier(4).fit(train["text"], train["label"])
    assert max(spilled) > 0
    assert (tight.predict_proba(unseen["text"]) == model.predict_proba(unseen["text"])).all()
