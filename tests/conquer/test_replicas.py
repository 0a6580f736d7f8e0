from copy import replace
from types import SimpleNamespace

import numpy as np
import pytest

import dcq
from dcq.conquer import held_out
from dcq.conquer.linear import steps
from dcq.conquer.linear import train as trainer
from dcq.conquer.replicas import merged_rows, mixing_schedule
from dcq.conquer.trees.root import merge_replicas
from dcq.conquer.trees.tree import WEIGHT_UNIT
from dcq.conquer.trees.weights import Weights, pruned
from dcq.corpus import shards
from dcq.corpus.generated import generate_classes


def test_every_turn_is_taken_once_and_the_first_alone():
    assert mixing_schedule(list(range(8)), 3) == [[0], [1, 2, 3], [4, 5, 6], [7]]


def test_changes_add_up_for_a_rare_feature_and_average_for_a_common_one():
    before, *replicas = np.random.default_rng(0).normal(size=(4, 2, 5)).astype(np.float32)
    rare, common = merged_rows(before, replicas, np.array([0, 1e9]))
    assert rare == pytest.approx(
        before[0] + sum(replica[0] - before[0] for replica in replicas), abs=1e-5
    )
    assert common == pytest.approx(np.mean(replicas, axis=0)[1], abs=1e-5)


def slowly_merged(before, replicas, counts, overshoot=1):
    """Merge one weight at a time, in double precision.

    The more that one replica has learnt of a feature, the more the others only repeat it. So the
    sum of the changes is divided by a number from 1 to that of the replicas.
    """
    merged = before.astype(float)
    for row, column in np.ndindex(before.shape):
        learnt = counts[row] / (counts[row] + 30)
        total = sum(float(replica[row, column]) - merged[row, column] for replica in replicas)
        merged[row, column] += overshoot * total / (1 + (len(replicas) - 1) * learnt)
    return merged


@pytest.mark.parametrize("n_replicas", [1, 2, 6])
@pytest.mark.parametrize(("width", "overshoot"), [(1, 1), (5, 1), (37, 1.5)])
def test_merging_equals_the_slow_version_and_leaves_its_inputs(n_replicas, width, overshoot):
    tables = np.random.default_rng(0).normal(size=(1 + n_replicas, 6, width)).astype(np.float32)
    (before, *replicas), untouched = tables, tables.copy()
    counts = np.array([0, 0.5, 3, 30, 400, 1e6])
    merged = merged_rows(before, replicas, counts, overshoot)
    assert merged == pytest.approx(slowly_merged(before, replicas, counts, overshoot), abs=1e-5)
    assert (tables == untouched).all()


def test_merging_svms_keeps_the_scales_and_averages_the_merged_weights():
    random = np.random.default_rng(0)
    tables = random.normal(size=(5, 20, 4)).astype(np.float32)
    tables[:, :, 0] = tables[0, :, 0]  # Training does not change the scales.
    frequencies, untouched = random.uniform(0, 1_000, 20).astype(np.float32), tables.copy()
    before = steps.SvmState(tables[0], tables[1], np.zeros(3), frequencies, n_averaged=3)
    replicas = [
        replace(before, table=table, difficulty=difficulty)
        for table, difficulty in zip(tables[2:], (0.1, 0.2, 0.6), strict=True)
    ]
    merged = steps.merge(before, replicas, fraction_per_replica=0.1)
    expected = slowly_merged(before.table, tables[2:], 0.1 * frequencies)
    assert merged.table == pytest.approx(expected, abs=1e-5)
    assert (merged.table[:, 0] == before.table[:, 0]).all()
    assert merged.average == pytest.approx((before.average + expected) / 2, abs=1e-5)
    assert (merged.n_averaged, merged.difficulty) == (4, pytest.approx(0.3))
    assert (tables == untouched).all()


def test_merging_the_sparse_replicas_of_a_root_equals_the_slow_version():
    random, shape = np.random.default_rng(0), (3, 40, 5)
    units = (random.integers(-2_000, 2_000, shape) * (random.random(shape) < 0.5)).astype(np.int16)
    offsets, frequencies = random.normal(size=(3, 5)), random.uniform(0, 300, 40)
    replicas = []
    for table, intercepts in zip(units, offsets, strict=True):
        columns, children = np.nonzero(table)
        places = columns.astype(np.int32), children.astype(np.uint8)
        replicas.append(Weights(7, intercepts, *places, table[columns, children]))
    layout = SimpleNamespace(allowance=lambda children: np.inf)
    base = SimpleNamespace(table=np.ones((40, 1), np.float32), document_frequency=frequencies)
    merged = merge_replicas(layout, base, replicas)
    found = np.zeros(shape[1:])
    found[merged.columns, merged.children] = merged.values
    expected = slowly_merged(np.zeros(shape[1:]), units, frequencies / 3)
    expected[abs(expected) < 56] = 0  # Weights of fewer units are pruned.
    assert found == pytest.approx(expected, abs=0.501)
    assert (merged.first, merged.offsets) == (7, pytest.approx(offsets.mean(axis=0)))


def test_a_linear_model_is_as_good_with_several_replicas_as_with_one(monkeypatch):
    rows, new, scores = generate_classes(30_000, 12), generate_classes(4_000, 12, seed=1), []
    monkeypatch.setattr(shards, "_BYTES_PER_SHARD", int(rows["text"].str.len().sum()) // 60)
    for min_merges in (100, 2):
        monkeypatch.setattr(trainer, "_MIN_MERGES", min_merges)
        model = dcq.DCQClassifier(1).fit(rows["text"], rows["label"])
        scores.append(model.predict_proba(new["text"])[np.arange(len(new)), new["label"]].mean())
    assert scores[0] != scores[1] > scores[0] - 0.01


def test_a_root_is_as_good_with_several_replicas_as_with_one(monkeypatch):
    rows, new, scores = generate_classes(20_000, 300), generate_classes(3_000, 300, seed=1), []
    for n_rows in (10**9, 0):
        monkeypatch.setattr(held_out, "_ROWS_OF_A_LARGE_CORPUS", n_rows)
        model = dcq.DCQClassifier(1, preset="fast").fit(rows["text"], rows["label"])
        scores.append(model.score(new["text"], new["label"]))
    assert scores[1] > scores[0] - 0.01


@pytest.mark.parametrize("width", [2, 16, 21, 48])
@pytest.mark.parametrize("allowance", [30, np.inf])
def test_pruning_keeps_the_greatest_weights(width, allowance):
    table = np.random.default_rng(width).normal(0, 0.1, (70, width)).astype(np.float32)
    columns, children, units = pruned(table, np.arange(70, dtype=np.int32) + 5, allowance)
    kept, weights = np.zeros((70, width - 1), bool), table[:, 1:]
    kept[columns - 5, children] = True
    assert units.tolist() == np.rint(weights[kept] / WEIGHT_UNIT).tolist()
    assert abs(weights[kept]).min() > abs(weights[~kept]).max()
    assert 0.9 * min(allowance, (abs(weights) > 0.03).sum()) <= len(units) <= allowance
