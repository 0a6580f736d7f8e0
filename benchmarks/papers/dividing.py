"""Where dividing pays: time and F1 against k, for learners that cost more than linear time.

python benchmarks/papers/dividing.py SENTIMENT140_ARCHIVE
"""

import time
from argparse import ArgumentParser

from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import dcq

# The learner for dcq, the same with every core to itself, and the number of training rows.
LEARNERS = {
    "random forest": (
        RandomForestClassifier(30),
        RandomForestClassifier(30, n_jobs=-1, random_state=0),
        50_000,
    ),
    "kernel SVM": (SVC(), SVC(), 20_000),
}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("archive")
    train, test, _ = dcq.read_sentiment140(parser.parse_args().archive)
    train, test = train.compute(), test.compute().sample(10_000, random_state=0)
    dcq.DCQClassifier(2, estimator=SVC()).fit(test["text"][:200], test["label"][:200])  # Warm up.
    for name, (learner, undivided, n_rows) in LEARNERS.items():
        rows = train.sample(n_rows, random_state=0)
        models = {"scikit-learn": make_pipeline(TfidfVectorizer(min_df=2), undivided)}
        models |= {
            f"k = {k}": dcq.DCQClassifier(k, estimator=learner) for k in (2, 4, 8, 16, 32, 64)
        }
        for label, model in models.items():
            start = time.perf_counter()
            predicted = model.fit(rows["text"], rows["label"].to_numpy(int)).predict(test["text"])
            seconds = time.perf_counter() - start
            f1 = f1_score(test["label"].to_numpy(int), predicted, pos_label=4)
            print(f"{name}, {n_rows:,} rows, {label}: {seconds:.1f} s, F1 {f1:.3f}", flush=True)


if __name__ == "__main__":
    main()
