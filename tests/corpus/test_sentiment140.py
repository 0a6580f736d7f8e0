import csv
import hashlib
import json
import socket
import threading
import zipfile
import zlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

import dcq
from dcq.cli import main
from dcq.corpus.sentiment140 import download


def six_columns(rows):
    table = pd.DataFrame(
        {"label": rows["label"], "a": 1, "b": "Mon", "c": "", "d": "u", "text": rows["text"]}
    )
    return table.to_csv(header=False, index=False, quoting=csv.QUOTE_ALL).encode("latin-1")


@pytest.fixture(scope="module")
def rows():
    rows = dcq.generate_corpus(16_000).sort_values("label", ignore_index=True)
    return rows.assign(label=(rows["label"] == "positive") * 4, text=rows["text"] + " caf\xe9 \x85")


@pytest.fixture(scope="module")
def archive(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "tweets.zip"
    manual = pd.DataFrame({"label": [4, 2, 0], "text": ["so great", "a film", "so awful"]})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("testdata.manual.2009.06.14.csv", six_columns(manual))
        file.writestr("training.1600000.processed.noemoticon.csv", six_columns(rows))
    return path


def test_the_split_is_by_checksum(archive, rows):
    train, test, manual = dcq.read_sentiment140(archive)
    trains = rows["text"].map(lambda text: zlib.crc32(text.encode()) % 8 < 5)
    assert train["text"].compute().tolist() == rows["text"][trains].tolist()
    assert test["label"].compute().tolist() == rows["label"][~trains].tolist()
    assert manual["label"].compute().tolist() == [4, 0]


def test_the_papers_split_drops_texts_with_both_labels(archive, rows):
    train, test, _ = dcq.read_sentiment140(archive, "santos2019")
    clear = rows.index[rows.groupby("text")["label"].transform("nunique") == 1]
    assert len(train) == 10_000
    assert sorted([*train.index.compute(), *test.index.compute()]) == clear.tolist()


def test_the_command(archive, capsys):
    assert main(["sentiment140", str(archive), "--json", "--clusters", "3"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["accuracy"] > 0.88
    assert len(figures["cluster_sizes"]) == 3
    assert figures["manual_test"]["n_rows"] == 2


def test_the_archive_is_downloaded_once_and_checked(archive, tmp_path):
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    handler = partial(SimpleHTTPRequestHandler, directory=archive.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
        with pytest.raises(dcq.DCQError, match="checksum is wrong"):
            download(url, "0" * 64, tmp_path)
        assert not list(tmp_path.iterdir())
        assert download(url, checksum, tmp_path).read_bytes() == archive.read_bytes()
        server.shutdown()
    assert download(url, checksum, tmp_path).exists()


def test_offline_it_says_how_to_pass_a_path(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(dcq.DCQError, match="pass its path"):
            download(f"http://127.0.0.1:{closed.getsockname()[1]}/a.zip", "0" * 64, tmp_path)
