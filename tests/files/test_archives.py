"""A damaged or unsupported archive is one line that names it."""

import gzip
import io
import tarfile
from compression import zstd

import fsspec
import pytest
from sample_files import CODECS, OLD, content, read, refusal, write, zipped

import dcq

PACKED = [*(f"a.csv.{suffix}" for suffix in CODECS), "a.jsonl.gz", "a.parquet.gz", "a.zip"]


@pytest.mark.parametrize("name", [*PACKED, "a.xlsx"])
def test_an_archive_that_is_cut_short(tmp_path, name):
    whole = write(path := tmp_path / name, OLD).read_bytes()
    assert read(path) == OLD
    for data in (b"", whole[:5], whole[: len(whole) // 2], whole[:-1], b"text\nnot packed\n"):
        path.write_bytes(data)
        assert f"{name} is damaged or cut short" in refusal(path)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.zip", "a.xlsx"])
def test_a_wrong_byte_is_refused_unless_it_is_harmless(tmp_path, monkeypatch, name):
    monkeypatch.setattr("dcq.files.stored._CLOCK_TICK_SECONDS", 0)
    whole, n_refused = content(name, OLD), 0
    for at in range(0, len(whole), len(whole) // 60):
        path = tmp_path / f"{at}{name}"
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            assert read(path) == OLD
        except dcq.DCQError as error:
            assert name in str(error) and "\n" not in str(error)
            n_refused += 1
    assert n_refused > 10


def zip_with_entry_byte(at, value):
    data = bytearray(content("a.zip", OLD))
    data[data.index(b"PK\x01\x02") + at] = value
    return bytes(data)


def tar():
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("text"))
    return out.getvalue()


@pytest.mark.parametrize("options", [{}, {"format": "lines", "encoding": "latin-1"}])
@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.zip", zip_with_entry_byte(8, 1), "encrypted"),
        ("a.zip", zip_with_entry_byte(10, 9), "method is not supported"),
        ("a.zip", zipped({}), "no file to read"),
        ("a.zip", zipped({"b.zip": zipped({})}), "packed as .zip"),
        ("a.zip", zipped({"a.csv": "", "b.csv": ""}).replace(b"b.csv", b"a.csv"), "2 files"),
        ("a.7z", b"text\na\n", "packed as .7z"),
        ("a.RAR", b"text\na\n", "packed as .rar"),
        ("a.csv.Z", b"text\na\n", "packed as .z"),
        ("a.zip", zipped({"b.tar": tar()}), "packed as .tar"),
        ("a.gz", gzip.compress(tar()), "packed as .tar"),
        ("a.csv", content("a.csv.gz", OLD), "packed as .gz"),
        ("a", content("a.zip", OLD), "packed as .zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_archive(tmp_path, name, data, cause, options):
    (tmp_path / name).write_bytes(data)
    message = refusal(tmp_path / name, **options)
    assert str(tmp_path / name) in message and cause in message


def test_a_missing_codec(tmp_path, monkeypatch):
    monkeypatch.delitem(fsspec.compression.compr, "xz")
    assert "a.csv.xz: this Python has no codec" in refusal(write(tmp_path / "a.csv.xz", OLD))


def test_a_compressed_file_in_an_archive(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped({"./a.csv.gz": content("a.csv.gz", OLD)}))
    assert read(tmp_path / "a.zip") == OLD


def test_a_damaged_parquet_page(tmp_path):
    whole = write(path := tmp_path / "a.parquet", OLD).read_bytes()
    path.write_bytes(whole[:4] + b"\xff" * 20 + whole[24:])
    assert "a.parquet is damaged" in refusal(path)


def test_a_chained_url_to_a_missing_or_damaged_archive(tmp_path):
    url = f"zip://a.csv::{tmp_path}/a.zip"
    assert f"cannot open {url}" in refusal(url)
    (tmp_path / "a.zip").write_bytes(b"not packed")
    assert f"cannot open {url}" in refusal(url)


def test_zstd_with_a_long_window(tmp_path):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    (tmp_path / "a.csv.zst").write_bytes(packer.compress(content("a.csv", OLD)) + packer.flush())
    assert read(tmp_path / "a.csv.zst") == OLD
