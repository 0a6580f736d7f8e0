import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

import dcq

BOUNDARIES = [0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 1025]


def strings(lengths, n_symbols=4, seed=0):
    random = np.random.default_rng(seed)
    return ["".join(map(chr, 97 + random.integers(n_symbols, size=n))) for n in lengths]


def check(a, b=None):
    expected = cdist(a, a if b is None else b, scorer=Levenshtein.distance)
    np.testing.assert_array_equal(dcq.levenshtein_matrix(a, b), expected)


lengths = st.lists(st.sampled_from(BOUNDARIES) | st.integers(0, 70), max_size=12)
batches = st.builds(strings, lengths, st.sampled_from([1, 2, 17, 300]), st.integers(0, 99))


@given(batches, st.none() | batches)
def test_equals_rapidfuzz_around_word_boundaries(a, b):
    check(a, b)


@given(st.lists(st.text(), max_size=8))
def test_equals_rapidfuzz_on_any_text(a):
    check(a)


@pytest.mark.parametrize("longest", [40, 300])
@pytest.mark.parametrize(("n", "m"), [(65, None), (1101, None), (300, 1100), (3, 16500)])
def test_several_tiles(n, m, longest):
    random = np.random.default_rng(0)
    a = strings([longest, *random.integers(40, size=n - 1)])
    check(a, m and strings(random.integers(40, size=m), seed=1))


def test_large_alphabet():
    a = strings([5, 70, 3000], n_symbols=50_000)
    check([*a, a[2][1:], a[1][::-1]])


@pytest.mark.parametrize(("length", "dtype"), [(255, "u1"), (256, "u2"), (65536, "u4")])
def test_smallest_type_that_fits(length, dtype):
    matrix = dcq.levenshtein_matrix(["a" * length], ["", "b", "a"])
    assert matrix.dtype == dtype
    assert matrix.tolist() == [[length, length, length - 1]]


def test_tags_in_every_container():
    tags = dcq.PosTagger().transform(["Hi!", "I love it", "", "the old dog runs", "we run"])[1:]
    lists = tags.to_pylist()
    expected = [[Levenshtein.distance(a, b) for b in lists] for a in lists]
    for a in (tags, lists, pa.array(lists), pa.chunked_array([tags]), map(tuple, lists)):
        assert dcq.levenshtein_matrix(a, tags).tolist() == expected
    assert dcq.levenshtein_matrix(tags[:0], tags).shape == (0, 4)


@pytest.mark.parametrize("bad", ["kitten", [1, 2], ["a", None], [[["a"]]], pa.array([["a"], None])])
def test_bad_input(bad):
    with pytest.raises(dcq.DCQError, match="sequence"):
        dcq.levenshtein_matrix(bad)


def test_many_rows_against_a_few_in_another_form():
    a, b = strings(range(100)), ["abé", "", "dcba"]
    expected = cdist(a, b, scorer=Levenshtein.distance)
    coded = pa.ListArray.from_arrays(
        [0, 2], pa.DictionaryArray.from_arrays(pa.array([0, 1], pa.int8()), ["a", "a"])
    )
    for few in (b, [list(each) for each in b]):
        np.testing.assert_array_equal(dcq.levenshtein_matrix(a, few), expected)
        np.testing.assert_array_equal(dcq.levenshtein_matrix(few, a), expected.T)
    assert dcq.levenshtein_matrix(["aa"], coded).tolist() == [[0]]


def test_long_sequences_whose_best_paths_stray_far_from_the_diagonal():
    random, (base,) = np.random.default_rng(0), strings([900], n_symbols=26)
    sizes = random.integers(450, size=(60, 3))
    a = ["X" * before + base[: 2 * kept] + "Y" * after for before, kept, after in sizes]
    b = ["Z" * after + base[: 2 * kept] + "W" * before for before, kept, after in sizes]
    check(a + b)
    check(a, b)
