"""Each row's text, label and weight hold its number, so that any slip shows."""

import threading
from contextlib import suppress

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask_ml.preprocessing import LabelEncoder

import dcq
from dcq.corpus import row_order
from dcq.corpus.chunks import chunked
from dcq.corpus.pairing import paired_chunks
from dcq.running.run import Run

N = 600
NUMBERS = np.arange(N)
ROWS = pd.DataFrame(
    {
        "text": NUMBERS.astype(str),
        "label": NUMBERS,
        "weight": NUMBERS + 0.0,
        "user": NUMBERS * 7 % 23,
    }
)
USERS = pd.DataFrame({"user": range(23), "age": range(23)})
STEPS = {
    "set_index": lambda f: f.set_index("user"),
    "sort": lambda f: f.sort_values("user", ascending=False),
    "shuffle": lambda f: f.shuffle("user"),
    "merge": lambda f: f.merge(dd.from_pandas(USERS, 3), on="user", broadcast=False),
    "broadcast": lambda f: f.merge(dd.from_pandas(USERS, 2), on="user", broadcast=True),
    "shuffle and sort": lambda f: f.shuffle("weight").sort_values("user"),
}
MIXES = {
    "series": lambda g: (g.text, g.label, g.weight),
    "array": lambda g: (g.text, g.label.values, g.weight),
    "arrays": lambda g: (g[["text"]].values, g.label.values, g.weight.values),
    "recut": lambda g: (g.text.repartition(npartitions=2), g.label, g.weight),
    "rechunked": lambda g: (g.text, g.label.to_dask_array(lengths=True).rechunk(250), g.weight),
    "recut and array": lambda g: (g.text.repartition(npartitions=1), g.label.values, g.weight),
}
pytestmark = pytest.mark.filterwarnings("ignore:Dask currently has limited support")


@pytest.fixture
def frame():
    return dd.from_pandas(ROWS, 5)


def assert_paired(texts, *others):
    with Run("test") as run:
        chunks = run.compute(*(run.task("read", list, pair) for pair in pairs(run, texts, others)))
    for chunk in chunks:
        first, *rest = (np.ravel(np.asarray(part)).astype(float).tolist() for part in chunk)
        assert all(part == first for part in rest)
    assert sum(len(chunk[0]) for chunk in chunks) == N


def pairs(run, texts, others):
    return paired_chunks(run, chunked(texts, []), *others)


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("step", STEPS)
def test_rows_stay_paired(frame, step, mix):
    assert_paired(*MIXES[mix](STEPS[step](frame)))


def test_rows_stay_paired_on_a_cluster(frame):
    made_before = {name: STEPS[name](frame).label.values for name in ("set_index", "merge")}
    with dcq.local_cluster(2, dashboard_port=0):
        for name in ("sort", "shuffle", "merge"):
            for mix in ("array", "recut"):
                assert_paired(*MIXES[mix](STEPS[name](frame)))
        for name, labels in made_before.items():
            assert_paired(STEPS[name](frame).text, labels)
        shuffled = frame.shuffle("user")
        assert_paired(shuffled.text, shuffled.label.compute())
        kept = frame.set_index("user").persist()
        assert_paired(kept.text, kept.label.values, kept.weight.compute())
        labels = shuffled.label.values
    with pytest.raises(dcq.DCQError, match="needs a Dask client"):
        assert_paired(shuffled.text, labels)


@pytest.mark.parametrize("step", ["set_index", "sort", "shuffle", "merge"])
def test_parquet_is_cut_by_the_columns_that_are_read(tmp_path, step):
    dd.from_pandas(ROWS.assign(a=0, b=0), 9).to_parquet(tmp_path)
    for mix in ("series", "array", "recut"):
        assert_paired(*MIXES[mix](STEPS[step](dd.read_parquet(tmp_path))))


def test_texts_and_labels_merged_from_two_files(tmp_path):
    dd.from_pandas(ROWS[["weight", "text", "user"]], 9).to_parquet(tmp_path / "texts")
    dd.from_pandas(ROWS[["weight", "label"]], 4).to_parquet(tmp_path / "labels")
    texts, labels = (dd.read_parquet(tmp_path / name) for name in ("texts", "labels"))
    merged = texts.drop(columns="user").merge(labels, on="weight")
    assert_paired(merged.text, merged.label.values)


def test_a_merge_of_sorted_rows_is_paired_or_refused(tmp_path):
    """Each copy of a sort picks its own values to cut at, and some merges follow the cuts."""
    dd.from_pandas(ROWS.assign(key=NUMBERS * 7 % N, a=0, b=0), 9).to_parquet(tmp_path)
    ordered = dd.read_parquet(tmp_path).sort_values("key")
    assert_paired(*MIXES["recut and array"](ordered.merge(USERS, on="user")))
    for merged in (STEPS["broadcast"](ordered), dd.from_pandas(USERS, 1).merge(ordered, on="user")):
        assert_paired(*MIXES["recut"](merged))
        with suppress(dcq.DCQError):
            assert_paired(*MIXES["array"](merged))


