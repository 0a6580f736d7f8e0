"""Train text classifiers on millions of short texts on an ordinary desktop."""

from importlib import import_module
from typing import Any

from dcq.support.process import collection_paused  # It must also hear of every fork.

__version__ = "0.3.0.dev0"

# Names are imported on first use, so that a script pays only for the libraries it needs.
_MODULES = {
    "Annotator": "text.batch",
    "Clara": "divide.clara",
    "DCQClassifier": "estimators.classifier",
    "DCQError": "support.errors",
    "KMeans": "divide.baselines",
    "Linear": "conquer.linear.options",
    "Pam": "divide.clara",
    "Partition": "divide.partitioner",
    "Partitioner": "divide.partitioner",
    "PosTagger": "text.tagger",
    "Predictor": "pipeline.predictor",
    "RandomSplit": "divide.baselines",
    "Report": "evaluation.report",
    "Router": "divide.routing",
    "Scorer": "conquer.scorer",
    "ScorerTrainer": "conquer.trainer",
    "Select": "conquer.per_cluster.selection",
    "SemanticTagger": "text.semantic",
    "SpacyTagger": "text.outside_tags",
    "TagColumn": "text.outside_tags",
    "Tags": "text.batch",
    "Terms": "conquer.per_cluster.terms",
    "TrainedScorer": "conquer.trainer",
    "Words": "text.words",
    "add_dashboard": "dashboard.live",
    "cross_validate": "evaluation.cross_validation",
    "generate_corpus": "corpus.generated",
    "levenshtein_matrix": "divide.levenshtein",
    "load": "estimators.classifier",
    "load_predictor": "pipeline.predictor",
    "local_cluster": "cluster",
    "paired_test": "evaluation.comparison",
    "pam": "divide.medoids",
    "plot_scores": "evaluation.comparison",
    "progress": "running.progress",
    "read_corpus": "corpus.reading",
    "read_sentiment140": "corpus.sentiment140",
    "recipe": "estimators.recipes",
    "relative_f1": "evaluation.comparison",
    "suspect_labels": "analyses.audit",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'dcq' has no attribute {name!r}")
    with collection_paused():
        globals()[name] = value = getattr(import_module(f"dcq.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
