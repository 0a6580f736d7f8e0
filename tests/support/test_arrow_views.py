"""Arrow's view types, in memory and in Parquet."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sample_files import predict, rows_of

import dcq
from dcq.text.inputs import as_arrow

WORDS = pa.array(["a", "b", "longer than twelve bytes"], pa.string_view())
VIEWS = {
    "string": WORDS,
    "binary": WORDS.cast(pa.binary_view()),
    "overlapping": pa.ListViewArray.from_arrays(
        [2, 0, 1], [1, 3, 0], WORDS, mask=pa.array([False, False, True])
    ),
    "large": pa.array([[1], [], None], pa.large_list_view(pa.int8())),
    "list": pa.array([["a"], [None], None], pa.list_(pa.string_view())),
    "deep": pa.array([[{"a": [1]}], [], None], pa.list_(pa.struct({"a": pa.list_view(pa.int8())}))),
    "map": pa.array([[("a", "b")], [], None], pa.map_(pa.string_view(), pa.string_view())),
}


@pytest.mark.parametrize("array", [*VIEWS.values(), pa.DictionaryArray.from_arrays([2, 0], WORDS)])
def test_views_become_plain(array):
    for given in (array, pa.chunked_array([array[:1], array[1:]])):
        plain = as_arrow(given, "values")
        plain.validate(full=True)
        assert "view" not in str(plain.type) and plain.to_pylist() == array.to_pylist()


@pytest.mark.parametrize("label_type", [pa.string_view(), pa.list_view(pa.string_view())])
@pytest.mark.parametrize("holder", ["arrow", "pandas", "parquet"])
def test_fit_and_predict_on_views(train, tmp_path, holder, label_type):
    texts, labels = train["text"][:300].tolist(), train["label"][:300].tolist()
    labels = [[label] for label in labels] if pa.types.is_nested(label_type) else labels
    expected = dcq.DCQClassifier(1, preset="fast").fit(texts, labels).predict_proba(texts)
    rows = pa.table([texts, labels], schema=pa.schema({"text": WORDS.type, "label": label_type}))
    if holder == "pandas":
        rows = rows.to_pandas(types_mapper=pd.ArrowDtype)
    elif holder == "parquet":
        pq.write_table(rows, tmp_path / "a.parquet")
        rows = dcq.read_corpus(tmp_path / "a.parquet")
    model = dcq.DCQClassifier(1, preset="fast").fit(rows["text"], rows["label"])
    found = model.predict_proba(rows["text"])
    found = found.compute().to_numpy() if holder == "parquet" else found
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("output", ["out.parquet", "out.csv"])
def test_predict_passes_views_and_partitions_through(model, tmp_path, output):
    rows = pa.table({"text": WORDS, **VIEWS})
    (tmp_path / "table" / "day=3").mkdir(parents=True)
    pq.write_table(rows, tmp_path / "table" / "day=3" / "a.parquet")
    assert predict(model, tmp_path / "table", tmp_path / output) == 0
    found = rows_of(tmp_path / output)
    assert list(found) == [*rows.column_names, "day", "prediction", "probability"]
    if output == "out.parquet":
        assert found.items() >= (rows.to_pydict() | {"day": [3] * 3}).items()
    else:
        assert found["list"] == ['["a"]', "[null]", ""] and found["day"] == ["3"] * 3
