"""Whether what training reports holds on test rows.

    python -m benchmarks.trust validation|abstaining|audit FOLDER...

A folder holds train.parquet and test.parquet, with the columns text and label. `audit` needs
cleanlab.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dcq


def validation(train, test):
    model = dcq.DCQClassifier().fit(train["text"], train["label"])
    held, tested = model.validation_, model.evaluate(test["text"], test["label"])
    figures = {"rows": held.n_rows, "test rows seen": tested.seen_share}
    for name, (low, high) in held.intervals.items():
        figures |= {
            name: getattr(held, name),
            f"{name} ±": (high - low) / 2,
            f"test {name}": getattr(tested, name),
        }
    return figures


def abstaining(train, test, precision=0.95):
    """The best coverage is that of the threshold which the test rows themselves would pick."""
    model = dcq.DCQClassifier(min_precision=precision).fit(train["text"], train["label"])
    table = model.predict_table(test["text"], 0).assign(truth=test["label"].to_numpy())
    table = table.sort_values("probability", ascending=False)
    so_far = (table["prediction"] == table["truth"]).expanding().mean().to_numpy()
    best = (np.flatnonzero(so_far >= precision).max(initial=-1) + 1) / len(test)
    return model.evaluate(test["text"], test["label"]).abstaining | {"best coverage": best}


def audit(train, test, share=0.05):
    """Of as many top suspects as labels were swapped, the share that were."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline

    random, (labels, classes) = np.random.default_rng(0), pd.factorize(train["label"])
    swapped = random.permutation(len(train))[: round(share * len(train))]
    labels[swapped] = (labels[swapped] + random.integers(1, len(classes), len(swapped))) % len(
        classes
    )

    def by_dcq():
        return dcq.suspect_labels(train["text"], labels).index

    def by_cleanlab():
        pipeline = make_pipeline(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(alpha=0.1)
        )
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        stated = cross_val_predict(
            pipeline, train["text"], labels, cv=folds, method="predict_proba"
        )
        return get_label_quality_scores(labels, stated).argsort()

    figures = {}
    for name, ranked in {"dcq": by_dcq, "cleanlab": by_cleanlab}.items():
        start, rows = time.perf_counter(), ranked()
        figures |= {
            name: np.isin(rows[: len(swapped)], swapped).mean(),
            f"{name} seconds": time.perf_counter() - start,
        }
    return figures


if __name__ == "__main__":
    measure = {own.__name__: own for own in (validation, abstaining, audit)}[sys.argv[1]]
    rows = {
        folder.name: measure(
            *(pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
        )
        for folder in map(Path, sys.argv[2:])
    }
    print(pd.DataFrame(rows).T.round(4).to_string())
