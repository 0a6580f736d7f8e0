"""Columns in the names of folders, and the order of files."""

import shutil

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sample_files import content, read, rows_of, zipped

import dcq

PARTITIONED = {
    "text": ["a", "b", "c", "d"],
    "day": [2, 2, 10, None],
    "code": ["007", "8", "8", "8"],
    "label": ["x/y é", "a=b", "50%", None],
}


@pytest.fixture
def table(tmp_path):
    folder = tmp_path / "run=1" / "table"
    pq.write_to_dataset(pa.table(PARTITIONED), folder, partition_cols=["day", "code", "label"])
    (folder / "_SUCCESS").touch()
    return folder


@pytest.mark.parametrize("pattern", ["", "**", "**/*.parquet", "day=*", "*/*/*/*"])
def test_partition_columns(table, pattern):
    assert rows_of(table / pattern) == PARTITIONED


def test_partitions_by_name_or_in_an_archive(table, tmp_path):
    assert rows_of(shutil.make_archive(tmp_path / "a", "zip", table)) == PARTITIONED
    assert rows_of([table / "day=10", *table.glob("day=2/code=8/*/*")])["day"] == [10, 2]
    assert dcq.read_corpus(table, label="Day")["label"].compute().tolist() == [2, 2, 10, pd.NA]


def test_partitions_of_csv_and_a_column_that_the_file_has(tmp_path):
    (tmp_path / "_id=1" / "label=3").mkdir(parents=True)
    (tmp_path / "_id=1" / "label=3" / "a.csv").write_text("text,_id\na,x\n,\nb,y\n")
    assert rows_of(tmp_path) == {"text": ["a", "b"], "_id": ["x", "y"], "label": [3, 3]}


@pytest.mark.parametrize("where", ["parts", "parts/part.*", "parts.zip"])
def test_natural_order(tmp_path, where):
    numbers = ["1", "2", "010", "11", "100"]
    members = {f"part.{number}.csv": content("a.csv", [number]) for number in sorted(numbers)}
    (tmp_path / "parts.zip").write_bytes(zipped(members))
    shutil.unpack_archive(tmp_path / "parts.zip", tmp_path / "parts")
    assert read(tmp_path / where) == numbers
