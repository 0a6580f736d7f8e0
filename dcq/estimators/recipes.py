"""Published experiments, as ready classifiers."""

from dcq.conquer.per_cluster.selection import Select
from dcq.conquer.per_cluster.terms import Terms
from dcq.divide.clara import Clara
from dcq.estimators.classifier import DCQClassifier
from dcq.support.errors import check_choice
from dcq.text.words import Words


def recipe(name: str, random_state: int = 0) -> DCQClassifier:
    """Build an unfitted classifier with the settings of a published experiment.

    Parameters
    ----------
    name : {"santos2019"}
        The experiment. "santos2019" is section 5.10 of the dissertation below: seven clusters
        found by CLARA, words selected by information gain, and a linear SVM for each cluster.
        ``read_sentiment140(path, split="santos2019")`` gives the rows that go with it.
    random_state : int, default=0
        The classifier's seed.

    Returns
    -------
    model : DCQClassifier
        The unfitted classifier.

    References
    ----------
    Larissa Sayuri Futino Castro dos Santos, *Mining Large Amount of Short Text Data in your
    Desktop*, 2019.

    Examples
    --------
    >>> from dcq import recipe
    >>> model = recipe("santos2019")
    >>> model.n_clusters, model.estimator
    (7, LinearSVC(C=10))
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
