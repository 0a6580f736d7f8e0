"""Shares by several columns, by periods, and with a labelled sample."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sample_rows import noisy_rows

import dcq
from dcq.analyses.prediction_powered import LabelledSums, estimate
from dcq.cli import main


@pytest.fixture(scope="module")
def rows():
    rows = noisy_rows(6_000, 0)
    hours = pd.to_timedelta(np.arange(len(rows)) % 200, "h")
    return rows.assign(shop=rows["text"].str[0] < "l", date=pd.Timestamp("2024-02-26") + hours)


@pytest.fixture(scope="module")
def weak(rows):
    return dcq.DCQClassifier().fit(rows["text"][:1_500], rows["label"][:1_500])


def test_several_columns_and_periods_are_the_same_however_dates_are_given(weak, rows):
    shares = weak.estimate_shares(rows, ["shop", "date"], every="week")
    assert list(shares.columns) == ["shop", "date", "label", "share", "low", "high"]
    assert shares["date"].dt.strftime("%m-%d").unique().tolist() == ["02-26", "03-04"]
    written = rows.assign(date=rows["date"].dt.strftime("%Y-%m-%d %H:%M:%S -0800"))
    found = weak.estimate_shares(dd.from_pandas(written, 3), ["shop", "date"], every="week")
    pd.testing.assert_frame_equal(found, shares, check_dtype=False)
    alone = weak.estimate_shares(rows.query("shop and date >= '2024-03-04'")["text"])
    assert shares["share"][-2:].tolist() == pytest.approx(alone["share"].tolist())
    assert "labelled random sample" in shares.attrs["note"]


def test_blank_texts_are_counted_apart(weak, rows):
    texts, groups = [*rows["text"][:500], "", " \n", None], ["a"] * 501 + ["b"] * 2
    found, plain = weak.estimate_shares(texts, groups), weak.estimate_shares(texts[:500])
    assert found["blank"].tolist() == [1, 1, 2, 2]
    assert found["share"][:2].tolist() == pytest.approx(plain["share"].tolist())
    assert found["share"][2:].isna().all()


def test_many_copies_of_a_new_text_do_not_narrow_the_interval(weak, rows):
    once, often = (weak.estimate_shares([*rows["text"][2_000:2_005]] * n) for n in (1, 1_000))
    assert (often["high"] - often["low"]).min() > 0.6 * (once["high"] - once["low"]).min()


def test_training_rows_as_the_sample_do_not_make_the_model_look_sure(weak, rows):
    fresh, trained = (
        weak.estimate_shares(rows, "shop", labelled=sample)
        for sample in (rows[1_500:3_000], rows[:1_500])
    )
    widths = [(table["high"] - table["low"]).mean() for table in (fresh, trained)]
    truth = rows.groupby("shop")["label"].mean().to_numpy()
    assert widths[1] == pytest.approx(widths[0], rel=0.15)
    assert abs(trained.query("label")["share"] - truth).max() < widths[1] / 2
    assert "note" not in trained.attrs


def test_labelling_every_text_gives_the_truth(weak, rows):
    found = weak.estimate_shares(rows[1_500:], labelled=rows[1_500:]).iloc[1]
    assert [found["low"], found["high"]] == pytest.approx([rows["label"][1_500:].mean()] * 2)


@pytest.mark.parametrize("spread", [0, 0.1])
def test_intervals_hold_as_often_as_they_say_and_small_groups_borrow(spread):
    random, held, errors = np.random.default_rng(0), [], []
    groups = np.arange(12).repeat(np.geomspace(2, 200, 12).astype(int))
    for _ in range(150):
        means = random.uniform(0.3, 0.7, 12)
        truths = means + 0.05 + spread * random.uniform(-1, 1, 12)
        offsets = random.choice([-0.15, 0.15], len(groups))
        stated, labels = (
            means[groups] + offsets,
            random.random(len(groups)) < truths[groups] + offsets,
        )
        sums = [
            np.bincount(groups, v)[:, None] for v in (labels, stated, stated**2, stated * labels)
        ]
        sample = LabelledSums(np.bincount(groups), *sums)
        shares, margins = estimate(means[:, None], np.full(12, 10**6), np.zeros(12), sample)
        held.append(abs(shares[:, 0] - truths) < margins[:, 0])
        errors.append([abs(shares[:, 0] - truths), abs(sums[0][:, 0] / sample.n_rows - truths)])
    assert np.mean(held) > 0.92
    ours, of_labels = np.mean(errors, axis=(0, 2))
    assert ours < 0.6 * of_labels


def test_groups_match_as_numbers_and_as_strings(weak, rows):
    rows = rows.assign(shop=rows.index % 3)
    same, other = (
        weak.estimate_shares(
            rows[rows["shop"] > 0], "shop", labelled=rows[-600:].astype({"shop": kind})
        )
        for kind in (int, str)
    )
    pd.testing.assert_frame_equal(same, other)


def test_what_cannot_be_used_is_named(weak, rows):
    for message, options in {
        "name their column with by": {"every": "day"},
        "needs a column of dates": {"by": "shop", "every": "day"},
        "but it has no 'shop'": {"by": "shop", "labelled": rows[["text", "label"]]},
        "most labels of the labelled sample": {"labelled": rows[-99:].assign(label="other")},
        "at least 20 rows": {"labelled": rows[:5]},
        "no labelled row is in any group": {"by": "shop", "labelled": rows[-99:].assign(shop="x")},
    }.items():
        with pytest.raises(dcq.DCQError, match=message):
            weak.estimate_shares(rows, **options)


def test_from_the_shell(weak, rows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    weak.save("m")
    rows.drop(columns="label").to_csv("all.csv", index=False)
    rows[-900:].rename(columns=str.upper).to_csv("few.csv", index=False)
    words = ["shares", "m", "all.csv", "--by", "shop", "--by", "Date", "--every", "month"]
    assert main(words) == 0
    assert "Give one with --labelled" in capsys.readouterr().err
    assert main([*words, "--labelled", "few.csv", "-o", "out.csv"]) == 0
    expected = weak.estimate_shares(rows, ["shop", "date"], every="month", labelled=rows[-900:])
    assert pd.read_csv("out.csv")["share"].tolist() == pytest.approx(expected["share"].tolist())
