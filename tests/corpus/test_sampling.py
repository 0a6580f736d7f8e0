import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dcq.corpus.sampling import N_COPIES, sample_distinct
from dcq.corpus.unlabelled import load_texts
from dcq.running.run import Run
from dcq.support.columns import ROW

WORDS = [f"{a}{b}{c}" for a in "bcdfg" for b in "aeiou" for c in "klmnp"]


@pytest.fixture(scope="module")
def texts():
    texts = pd.Series(np.random.default_rng(0).choice([*WORDS, ""], 600))
    return texts.mask((texts.index % 7 == 0) & (texts != ""), "RT @someone: " + texts)


def sampled(texts, size, seed=0):
    with Run("test") as run:
        return sample_distinct(load_texts(run, texts, {}), size, seed).to_pandas()


def test_a_sample_has_one_row_of_each_group_and_its_true_size(texts):
    sample, plain = sampled(dd.from_pandas(texts, npartitions=15), 40), texts.str[-3:]
    assert sample["text"].str[-3:].nunique() == 40
    assert texts[sample[ROW]].tolist() == sample["text"].tolist()
    assert plain.value_counts()[sample["text"].str[-3:]].tolist() == sample[N_COPIES].tolist()
    assert "" not in sampled(texts, 1_000)["text"].tolist()


def test_a_sample_depends_on_the_seed_and_not_on_order_or_chunks(texts):
    expected = sampled(texts, 40)["text"].tolist()
    shuffled = dd.from_pandas(texts[::-1].reset_index(drop=True), npartitions=4)
    assert sampled(shuffled, 40)["text"].tolist() == expected
    assert sampled(texts, 40, seed=1)["text"].tolist() != expected
