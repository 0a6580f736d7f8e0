"""Small files of each format, and short ways to read them back."""

import bz2
import gzip
import io
import json
import lzma
import os
import zipfile
from functools import partial

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dcq
from dcq.cli import main

OLD, NEW = ([f"{word} text {number}" for number in range(40)] for word in ("old", "new"))
CODECS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": partial(pa.compress, codec="zstd", asbytes=True),
    "lz4": partial(pa.compress, codec="lz4", asbytes=True),
}
NAMES = ["a.csv", "a.jsonl", "a.txt", "a.parquet", "a.xlsx", "a.csv.gz", "a.parquet.zst", "a.zip"]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def content(name, texts):
    stem, _, suffix = name.rpartition(".")
    out = io.BytesIO()
    if suffix in CODECS:
        return CODECS[suffix](content(stem, texts))
    if suffix == "zip":
        return zipped({"a.csv": content("a.csv", texts)})
    if suffix == "parquet":
        pq.write_table(pa.table({"text": texts}), out, row_group_size=10, compression="none")
    elif suffix == "xlsx":
        book = openpyxl.Workbook()
        for text in ["text", *texts]:
            book.active.append([text])
        book.save(out)
    else:
        lines = {"csv": ["text", *texts], "jsonl": [json.dumps({"text": t}) for t in texts]}
        out.write("".join(f"{line}\n" for line in lines.get(suffix, texts)).encode())
    return out.getvalue()


def write(path, texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content(path.name, texts))
    return path


def rewrite_keeping_times(path, texts=NEW):
    before = path.stat()
    os.utime(write(path, texts), ns=(before.st_atime_ns, before.st_mtime_ns))


def texts_of(corpus):
    return corpus["text"].compute(scheduler="sync").tolist()


def read(path, **options):
    return texts_of(dcq.read_corpus(path, **options))


def rows_of(path, **options):
    frame = dcq.read_corpus(path, **options).compute(scheduler="sync")
    return pa.Table.from_pandas(frame, preserve_index=False).to_pydict()


def refusal(path, **options):
    with pytest.raises(dcq.DCQError) as caught:
        read(path, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def predict(model, data, output):
    model.save(saved := output.with_name("m.dcq"))
    return main(["predict", str(saved), str(data), "-o", str(output)])
