"""The sentences in which a saved report says what the model is and how to read each panel."""

from dcq.divide.routing import HashRouter, MedoidRouter, ReferenceRouter
from dcq.evaluation.scores import Scores
from dcq.pipeline.model import Model

# These go by name, so that describing a model imports no kind of scorer that it lacks.
_SCORERS = {
    "LinearScorer": "a linear classifier on n-grams",
    "LabelTrees": "label trees (linear classifiers on n-grams that narrow down the classes)",
    "GruScorer": "a recurrent neural network (GRU)",
    "EncoderScorer": "a classifier on the embeddings of a pretrained encoder",
}
_ROUTERS = {
    HashRouter: "by a hash of their words, which is as good as at random",
    MedoidRouter: "by which of a few typical training texts (the medoids) they most resemble",
    ReferenceRouter: "around typical texts (the medoids), and a new text joins its neighbours",
}


def of_model(model: Model) -> str:
    """Say what the model is made of, going by its parts and not by its settings."""
    n_classes, n_clusters = len(model.labels.classes), len(model.cluster_sizes)
    amount = "any number" if model.labels.multilabel else "one"
    task = f"The model gives each text {amount} of {n_classes:,} classes."
    how = _ROUTERS.get(type(model.router), "by a custom partitioner")
    division = f"The texts are divided into {n_clusters:,} groups, called clusters, {how}."
    if (stacked := model.classifier.as_stacked()) is None:
        fitted = "scikit-learn estimator (see Settings) that was fitted on the terms in"
        if n_clusters == 1:
            return f"{task} It is a {fitted} the training texts."
        return f"{task} {division} Each cluster has a {fitted} its texts alone."
    kinds = dict.fromkeys(type(scorer).__name__ for scorer in (stacked.linear, *stacked.scorers))
    parts = " and ".join(_SCORERS.get(kind, f"a custom scorer ({kind})") for kind in kinds)
    shared = f"{parts}, with the scores calibrated into probabilities"
    if n_clusters == 1:
        return f"{task} It uses {shared}. It treats all texts alike, as a single cluster."
    effect = (
        "Each cluster has a small classifier that adjusts the shared model's scores for its texts."
        if stacked.uses_clusters
        else "A cluster can adjust the shared model's scores for its texts, but here none does."
    )
    return (
        f"{task} Its main part is called the shared model, as it serves all texts. That uses "
        f"{shared}. {division} {effect}"
    )


def of_panels(report: Scores) -> dict[str, str]:
    """Give the lines under those panels whose meaning depends on the kind of report."""
    return {
        "headline": _headline(report),
        "classes": _classes(report),
        "precision_recall": _precision_recall(report),
        "calibration": _calibration(report),
        "cluster_scores": _cluster_scores(report),
    }


def _scope(report: Scores) -> str:
    if report.positive is None:
        return "Precision, recall and F1 are macro averages, in which each class counts equally."
    return f"Precision, recall and F1 are those of {report.scope}."


def _headline(report: Scores) -> str:
    lines = [_scope(report)]
    if report.multilabel:
        lines.append("Micro-F1 pools the counts of all classes, so common ones weigh more.")
    lines.append("An interval shows how far a score could move on another sample of this size.")
    if report.has_shared_model:
        lines.append(
            "The calibration error is the mean gap between the model's probabilities and how "
            "often they come true, so lower is better."
        )
        if report.multilabel:
            lines.append(
                "With several labels per text it is taken over pairs of a text and a label. Most "
                "of those are easy to rule out, which makes it look small."
            )
    return " ".join(lines)


def _classes(report: Scores) -> str:
    errors = (
        "“Missed” counts its false negatives, and “wrongly given” its false positives."
        if report.multilabel
        else "“Taken for” lists what the model predicted instead, and for how many texts."
    )
    terms = report.context.top_terms
    strongest = (
        " The strongest terms are the n-grams that most raise the class's score; <start> and <end> "
        "are the ends of a text, and U+ gives the code of an invisible character."
    )
    return (
        f"“Texts” is the number of texts that truly have the class (its support). {errors}"
        f"{strongest * (terms is not None and len(terms) > 0)} A dash marks a score that cannot "
        "be computed, such as the recall of a class with no texts. As in scikit-learn, a class "
        "that has texts but is never predicted has a precision of 0."
    )


def _class_of_the_curves(report: Scores) -> str | None:
    """Name the class that the curves follow, if the model chooses between just two."""
    if report.multilabel or len(report.classes) - len(report.tally.unknown) > 2:
        return None
    return f"class {report.classes[0 if report.positive == 0 else 1]!r}"


def _precision_recall(report: Scores) -> str:
    if report.multilabel:
        counted = (
            "Each point is one threshold: a text gets every label whose probability reaches it, "
            "and all classes are pooled. With label trees, only a text's likeliest labels count."
        )
    elif followed := _class_of_the_curves(report):
        counted = f"Each point predicts {followed} wherever its probability reaches some threshold."
    else:
        counted = (
            "Each point is one threshold: the model answers only if its top probability reaches "
            "it. Precision is the right answers out of those given, and recall is those out of "
            "all texts."
        )
    return f"{counted} The threshold falls from left to right."


def _calibration(report: Scores) -> str:
    if report.multilabel:
        cases = "Every pair of a text and a label that was scored for it is"
    elif followed := _class_of_the_curves(report):
        cases = f"Each text's probability of {followed} is"
    else:
        cases = "The probability of each text's likeliest class is"
    lines = [
        f"{cases} put in one of ten bins. Where a bin lies on the dotted line, its probabilities "
        "come true as often as they say."
    ]
    if report.multilabel and len(cases_by_bin := report.calibration_curve["cases"]):
        lines.append(
            f"The lowest bin holds {cases_by_bin.iloc[0] / cases_by_bin.sum():.1%} of the pairs, "
            "and has that weight in the calibration error. To judge the labels that are given, "
            "look at the higher bins."
        )
    if not report.has_shared_model:
        lines.append("These are the estimator's scores, which dcq has not calibrated.")
    return " ".join(lines)


def _cluster_scores(report: Scores) -> str:
    lines = ["“Rows” is the number of scored texts that fell in each cluster.", _scope(report)]
    if report.has_shared_model:
        lines.append(
            "“Changed” counts the texts for which the cluster's classifier overruled the shared "
            "model."
        )
    if len(report.classes) == 2 and not report.multilabel and report.positive is not None:
        lines.append(
            "TN, FP, FN and TP are the true negatives, false positives, false negatives and true "
            "positives."
        )
    return " ".join(lines)
