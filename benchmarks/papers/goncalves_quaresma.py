"""Gonçalves and Quaresma's tables 2 to 5: words of chosen parts of speech as the features.

    python benchmarks/papers/goncalves_quaresma.py CORPUS

CORPUS is Portuguese, with a list of labels per text.
"""

from argparse import ArgumentParser

from sklearn.svm import LinearSVC

import dcq

TAGS = {"nn": ["NOUN"], "vrb": ["VERB", "AUX"], "adj": ["ADJ"], "prop": ["PROPN"]}
TAG_SETS = [
    "nn",
    "vrb",
    "nn+vrb",
    "nn+adj",
    "nn+prop",
    "nn+adj+prop",
    "nn+vrb+adj",
    "nn+vrb+prop",
    "all",
]
SCORES = [
    f"{average}_{score}"
    for score in ("precision", "recall", "f1")
    for average in ("micro", "macro")
]


def model(tag_set, lemmas, threshold):
    tags = None if tag_set == "all" else [tag for name in tag_set.split("+") for tag in TAGS[name]]
    words = dcq.Words(
        clean=True, stop_words="pt", digits=False, lemmas=lemmas, parts_of_speech=tags
    )
    return dcq.DCQClassifier(
        n_clusters=1,
        language="pt",
        features=dcq.Terms(words, min_count=threshold, weighting="unit_tf"),
        estimator=LinearSVC(dual=True, tol=0.1),  # liblinear's own defaults.
    )


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--folds", type=int, default=10)
    options = parser.parse_args()
    rows = dcq.read_corpus(options.corpus).compute()
    lists = rows["label"].tolist()
    commonest = set(rows["label"].explode().value_counts().index[:10])
    labels = [[label for label in own if label in commonest] for own in lists]

    models = {
        f"{tag_set} {unit} {threshold}": model(tag_set, unit == "lemma", threshold)
        for tag_set in TAG_SETS
        for unit in ("word", "lemma")
        for threshold in (1, 400)
    }
    with dcq.progress():
        scores = dcq.cross_validate(models, rows["text"], labels, folds=options.folds)
    scores[["tags", "unit", "threshold"]] = scores["model"].str.split(expand=True)
    for score in ("n_terms", *SCORES):
        table = scores.pivot_table(score, "tags", ["unit", "threshold"], sort=False)
        print(score, table.round(0 if score == "n_terms" else 3).to_string(), sep="\n")
    for (unit, threshold), own in scores.groupby(["unit", "threshold"]):
        for score in ("micro_f1", "macro_f1"):
            print(dcq.paired_test(own, f"all {unit} {threshold}", score).round(4).to_string())


if __name__ == "__main__":
    main()
