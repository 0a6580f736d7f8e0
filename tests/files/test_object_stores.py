"""Every kind of input and output, through a real S3 server on the loopback interface."""

import gzip
import io
import socket
import uuid
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer
from sample_files import NAMES, OLD, content, read, refusal

import dcq


def settings_for(port):
    return {
        "endpoint_url": f"http://127.0.0.1:{port}",
        "key": "dummy",
        "secret": "dummy",
        "client_kwargs": {"region_name": "eu-west-1"},
        "config_kwargs": {"retries": {"total_max_attempts": 1}},
    }


@pytest.fixture(scope="module")
def settings():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield settings_for(server.get_host_and_port()[1])
    server.stop()


@pytest.fixture
def store(settings, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setitem(fsspec.config.conf, "s3", settings)
    return fsspec.filesystem("s3")


@pytest.fixture
def bucket(store):
    store.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


def names_in(store, folder):
    store.invalidate_cache()
    return [name.split("/", 1)[1] for name in store.find(folder)]


@pytest.mark.parametrize("name", NAMES)
def test_every_format_is_read_in_chunks(name, store, bucket):
    store.pipe(f"{bucket}/{name}", content(name, OLD))
    assert read(f"{bucket}/{name}", chunk_bytes=100) == OLD


def test_a_folder_of_hadoop_has_markers_that_are_no_data(store, bucket):
    store.pipe({f"{bucket}/t/day={n}/0.csv": content("0.csv", OLD[n::2]) for n in range(2)})
    for marker in ("t_$folder$", "t/day=0_$folder$", "t/day=1_$folder$", "t/_SUCCESS", "t/day=0/"):
        store.call_s3("put_object", Bucket=bucket[5:], Key=marker, Body=b"")
    for path in ("t", "t/", "t/*", "t/*/*.csv", ""):
        assert read(f"{bucket}/{path}") == OLD[::2] + OLD[1::2]


def test_training_saving_and_loading_on_a_cluster(store, bucket, train, unseen, client):
    store.pipe(f"{bucket}/train.csv", train.to_csv(index=False).encode())
    rows = dcq.read_corpus(f"{bucket}/train.csv", chunk_bytes=100_000)
    model = dcq.DCQClassifier(2, work_dir=f"{bucket}/work").fit(rows["text"], rows["label"])
    again = dcq.DCQClassifier(2, work_dir=f"{bucket}/work").fit(rows["text"], rows["label"])
    assert "pam" in model.seconds_ and "pam" not in again.seconds_
    again.save(f"{bucket}/m.dcq")
    for load in (dcq.load, dcq.load_predictor):
        found = load(f"{bucket}/m.dcq").predict_proba(unseen["text"])
        np.testing.assert_array_equal(found, model.predict_proba(unseen["text"]))


def test_the_commands_leave_nothing_on_this_machine(store, bucket, command, train, unseen):
    store.pipe(f"{bucket}/train.csv", train.to_csv(index=False).encode())
    for number, part in enumerate((unseen[:500], unseen[500:])):
        store.pipe(f"{bucket}/new/{number}.csv", part.to_csv(index=False).encode())
    model = f"{bucket}/m.dcq"
    command(f"train {bucket}/train.csv -o {model} --report {bucket}/r.html --work-dir {bucket}/w")
    assert b"held-out texts" in store.cat(f"{bucket}/r.html")
    expected = dcq.load_predictor(model).predict(unseen["text"])

    command(f"predict {model} {bucket}/new -o {bucket}/all.csv.gz")
    found = pd.read_csv(io.BytesIO(gzip.decompress(store.cat(f"{bucket}/all.csv.gz"))))
    assert found["prediction"].tolist() == expected.tolist()

    words = f"filter {model} {bucket}/new --keep positive -o {bucket}/in/ --rejected {bucket}/out/"
    command(words)
    kept, others = (read(f"{bucket}/{name}") for name in ("in", "out"))
    assert sorted(kept + others) == sorted(unseen["text"]) and len(kept) > 500 < len(others)
    assert "Skipped 2 of 2" in command(words)[1]
    assert "bytes" in command(f"compress {model} -o {bucket}/small.dcq --size 50kB")[1]
    assert [path.name for path in Path().iterdir()] == ["m.dcq"]


def test_a_failed_command_stores_nothing_and_spoils_no_input(store, bucket, command):
    store.pipe(f"{bucket}/a.jsonl", data := content("a.jsonl", OLD) + b"{cut")
    command(f"predict m.dcq {bucket}/a.jsonl -o {bucket}/b.jsonl", status=1)
    assert "is an input" in command(f"predict m.dcq {bucket} -o {bucket}/a.jsonl", status=1)[1]
    assert "inside an input" in command(f"predict m.dcq {bucket} -o {bucket}/out/", status=1)[1]
    assert names_in(store, bucket) == ["a.jsonl"] and store.cat(f"{bucket}/a.jsonl") == data


def test_a_missing_bucket_is_named_and_not_made(store, command, model):
    Path("a.csv").write_text("text,label\ngood,a\nbad,b\n")
    for words in ("train a.csv -o s3://absent/m.dcq", "predict m.dcq a.csv -o s3://absent/out/"):
        assert "s3://absent/" in command(words, status=1)[1]
    with pytest.raises(FileNotFoundError, match="s3://absent/m"):
        model.save("s3://absent/m.dcq")
    assert "no file found" in refusal("s3://absent/a.csv")
    assert not store.exists("absent")


def test_a_server_that_is_down_gives_one_line(store, command, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setitem(fsspec.config.conf, "s3", settings_for(unused.getsockname()[1]))
        monkeypatch.setattr(type(store), "retries", 1)
        _, err = command("predict s3://down/m.dcq a.csv", status=1)
    assert err.startswith("dcq: cannot reach s3://down/m.dcq") and err.count("\n") == 1


def test_a_url_that_went_through_pathlib_is_refused(model):
    with pytest.raises(dcq.DCQError, match="lost a slash"):
        model.save(Path("s3://bucket/m.dcq"))
