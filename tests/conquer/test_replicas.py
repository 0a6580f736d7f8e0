import numpy as np
import pytest

import dcq
from dcq.conquer import held_out
from dcq.conquer.linear import train as trainer
from dcq.conquer.replicas import in_rounds, merged_rows
from dcq.conquer.trees.tree import WEIGHT_UNIT
from dcq.conquer.trees.weights import pruned
from dcq.corpus import shards
from dcq.corpus.generated import generate_classes


def test_every_turn_is_taken_once_and_the_first_alone():
    assert in_rounds(list(range(8)), 3) == [[0], [1, 2, 3], [4, 5, 6], [7]]


def test_changes_add_up_for_a_rare_feature_and_average_for_a_common_one():
    before, *lanes = np.random.default_rng(0).normal(size=(4, 2, 5)).astype(np.float32)
    rare, common = merged_rows(before, lanes, np.array([0, 1e9]))
    assert rare == pytest.approx(before[0] + sum(lane[0] - before[0] for lane in lanes), abs=1e-5)
    assert common == pytest.approx(np.mean(lanes, axis=0)[1], abs=1e-5)


def test_a_linear_model_in_lanes_is_as_good_as_in_one(monkeypatch):
    rows, new, scores = generate_classes(30_000, 12), generate_classes(4_000, 12, seed=1), []
    monkeypatch.setattr(shards, "_BYTES_PER_SHARD", int(rows["text"].str.len().sum()) // 60)
    for min_rounds in (100, 2):
        monkeypatch.setattr(trainer, "_MIN_ROUNDS", min_rounds)
        model = dcq.DCQClassifier(1).fit(rows["text"], rows["label"])
        scores.append(model.predict_proba(new["text"])[np.arange(len(new)), new["label"]].mean())
    assert scores[0] != scores[1] > scores[0] - 0.01


def test_a_root_in_lanes_is_as_good_as_in_one(monkeypatch):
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
