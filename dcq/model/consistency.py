"""Whether the parts of a model that was read agree in size. Kernels follow indices unchecked."""

from typing import Any

import numpy as np

from dcq.conquer.labels import Labels
from dcq.conquer.linear.ngrams import N_FAMILIES
from dcq.conquer.stacked import StackedClassifier
from dcq.conquer.trees.scorer import LabelTrees


def _within(values: np.ndarray, size: int) -> bool:
    return not len(values) or bool(values.min() >= 0 and values.max() < size)


def rows(part: Any) -> bool:
    return (
        part.offsets[0] == 0 and part.offsets[-1] == len(part.values) and (part.lengths >= 0).all()
    )


def labels(part: Any) -> bool:
    return part.classes.shape == part.counts.shape and len(part.classes) > 1


def term_vocabulary(part: Any) -> bool:
    return len(part.names) == len(part.idf)


def medoid_router(part: Any) -> bool:
    known = _within(part.medoids.values, len(part.alphabet))
    return known and part.medoids.n_rows == part.replica_shares.shape[1] and part.max_tags > 0


def reference_router(part: Any) -> bool:
    training, references = part.training, part.references
    known = _within(references.values, len(training.alphabet))
    return (
        known
        and references.n_rows == len(part.clusters)
        and _within(part.clusters, training.n_clusters)
    )


def centroid_router(part: Any) -> bool:
    return len(part.centroids) == len(part.vocabulary.names)


def ngrams(part: Any) -> bool:
    known = set(part.families) <= set(range(N_FAMILIES))
    return (
        known
        and 0 < part.piece_share < 1
        and 5 <= part.bits <= 32
        and 1 <= part.shortest_piece <= part.longest_piece <= 32
    )


def hashed_vocabulary(part: Any) -> bool:
    return 32 * len(part.index) == 1 << part.ngrams.bits


def _ngram_scorer(part: Any) -> bool:
    named = _within(np.array(list(part.names)), 1 << part.vocabulary.ngrams.bits)
    return (
        named
        and len(part.table) == part.vocabulary.n_columns
        and len(part.owners) in (0, len(part.table))
    )


def linear_scorer(part: Any) -> bool:
    return _ngram_scorer(part) and part.table.shape[1] == 1 + len(part.offsets)


def label_trees(part: Any) -> bool:
    sizes = {(tree.nodes.n_rows, len(tree.classes)) for tree in part.trees}
    return (
        _ngram_scorer(part)
        and sizes == {(len(part.table), part.n_classes)}
        and 0 < part.n_candidates < part.n_classes
    )


def label_tree(part: Any) -> bool:
    children, n_nodes = part.children, len(part.offsets)
    downwards = children[0] == 1 and (np.diff(children) > 0).all() and children[-1] == n_nodes
    leaves = np.array_equal(np.sort(part.classes), np.arange(n_nodes - part.first_leaf))
    nodes = part.nodes.values
    rises = np.diff(nodes, prepend=-1, append=n_nodes) > 0
    rises[part.nodes.offsets] = True  # Each column starts again.
    weights = nodes.dtype == np.int32 and len(nodes) == len(part.weights) and rises.all()
    return downwards and leaves and weights and _within(nodes, n_nodes)


def packed_scorer(part: Any) -> bool:
    if not isinstance(part, LabelTrees):
        return linear_scorer(part)
    plain = all(
        [own.dtype for own in tree[:3]] == ["i4", "i4", "f4"]
        and {own.ndim for own in tree[:3]} == {1}
        for tree in part.trees
    )
    return plain and label_trees(part) and all(map(label_tree, part.trees))


def repeated_texts(part: Any) -> bool:
    return part.classes.n_rows == len(part.keys) and len(part.classes.values) == len(part.counts)


def recurrent_network(part: Any) -> bool:
    return len(part.weights.words) == part.lexicon.n_inputs


def model(part: Any) -> bool:
    n_clusters, classifier = len(part.cluster_sizes), part.classifier
    if getattr(part.router, "n_clusters", n_clusters) != n_clusters:
        return False
    agrees = _stacked if isinstance(classifier, StackedClassifier) else _estimators
    return agrees(classifier, part.labels, n_clusters)


def _stacked(part: StackedClassifier, labels: Labels, n_clusters: int) -> bool:
    shared, n_scores = part.shared_calibrator, len(part.shared_calibrator.slopes)
    width = part.linear.shape[0]
    trees = part.linear if isinstance(part.linear, LabelTrees) else None
    shapes = [getattr(scorer, "shape", None) for scorer in part.scorers]  # A user's may not say.
    outputs = {trees.n_classes if trees else width, *(shape[0] for shape in shapes if shape)}
    widths, shapes = {len(shared.intercepts)}, [*shapes, part.linear.shape]
    for cluster in part.clusters:
        widths |= {len(cluster.calibrator.intercepts), (cluster.own or part.linear).shape[0]}
        if len(cluster.calibrator.slopes) != n_scores + (cluster.own is not None):
            return False
    return (
        (outputs, widths) == ({labels.n_outputs}, {width})
        and (None in shapes or sum(shape[1] for shape in shapes if shape) == n_scores)
        and len(part.clusters) == n_clusters
        and len(part.decision.thresholds) == len(labels.classes)
        and part.decision.multilabel == labels.multilabel
    )


def _estimators(part: Any, labels: Labels, n_clusters: int) -> bool:
    n_classes, n_terms = len(labels.classes), len(part.vocabulary.names)
    each, n_known = (n_classes, 2) if labels.multilabel else (1, n_classes)
    return list(map(len, part.estimators)) == [each] * n_clusters and all(
        _within(classes, n_known)
        and len(classes) == len(getattr(estimator, "classes_", classes))
        and getattr(estimator, "n_features_in_", n_terms) == n_terms
        for own in part.estimators
        for estimator, classes in own
    )