def test_as_many_partitions_cut_elsewhere(frame):
    labels = dd.from_pandas(ROWS.label, 1).repartition(divisions=[0, 1, 2, 300, 301, N - 1])
    assert_paired(frame.text, labels)
    gappy = dd.concat([frame[frame.label < 0], frame, frame[frame.label < 0]])
    assert_paired(gappy.text, labels, da.arange(N, chunks=7))
    assert_paired(frame.text, gappy.label, db.from_sequence(range(N), npartitions=4).map(float))
    assert_paired(ROWS.text, labels, list(range(N)), dask.delayed(NUMBERS))


def test_an_array_that_is_put_back_in_its_frame(frame):
    shuffled = frame.shuffle("user")
    labels = dd.from_dask_array(shuffled.label.values, columns="label")
    assert_paired(shuffled.text, labels)


def test_a_shuffle_on_the_side_does_not_count(frame):
    assert_paired(frame.text, (frame.label + 0 * frame.user.nunique(split_out=2)).values)


def test_columns_of_one_frame_are_read_once_and_not_measured(tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet", row_group_size=100)
    corpus = dcq.read_corpus(tmp_path / "rows.parquet")
    with Run("test") as run:
        chunks = pairs(run, corpus["text"], [corpus["label"], None])
    assert not run.seconds.get("read")
    assert len(chunks[0].dask) <= 2 * len(chunks)


def test_computed_rows_pair_only_with_a_certain_order(frame):
    for step in ("set_index", "sort", "shuffle", "merge"):
        moved = STEPS[step](frame)
        with pytest.raises(dcq.DCQError, match="persist the frame"):
            assert_paired(moved.text, moved.label.compute())
        kept = moved.persist()
        assert_paired(kept.text, kept.label.compute(), kept.weight.values)
    no_ties = frame.assign(key=frame.label * 7 % N).set_index("key")
    assert_paired(no_ties.text, no_ties.label.compute())


def test_inputs_that_are_shuffled_differently_are_refused(frame):
    with pytest.raises(dcq.DCQError, match="persist the frame"):
        assert_paired(frame.shuffle("user").text, frame.shuffle("user", npartitions=3).label.values)
    own = frame.sort_values("user", sort_function=lambda part, **how: part.sort_values(**how))
    with pytest.raises(dcq.DCQError, match="persist the frame"):
        assert_paired(own.text, own.label.values)


def test_dask_is_still_understood(frame):
    """If this fails, Dask has changed its tasks and `row_order` must follow."""
    names = "set_index", "sort", "shuffle", "merge", "broadcast"
    for method, step in {
        "disk": "collect",
        "tasks": "shuffle by tasks",
        "p2p": "shuffle_unpack",
    }.items():
        with dask.config.set({"dataframe.shuffle.method": method}):
            plans = {name: row_order.plan_of(STEPS[name](frame).label.values) for name in names}
        assert plans["shuffle"].reorderings == {(step, 5)}
        assert all(plans[n].sorts and not plans[n].reorderings for n in ("sort", "set_index"))
        assert plans["merge"].reorderings
        assert plans["broadcast"].reorderings
        assert plans["merge"].needs_cluster == (method == "p2p")
    assert row_order.plan_of(frame.sample(frac=0.5).label.values).reorderings == {("sample", 5)}


def test_a_disk_shuffle_keeps_order_when_the_first_partition_comes_last():
    last_is_read = threading.Event()

    def read(start):
        if start == 0:
            assert last_is_read.wait(60)
        if start == N - 100:
            last_is_read.set()
        return ROWS[start : start + 100]

    parts = [dask.delayed(read)(start) for start in range(0, N, 100)]
    plan = row_order.plan_of(dd.from_delayed(parts, meta=ROWS[:0]).shuffle("user").label.values)
    for part in dask.compute(*plan.partitions(), num_workers=8):
        assert (np.diff(part) > 0).all()


def test_every_entry_point(train):
    rows = train[:1500].assign(user=np.arange(1500) * 7919 % 50, weight=np.arange(1500) % 3)
    moved = dd.from_pandas(rows, 4).set_index("user")
    lazy = moved.text, LabelEncoder().fit_transform(moved.label)
    eager = rows.text, (rows.label == "positive").astype(int)

    def results(texts, labels, weights):
        model = dcq.DCQClassifier(preset="fast").fit(texts, labels, weights)
        model.partial_fit(texts, labels, sample_weight=weights)
        folds = dcq.cross_validate(dcq.DCQClassifier(preset="fast"), texts, labels, folds=2)
        scores = model.evaluate(texts, labels).accuracy, model.score(texts, labels, weights)
        return model.predict_proba(train.text).tolist(), scores, folds.accuracy.tolist()

    assert results(*lazy, moved.weight.values) == results(*eager, rows.weight)
