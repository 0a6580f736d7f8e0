"""A few seeded scenarios of the benchmark, on a generated corpus."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.scenarios.__main__ import measure
from benchmarks.scenarios.checks import CHECKS
from dcq.corpus.generated import generate_classes


@pytest.fixture(scope="module")
def figures():
    rows = generate_classes(12_000, 12)
    is_wrong = np.random.default_rng(0).random(len(rows)) < 0.1
    rows["label"] = rows["label"].mask(is_wrong, np.roll(rows["label"], 1))
    sizes = {"max_rows": 1_200, "n_test": 800}
    found = [row for seed in range(12) for row in measure(rows, seed, CHECKS, **sizes)]
    return pd.DataFrame(found).set_index("check")


def test_no_fit_is_far_behind_scikit_learn(figures):
    fits = figures.loc["fit"]
    assert (fits["behind"] - fits["noise"]).max() < 3
    assert fits["worst class"].max() < 20


def test_updates_end_near_one_fit(figures):
    behind = figures.loc["updates", "behind"]
    assert behind.mean() < 2
    assert behind.max() < 5


def test_a_student_does_as_its_teacher_does(figures):
    students = figures.loc["student"]
    assert students["behind"].max() < 3
    assert students["worst class"].max() < 15
    assert students["shares behind"].mean() < 1


def test_the_validation_foretells_the_test(figures):
    assert figures.loc["validation", "behind"].abs().mean() < 4


def test_intervals_of_shares_hold_the_truth(figures):
    for check in ("shares", "labelled_shares"):
        assert figures.loc[check, ["hold", "hold by group"]].mean().min() >= 0.9
    assert figures.loc["shares", "error when shifted"].mean() < 4


def test_a_labelled_sample_beats_counting_and_the_labels_alone(figures):
    assert figures.loc["labelled_shares", "behind"].mean() < 0.5
    assert figures.loc["labelled_shares", "relative width"].max() < 1
