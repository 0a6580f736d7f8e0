"""What the F1 of the section 5.10 recipe depends on: one change at a time, with fewer replicas.

python benchmarks/papers/recipe_gap.py SENTIMENT140_ARCHIVE
"""

from argparse import ArgumentParser

import dcq

CHANGES = {
    "as published, but 2 small replicas": {},
    "one cluster": {"n_clusters": 1},
    "no selection by information gain": {"features__select": None},
    "no stop list": {"features__source__stop_words": None},
}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("archive")
    with dcq.local_cluster():
        train, test, _ = dcq.read_sentiment140(parser.parse_args().archive, "santos2019")
        for name, change in CHANGES.items():
            model = dcq.recipe("santos2019").set_params(
                partitioner__replicas=2,
                partitioner__sample_size=2_000,
                estimator__tol=0.01,
                **change,
            )
            report = model.fit(train["text"], train["label"]).evaluate(test["text"], test["label"])
            scores = f"{report.precision:.3f} {report.recall:.3f} {report.f1:.3f}"
            print(
                f"{name}: {len(model.terms_):,} terms; precision, recall, F1 {scores}", flush=True
            )


if __name__ == "__main__":
    main()
