import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.svm import LinearSVC

import dcq

LIGHT = """
import sys, dcq
predictor = dcq.load_predictor(sys.argv[1])
for texts in (["so great", None, "e\u0301 好"], ["so great " * 20] * 10_000):
    predictor.predict(texts), predictor.predict(texts, 0.6), predictor.predict_proba(texts)
print(*{"bokeh", "dask", "distributed", "pandas", "sklearn"}.intersection(sys.modules))
"""


@pytest.mark.parametrize("several", [False, True])
def test_it_imports_none_of_the_libraries_of_training(several, train, tmp_path):
    labels = [[label] for label in train["label"]] if several else train["label"]
    dcq.DCQClassifier(2).fit(train["text"][:300], labels[:300]).save(tmp_path / "model.dcq")
    assert subprocess.check_output([sys.executable, "-c", LIGHT, tmp_path / "model.dcq"]) == b"\n"


@pytest.mark.parametrize("estimator", [None, LinearSVC()])
def test_it_answers_as_the_estimator_does(estimator, train, unseen, tmp_path):
    model = dcq.DCQClassifier(2, estimator=estimator).fit(train["text"], train["label"])
    model.save(tmp_path / "model.dcq")
    predictor, texts = dcq.load_predictor(tmp_path / "model.dcq"), unseen["text"].tolist() * 8
    assert predictor.classes_.tolist() == model.classes_.tolist()
    for method in ("predict", "predict_proba", "predict_cluster"):
        np.testing.assert_array_equal(*(getattr(m, method)(texts) for m in (predictor, model)))
    for method in ("predict_top", "predict_table"):
        pd.testing.assert_frame_equal(*(getattr(m, method)(texts) for m in (predictor, model)))
    with pytest.raises(dcq.DCQError, match=r"dcq\.load"):
        predictor.predict(dd.from_pandas(unseen["text"], 2))
