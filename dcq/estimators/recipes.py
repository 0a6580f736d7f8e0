"""Published experiments, as ready classifiers."""

from dcq.conquer.per_cluster.selection import Select
from dcq.conquer.per_cluster.terms import Terms
from dcq.divide.clara import Clara
from dcq.estimators.classifier import DCQClassifier
from dcq.support.errors import check_choice
from dcq.text.words import Words


def recipe(name: str, random_state: int = 0) -> DCQClassifier:
    """An unfitted classifier. The one recipe, "santos2019", is the dissertation's section 5.10.

    `read_sentiment140(path, split="santos2019")` gives the rows that go with it.
    """
    from sklearn.svm import LinearSVC

    check_choice("recipe", name, ["santos2019"])
    return DCQClassifier(
        n_clusters=7,
        partitioner=Clara(sample_size=20_000, replicas=50, equal_sizes=False, max_tags=255),
        features=Terms(
            Words(clean=True, stop_words="smart", digits=False),
            min_count=50,
            select=Select("information_gain"),
            weighting="tf",
        ),
        estimator=LinearSVC(C=10),
        random_state=random_state,
    )
