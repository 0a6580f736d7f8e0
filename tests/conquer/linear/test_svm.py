"""The linear scorer's solver, against liblinear on the same feature values."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.svm import LinearSVC

from dcq.compiled.ragged import Ragged
from dcq.conquer.linear import svm
from dcq.conquer.linear.model import linear_scores, room_for_a_row
from dcq.conquer.linear.ngrams import BIGRAM, CHAR_NGRAM, SKIP_GRAM, WORD, Ngrams
from dcq.conquer.linear.vocabulary import Vocabulary, count_buckets
from dcq.text.tokens import tokenise

N_ROWS = 300


@pytest.fixture(scope="module")
def encoded(train):
    """Rows, and a scale for each of their columns."""
    tokens = tokenise(pa.array([*train["text"][: N_ROWS - 1], ""], pa.large_string()))
    ngrams = Ngrams((WORD, BIGRAM, SKIP_GRAM, CHAR_NGRAM), 12, 3, 3)
    flags = np.packbits(count_buckets([tokens], ngrams) > 1, bitorder="little").view("<u4")
    vocabulary = Vocabulary.from_flags(ngrams, flags)
    return vocabulary.encode(tokens), np.random.default_rng(0).uniform(1, 5, vocabulary.n_columns)


def untrained(scales, n_outputs):
    return np.column_stack([scales, np.zeros((len(scales), n_outputs))]).astype(np.float32)


def features(rows, table):
    values = np.empty(len(rows.codes), np.float32)
    svm.feature_values(rows, table, values)
    columns, offsets = (each.astype(np.int32) for each in rows.columns)
    return sparse.csr_matrix((values.astype(float), columns, offsets), (N_ROWS, len(table)))


def solve(rows, table, truth, costs, offsets):
    """Train `table` in place, and return the last pass's loss and the dual variables."""
    outputs = Ragged.from_rows([np.flatnonzero(own).tolist() for own in truth], np.int32)
    duals = np.zeros(truth.shape, np.float32)
    problem = svm.Problem(rows, outputs, costs.astype("f4"), offsets.astype("f4"), duals)
    buffers = room_for_a_row(rows), np.empty((2, table.shape[1]), np.float32)
    for _ in range(2_000):  # Rows are taken in one order, which is slow to converge.
        loss = svm.train_pass(problem, table, *buffers)
    return loss, duals


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_outputs", [1, 3, 20])
def test_it_converges_to_liblinears_weights(encoded, n_outputs, weighted):
    (rows, scales), random = encoded, np.random.default_rng(n_outputs)
    table, truth = untrained(scales, n_outputs), random.random((N_ROWS, n_outputs)) < 0.3
    costs = random.uniform(0.1, 2, N_ROWS) if weighted else np.full(N_ROWS, 0.7)
    matrix = features(rows, table)
    solve(rows, table, truth, costs, np.zeros(n_outputs))
    liblinear = LinearSVC(fit_intercept=False, dual=True, tol=1e-7, random_state=0)
    expected = np.hstack([liblinear.fit(matrix, own, costs).coef_.T for own in truth.T])
    assert table[:, 1:] == pytest.approx(expected, abs=1e-3)
    assert linear_scores(table, rows)[:, :, 0] == pytest.approx(matrix @ expected, abs=1e-3)
    assert (table[:, 0] == scales.astype(np.float32)).all()


def test_with_fixed_intercepts_it_meets_the_conditions_of_the_optimum(encoded, train):
    rows, scales = encoded
    positive = (train["label"][:N_ROWS] == "positive").to_numpy()
    table, truth = untrained(scales, 2), np.column_stack([positive, ~positive])
    matrix, signs, offsets = features(rows, table), 2 * truth - 1, np.array([-0.8, 0.3])
    loss, duals = solve(rows, table, truth, np.full(N_ROWS, 1.5), offsets)
    shortfalls = np.maximum(0, 1 - signs * (matrix @ table[:, 1:] + offsets))
    assert (shortfalls == 0).any()
    assert duals == pytest.approx(2 * 1.5 * shortfalls, abs=1e-3)
    assert table[:, 1:] == pytest.approx(matrix.T @ (signs * duals), abs=1e-3)
    assert loss == pytest.approx((shortfalls**2).sum(), rel=1e-3)
