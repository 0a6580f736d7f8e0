"""What is measured in a scenario. Each check compares dcq with a plain reference.

Differences are in points, and are positive where dcq is behind or promises too much.
"""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

import dcq
from benchmarks.scenarios.drawing import batches, main_labels

_ROWS_OF_A_MEASURABLE_CLASS = 30
_N_GROUPS = 6


def fitted(scenario, rows=slice(None), model=None):
    train = scenario.train.iloc[rows]
    weights = None if scenario.weights is None else scenario.weights[rows]
    model = dcq.DCQClassifier() if model is None else model
    return model.partial_fit(train["text"], train["label"], sample_weight=weights)


def _right(predicted, scenario):
    """With several labels, a text is right if it gets exactly its own."""
    form = set if scenario.multilabel else str
    pairs = zip(predicted, scenario.test["label"], strict=True)
    return np.array([form(answer) == form(truth) for answer, truth in pairs], float)


def _gap(reference, found, scenario):
    """Overall, with its noise as two standard errors, and for the class that lost most."""
    losses = 100 * (_right(reference, scenario) - _right(found, scenario))
    by_class = pd.Series(losses).groupby(main_labels(scenario.test).to_numpy())
    by_class = by_class.mean()[by_class.size() >= _ROWS_OF_A_MEASURABLE_CLASS]
    noise = 2 * losses.std() / np.sqrt(len(losses))
    return {"behind": losses.mean(), "noise": noise, "worst class": by_class.max()}


def fit(scenario, model, random):
    """Against scikit-learn's TF-IDF and LinearSVC."""
    train, words = scenario.train, TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    vectors, test = words.fit_transform(train["text"]), words.transform(scenario.test["text"])
    if scenario.multilabel:
        flags = MultiLabelBinarizer()
        peer = OneVsRestClassifier(LinearSVC()).fit(vectors, flags.fit_transform(train["label"]))
        reference = flags.inverse_transform(peer.predict(test))
    else:
        reference = LinearSVC().fit(vectors, train["label"], scenario.weights).predict(test)
    return _gap(reference, model.predict(scenario.test["text"]), scenario)


def updates(scenario, model, random):
    """A series of batches, against one fit on all their rows."""
    way, parts = batches(scenario.train, random)
    updated = dcq.DCQClassifier()
    for rows in parts:
        fitted(scenario, rows, updated)
    texts = scenario.test["text"]
    return {"way": way} | _gap(model.predict(texts), updated.predict(texts), scenario)


def student(scenario, model, random):
    """Against its teacher. In half of the scenarios its texts lack some classes."""
    half, texts = len(scenario.train) // 2, scenario.test["text"]
    teacher, pool = fitted(scenario, slice(half)), scenario.train[half:]
    if random.random() < 0.5:
        pool = pool[main_labels(pool).isin(main_labels(pool).value_counts().index[::2])]
    if pool["text"].nunique() < 20:
        return {}
    taught = teacher.distill(pool["text"])
    errors = [
        100 * _against_truth(each.estimate_shares(texts), scenario.test)["error"].max()
        for each in (teacher, taught)
    ]
    gap = _gap(teacher.predict(texts), taught.predict(texts), scenario)
    return gap | {"shares behind": errors[1] - errors[0]}


def validation(scenario, model, random):
    """`with_repeats`, against the test rows."""
    report, right = model.validation_, _right(model.predict(scenario.test["text"]), scenario)
    return {"behind": 100 * (report.with_repeats["accuracy"] - right.mean())}


def _against_truth(table, rows, by=()):
    """The table of shares, with each one's error and whether its interval holds the truth."""
    keys = [*by, "label"]
    counts = rows.explode("label").groupby(keys).size().rename("count").reset_index()
    table = table.merge(counts, "left", keys).fillna({"count": 0})
    sizes = table[by[0]].map(rows[by[0]].value_counts()) if by else len(rows)
    truth = table["count"] / sizes
    holds = truth.between(table["low"] - 1e-9, table["high"] + 1e-9)
    return table.assign(error=abs(table["share"] - truth), holds=holds, truth=truth)


def _group_of(rows):
    """Texts of a like length make a group, so a class does not read the same in each."""
    return pd.qcut(rows["text"].str.len().rank(method="first"), _N_GROUPS, labels=False)


def shares(scenario, model, random):
    """Intervals without labels against the truth, and the estimate where only the shares shift."""
    rows = scenario.test.assign(group=_group_of(scenario.test))
    overall = _against_truth(model.estimate_shares(rows["text"]), rows)
    by_group = _against_truth(model.estimate_shares(rows, "group"), rows, ["group"])
    labels = main_labels(rows)
    kept = dict(zip(labels.unique(), random.uniform(0.15, 1, labels.nunique()), strict=True))
    rows = rows[random.random(len(rows)) < labels.map(kept)]
    shifted = _against_truth(model.estimate_shares(rows["text"]), rows)
    return {
        "hold": overall["holds"].mean(),
        "hold by group": by_group["holds"].mean(),
        "hold when shifted": shifted["holds"].mean(),
        "error when shifted": 100 * shifted["error"].mean(),
    }


def labelled_shares(scenario, model, random):
    """Against counting predictions, and the labels alone. The sample may be the training rows."""
    rows = pd.concat([scenario.train, scenario.test], ignore_index=True)
    rows["group"] = _group_of(rows)
    if random.random() < 0.3:
        sample = rows[: len(scenario.train) // 3]
        model = fitted(scenario, slice(len(sample)))
    else:
        rows = rows[len(scenario.train) :]
        sample = rows.sample(
            max(30, round(len(rows) * random.uniform(0.1, 0.4))), random_state=random
        )
    overall = _against_truth(model.estimate_shares(rows["text"], labelled=sample), rows)
    found = _against_truth(model.estimate_shares(rows, "group", labelled=sample), rows, ["group"])
    predicted = rows.assign(label=model.predict(rows["text"]))
    counted = _against_truth(
        found[["group", "label", "share", "low", "high"]], predicted, ["group"]
    )
    n_labels = found["group"].map(sample["group"].value_counts()).fillna(1)
    spread = 1.96**2 / n_labels  # The labels alone get Wilson's interval.
    alone = (
        2 * np.sqrt(spread * found["truth"] * (1 - found["truth"]) + spread**2 / 4) / (1 + spread)
    )
    return {
        "hold": overall["holds"].mean(),
        "hold by group": found["holds"].mean(),
        "behind": 100 * (found["error"] - abs(counted["truth"] - found["truth"])).mean(),
        "relative width": (found["high"] - found["low"]).mean() / alone.mean(),
    }


CHECKS = {
    check.__name__: check for check in (fit, updates, student, validation, shares, labelled_shares)
}
