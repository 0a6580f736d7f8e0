"""The dissertation's table 5.7.4.1 and figures 10 and 19, on a corpus of your choice.

    python benchmarks/papers/santos_scenarios.py CORPUS LEXICON EXPRESSIONS --out FOLDER

Writes each experiment's scores by fold as CSV, and the figures as HTML.
"""

from argparse import ArgumentParser
from pathlib import Path

from bokeh.io import save
from bokeh.layouts import gridplot
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import dcq

CLUSTERS = [1, 2, 4, 8, 16, 32, 64]
SVM = LinearSVC(C=10, dual=False, tol=0.03)
LEARNERS = {
    "SVM": SVM,
    "logistic regression": LogisticRegression(),
    "random forest": RandomForestClassifier(15),
    "boosting": GradientBoostingClassifier(n_estimators=30, learning_rate=0.7, max_features=0.2),
}


def terms(source=None, select=None):
    return dcq.Terms(source or dcq.Words(clean=True), min_count=5, select=select, weighting="tf")


def scenarios(semantic, language):
    """The table's 18 lines, in order, as a partitioner and the classifier's features."""
    vectors = {"vocabulary": terms()}
    # The MDL cut would leave fewer than 1,000 terms to rank, so the ranking is without it.
    for name, score in (("top", "frequency"), ("information gain", "mutual_information")):
        vectors |= {f"{name} {n}": terms(select=dcq.Select(score, n)) for n in (1000, 2000)}
    for name, features in vectors.items():
        yield f"{name}, random", dcq.RandomSplit(), features
        yield f"{name}, k-means", dcq.KMeans(features), features
    for name, tags in (("syntax", dcq.PosTagger(language)), ("semantic", semantic)):
        yield f"{name} tags as features, random", dcq.RandomSplit(), terms(tags)
        for routing in ("medoid", "mean", "neighbour"):
            yield f"{name}, {routing}", dcq.Pam(tags, routing=routing), terms()


def main():
    parser = ArgumentParser(description=__doc__)
    for name in ("corpus", "lexicon", "expressions"):
        parser.add_argument(name)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--language", default="pt")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--learner-folds", type=int, default=3, help="for figure 19")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    rows = dcq.read_corpus(options.corpus)
    semantic = dcq.SemanticTagger(options.lexicon, options.expressions, options.language)
    steps = {
        f"{n} {line[0]}": line[1:]
        for n, line in enumerate(scenarios(semantic, options.language), 1)
    }

    def model(scenario, learner):
        partitioner, features = steps[scenario]
        return dcq.DCQClassifier(
            language=options.language, partitioner=partitioner, features=features, estimator=learner
        )

    def scores_of(scenarios, learners, folds):
        models = {f"{name}: {s}": model(s, LEARNERS[name]) for name in learners for s in scenarios}
        with dcq.progress():
            table = dcq.cross_validate(
                models, rows["text"], rows["label"], folds=folds, n_clusters=CLUSTERS
            )
        table = dcq.relative_f1(table)
        table[["learner", "model"]] = table["model"].str.split(": ", expand=True)
        for score in ("f1", "relative_f1", "largest_cluster"):
            means = table.pivot_table(score, ["learner", "model"], "n_clusters", sort=False)
            print(score, means.round(3).to_string(), sep="\n", flush=True)
        return table

    compared = ["1 vocabulary, random", "14 syntax, neighbour", "18 semantic, neighbour"]
    scores = scores_of(steps, ["SVM"], options.folds)
    scores.to_csv(options.out / "scenarios.csv", index=False)
    print(dcq.paired_test(scores, compared[0]).round(3).to_string())
    shown = [compared[0], "2 vocabulary, k-means", "12 syntax, medoid", "16 semantic, medoid"]
    divided = scores[scores["model"].isin(shown) & (scores["n_clusters"] > 1)]
    figure_10 = dcq.plot_scores(divided, "largest_cluster", title="Share of the largest cluster")
    save(figure_10, options.out / "figure-10.html", "inline", "Figure 10")

    scores = scores_of(compared, LEARNERS, options.learner_folds)
    scores.to_csv(options.out / "learners.csv", index=False)
    panels = [
        dcq.plot_scores(own, "relative_f1", title=learner, width=620, height=300)
        for learner, own in scores.groupby("learner", sort=False)
    ]
    save(gridplot(panels, ncols=2), options.out / "figure-19.html", "inline", "Figure 19")


if __name__ == "__main__":
    main()
