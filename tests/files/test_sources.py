"""A file that changes after it is opened is an error, never a mix of versions."""

import os
import zipfile

import fsspec
import pytest
from dask.base import tokenize
from sample_files import (
    NAMES,
    NEW,
    OLD,
    content,
    predict,
    read,
    rewrite_keeping_times,
    texts_of,
    write,
    zipped,
)

import dcq
from dcq.cli.streaming import Stream
from dcq.files.stored import StoredFile

CHANGES = {
    "replaced": lambda path: write(path.with_name(f"new-{path.name}"), NEW).replace(path),
    "rewritten": rewrite_keeping_times,
    "appended": lambda path: path.write_bytes(path.read_bytes() + b"more\n"),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", NAMES)
def test_a_change_after_opening_is_an_error(tmp_path, name, change):
    corpus = dcq.read_corpus(path := write(tmp_path / name, OLD), chunk_bytes=200)
    assert texts_of(corpus) == OLD
    CHANGES[change](path)
    with pytest.raises(dcq.DCQError, match=f"{name} .* after it was opened"):
        texts_of(corpus)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("when", ["opening", "reading"])
def test_a_change_during_a_read_is_an_error(tmp_path, monkeypatch, when, change):
    path, read_range = write(tmp_path / "a.csv", OLD), StoredFile.read
    corpus, pending = dcq.read_corpus(path), [CHANGES[change]]

    def change_and_read(file, start, stop):
        if start and pending:
            pending.pop()(path)
        return read_range(file, start, stop)

    monkeypatch.setattr(StoredFile, "read", change_and_read)
    with pytest.raises(dcq.DCQError, match=r"a\.csv .* after it was opened"):
        dcq.read_corpus(path) if when == "opening" else texts_of(corpus)


@pytest.mark.parametrize("name", NAMES)
def test_opening_again_gives_the_new_version(tmp_path, name):
    first = dcq.read_corpus(path := write(tmp_path / name, OLD))
    assert texts_of(first) == OLD
    rewrite_keeping_times(path)
    assert read(path) == NEW


def test_an_unchanged_file_keeps_its_dask_token(tmp_path):
    write(tmp_path / "day=1" / "a.csv.gz", OLD)
    assert tokenize(dcq.read_corpus(tmp_path)) == tokenize(dcq.read_corpus(tmp_path))


def test_a_change_on_another_file_system(tmp_path):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/a.csv"
    memory.pipe(url, content("a.csv", OLD))
    corpus = dcq.read_corpus(url)
    memory.pipe(url, content("a.csv", NEW))
    with pytest.raises(dcq.DCQError, match=r"a\.csv changed"):
        texts_of(corpus)


def test_predict_writes_nothing_if_its_input_changes(model, tmp_path, monkeypatch, capsys):
    path, write_rows = write(tmp_path / "a.csv", OLD), Stream.write

    def change_and_predict(*arguments):
        rewrite_keeping_times(path)
        return write_rows(*arguments)

    monkeypatch.setattr(Stream, "write", change_and_predict)
    assert predict(model, path, tmp_path / "out.csv") == 1
    assert "a.csv changed" in capsys.readouterr().err.splitlines()[-1]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.csv", "m.dcq"]


def test_a_change_behind_a_link_is_an_error(tmp_path):
    (tmp_path / "link.csv").symlink_to(path := write(tmp_path / "a.csv", OLD))
    corpus = dcq.read_corpus(tmp_path / "link.csv")
    rewrite_keeping_times(path)
    with pytest.raises(dcq.DCQError, match=r"link\.csv changed"):
        texts_of(corpus)


def test_workers_read_a_file_until_it_changes(client, tmp_path):
    corpus = dcq.read_corpus(path := write(tmp_path / "a.csv.gz", OLD), chunk_bytes=200)
    assert corpus.compute()["text"].tolist() == OLD
    rewrite_keeping_times(path)
    with pytest.raises(dcq.DCQError, match=r"a\.csv\.gz changed"):
        corpus["text"].compute()


@pytest.mark.parametrize("change", ["rewritten", "truncated", "deleted"])
def test_a_change_under_a_chained_url_is_an_error(tmp_path, change):
    def stored(texts):  # Longer than a buffer, and with every row where it was.
        return zipped({"a.csv": content("a.csv", texts * 100)}, zipfile.ZIP_STORED)

    (path := tmp_path / "a.zip").write_bytes(stored(OLD))
    corpus = dcq.read_corpus(f"zip://a.csv::{path}", chunk_bytes=20_000)
    path.write_bytes(stored(NEW)) if change == "rewritten" else CHANGES[change](path)
    with pytest.raises(dcq.DCQError, match=r"a\.csv .* after it was opened"):
        corpus.partitions[0].compute(scheduler="sync")
